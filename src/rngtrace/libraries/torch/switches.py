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


def hold(torch: Any, patches: Patches, name: str, value: object) -> None:
    """Set one, and have the program's own calls set it to the same again."""
    setter = SWITCHES[name][1]
    original = getattr(torch._C, setter)
    original(value)
    # An assignment such as `cudnn.benchmark = True` goes through a descriptor, which has kept the function.
    descriptors = (
        each for backend in ("cudnn", "mkldnn") for each in vars(type(getattr(torch.backends, backend))).values()
    )
    homes = [(each, "setter") for each in descriptors if getattr(each, "setter", None) is original]
    for owner, attribute in (*homes, *((each, setter) for each in (torch._C, torch) if setter in vars(each))):
        patches.wrap(owner, attribute, lambda original: calling(original, lambda _: (value,)))


def force(torch: Any, patches: Patches) -> None:
    for name, value in recorder.context.forced.items():
        if name in SWITCHES:
            hold(torch, patches, name, value)
