"""The command line: its grammar, and how it ends. `commands` does the work."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from rngtrace.cli import accelerators, commands
from rngtrace.errors import Interrupted, RngtraceError
from rngtrace.folders import working_folder
from rngtrace.format.events import LEVELS
from rngtrace.report.text import safe
from rngtrace.running.runner import MAX_RUNS
from rngtrace.version import __version__
from rngtrace.views.log import KINDS
from rngtrace.words import unknown

_RUN = "a run's folder, a folder of runs (its newest), or one .jsonl or .jsonl.gz file"
_COMMAND_OR_RUN = "a command in quotes, or a stored run"
_EPILOG = "Commands that give a verdict exit with 0 if clean, 1 on a finding, 2 on bad input and 3 if inconclusive."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RngtraceError(f"{message}; see `{self.prog} --help`")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise unknown(action.dest, value, list(action.choices))


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *ignored: object, **also: object) -> NoReturn:
        print(f"rngtrace {__version__}", *accelerators.describe(), sep="\n")
        parser.exit()


def _duration(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)(s|m|h|)", text)
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 60s, 5m or 1h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def _run_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of runs; a check needs at least 2")
    return int(text)


def _step_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of steps, such as 200")
    return int(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def _path(text: str) -> str:
    if not text:  # as from a variable that is not set; it would stand for the whole working folder
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json", "sarif", "github"), default="text")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    parser.add_argument(
        "--notes", action="store_true", help="also show bookkeeping, meant repeats and excused differences"
    )


def _add_question_options(parser: argparse.ArgumentParser, counts_steps: bool = True) -> None:
    _add_report_options(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", help="keep the runs here (default: a new folder in .rngtrace)")
    add("--result", type=_pattern, metavar="REGEX", help="the lines of output that must be the same")
    files = "files that must be the same; may be repeated"
    add("--result-file", dest="files", action="append", default=[], metavar="GLOB", help=files)
    keep = "a file or folder that the runs write for real, such as a dataset to download once; may be repeated"
    add("--keep", type=_path, action="append", default=[], metavar="PATH", help=keep)
    add("--for", dest="limit", type=_duration, metavar="TIME", help="stop each run after, say, 60s")
    parser.set_defaults(steps=None)
    if counts_steps:
        add("--steps", type=_step_count, metavar="N", help="stop each run after N optimizer or env steps")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rngtrace", description="Name the line that makes a seeded program differ.", epilog=_EPILOG)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version, and the accelerators in use")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, help: str, usage: str | None = None) -> argparse.ArgumentParser:
        usage = usage and f"rngtrace {name} {usage}"
        sub: argparse.ArgumentParser = subparsers.add_parser(
            name, help=help, description=help, usage=usage, allow_abbrev=False
        )
        sub.set_defaults(
            handler=getattr(commands, name.replace("-", "_")), runs_program=bool(usage and "-- CMD" in usage)
        )
        return sub

    sub = add(
        "check",
        "run a program twice, and if it differs, until the cause is found",
        "[options] (FILE.ipynb | -- CMD...)",
    )
    sub.add_argument("notebook", metavar="FILE.ipynb", nargs="?", help="a notebook, to run in fresh kernels")
    _add_question_options(sub)
    sub.add_argument("--prove", action="store_true", help="rerun to show which causes change the result")
    patch = sub.add_mutually_exclusive_group()
    patch.add_argument("--diff", action="store_true", help="print a patch that has been proved, and edit nothing")
    patch.add_argument("--fix", action="store_true", help="apply that patch")
    sub.add_argument(
        "--max-runs",
        type=_run_count,
        default=MAX_RUNS,
        metavar="N",
        help=f"run the program at most N times (default: {MAX_RUNS})",
    )

    sub = add("check-seeds", "does the seed reach everything?", "[options] [SEED...] -- CMD...")
    sub.add_argument("seeds", metavar="SEED", nargs="*", help="put in for {seed} (default: 0 1); or runs, with no CMD")
    _add_question_options(sub)

    sub = add("compare", "two commands should give the same result: why don't they?")
    for name in ("A", "B"):
        sub.add_argument(name, help=_COMMAND_OR_RUN)
    sub.add_argument("--close", action="store_true", help="let rounding pass, and name what first differs by more")
    _add_question_options(sub)

    sub = add("check-resume", "is FIRST, resumed by SECOND, the same as WHOLE?")
    for name in ("WHOLE", "FIRST", "SECOND"):
        sub.add_argument(name, help=_COMMAND_OR_RUN)
    sub.add_argument("LATER", nargs="*", default=[], help="further legs, each of which resumes the one before")
    _add_question_options(sub, counts_steps=False)  # a leg that is stopped would save no checkpoint

    sub = add("run", "trace one run, and exit with the program's status", "[options] -- CMD...")
    sub.add_argument("-o", "--output", metavar="RUN", help="the run's folder (default: a new one in .rngtrace)")
    sub.add_argument(
        "--level",
        choices=LEVELS,
        help="seeds counts no draws; sources adds clocks and orders (default: draws)",
    )
    sub.add_argument("--pin-hash-seed", action="store_true", help="choose and record a PYTHONHASHSEED, for replay")
    sub.add_argument("--seed", metavar="N", help="derive from N every stream that would come from OS entropy")
    sub.add_argument(
        "--results", action="store_true", help="also digest weights and batches, so that audit compares ranks"
    )
    sub.add_argument(
        "--sketches",
        action="store_true",
        help="also store the output and a few numbers for each array, for compare on another machine",
    )
    sub.add_argument("--strict", action="store_true", help="raise at the first draw from an unseeded stream")

    sub = add("audit", "report what one run alone shows")
    sub.add_argument("run", metavar="RUN", help=_RUN)
    _add_report_options(sub)

    sub = add("diff", "report where two runs first part, and why")
    sub.add_argument("runs", metavar="RUN", nargs=2, help=_RUN)
    _add_report_options(sub)

    sub = add("replay", "run a program with the randomness that a run had", "RUN [options] -- CMD...")
    sub.add_argument("run", metavar="RUN", help=_RUN)
    sub.add_argument("-o", "--output", metavar="RUN", help="keep the replay's own trace here")
    sub.add_argument("--break", dest="debug", action="store_true", help="start pdb at the first draw that differs")

    sub = add("tree", "show the seed lineage")
    sub.add_argument("run", metavar="RUN", help=_RUN)
    sub.add_argument("--json", action="store_true")
    sub.add_argument("--all", action="store_true", help="fold nothing, and leave nothing out")

    sub = add("log", "show one line for each event")
    sub.add_argument("run", metavar="RUN", help=_RUN)
    sub.add_argument("--process", metavar="TEXT", help="only processes whose name holds this")
    sub.add_argument("--stream", metavar="TEXT", help="only streams whose name holds this, or with this number")
    sub.add_argument("--file", metavar="TEXT", help="only callers whose path holds this")
    sub.add_argument("--kind", choices=KINDS)
    sub.add_argument("--follow", action="store_true", help="keep printing until the run ends")

    sub = add("report", "write one offline page about a check, one run or two")
    sub.add_argument("runs", metavar="RUN", nargs="+", help=_RUN)
    sub.add_argument("-o", "--output", metavar="FILE.html", required=True)

    sub = add("explain", "explain a finding's code, with an example and its fix")
    sub.add_argument("code", metavar="CODE")

    add("build-speedups", "compile a kernel for the installed torch, which makes tracing it cheaper")
    return parser


def _dispatch(words: list[str]) -> int:
    parser, program, typed = build_parser(), [], words
    if words[:1] in (["check"], ["check-seeds"], ["run"], ["replay"]) and "--" in words:
        words, program = words[: words.index("--")], words[words.index("--") + 1 :]
    options, strays = parser.parse_known_args(words)
    if notebook := getattr(options, "notebook", None):
        strays, program = (
            (strays, [notebook]) if notebook.endswith(".ipynb") and not program else ([notebook, *strays], [])
        )
    if strays:
        hint = "the program's command goes after --" if getattr(options, "runs_program", False) else "see --help"
        raise RngtraceError(f"unexpected {' '.join(strays)!r}; {hint}")
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    options.typed, options.program = typed, commands.expanded(program)
    status: int = options.handler(options)
    sys.stdout.flush()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    working_folder()  # while it is there
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it is closed, and stays so for the program, which does not inherit this
            setattr(sys, name, open(os.devnull, "w"))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except RngtraceError as error:
        print(f"rngtrace: error: {safe(str(error))}", file=sys.stderr)
        return 2
    except MemoryError:
        print("rngtrace: error: the trace does not fit in memory; read one process's file at a time", file=sys.stderr)
        return 2
    except Interrupted as interruption:
        commands.tell("interrupted")
        return 128 + interruption.signal
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:  # such as a full disk under the report
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"rngtrace: error: {safe(str(error))}", file=sys.stderr)
        return 2
