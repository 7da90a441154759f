"""Name the line that makes a seeded program differ between runs.

The names in `__all__` are the public interface; every submodule is private.

PYTEST_DONT_REWRITE: a traced pytest has imported this already, and would otherwise warn of that.
"""

from __future__ import annotations

__all__ = [
    "Finding",
    "Report",
    "RngtraceError",
    "Run",
    "UnseededError",
    "audit",
    "check",
    "check_resume",
    "check_seeds",
    "compare",
    "diff",
    "load",
    "probe",
    "replay",
    "scope",
    "trace",
]

# Loaded on first use, so that `scope` and `probe` can stay in code that is not being traced.
_HOMES = {
    "__version__": "version",
    "Finding": "report.findings",
    "Report": "report.printable",
    "RngtraceError": "errors",
    "Run": "api.run",
    "UnseededError": "errors",
    "audit": "api.functions",
    "check": "api.functions",
    "check_resume": "api.functions",
    "check_seeds": "api.functions",
    "compare": "api.functions",
    "diff": "api.functions",
    "load": "api.functions",
    "probe": "inside.record.labels",
    "replay": "api.functions",
    "scope": "inside.record.labels",
    "trace": "api.block",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rngtrace.api.block import trace
    from rngtrace.api.functions import audit, check, check_resume, check_seeds, compare, diff, load, replay
    from rngtrace.api.run import Run
    from rngtrace.errors import RngtraceError, UnseededError
    from rngtrace.inside.record.labels import probe, scope
    from rngtrace.report.findings import Finding
    from rngtrace.report.printable import Report
    from rngtrace.version import __version__ as __version__
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'rngtrace' has no attribute {name!r}")
        from rngtrace.isolation.own_imports import own_imports

        with own_imports():
            value = globals()[name] = getattr(__import__(f"rngtrace.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
