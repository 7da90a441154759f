"""Record the settings that change how torch rounds, and force another run's on this one."""

from __future__ import annotations

from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.events import SettingEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import calling
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import recorder
from rngtrace.libraries.torch.profile import CUDA, SWITCHES


def record(torch: Any) -> None:
    settings = {CUDA: torch.cuda.is_initialized(), "torch.cpu_features": torch._C._get_cpu_capability()}
    for name, (getter, _) in SWITCHES.items():
        with Passing(AttributeError, RuntimeError):  # TF32 can't be read this way once it has been set in both ways
            settings[name] = getattr(torch._C, getter)()
    if settings[CUDA]:
        with Passing(AttributeError, RuntimeError):
            settings["the GPU"] = plain(torch.cuda.get_device_name())
    for name, value in settings.items():
        recorder.state_fact(SettingEvent(name=name, value=value))


def record_early(torch: Any) -> None:
    """Record them once as training begins, since a run that is stopped never gets to its end."""
    if (SettingEvent.kind, CUDA) not in recorder.facts:
        record(torch)


def force(torch: Any, patches: Patches) -> None:
    """Set each, and have the program's own calls set it to the same again."""
    for name, value in recorder.context.forced.items():
        if name in SWITCHES:
            setter = SWITCHES[name][1]
            getattr(torch._C, setter)(value)
            for owner in (each for each in (torch._C, torch) if setter in vars(each)):
                patches.wrap(owner, setter, lambda original, value=value: calling(original, lambda _: (value,)))  # type: ignore[misc]
