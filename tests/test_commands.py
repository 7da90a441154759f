"""Bad input, exit statuses, and the trace as people really hand it over."""

import gzip
import json
import os
import random
import shutil

import pytest
from helpers import PYTHON, ROOT, faults

import rngtrace
from rngtrace.diagnosis.ignores import Settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.diagnosis.stored_runs import audit
from rngtrace.model.reader import read_trace
from rngtrace.report.stored import load_report
from rngtrace.views import log
from rngtrace.views.tree import Tree

SAMPLE = ROOT / "tests" / "traces" / "format-1"
SAMPLE_FAULTS = [("duplicate-stream", 12), ("unseeded", 20)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "absent"], "does not exist"),
        (["audit", "empty"], "holds no trace"),
        (["audit", "blank.jsonl"], "is empty"),
        (["tree", "program.py"], "not an rngtrace trace"),
        (["log", "other.jsonl"], "not an rngtrace trace"),
        (["diff", "newer.jsonl", "newer.jsonl"], "upgrade rngtrace"),
        (["audit", "long.jsonl.gz"], "limit of 16 MiB"),
        (["check", "--", "no-such-command"], "command not found"),
        (["check", "--", "./program.py"], "not executable"),
        (["check", "python", "program.py"], "goes after --"),
        (["check", "--result", "(", "--", PYTHON], "not a regular expression"),
        (["check", "--for", "soon", "--", PYTHON], "not a duration"),
        (["run"], "no command given"),
        (["run", "-o", "used", "--", PYTHON, "program.py"], "already holds a run"),
        (["check", "-o", "used", "--", PYTHON, "program.py"], "already holds a run"),
        (["run", "-o", "program.py/x", "--", PYTHON, "program.py"], "cannot write"),
        (["report", "used", "-o", "used/main.jsonl"], "a trace's name"),
        (["explain", "unseded"], "did you mean 'unseeded'"),
        (["adit"], "did you mean 'audit'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(project, arguments, message):
    project.write("print('ran')")
    project.write("", "blank.jsonl")
    project.write('{"event": "login"}\n', "other.jsonl")
    project.write('{"event": "process", "format": 99}\n', "newer.jsonl")
    (project.folder / "long.jsonl.gz").write_bytes(gzip.compress(bytes(20 << 20), 1))
    os.mkdir("empty")
    shutil.copytree(SAMPLE, "used")
    result = project.rngtrace(*arguments)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
    assert (project.folder / "used/main.jsonl").read_bytes() == (SAMPLE / "main.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ([PYTHON, "-S", "-c", "import random; random.random()"], "nothing was traced"),
        ([PYTHON, "-c", "import random; random.Random(0).random(); exit(4)"], "exited with status 4"),
    ],
)
def test_inconclusive_with_the_reason(project, command, reason):
    report = project.report("check", "--", *command)
    assert report["verdict"] == "inconclusive" and reason in report["reasons"][0]


def test_both_runs_get_the_same_input(project):
    source = "import random, sys\nprint('got', random.Random(0).choice(sys.stdin.read().split()))"
    report = project.check(source, input="a b c")
    assert report["verdict"] == "clean" and report["stderr"].count("got b") == 2


def test_piped_input_is_kept_in_a_file_and_a_full_disk_is_said(project):
    project.write("""
        import os, random, sys, psutil
        size = sum(map(len, iter(lambda: sys.stdin.buffer.read(1 << 20), b"")))
        print(random.Random(0).random(), size, psutil.Process(os.getppid()).memory_info().rss < size)
    """)
    check = f"head -c 200000000 /dev/zero | {PYTHON} -m rngtrace check -- {PYTHON} program.py"
    result = project.execute("sh", "-c", check)
    assert (result.returncode, result.stdout.count(" 200000000 True")) == (0, 2), result.stderr
    result = project.execute("sh", "-c", f"ulimit -f 4000; {check}")
    assert result.returncode == 2 and "cannot keep a copy of standard input: File too large" in result.stderr


def test_secrets_stay_out(project):
    project.write("""
        import os, random, secrets, subprocess, sys
        import rngtrace
        random.seed(0), random.random()
        values = [secrets.randbits(60), random.SystemRandom().randrange(1 << 60), int.from_bytes(os.urandom(7), "big")]
        rngtrace.probe("text", os.environ["API_KEY"])
        subprocess.run([sys.executable, "-c", "'in-code'", "--token=in-child"])
        print(*values, *(f"{value:x}" for value in values))
    """)
    result = project.rngtrace(
        "run", "-o", "run", "--", PYTHON, "program.py", "--token=in-argv", env={"API_KEY": "in-env"}
    )
    stored = "".join(path.read_text() for path in project.folder.glob("run/*"))
    assert '"seed":"0x0"' in stored
    assert [
        word
        for word in (*result.stdout.split(), "in-argv", "in-env", "API_KEY", "in-child", "in-code")
        if word in stored
    ] == []


def test_the_sample_of_format_1_opens_whole(project):
    report = project.report("audit", SAMPLE)
    assert (faults(report), report["draws"], report["reasons"]) == (SAMPLE_FAULTS, 20_106, [])
    assert project.report("diff", SAMPLE, SAMPLE)["reasons"] == []


def test_a_trace_of_format_2_replays_its_timer(project):
    traces = SAMPLE.parent
    assert project.report("audit", traces / "format-2")["verdict"] == "clean"
    replayed = project.rngtrace("replay", traces / "format-2", "--", PYTHON, traces / "timed.py")
    assert replayed.stdout == (traces / "timed.txt").read_text() and "replayed: all" in replayed.stderr


def test_the_sample_of_short_lines_opens_whole_and_replays(project):
    traces = SAMPLE.parent
    report = project.report("audit", traces / "format-2-short-lines")
    assert (faults(report), report["streams"], report["draws"], report["reasons"]) == ([("unseeded", 8)], 220, 220, [])
    replayed = project.rngtrace("replay", traces / "format-2-short-lines", "--", PYTHON, traces / "many.py")
    assert replayed.stdout == (traces / "many.txt").read_text() and "replayed: all 220" in replayed.stderr


def test_a_check_from_before_probes_looked_inside_objects_opens_and_replays(project):
    check = SAMPLE.parent / "format-2-check"
    report = load_report(check)
    assert (report.verdict, faults(report.to_dict())) == ("faulty", [("unseeded", 6)]) and "first draw" in str(report)
    replayed = project.rngtrace("replay", check / "run-1", "--", PYTHON, SAMPLE.parent / "probed.py")
    assert "replayed: its 1 draw matched" in replayed.stderr


def test_draws_that_are_only_counted_give_the_same_audit():
    kept, counted = (read_trace(SAMPLE, keep_draws=keep) for keep in (True, False))
    assert build_report(audit(kept), Settings()).to_dict() == build_report(audit(counted), Settings()).to_dict()
    assert [stream.draws for stream in kept.streams] == [stream.draws for stream in counted.streams]
    assert max(len(s.series.order) for s in counted.streams if s.series) == 1 < kept.draws


def reorder(data):
    return b"".join(json.dumps(json.loads(line), sort_keys=True).encode() + b"\n" for line in data.splitlines())


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
        gzip.compress,
        reorder,
    ],
    ids=["crlf", "bom", "blank-lines", "no-last-newline", "gzip", "reordered"],
)
def test_files_as_they_arrive(project, change):
    folder = project.folder / "mes données é"
    shutil.copytree(SAMPLE, folder)
    for path in folder.glob("*.jsonl"):
        path.write_bytes(change(path.read_bytes()))
        if change is gzip.compress:
            path.rename(f"{path}.gz")
    expected = project.report("audit", SAMPLE)
    assert project.report("audit", folder) == {**expected, "runs": [str(folder)]}


def test_files_joined_with_cat(project):
    for order in (sorted(SAMPLE.glob("*.jsonl")), sorted(SAMPLE.glob("*.jsonl"), reverse=True)):
        (project.folder / "all.jsonl").write_bytes(b"".join(path.read_bytes() for path in order))
        assert faults(project.report("audit", "all.jsonl")) == SAMPLE_FAULTS


def test_a_cut_or_damaged_or_missing_line(project):
    project.record("import random\nrandom.Random(0).random()")
    path = project.folder / "run" / "main.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines)[:-20])
    report = project.report("audit", "run")
    assert f"main.jsonl:{len(lines)} is cut off" in report["caveats"][0] and report["draws"] == 1
    path.write_bytes(b"".join([*lines[:2], b"{oops\n", *lines[2:]]))
    report = project.report("audit", "run")
    assert report["verdict"] == "inconclusive" and "main.jsonl:3" in report["reasons"][0]
    path.write_bytes(b"".join(line for line in lines if b'"event":"draws"' not in line))
    assert "draws are missing" in " ".join(project.report("audit", "run")["reasons"])


def test_source_that_is_edited_or_gone(project):
    project.record("import random\nrandom.random()  # the culprit")
    assert "the culprit" in project.rngtrace("audit", "run").stdout
    findings = project.report("audit", "run")["findings"]
    project.write("import random\ninnocent = 1")
    assert "innocent" not in project.rngtrace("audit", "run").stdout
    os.remove("program.py")
    assert project.report("audit", "run")["findings"] == findings


ODD_VALUES = [None, -1, 0, 1, 2, 5, 2**63, 1.5, "", "x", "0x1", "fork", "entropy", [], [[]], ["a", 1], {}, True]


def mutate(lines, rng):
    index = rng.randrange(len(lines))
    event, roll = json.loads(lines[index]), rng.random()
    if roll < 0.15:
        del lines[index]
    elif roll < 0.25:
        lines.insert(rng.randrange(len(lines)), lines[index])
    else:
        name = rng.choice(sorted(event))
        if roll < 0.45:
            del event[name]
        else:
            others = [json.loads(line).get(name) for line in rng.sample(lines, 5)]
            event[name] = rng.choice(ODD_VALUES + others * 3)
        lines[index] = json.dumps(event)


def test_a_mangled_trace_never_breaks_the_reader(project):
    whole = "".join(path.read_text() for path in sorted(SAMPLE.glob("*.jsonl"))).splitlines()
    (project.folder / "whole.jsonl").write_text("\n".join(whole))
    rng, verdicts = random.Random(0), set()
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", "300"))):
        lines = list(whole)
        for _ in range(rng.randrange(1, 5)):
            mutate(lines, rng)
        (project.folder / "mangled.jsonl").write_text("\n".join(lines))
        try:
            for report in (rngtrace.audit("mangled.jsonl"), rngtrace.diff("whole.jsonl", "mangled.jsonl")):
                verdicts.add(bool(report.reasons))
                assert report.verdict in str(report) and json.dumps(report.to_dict())
            trace = read_trace("mangled.jsonl")
            assert str(Tree(trace)) and all(entry.line() for entry in log.entries(trace))
        except rngtrace.RngtraceError:
            verdicts.add("refused")
    assert verdicts == {True, False, "refused"}
