import os

import pytest
from helpers import Project

# Small models are no faster on more threads, and tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
for name in [name for name in os.environ if name.startswith("RNGTRACE") or name == "PYTHONHASHSEED"]:
    if name != "RNGTRACE_PURE_PYTHON":
        del os.environ[name]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder to write programs in, which is also the current one."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
