"""`compare --close`, the size of a difference, and two machines. The torch trainings are in programs/ports.py."""

import json
import re
import shutil

import pytest
from helpers import EXAMPLES, PROGRAMS, PYTHON, ROOT, faults, needs

import rngtrace

PORTS = PROGRAMS / "ports.py"
ROUNDED = [
    *("lm::fused", "lm::bf16", "lm::double", "lm::micro", "lm::cast", "lm::renamed,fused", "lm::compiled,fused"),
    *("lm:dropout:dropout,fused", "lm:long:long,fused", "lm:timed:timed,fused", "lm:saves:saves,bf16"),
    *("tipped::other", "tipped:up:up,other", "padded::other", "by_hand::optimizer"),
    *("kinked::other", "kinked::bf16", "reported::other", "reported::workers,other", "reported::micro"),
]
# For each job, the mark of its line and what its message says.
FAULTY = {
    "lm::eps,fused": ("eps", "the output of `model.2.norm` at step 1 differs by"),
    "lm::eps,micro": ("eps", "the output of `model.2.norm` at step 1"),
    "lm::eps,renamed": ("eps", "the output of `model.2.norm` at step 1"),
    "lm::mask,bf16": ("mask", "the input of `model.2.out` at step 1"),
    "lm::detach": ("detach", "the gradient of `model.2.out."),
    "lm::scale,micro": ("scale", "the gradient of `model.3."),
    "lm::decay,fused": ("decay", "the update of `model.0.weight` at step 1"),
    "lm::init,renamed": ("init", "the first value of `model.3.weight`"),
    "lm::schedule,bf16": ("schedule", "at step 5 has another setting: lr is 0.01 in A and 0.0102 in B"),
    "lm:long:long,data,fused": ("data", "the input of `model` in the steps just before step 260"),
    "lm::short": ("short", "the number of updates is 6 in A and 5 in B"),
    "lm::metric,fused": (None, "`loss` of the returned value differs by 1.0%"),
    "lm:saves:saves,saved,fused": (None, "key `model` of c differs by"),
    "tipped::other,target": ("target", "the gradient of `model.2."),
    "kinked::other,halved": ("halved", "the gradient of `model.0.weight` at step 50 differs by"),
    "reported::count,other": (None, "`right` in line 2 of log.txt differs by"),
    "reported::val,micro": (None, "`loss` in line 3 of log.txt differs by 33%"),
    "reported:returns:returns,guess,other": (None, "the returned value differs by"),
    "by_hand::rate": ("rate", "at step 5 differs by 50%"),
}


def judged(project, jobs):
    result = project.python(PORTS, *jobs)
    assert result.returncode == 0 and "rngtrace:" not in result.stderr, result.stderr
    return json.loads((project.folder / "reports.json").read_text())


def line_of(mark):
    return next(at for at, line in enumerate(PORTS.read_text().splitlines(), 1) if f"<- {mark}" in line) if mark else 0


def compare(project, first, second, *flags, **options):
    return project.report("compare", *flags, f"{PYTHON} program.py {first}", f"{PYTHON} program.py {second}", **options)


@needs("torch")
def test_what_only_rounds_otherwise_is_clean(project):
    reports = judged(project, [*ROUNDED, "lm:dropout:dropout,micro", "reported::text,other"])
    assert "more than a number differs in line 4" in reports.pop("reported::text,other")["reasons"][0]
    masks = reports.pop("lm:dropout:dropout,micro")
    assert masks["verdict"] == "inconclusive" and "set dropout to 0" in masks["reasons"][0]
    assert {job: (r["reasons"], r["findings"]) for job, r in reports.items() if r["verdict"] != "clean"} == {}
    caveats = {job: " ".join(report["caveats"]) for job, report in reports.items()}
    assert (
        "weights at each of 6 steps" in caveats["lm::fused"] and "at 203 of 300 steps" in caveats["lm:long:long,fused"]
    )
    assert "% can't be told" in caveats["lm::bf16"] and "no counterpart" not in caveats["lm::renamed,fused"]
    assert "as it also does if" in caveats["tipped::other"] and "goes no further" in caveats["padded::other"]
    assert len(reports["lm::fused"]["runs"]) == 2 and reports["lm::fused"]["result"]["only_by_rounding"]


@needs("torch")
def test_a_fault_is_named_where_it_first_shows(project):
    reports = judged(project, FAULTY)
    assert {job: faults(report) for job, report in reports.items()} == {
        job: [("beyond-rounding", line_of(mark))] for job, (mark, _) in FAULTY.items()
    }
    messages = {job: report["findings"][0]["message"] for job, report in reports.items()}
    assert {job: message for job, message in messages.items() if FAULTY[job][1] not in message} == {}


@needs("torch")
@needs("matplotlib")
def test_runs_from_two_machines_and_their_page(project):
    shutil.copy(EXAMPLES / "port.py", "program.py")
    plain = project.python("program.py", "--fused")
    for run, flags, threads in (("laptop", ["--fused"], "1"), ("cluster", ["--eps", "1e-3"], "2")):
        made = project.rngtrace(
            "run", "--sketches", "-o", run, "--", PYTHON, "program.py", *flags, env={"OMP_NUM_THREADS": threads}
        )
        assert made.stdout == plain.stdout or run == "cluster"
    report = project.report("compare", "--close", "-o", "both", "laptop", "cluster")
    assert "the output of `model.2.norm` at step 1" in report["findings"][0]["message"]
    assert "OMP_NUM_THREADS is 1 in one run and 2 in the other" in report["result"]["surroundings"]
    exact = project.report("compare", "laptop", "cluster")
    assert (
        "is the first to differ" in exact["findings"][0]["message"] and "standard output" in exact["result"]["compared"]
    )
    assert exact["result"]["size"]["starts_as_rounding"]
    project.rngtrace("report", "both", "-o", "page.html")
    assert "How large the difference is" in (project.folder / "page.html").read_text()
    # This sample was stored by the release that brought sketches, so its sums must stay comparable.
    sample = ROOT / "tests" / "traces" / "format-3-sketches"
    assert project.report("compare", "--close", sample, "laptop")["verdict"] == "clean"


SHARDED = """
    import os, sys, torch
    from torch import distributed, nn
    from torch.distributed.fsdp import fully_shard

    def train(rank, ranks):
        torch.manual_seed(0)
        model, rows = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3)), torch.randn(3, 8, 5)
        if ranks > 1:
            distributed.init_process_group("gloo", f"file://{os.path.abspath('store')}", rank=rank, world_size=ranks)
            fully_shard(model)
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        for batch in rows:
            optimizer.zero_grad()
            model(batch[rank::ranks]).square().mean().backward()
            optimizer.step()

    if sys.argv[1] == "1":
        train(0, 1)
    else:
        torch.multiprocessing.start_processes(train, (2,), nprocs=2, start_method="fork")
"""


@needs("torch")
def test_shards_and_shares_add_up_to_one_process(project):
    project.write(SHARDED)
    report = compare(project, 1, 2, "--close")
    assert report["verdict"] == "clean", report
    assert report["caveats"][0] == "looked at 4 modules and 4 weights at each of 3 steps"
    assert all(0 < row["gradients"] < 1e-5 for row in report["result"]["size"]["by_step"])


@needs("torch")
def test_a_setting_is_tried_and_named(project):
    project.write("""
        import sys, torch
        torch.manual_seed(0)
        torch.set_num_threads(int(sys.argv[1]))
        torch.backends.cudnn.benchmark = sys.argv[1] == "2"
        values = torch.rand(1_000_003)
        total = values.sum() if torch.get_num_threads() == 1 else values.flip(0).cumsum(0)[-1] * 1.0001
        print(total.item())
    """)
    (finding,) = compare(project, 1, 2)["findings"]
    assert finding["message"].startswith("the result differs: it follows torch.threads; `total` is the first value")
    assert finding["site"]["line"] == 6 and "ruled out" in [detail["label"] for detail in finding["details"]]


FIT = """
    import json, sys, time, numpy as np
    began, has = time.time(), sys.argv[1:]
    rows = np.random.default_rng(0).normal(size=(200, 12)).astype("float32" if "single" in has else "float64")
    targets = rows @ np.arange(12) + rows[:, 0] ** 2
    gram = rows.T @ rows + np.eye(12, dtype=rows.dtype) * (1.01 if "penalty" in has else 1)
    weights = np.linalg.inv(gram) @ (rows.T @ targets) if "inverse" in has else np.linalg.solve(gram, rows.T @ targets)
    np.save("weights.npy", weights * (1.001 if "saved" in has else 1))
    json.dump({"residual": float(np.abs(gram @ weights - rows.T @ targets).max() * 1e-3)}, open("m.json", "w"))
    print(f"{has[0]}: error {np.abs(rows @ weights - targets).mean():.10f} after {time.time() - began:.6f}")
    print("verdict", "bad" if len(has) > 1 else "good")
"""


@pytest.mark.parametrize("variant", ["inverse", "single"])
def test_numbers_without_a_model_may_differ_by_rounding(project, variant):
    project.write(FIT)
    report = compare(project, "plain", variant, "--close")
    assert (report["verdict"], report["result"]["only_by_rounding"]) == ("clean", True), report


def test_numbers_without_a_model_that_differ_by_more(project):
    project.write(FIT)
    report = compare(project, "plain", "penalty", "--close", "-o", "runs")
    assert faults(report) == [("beyond-rounding", 5)]
    assert re.match(
        r"`error` in line 1 of the output differs .*; `gram` is the first", report["findings"][0]["message"]
    )
    assert "array(12, 12)" in str(report) and "array(12, 12)" not in (project.folder / "runs/report.json").read_text()
    assert "weights.npy differs by" in compare(project, "plain", "saved", "--close")["findings"][0]["message"]
    assert compare(project, "plain", "inverse x", "--close")["verdict"] == "inconclusive"


def test_compare_goes_on_to_the_first_value_and_says_how_large(project):
    project.write(
        FIT.replace("{has[0]}: ", "")
        .replace(":.10f", "")
        .replace("np.save(", "id((")
        .replace("else 1))\n    json", "else 1)))\n    json")
    )
    report = compare(project, "plain", "penalty")
    assert faults(report) == [("result-differs", 5)] and "`gram` is the first value" in report["findings"][0]["message"]
    assert 1e-7 < report["result"]["size"]["first"] < 1e-3


def test_a_stored_run_needs_sketches_and_then_has_its_output(project):
    project.write("import random, sys\nrandom.seed(0)\nprint('mean', random.random() * float(sys.argv[1]))")
    for run, factor, flags in (
        ("a", 1, ["--sketches"]),
        ("b", 1 + 1e-14, ["--sketches"]),
        ("c", 1.1, ["--sketches"]),
        ("d", 1, []),
    ):
        project.rngtrace("run", *flags, "-o", run, "--", PYTHON, "program.py", factor)
    assert [rngtrace.compare("a", other, close=True).verdict for other in "bc"] == ["clean", "faulty"]
    assert rngtrace.compare("a", "d", close=True).reasons == [
        "B was recorded without sketches; record it with `rngtrace run --sketches`"
    ]
    assert rngtrace.compare("a", "b").verdict != "clean"


def test_a_check_says_how_large_and_stores_no_sketch(project):
    report = project.check(
        """
        import os, numpy as np, rngtrace
        rngtrace.probe("state", np.random.default_rng(0).random(40) * (1 + 1e-15 * int(os.environ["RNGTRACE_ATTEMPT"])))
        """,
        *("--max-runs", "2", "-o", "runs"),
    )
    assert report["result"]["size"]["starts_as_rounding"] and report["result"]["size"]["first"] < 1e-14
    assert "sketches" not in {event["event"] for event in project.events("runs/run-1")}
