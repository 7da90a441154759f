"""`# rngtrace: ignore[code]` comments, and `[tool.rngtrace]` in pyproject.toml."""

from __future__ import annotations

import fnmatch
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rngtrace.diagnosis.rulebook import RULES
from rngtrace.errors import RngtraceError
from rngtrace.folders import working_folder
from rngtrace.format.frames import Location
from rngtrace.report.findings import Severity
from rngtrace.rules._rule import Cause
from rngtrace.usercode.files import source_line
from rngtrace.usercode.notebooks import split_cell_file
from rngtrace.words import unknown

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_COMMENT = re.compile(r"#\s*rngtrace:\s*ignore(?:\[([^\]]*)\]|(?![\w\[-]))")
_LISTS = ("ignore", "ignore-paths", "ignore-packages", "keep")


@dataclass(frozen=True)
class Settings:
    root: Path = field(default_factory=Path)
    codes: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    fail_on: Severity = Severity.WARNING

    @property
    def kept_paths(self) -> list[str]:
        """Those that a check writes for real."""
        return [os.path.join(self.root, os.path.expanduser(path)) for path in self.keep]


def load_settings(start: Path | None = None) -> Settings:
    """Read the settings from the nearest pyproject.toml, in `start` or above."""
    start = start or Path(working_folder())
    path = next(
        (folder / "pyproject.toml" for folder in (start, *start.parents) if (folder / "pyproject.toml").is_file()), None
    )
    if path is None:
        return Settings()
    try:
        tools: Any = tomllib.loads(path.read_bytes().decode("utf-8-sig")).get("tool", {})
    except (OSError, ValueError, RecursionError) as error:
        raise RngtraceError(f"cannot read {path}: {error}") from None
    table = tools.get("rngtrace", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise RngtraceError(f"{path}: [tool.rngtrace] must be a table")
    for name, value in table.items():
        if name not in (*_LISTS, "fail-on"):
            raise unknown("setting", name, (*_LISTS, "fail-on"), str(path))
        if name in _LISTS and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            raise RngtraceError(f"{path}: {name} must be a list of strings")
    codes, paths, packages, keep = (table.get(name, []) for name in _LISTS)
    for code in codes:
        if code not in RULES:
            raise unknown("code", code, RULES, str(path))
    if (fail_on := table.get("fail-on", "warning")) not in ("error", "warning"):
        raise unknown("severity", str(fail_on), ("error", "warning"), str(path))
    return Settings(path.parent, codes, paths, packages, keep, Severity(fail_on))


def _commented(location: Location, code: str) -> bool:
    comment = _COMMENT.search(source_line(location) or "")
    if comment is None or comment[1] is None:
        return comment is not None
    codes = [name.strip() for name in comment[1].split(",")]
    for name in codes:
        if name not in RULES:
            raise unknown("code", name, RULES, f"{location.file}:{location.line}")
    return code in codes


def _under(location: Location, pattern: str, root: Path) -> bool:
    whole, file = os.path.normpath(root / pattern), split_cell_file(location.file)[0]
    return fnmatch.fnmatch(file, whole) or fnmatch.fnmatch(file, os.path.join(whole, "*"))


def is_ignored(cause: Cause, settings: Settings) -> bool:
    origin = cause.place.frame
    sources = [frame for source in cause.sources[:1] for frame in (source.place.frame, source.place.site)]
    places = [frame.location for frame in (origin, cause.place.site, *sources) if frame]
    return cause.severity is not Severity.NOTE and (
        cause.code in settings.codes
        or any(origin and f"{origin.module}.".startswith(f"{package}.") for package in settings.packages)
        or any(_under(place, pattern, settings.root) for place in places for pattern in settings.paths)
        or any(_commented(place, cause.code) for place in (*places, cause.made_at) if place)
    )


def faults_among(causes: Iterable[Cause], settings: Settings) -> list[Cause]:
    """Return the errors and warnings that are not ignored."""
    return [cause for cause in causes if cause.severity is not Severity.NOTE and not is_ignored(cause, settings)]
