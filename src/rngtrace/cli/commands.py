"""What each command does. Reports go to standard output, and everything else to standard error."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import time
from argparse import Namespace
from pathlib import Path

from rngtrace import folders
from rngtrace.cli import accelerators, patching
from rngtrace.diagnosis import stored_runs
from rngtrace.diagnosis.ignores import Settings, load_settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.diagnosis.rulebook import RULES
from rngtrace.diagnosis.seeded_runs import why_it_may_not_repeat
from rngtrace.errors import RngtraceError
from rngtrace.format import COMMAND_FILE
from rngtrace.format.events import Level
from rngtrace.inside.record.context import configure
from rngtrace.model.files import find_run
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Trace
from rngtrace.report import terminal
from rngtrace.report.findings import Verdict
from rngtrace.report.printable import Report
from rngtrace.report.stored import REPORT_FILE, load_report, store_report
from rngtrace.report.text import safe
from rngtrace.running import holds, notebook
from rngtrace.running.command_runner import CommandRunner
from rngtrace.running.keeping import Keeper
from rngtrace.running.launch import Capture, exit_status, launch, require_command
from rngtrace.running.replay import replay_command
from rngtrace.running.runner import Runner, read_run
from rngtrace.steps import commands as steps
from rngtrace.steps._step import Program
from rngtrace.steps.commands import Command
from rngtrace.streams.divergence import Divergence
from rngtrace.views import ci
from rngtrace.views import log as log_view
from rngtrace.views.explain import explain as explanation
from rngtrace.views.html import render_page
from rngtrace.views.tree import Tree
from rngtrace.words import unknown

_PATIENCE_S = 1.0
_EXIT_STATUS = {Verdict.CLEAN: 0, Verdict.FAULTY: 1, Verdict.INCONCLUSIVE: 3}


def tell(message: str) -> None:
    paint = terminal.paint_for(sys.stderr)
    print(paint("dim", f"rngtrace: {message}"), file=sys.stderr, flush=True)


def _typed(path: str) -> str:
    """Return a path as the user would type it."""
    path = folders.from_here(path)
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _read(path: str, keep_draws: bool = True) -> Trace:
    started, shown = time.monotonic(), False

    def progress(share: float) -> None:
        nonlocal shown
        if time.monotonic() - started > _PATIENCE_S:
            shown = True
            print(f"\rrngtrace: reading {safe(path)[-50:]} {share:.0%}", end="", file=sys.stderr, flush=True)

    try:
        return read_trace(path, progress if sys.stderr.isatty() else None, keep_draws)
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def expanded(command: list[str]) -> list[str]:
    """Return the command, or for a notebook the command that runs it."""
    return notebook.command_for(command[0]) if len(command) == 1 and command[0].endswith(".ipynb") else command


def _show(report: Report, options: Namespace) -> int:
    if options.format == "json":
        print(json.dumps(report.to_dict(), indent=2))
    elif options.format == "sarif":
        print(json.dumps(ci.sarif(report), indent=2))
    elif options.format == "github":
        print(ci.github(report))
    else:
        print(terminal.render_report(report, terminal.paint_for(sys.stdout), options.notes))
    return _EXIT_STATUS[report._verdict]


def _limit_in(options: Namespace) -> str | None:
    """Return the option that stops each run before its end."""
    return "--for" if options.limit else "--steps" if options.steps else None


def _runner(options: Namespace, settings: Settings) -> Runner:
    if options.files and (limit := _limit_in(options)):
        raise RngtraceError(
            f"a run that is stopped leaves its files half written, so --result-file can't be used with {limit}"
        )
    configure()
    if options.output is None:
        folder = folders.new_run_in(folders.DEFAULT_FOLDER, options.command)
    else:
        folder = folders.claim_run(options.output)
        if any(Path(folder).glob("run-[0-9]*")) or Path(folder, REPORT_FILE).exists():
            raise RngtraceError(f"{options.output} already holds a run; choose another folder")
    output = 1 if options.format == "text" and not getattr(options, "diff", False) else 2
    capture = Capture(output, options.result, options.limit, options.files, options.steps)
    keeper = Keeper(folder, [*options.keep, *settings.kept_paths], tell)
    needs_whole_runs = options.files or options.command == "check-resume" or getattr(options, "prove", False)
    max_runs = getattr(options, "max_runs", sys.maxsize)
    return CommandRunner(folder, keeper, options.program, capture, tell, max_runs, can_be_cut=not needs_whole_runs)


def _conclude(found: Report, runner: Runner, options: Namespace) -> int:
    store_report(found, runner.folder)
    tell(f"the {'runs are' if runner.runs else 'report is'} in {_typed(runner.folder)}")
    if options.format == "text" and getattr(options, "diff", False):
        patching.show_diff(found, options.notes)
        if found.patch and sys.stdout.isatty():
            tell("nothing was edited; check with --fix to apply this, or pipe the check to `git apply`")
    else:
        if options.format == "text":
            print()
        _show(found, options)
    if runner.interruption:
        raise runner.interruption
    return _EXIT_STATUS[found._verdict]


def _ask(options: Namespace, command: Command) -> int:
    settings = load_settings()
    runner = _runner(options, settings)
    return _conclude(build_report(steps.gather_evidence(command, runner), settings), runner, options)


def check(options: Namespace) -> int:
    require_command(options.program)
    if options.prove and (limit := _limit_in(options)):
        raise RngtraceError(f"--prove compares the results of whole runs, so it can't be used with {limit}")
    settings, command = load_settings(), steps.CHECK_AND_PROVE if options.prove else steps.CHECK
    runner, wants_a_patch = _runner(options, settings), options.diff or options.fix
    if options.prove:
        tell(f"proving takes at most {runner.max_runs} runs, and usually one more than a check for each cause")
    evidence = steps.gather_evidence(steps.with_a_patch(command, settings) if wants_a_patch else command, runner)
    found = build_report(evidence, settings)
    if options.fix and not runner.interruption:
        found = patching.with_the_patch_applied(found, evidence, runner.began)
    status = _conclude(found, runner, options)
    if not wants_a_patch and found._verdict is Verdict.FAULTY and patching.may_have_one(evidence, settings):
        tell(
            f"next, to look for a patch and prove it (--fix would also apply it): {patching.command_to_get_it(options.typed)}"
        )
    return status


def _command_or_run(text: str, options: Namespace) -> list[str] | Trace:
    if os.path.isdir(text) or text.endswith(folders.TRACE_SUFFIXES):
        if options.result or options.files or _limit_in(options):
            late = f"--result, --result-file and {_limit_in(options) or '--for'}"
            raise RngtraceError(f"{text} is a stored run, so {late} come too late for it")
        return _read(text)
    try:
        command = expanded([text] if text.endswith(".ipynb") and os.path.isfile(text) else shlex.split(text))
    except ValueError as error:
        raise RngtraceError(f"cannot split {text!r} into words: {error}") from None
    if shell := next((word for word in command if word in ("|", "&&", "||", ";", ">", ">>", "<")), None):
        raise RngtraceError(f"{text!r} is run without a shell, so {shell} would be an argument; use sh -c '...'")
    if command and re.match(r"\w+=", command[0]):
        command.insert(0, "env")
    if len(command) < 2 and not (command and shutil.which(command[0])):
        raise RngtraceError(f"{text!r} is neither a run nor a command; quote each command, as in 'python train.py'")
    require_command(command)
    return command


def check_seeds(options: Namespace) -> int:
    if options.program or not options.seeds:
        require_command(options.program)
        if not any("{seed}" in word for word in options.program):
            raise RngtraceError(
                "the command has no {seed}; put it where the seed goes: -- python train.py --seed {seed}"
            )
        programs = [
            Program(f"seed {seed}", [word.replace("{seed}", seed) for word in options.program])
            for seed in options.seeds or ("0", "1")
        ]
    elif all(seed.isdigit() and not os.path.exists(seed) for seed in options.seeds):
        raise RngtraceError("no command given; put it after --, as in: -- python train.py --seed {seed}")
    else:
        programs = [Program(text, _command_or_run(text, options)) for text in options.seeds]
    return _ask(options, steps.check_seeds(programs))


def compare(options: Namespace) -> int:
    programs = [_command_or_run(text, options) for text in (options.A, options.B)]
    return _ask(options, steps.compare(programs[0], programs[1], options.close))


def check_resume(options: Namespace) -> int:
    programs = [
        _command_or_run(text, options) for text in (options.WHOLE, options.FIRST, options.SECOND, *options.LATER)
    ]
    return _ask(options, steps.check_resume(*programs))


def run(options: Namespace) -> int:
    require_command(options.program)
    context = configure(
        options.level, options.strict, seed=options.seed, results=options.results, sketches=options.sketches
    )
    context.runs = [folders.claim_run(options.output)]
    pins_hashes = context.seed is not None or options.pin_hash_seed or context.level is Level.SOURCES
    variables = holds.hash_seed(context.seed).variables if pins_hashes else {}
    ending = launch(options.program, context, variables)
    if any(path.name != COMMAND_FILE for path in Path(context.runs[0]).glob("*.jsonl")):
        if tip := accelerators.tip_after(context.runs[0], ending.seconds):
            tell(tip)
        if context.seed is not None:
            for reason in why_it_may_not_repeat(read_run(context.runs[0], None, keep_draws=False)):
                tell(f"even with --seed, this program may not repeat: {reason}")
        tell(f"next: rngtrace audit {_typed(context.runs[0])}")
    else:
        tell("nothing was traced: the command ran no Python that has rngtrace installed")
    return exit_status(ending.status)


def audit(options: Namespace) -> int:
    return _show(build_report(stored_runs.audit(_read(options.run, keep_draws=False)), load_settings()), options)


def diff(options: Namespace) -> int:
    return _show(build_report(stored_runs.diff(*map(_read, options.runs)), load_settings()), options)


def replay(options: Namespace) -> int:
    require_command(options.program)
    recording = _read(options.run)
    if not recording.processes:
        raise RngtraceError(f"nothing was traced in {recording.path}, so there is nothing to replay")
    if options.debug and not recording.counts_draws:
        raise RngtraceError("--break needs a recording at level `draws` or `sources`")
    status, lines = replay_command(recording, options.program, options.output, options.debug)
    for line in lines:
        tell(line)
    return exit_status(status)


def _mention_damage(trace: Trace) -> None:
    for line in (*trace.damage[:3], *trace.cut_lines[:3]):
        tell(f"could not read {line}")


def tree(options: Namespace) -> int:
    trace = _read(options.run, keep_draws=False)
    lineage = Tree(trace, options.all)
    print(json.dumps(lineage.to_dict(), indent=2) if options.json else lineage.render(terminal.paint_for(sys.stdout)))
    _mention_damage(trace)
    return 0


def log(options: Namespace) -> int:
    wanted = log_view.Filter(options.process, options.stream, options.file, options.kind)
    paint = terminal.paint_for(sys.stdout)
    printed = set()
    trace = _read(options.run, keep_draws=False)
    while True:
        started = time.monotonic()
        width = max((len(process.name) for process in trace.processes), default=0)
        for entry in log_view.entries(trace, counted=not options.follow):
            if entry.key not in printed and wanted(entry):
                printed.add(entry.key)
                seconds = entry.time - trace.header.time
                print(paint("dim", f"{seconds:8.3f} {entry.process.name:{width}}"), paint("", entry.line()))
        if not options.follow or trace.ending or all(p.ended for p in trace.processes if p.is_top):
            _mention_damage(trace)
            return 0
        sys.stdout.flush()
        time.sleep(0.3 + 10 * (time.monotonic() - started))
        trace = read_trace(trace.path, keep_draws=False)


def _folder_of_a_check(path: str) -> Path | None:
    """Return the check's folder that `path` is, or that is the newest in it. A run that is named is only that run."""
    if Path(path, REPORT_FILE).is_file():
        return Path(path)
    run = find_run(path)[0]
    is_a_checks = re.fullmatch(r"run-\d+", run.name) and (run.parent / "run-1").is_dir()
    return run.parent if is_a_checks and run != Path(path) else None


def report(options: Namespace) -> int:
    if len(options.runs) > 2:
        raise RngtraceError("a report is about one run or two")
    if options.output.endswith(folders.TRACE_SUFFIXES):
        raise RngtraceError(f"{options.output} is a trace's name; choose one that ends in .html")
    check_folder = _folder_of_a_check(options.runs[0]) if len(options.runs) == 1 else None
    stored = load_report(check_folder) if check_folder and (check_folder / REPORT_FILE).exists() else None
    paths = [str(run) for run in sorted(check_folder.glob("run-[12]"))] if check_folder else options.runs
    traces = list(map(_read, stored.runs[:2] if stored else paths))
    if stored and stored._on_purpose:
        found, divergences = stored, list[Divergence]()
    else:
        evidence = stored_runs.diff(*traces) if len(traces) == 2 else stored_runs.audit(traces[0])
        found, divergences = stored or build_report(evidence, load_settings()), list(evidence.comparison.divergences)
    page = render_page(found, traces, divergences)
    try:
        Path(options.output).parent.mkdir(parents=True, exist_ok=True)
        Path(options.output).write_text(page, encoding="utf-8")
    except OSError as error:
        raise RngtraceError(f"cannot write {options.output}: {error.strerror}") from None
    tell(f"wrote {_typed(options.output)}: {found.verdict}")
    return 0


def explain(options: Namespace) -> int:
    if options.code not in RULES:
        raise unknown("code", options.code, RULES)
    print(explanation(options.code))
    return 0


def build_speedups(options: Namespace) -> int:
    tell(f"the native torch kernel is in {accelerators.build_torch_kernel(tell)}")
    return 0
