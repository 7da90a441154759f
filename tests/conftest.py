import os
import sys

import command_line
import pytest
from helpers import ROOT, Project

# Small models are no faster on more threads, and tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, (str(ROOT / "tests" / "startup"), os.environ.get("PYTHONPATH")))
)
for name in [name for name in os.environ if name.startswith("RNGTRACE") or name == "PYTHONHASHSEED"]:
    if name != "RNGTRACE_PURE_PYTHON":
        del os.environ[name]


@pytest.fixture(scope="session")
def _command_line():
    command_line.start()


@pytest.fixture
def project(tmp_path, monkeypatch, _command_line):
    """An empty folder to write programs in, which is also the current one."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
