"""Runs that differ on purpose: `check-seeds`, `compare` and `check-resume`."""

import json
import random
import shlex

import numpy as np
import pytest
from helpers import MARK, PYTHON, faults, needs

import rngtrace

PRELUDE = "import os, pickle, random, sys, time\nimport numpy as np\nmode = sys.argv[1]\n"


def command(argument, file="program.py"):
    return shlex.join([PYTHON, file, argument])


def expect(project, source, *arguments):
    """The marked faults, and nothing else."""
    lines = project.write(PRELUDE + project.write(source).read_text()).read_text().splitlines()
    report = project.report(*arguments)
    marked = sorted((code, number) for number, line in enumerate(lines, 1) for code in MARK.findall(line))
    assert (faults(report), report["verdict"]) == (marked, "faulty" if marked else "clean"), json.dumps(
        report, indent=1
    )
    return report


def words(report):
    return json.dumps([[f["message"], f["help"], f["details"]] for f in report["findings"]])


def seeds(project, source, *given):
    return expect(project, source, "check-seeds", *given, "--", PYTHON, "program.py", "{seed}")


def test_the_table_says_what_the_seed_reaches(project):
    report = seeds(
        project,
        """
        def make(seed):
            return np.random.default_rng(seed)
        def evaluate():
            return make(7).random()
        policy = make(int(mode))
        buffer = make(0)  # <- seed-ignored
        noise = random.Random()  # <- unseeded
        child = make(buffer.integers(2**31))
        print(policy.random(), child.random(), noise.random(), evaluate())
        """,
    )
    assert sorted(row["status"] for row in report["seeds"]) == ["constant", "follows the seed", "from entropy"]
    assert [f["site"]["line"] for f in report["findings"] if f["severity"] == "note"] == [7]


def test_a_reseed_that_overrides_the_seed(project):
    source = "random.seed(mode)\nrandom.seed(42)  # <- seed-ignored\nprint(random.random())"
    assert "overrides" in words(seeds(project, source))


def test_a_seed_from_the_clock_does_not_pass_for_one_that_follows(project):
    report = seeds(project, "print(random.Random(time.time_ns()).random())  # <- unstable-seed")
    assert [row["status"] for row in report["seeds"]] == ["differs by itself"]


WORKERS = """
import multiprocessing
def work(seed):
    np.random.default_rng(seed).random(){}
workers = [multiprocessing.get_context("fork").Process(target=work, args=(int(mode) + rank,)) for rank in range(3)]
[worker.start() for worker in workers], [worker.join() for worker in workers]
"""


def test_seed_plus_rank_overlaps_only_for_seeds_that_are_close(project):
    assert "share 2 streams" in words(seeds(project, WORKERS.format("  # <- seed-overlap"), "1", "2"))
    seeds(project, WORKERS.format(""), "10", "20")


def compare(project, source):
    return expect(project, source, "compare", command("a"), command("b"))


def test_an_evaluation_far_into_the_run_is_told_from_training_by_its_caller(project):
    report = compare(
        project,
        """
        random.seed(0)
        def act():
            return random.random()  # <- stream-shifted
        def evaluate():
            return [act() for _ in range(300)]
        total = 0
        for step in range(1, 401):
            total += act()
            if step % {"a": 200, "b": 100}[mode] == 0:
                evaluate()
        print(total)
        """,
    )
    assert "B has 300 draws" in words(report) and '"function": "evaluate"' in words(report)


def test_draws_that_are_undone_or_that_nothing_follows_are_no_difference(project):
    compare(
        project,
        """
        random.seed(0)
        total, side = random.random(), np.random.default_rng(1)
        if mode == "b":
            state = random.getstate()
            random.gauss(0, 1), side.random()
            random.setstate(state)
        print(total + random.random())
        if mode == "b":
            random.shuffle([1, 2, 3])
        """,
    )


def test_a_seeding_that_one_command_has(project):
    report = compare(
        project,
        """
        np.random.seed(0)
        for step in range(9):
            if step == 5 and mode == "b":
                np.random.seed(1)  # <- stream-shifted
            print(np.random.rand())
        """,
    )
    assert "B reseeds" in words(report)


def test_unseeded_streams_are_reported_and_do_not_drown_the_answer(project):
    compare(
        project,
        """
        rng = np.random.default_rng()  # <- unseeded
        order = list(set("abcdefgh"))
        steps = rng.integers(50, 500)
        if mode == "b":
            rng.normal()  # <- stream-shifted
        print(sum(rng.random() for _ in range(steps)), order)
        """,
    )


def test_a_command_that_differs_by_itself_is_not_put_down_to_its_setting(project):
    report = compare(
        project,
        """
        random.seed(0)
        for _ in range(int(os.environ["RNGTRACE_ATTEMPT"])):
            random.gauss(0, 1)  # <- draw-count
        print(random.random())
        """,
    )
    assert "by itself" in report["reasons"][0]


def test_other_output_from_the_same_draws_is_not_clean(project):
    project.write(PRELUDE + "print(random.Random(0).random() * len(mode))")
    report = project.report("compare", command("a"), command("bb"))
    assert faults(report) == [("result-differs", PRELUDE.count("\n") + 1)]


@needs("torch")
def test_a_loader_that_only_draws_its_base_seed_shifts_the_stream(project):
    compare(
        project,
        """
        import torch
        torch.manual_seed(0)
        if mode == "b":
            list(torch.utils.data.DataLoader(range(4)))  # <- stream-shifted
        print(torch.rand(1).item())
        """,
    )


BEFORE = "import random\ndef act():\n    return random.random()\nrandom.seed(0)\nprint(sum(act() for _ in range(40)))"
SPLIT = """
import random
def explore():
    return random.random()
def exploit():
    value = random.random()
    return value
random.seed(0)
values = []
for step in range(40):
    {}
    values.append(explore() if step % 4 else exploit())
print(sum(values))
"""


@pytest.mark.parametrize("how", ["compare", "diff"])
def test_stored_runs_of_code_that_was_edited_in_between(project, how):
    project.record(BEFORE, "before")
    project.record(SPLIT.format("pass"), "split")
    project.record(SPLIT.format("step == 21 and random.random()"), "changed")
    assert project.report(how, "before", "split")["verdict"] == "clean"
    assert faults(project.report(how, "before", "changed")) == [("stream-shifted", 10)]


def test_other_numbers_from_the_same_state_name_the_versions(project):
    project.write(PRELUDE + "import rngtrace\nrngtrace.probe('x', np.random.default_rng(0).random() * len(mode))")
    for run in ("a", "bb"):
        project.rngtrace("run", "-o", run, "--", PYTHON, "program.py", run)
    file = project.folder / "bb" / "main.jsonl"
    file.write_text(file.read_text().replace(f'"version":"{np.__version__}"', '"version":"9.9"'))
    assert f"numpy is {np.__version__} in one run and 9.9" in words(project.report("compare", "a", "bb"))


TRAINING = """
rng = np.random.default_rng(0){made}
np.random.seed(1)
weights, start = np.random.rand() + rng.normal(), 0
if mode == "second":
    start, weights, state, legacy = pickle.load(open("checkpoint", "rb"))
    np.random.set_state(legacy)
    {restore}
    print("resuming from step", start)
for step in range(start, 12):
    weights += rng.random() * np.random.rand()
    print("step", step, "weights", weights)
    if mode == "first" and step == 4:
        pickle.dump((5, weights, {save}, np.random.get_state()), open("checkpoint", "wb"))
    if mode == "first" and step == 7:
        os._exit(1)
"""
SAVE, RESTORE, FAULT = "rng.bit_generator.state", "rng.bit_generator.state = state", "  # <- state-not-restored"
LEGS = "whole", "first", "second"
RESUMES = {
    "restored": ("", SAVE, RESTORE, "[]"),
    "pickled": ("", "rng", "rng = state", "[]"),
    "wound on": ("", "None", "rng.random(start)", "[]"),
    "never saved": (FAULT, "None", "pass", "never saved"),
    "not restored": (FAULT, SAVE, "pass", "saved, and not restored"),
    "reseeded": ("", SAVE, f"{RESTORE}\n    np.random.seed(1){FAULT}", "seeded again"),
    "moved": ("", SAVE, f"{RESTORE}\n    rng.normal(){FAULT}", "moved on"),
}


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("how", RESUMES)
def test_a_resume_after_a_crash(project, how, stored):
    made, save, restore, says = RESUMES[how]
    source = TRAINING.format(made=made, save=save, restore=restore)
    project.write(PRELUDE + source.lstrip("\n"))
    for leg in LEGS * stored:
        project.rngtrace("run", "-o", leg, "--", PYTHON, "program.py", leg)
    report = expect(project, source, "check-resume", *(LEGS if stored else map(command, LEGS)))
    assert says in words(report) and ("never" not in how or RESTORE in words(report))


def resume(project, source):
    return expect(project, source, "check-resume", *map(command, LEGS))


def test_a_stream_that_is_wound_on_too_far(project):
    resume(project, TRAINING.format(made=FAULT, save="None", restore="rng.random(start + 1)"))


EPOCHS = """
total = float(open("total").read()) if mode == "second" else 0.0
for epoch in {{"whole": range(6), "first": range(3), "second": {}}}[mode]:
    rng = random.Random(epoch){}
    total += rng.random() + rng.random()
open("total", "w").write(repr(total))
print(total)
"""


def test_a_seed_for_each_epoch_needs_only_the_epoch(project):
    resume(project, EPOCHS.format("range(3, 6)", ""))
    assert "another seed" in words(resume(project, EPOCHS.format("range(3)", FAULT)))


def test_with_every_stream_right_the_first_value_that_differs_is_given(project):
    project.write(PRELUDE + TRAINING.format(made="", save=SAVE, restore=f"{RESTORE}\n    weights += 1"))
    report = project.report("check-resume", *map(command, LEGS))
    assert "`weights` was not restored" in words(report)
    assert [text.split()[1] for text in report["result"]["values"]] == ["8", "8"]


@pytest.mark.parametrize(("restore", "reason"), [("sys.exit()", "never reaches"), ("1 / 0", "exited with status 1")])
def test_a_resume_that_does_no_work_is_not_clean(project, restore, reason):
    project.write(PRELUDE + TRAINING.format(made="", save=SAVE, restore=restore))
    report = project.report("check-resume", *map(command, LEGS))
    assert report["verdict"] == "inconclusive" and reason in report["reasons"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check-seeds", "--", PYTHON, "program.py"], "no {seed}"),
        (["check-seeds", "1", "1", "--", PYTHON, "{seed}"], "at least two"),
        (["check-seeds", "1", "2"], "no command given"),
        (["compare", "absent", command("b")], "neither a run nor a command"),
        (["compare", "python 'a", command("b")], "cannot split"),
        (["compare", f"{PYTHON} a.py | cat", command("b")], "without a shell"),
        (["run", "--seed", "x", "--", PYTHON], "whole number"),
    ],
)
def test_bad_input_gets_one_line(project, arguments, message):
    result = project.rngtrace(*arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1) and message in result.stderr


def test_the_python_functions(project):
    def train(seed=0, plot=False, steps=range(8), state=None):
        rng, fixed = np.random.default_rng(seed), random.Random(5)
        plot and rng.normal()
        return [(rng.random(), fixed.random()) for _ in steps][-1]

    def codes(report):
        return [finding.code for finding in report.findings]

    assert codes(rngtrace.check_seeds(train)) == ["seed-ignored"]
    assert codes(rngtrace.compare(train, lambda: train(plot=True))) == ["stream-shifted"]
    assert rngtrace.compare(train, train).verdict == "clean"
    legs = [lambda steps=steps: train(steps=steps) for steps in (range(8), range(5), range(5, 8))]
    assert codes(rngtrace.check_resume(*legs)) == ["state-not-restored"] * 2


@needs("jinja2")
def test_the_page_shows_the_table(project):
    project.write(PRELUDE + "print(random.Random(mode).random(), random.Random(3).random())")
    project.rngtrace("check-seeds", "-o", "seeds", "--", PYTHON, "program.py", "{seed}")
    project.rngtrace("report", "seeds", "-o", "page.html")
    page = (project.folder / "page.html").read_text()
    assert "follows the seed" in page and "seed-ignored" in page and "unstable-seed" not in page
