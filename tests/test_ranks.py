"""Ranks are judged against each other. The jobs are in programs/two_ranks.py, and run on gloo."""

import os
import re
import sys

import pytest
from helpers import PROGRAMS, PYTHON, Project, faults, marks_in, needs

import rngtrace

JOBS = PROGRAMS / "two_ranks.py"
CORRECT, FAULTY, BY_EXPERIMENT = (
    re.findall(r"^def (\w+)\(rank\)", part, re.MULTILINE)
    for part in re.split(r"\n# (?:Correct|Jobs).*", JOBS.read_text())[1:]
)
SAYS = {
    "head_left_out": "`head.weight`, like 1 other parameter, differs between rank 0 and rank 1 from before the first step",
    "head_left_out_of_fsdp": "from step 1 on: its gradients are not averaged",
    "never_broadcast": "each rank has other first weights",
    "parts_late": "by 300",
    "stepped_by_hand": "differs between rank 0 and rank 1 from step 1 on",
    "no_sampler": "rank 0 and rank 1 train on the same batches",
    "no_share": "the same batches",
    "each_shuffles_everything": "the shares of rank 0 and rank 1 overlap",
    "one_row_in_both_shares": "1 of the first 16 rows of rank 0",
    "no_set_epoch": "set_epoch(epoch)",
    "same_episodes": "get the same episodes",
    "same_simulator": "get the same episodes",
    "same_masks": "get the same dropout masks",
    "same_augmentations_in_workers": "get the same augmentations",
}


def with_gloo(test):
    on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it forks")
    return needs("torch")(on_linux(test))


def words(report):
    return " ".join(f"{each['message']} {each['help']}" for each in report["findings"] if each["severity"] != "note")


def audited(folder, names, **variables):
    recorded = Project(folder).python(JOBS, "--record", *names, env=variables)
    assert recorded.returncode == 0 and "rngtrace:" not in recorded.stderr, recorded.stderr
    return {name: rngtrace.audit(folder / "runs" / name).to_dict() for name in names}


@with_gloo
def test_correct_jobs_get_silence(tmp_path):
    reports = audited(tmp_path, CORRECT, RNGTRACE_RESULTS="1")
    assert {name: words(each) or each["reasons"] for name, each in reports.items() if each["verdict"] != "clean"} == {}


@with_gloo
def test_each_fault_is_one_finding(tmp_path):
    reports = audited(tmp_path, FAULTY, RNGTRACE_RESULTS="1")
    assert {name: faults(each) for name, each in reports.items()} == {name: marks_in(JOBS, name) for name in FAULTY}
    assert {name: words(each) for name, each in reports.items() if SAYS[name] not in words(each)} == {}


@with_gloo
def test_a_plain_recording_shows_the_data_and_the_seeds_and_gives_no_advice_that_could_harm(tmp_path):
    faulty = ["no_sampler", "each_shuffles_everything", "no_set_epoch", "same_masks"]
    reports = audited(tmp_path, [*faulty, "textbook", "fsdp", "tensor_parallel", "tensor_parallel_by_hand", "pipeline"])
    assert {name: faults(each) for name, each in reports.items()} == {name: marks_in(JOBS, name) for name in reports}
    assert "change no seed yet" in words(reports["same_masks"]) and "+ rank" not in words(reports["same_masks"])


def check(project, *names):
    report = project.report("check", "--", PYTHON, JOBS, *names)
    assert faults(report) == sorted(mark for name in names for mark in marks_in(JOBS, name)), words(report)
    return report


@with_gloo
def test_shared_numbers_are_a_fault_only_where_they_may_differ(project):
    report = check(
        project,
        "noise_on_the_weights_and_on_the_data",
        "perturbed_alike_with_no_optimizer",
        "same_random_batches",
    )
    mixed, batches = (each for each in report["findings"] if each["severity"] != "note")
    line = mixed["site"]["line"]
    draws = [(detail["label"], detail["location"]["line"] - line) for detail in mixed["details"][:2]]
    assert draws == [("same draw", 4), ("must agree", 5)] and mixed["help"].startswith("first give what must agree")
    assert "and so the same batches" in batches["message"] and "manual_seed(seed + 1000 * rank)" in batches["help"]


@with_gloo
def test_the_draw_that_parts_the_ranks_is_found_by_giving_all_the_same_numbers(project):
    report = check(project, "own_coin", "own_shuffle_then_sliced")
    assert "`model.module.0.weight` differs" in words(report) and "np.random.default_rng(seed)" in words(report)


SIMULATION = "import random\nrandom.seed(0)\nprint(sum(random.random() for _ in range(9)))"
LAUNCHER = """
import json, os, subprocess, sys
for variables in json.loads(sys.argv[1]):
    subprocess.run([sys.executable, "program.py"], env=os.environ | variables)
"""


@pytest.mark.parametrize(
    ("launcher", "before", "of_each"),
    [
        ("torchrun", {"RANK": "0"}, '[{"RANK": "0", "LOCAL_RANK": "0"}, {"RANK": "1", "LOCAL_RANK": "1"}]'),
        ("mpirun", {"RANK": "0"}, '[{"OMPI_COMM_WORLD_RANK": "0"}, {"OMPI_COMM_WORLD_RANK": "1"}]'),
        ("mpirun", {}, '[{"PMIX_RANK": "0"}, {"PMIX_RANK": "1"}]'),
        ("srun", {"RANK": "0", "SLURM_STEP_NUM_TASKS": "2"}, '[{"SLURM_PROCID": "0"}, {"SLURM_PROCID": "1"}]'),
    ],
)
def test_ranks_are_known_whatever_was_set_beforehand(project, launcher, before, of_each):
    """The launchers are stand-ins, which set the real ones' variables."""
    project.write(SIMULATION)
    project.rngtrace("run", "-o", "run", "--", PYTHON, project.write(LAUNCHER, launcher), of_each, env=before)
    (finding,) = project.report("audit", "run")["findings"]
    assert finding["message"].startswith("rank 0 and rank 1 get the same numbers")


def test_a_worker_that_an_older_trace_took_for_no_rank_still_replays(project):
    project.write("import random\nprint(random.random())")
    command = [PYTHON, project.write(LAUNCHER, "torchrun"), '[{"RANK": "0", "LOCAL_RANK": "0"}]']
    recorded = project.rngtrace("run", "-o", "run", "--", *command, env={"RANK": "0"})
    stored = project.folder / "run" / "rank-0.jsonl"
    stored.write_text(stored.read_text().replace('"name":"rank-0"', '"name":"launcher-0/program.py-0"'))
    assert project.rngtrace("replay", "run", "--", *command, env={"RANK": "0"}).stdout == recorded.stdout


def test_ranks_that_take_shares_of_one_draw_may_share_their_seed(project):
    project.write("""
        import os, numpy as np
        first = 4 * int(os.environ["RANK"])
        rng = np.random.default_rng(0)
        weights, data = rng.normal(size=8), rng.normal(size=(8, 8))
        print(data[first : first + 4] @ weights)
    """)
    for rank in "01":
        project.python("program.py", env={"RNGTRACE_RUN": os.fspath(project.folder / "run"), "RANK": rank})
    assert project.report("audit", "run")["verdict"] == "clean"


@needs("torch")
def test_watching_a_ranks_models_and_loaders_changes_nothing(project):
    project.write("""
        import copy, pickle, traceback, warnings, torch
        from torch import nn
        from torch._dynamo.utils import counters
        torch.manual_seed(0)

        class Breaks(nn.Linear):
            def forward(self, x):
                x = super().forward(x).sin()
                torch._dynamo.graph_break()
                return x.cos()

        class Warns(nn.Linear):
            def forward(self, x):
                warnings.warn("old", stacklevel=2)
                return super().forward(x)

        net, breaks, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU()), Breaks(4, 4), torch.ones(2, 4)
        whole = torch.compile(lambda x: net(x) + 1, backend="eager", fullgraph=True)
        broken = torch.compile(lambda x: breaks(x) + 1, backend="eager")
        for call in (whole, broken, torch.compile(net, backend="eager"), torch.fx.symbolic_trace(net), Warns(4, 4)) * 2:
            print(call(x).tolist(), dict(counters["stats"]))
        print(torch.jit.trace(net, x).code, torch.func.vmap(net)(x).tolist(), pickle.loads(pickle.dumps(copy.deepcopy(net))))
        print(torch.export.export(net, (x,)).graph)
        for failing in (lambda: net(torch.ones(3)), lambda: list(torch.utils.data.DataLoader([{}, {"a": 1}][::-1], 2))):
            try:
                failing()
            except Exception:
                traceback.print_exc()
        print([batch for batch in torch.utils.data.DataLoader([(1, "a", {"b": x.to_sparse()})], None)])
    """)
    plain = project.python("program.py")
    as_a_rank = project.python("program.py", env={"RNGTRACE": "runs", "RNGTRACE_RESULTS": "1", "RANK": "0"})
    assert plain.returncode == 0 and (as_a_rank.stdout, as_a_rank.stderr) == (plain.stdout, plain.stderr)
    assert '"event":"batch"' in next(project.folder.glob("runs/*/rank-0.jsonl")).read_text()


SAMPLE = PROGRAMS.parent / "traces" / "format-3"


def test_the_sample_of_format_3_opens_whole():
    report = rngtrace.audit(SAMPLE).to_dict()
    assert [code for code, _ in faults(report)] == ["data-overlap", "replicas-differ", "unseeded"] and not report[
        "reasons"
    ]


@with_gloo
def test_the_sample_of_format_3_replays(project):
    replayed = project.rngtrace("replay", SAMPLE, "--", PYTHON, SAMPLE.parent / "ranks.py")
    assert "replayed: all" in replayed.stderr, replayed.stderr
