"""What the fork server in `command_line.py` loads, so that no command has to."""

import gc
import importlib
import pkgutil
from pathlib import Path

from rngtrace import steps
from rngtrace.model.reader import read_trace

for name in (
    "rngtrace.cli.main",
    "rngtrace.mending.proposals",
    "concurrent.futures.thread",
    "multiprocessing.popen_forkserver",
):
    importlib.import_module(name)
for module in pkgutil.iter_modules(steps.__path__):
    importlib.import_module(f"{steps.__name__}.{module.name}")
read_trace(str(Path(__file__).parent.parent / "traces" / "format-3"))  # a decoder is made for each kind of event
gc.freeze()
