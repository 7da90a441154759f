"""Record what differs from one machine to the next, and give a run another one's variables."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from rngtrace.format.codec import plain
from rngtrace.format.events import SettingEvent
from rngtrace.inside.record.recorder import recorder
from rngtrace.isolation.stdlib import os
from rngtrace.libraries.known import NUMERIC_VARIABLES, VARIABLE_SETTINGS

_NOT_SET = "not set"


def record_variables() -> None:
    names = [name for library, variables in NUMERIC_VARIABLES.items() if library in sys.modules for name in variables]
    for name in names:
        recorder.state_fact(SettingEvent(name=name, value=plain(os.environ.get(name, _NOT_SET), 200)))
    if names and hasattr(os, "uname"):
        recorder.state_fact(SettingEvent(name="the processor", value=os.uname().machine))


def force_variables(forced: Mapping[str, object]) -> None:
    for name in VARIABLE_SETTINGS.intersection(forced):
        if forced[name] == _NOT_SET:
            os.environ.pop(name, None)
        else:
            os.environ[name] = str(forced[name])
