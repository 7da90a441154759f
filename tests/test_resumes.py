"""`check-resume` names what was lost. The torch trainings are in programs/resumes.py."""

import json
import re

import pytest
from helpers import PROGRAMS, PYTHON, faults, needs

TRAININGS = PROGRAMS / "resumes.py"
SAYS = {
    "supervised:optimizer": "`optimizer` (Adam) was not restored: step is 6 in the whole run and missing after the resume",
    "supervised:schedule": "`schedule` (LambdaLR) was not restored: last_epoch is 6 in the whole run and 0 after the resume",
    "supervised:average": "`average` (Sequential) was not restored: parameter",
    "supervised:buffers": "buffer 1.num_batches_tracked is 6 in the whole run and 0",
    "supervised:scaler": "`scaler` (GradScaler) was not restored: scale is",
    "supervised:seen": "`seen` was not restored: it is 48 in the whole run and 0 after the resume",
    "supervised:mode": "its mode is train in the whole run and eval after the resume",
    "supervised:frozen": "requires_grad of 0.weight is True in the whole run and False",
    "with_a_loss_object:replaced": "steps weights that get no gradient any more",
    "supervised:optimizer+schedule": "last_epoch",
    "with_a_loader:place": "where the whole run has its batch 7, the resumed run gets batch 5",
    "with_a_loss_object:stale": "`criterion` (Loss)",
    "reinforced:replay": "`agent.replay` (Replay) was not restored: cursor is 6 in the whole run and 0",
    "reinforced:epsilon": "`epsilon` was not restored",
    "reinforced:normaliser": "obs_rms",
    "reinforced:env": "`env.unwrapped` (CartPoleEnv) was not restored: state is",
    "counted_by_the_leg:taken:4:8": "`taken` was not restored at resume 2 of 2: it is 9 in the whole run and 5",
    "accumulating:accumulation:5": "saved after 1 of the 2 batches of a step",
    "accumulating:queue": "non-persistent buffer queue",
    "cosine:first-leg": "the first leg differs from the whole run before any resume, at step 2",
}
CORRECT = [
    "supervised:",
    "supervised::3:6:9",
    "with_a_loader:",
    "with_a_loss_object:",
    "reinforced:",
    "accumulating:",
    "counted_by_the_leg::4:8",
]


def checked(project, jobs):
    result = project.python(TRAININGS, *jobs)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def marked(job):
    lost, lines = job.split(":")[1].split("+"), enumerate(TRAININGS.read_text().splitlines(), 1)
    return [number for number, line in lines if set(lost) & set(line.partition("  # <- ")[2].split())]


def messages(report):
    return " ".join(finding["message"] for finding in report["findings"] if finding["severity"] != "note")


@needs("torch")
def test_exact_resumes_are_clean(project):
    reports = checked(project, CORRECT)
    assert {job: messages(each) or each["reasons"] for job, each in reports.items() if each["verdict"] != "clean"} == {}


@needs("torch")
def test_one_lost_thing_is_one_finding_with_both_values_at_the_line_that_made_it(project):
    reports = checked(project, SAYS)
    lines = {job: [line for _, line in faults(report)] for job, report in reports.items()}
    assert {job: (lines[job], messages(reports[job])) for job in SAYS if lines[job] != marked(job)} == {}
    assert {job: messages(reports[job]) for job in SAYS if SAYS[job] not in messages(reports[job])} == {}


PLAIN = """
import json, sys, time
mode, start, password, began = sys.argv[1], 0, "", time.time()
weight = 1.0
speed = 0.0
if mode == "second":
    start, weight = json.load(open("checkpoint"))
for step in range(start, 5 if mode == "first" else 10):
    speed = 0.5 * speed + 7654.321
    password += "" if len(password) > 9 else "hunter2"
    weight += speed * len(password)
    print(step, weight)
json.dump([step + 1, weight], open("checkpoint", "w"))
"""


def resume(project, source, *flags, legs=("first", "second")):
    project.write(source)
    return project.report("check-resume", *flags, *(f"{PYTHON} program.py {leg}" for leg in ("whole", *legs)))


def test_a_loop_that_only_prints_and_its_values_are_shown_and_never_stored(project):
    report = resume(project, PLAIN, "-o", "check")
    assert [each["message"] for each in report["findings"]] == [
        "`password` was not restored: it is a text in both, and differs further in",
        "`speed` was not restored: it is 15069.4 in the whole run and 7654.32 after the resume",
    ]
    stored = b"".join(path.read_bytes() for path in (project.folder / "check").rglob("*.json*"))
    assert b"`speed` was not restored" in stored and not re.search(rb"15069\.4|7654\.32|hunter2", stored)


ACCUMULATES = """
import pickle, random, sys
mode, start, rng = sys.argv[1], 0, random.Random(0)
total, count = 0.0, 0
if mode != "whole" and mode != "4":
    start, count, state = pickle.load(open("checkpoint", "rb"))
    {}
stop = int(mode) if mode.isdigit() else 12
for step in range(start, stop):
    number = rng.random()
    total += number
    count += 1
    print(step, number * count)
{}
pickle.dump((stop, count, rng.getstate()), open("checkpoint", "wb"))
"""


def test_a_variable_that_is_lost_counts_only_if_a_result_shows_it(project):
    assert resume(project, ACCUMULATES.format("rng.setstate(state)", ""), legs=("4", "12"))["verdict"] == "clean"
    report = resume(project, ACCUMULATES.format("rng.setstate(state)", "print('total', total)"), legs=("4", "12"))
    assert faults(report) == [("state-not-restored", 3)] and "`total`" in messages(report)


@pytest.mark.parametrize(
    ("when", "says"), [("True", ""), ("start == 4", "resume 2 of 2"), ("start == 8", "resume 1 of 2")]
)
def test_a_generator_is_followed_through_several_resumes(project, when, says):
    report = resume(project, ACCUMULATES.format(f"{when} and rng.setstate(state)", ""), legs=("4", "8", "12"))
    assert faults(report) == ([("state-not-restored", 2)] if says else []) and says in messages(report)
    assert (report["verdict"] == "clean") is not bool(says)


def test_an_array_that_differs_only_in_the_last_checkpoint(project):
    source = """
        import sys, time, numpy as np
        mode, start, weights = sys.argv[1], 0, np.ones(20)
        average = np.zeros(20)
        if mode == "second":
            saved = np.load("checkpoint.npz")
            start, weights = 5, saved["weights"]
            {}
        rngs, times = map(np.random.default_rng, range(start, 5 if mode == "first" else 10)), []
        for rng in rngs:
            weights = weights + rng.random(20)
            average = 0.9 * average + 0.1 * weights
            times.append(time.perf_counter())
        np.savez("checkpoint.npz", weights=weights, average=average, times=np.resize(np.diff(times), 20))
        print(weights.sum())
    """
    assert resume(project, source.format("average = saved['average']"))["verdict"] == "clean"
    report = resume(project, source.format("pass"))
    assert faults(report) == [("state-not-restored", 3)] and "average" in report["result"]["first_difference"]


SAMPLER = """
import sys, numpy as np
class Sampler:
    def __init__(self):
        self.source = np.random.default_rng(0)
def numbers():
    yield from iter(np.random.default_rng(1).random, None)
samplers, stream = {"train": Sampler()}, numbers()
for step in {"whole": range(6), "first": range(3), "second": range(3, 6)}[sys.argv[1]]:
    print(step, samplers["train"].source.random(), next(stream))
"""


def test_a_generator_is_named_as_the_loop_can_reach_it(project):
    named, nameless = (each["help"] for each in resume(project, SAMPLER)["findings"])
    assert (
        "save samplers['train'].source.bit_generator.state" in named and "keep this generator in a variable" in nameless
    )


@needs("jax")
def test_a_key_that_was_not_restored_is_named_and_a_meter_is_not(project):
    source = """
        import sys, jax
        class Meter:
            total = 0.0
            def add(self, value):
                self.total += value
        key = jax.random.key(0)
        meter = Meter()
        for step in {"whole": range(6), "first": range(3), "second": range(3, 6)}[sys.argv[1]]:
            key, used = jax.random.split(key)
            meter.add(number := float(jax.random.normal(used)))
            print(step, number)
    """
    report = resume(project, source)
    assert faults(report) == [("state-not-restored", 6)] and "`key` was not restored" in messages(report)


@needs("torch")
def test_a_compiled_step_is_seen_only_afterwards_when_the_weights_are_an_echo(project):
    source = """
        import sys, torch
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.Adam(model.parameters())
        if sys.argv[1] == "second":
            model.load_state_dict(torch.load("checkpoint"))
        loss_of = torch.compile(lambda x: model(x).square().mean(), backend="eager", fullgraph=True)
        step = torch.compile(optimizer.step, backend="eager")
        for number in {"whole": range(6), "first": range(3), "second": range(3, 6)}[sys.argv[1]]:
            optimizer.zero_grad(), loss_of(torch.full((2, 4), number + 1.0)).backward(), step()
            print(number)
        torch.save(model.state_dict(), "checkpoint")
    """
    assert faults(resume(project, source)) == [("state-not-restored", 4)]


@needs("torch")
def test_a_state_that_no_checkpoint_can_hold_is_named(project):
    """`poisson` stands in for cuDNN's recurrent layer, and a counter in a module for its dropout state."""
    project.write("import itertools\ncalls = itertools.count()", "site-packages/native.py")
    project.write("""
        import sys, torch
        sys.path.insert(0, "site-packages")
        import native, rngtrace
        from rngtrace.libraries.torch.profile import PROFILE
        PROFILE.hidden_states["poisson"] = PROFILE.hidden_states["_cudnn_rnn"]

        def train(start, stop):
            torch.manual_seed(0)
            native.calls = type(native.calls)()
            total, state = torch.load("c") if start else (0, torch.get_rng_state())
            torch.set_rng_state(state)
            for _ in range(start, stop):
                total += torch.poisson(torch.ones(1)).item() + next(native.calls)
            torch.save((total, torch.get_rng_state()), "c")
            return total
        print(rngtrace.check_resume(lambda: train(0, 6), lambda: train(0, 3), lambda: train(3, 6)))
    """)
    printed = project.python("program.py").stdout
    assert printed.count("error[") == 1 and "cuDNN's own dropout state is in no checkpoint" in printed
    assert "program.py:13" in printed
