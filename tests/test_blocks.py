"""The Python interface, used in this very process."""

import _random
import asyncio
import gc
import logging
import os
import random
import subprocess
import sys
import threading
import types
import weakref

import gymnasium
import numpy as np
import pytest
from helpers import faults
from numpy.random import rand as bound_early

import rngtrace


def codes(report):
    return [(finding.code, finding.severity) for finding in report.findings]


def everything_patched():
    owners = (random, random.Random, _random.Random, np.random, np.random.bit_generator, np.random.Generator)
    owners += (np.random.RandomState, np.random.SeedSequence, np.random.PCG64, np.random.Philox, np.random.BitGenerator)
    owners += (gymnasium.Env, gymnasium.utils.seeding, subprocess.Popen, os)
    return [dict(vars(owner)) for owner in owners], list(sys.meta_path), dict(os.environ), bound_early


def test_a_block_is_undone_completely_also_after_an_exception(project):
    before = everything_patched()
    with pytest.raises(KeyError), rngtrace.trace("run") as run:
        assert everything_patched() != before
        np.random.default_rng(0).random()
        raise KeyError
    assert everything_patched() == before
    assert os.listdir("run") == ["main.jsonl"]
    assert rngtrace.audit(run).verdict == "inconclusive"


def test_blocks_nest(project):
    with rngtrace.trace("outer") as outer:
        seeded, unseeded = random.Random(0), np.random.default_rng()
        seeded.random()
        with rngtrace.trace("inner", level="draws") as inner:
            for _ in range(100):
                seeded.random()
            unseeded.random()
        seeded.random()
    assert (rngtrace.audit(outer).draws, codes(rngtrace.audit(outer))) == (103, [("unseeded", "error")])
    assert (rngtrace.audit(inner).draws, codes(rngtrace.audit(inner))) == (
        101,
        [("unseeded", "error"), ("inherited-state", "note")],
    )


def test_streams_and_names_from_before_the_block(project):
    rng, held = np.random.default_rng(), np.random.normal
    with rngtrace.trace() as run:
        rng.random()
        bound_early()
        np.random.seed(None)
        held()
    report = rngtrace.audit(run)
    assert codes(report) == [("unseeded", "error")] + [("inherited-state", "note")] * 2
    assert "unknown" in str(report) and "not seen" in str(report)


def test_the_decorator_makes_a_run_for_each_call(project):
    @rngtrace.trace("runs")
    def train(seed):
        return random.Random(seed).random()

    @rngtrace.trace
    async def serve():
        return random.Random().random()

    assert train(0) == train(0) == random.Random(0).random()
    assert rngtrace.diff(*(f"runs/{name}" for name in os.listdir("runs"))).verdict == "clean"
    asyncio.run(serve())
    assert rngtrace.audit(".rngtrace").verdict == "faulty"


def test_check_finds_a_function_that_leans_on_global_state(project):
    def train(seed, reseed):
        if reseed:
            np.random.seed(seed)
        steps = np.random.randint(1, 200)
        own = random.Random(seed)
        return [own.random() for _ in range(steps)]

    assert codes(rngtrace.check(train, seed=0, reseed=False)) == [("inherited-state", "warning")]
    assert rngtrace.check(train, 0, True).verdict == "clean"


def test_check_on_a_function_that_raises_or_draws_nothing(project):
    report = rngtrace.check(lambda: random.Random(0).random() / 0)
    assert report.verdict == "inconclusive" and "ZeroDivisionError" in str(report)
    assert rngtrace.check(lambda: None).verdict == "clean"
    with pytest.raises(rngtrace.RngtraceError, match="needs a function"):
        rngtrace.check(0.5)


def test_two_blocks_on_different_lines_compare_equal(project):
    with rngtrace.trace("a") as first:
        random.Random(0).random()
    with rngtrace.trace("b") as second:
        random.Random(0).random()
    assert rngtrace.diff(first, second).verdict == "clean"
    assert project.rngtrace("diff", "a", "b").stdout == f"{rngtrace.diff('a', 'b')}\n"


def test_threads_drawing_while_blocks_open_and_close(project):
    stop, rng = threading.Event(), random.Random(0)

    def draw():
        while not stop.is_set():
            rng.random()

    thread = threading.Thread(target=draw)
    with rngtrace.trace("outer"):
        thread.start()
        for index in range(10):
            with rngtrace.trace(f"inner{index}"):
                random.Random(index).random()
        stop.set()
        thread.join()
    assert [rngtrace.audit(name).reasons for name in os.listdir()] == [[]] * 11


def test_no_generator_is_kept_alive(project):
    with rngtrace.trace():
        generators = [random.Random(), np.random.default_rng()]
        for generator in generators * 100:
            generator.random()
        references = [weakref.ref(generators[0]), weakref.ref(generators[1].bit_generator.lock)]
        del generators, generator
        assert [reference() for reference in references] == [None, None]


def test_strict_mode_raises_at_the_draw(project):
    with rngtrace.trace(strict=True):
        rng = np.random.default_rng()
        random.Random(0).random()
        with pytest.raises(rngtrace.UnseededError, match="OS entropy") as caught:
            rng.random()
    assert caught.traceback[0].statement.lines[0].strip() == "rng.random()"
    result = project.record("import random, tempfile\ntempfile.mktemp()\nrandom.random()", "run", "--strict")
    assert result.returncode == 1 and 'program.py", line 3' in result.stderr and "never seeded" in result.stderr


def test_events_go_live_to_logging(project, caplog):
    with caplog.at_level(logging.INFO, "rngtrace"), rngtrace.trace(log="logging"):
        np.random.default_rng(123).spawn(1)[0].random()
        assert caplog.messages[1].endswith("seed is 123 (0,)") and caplog.messages[-1].startswith("draws at")


def test_events_go_live_to_the_programs_structlog(project):
    project.write("""
        import random, structlog
        structlog.configure(processors=[lambda logger, name, event: f"{event['kind']}: {event['event']}"])
        random.seed(5)
    """)
    result = project.python("program.py", env={"RNGTRACE": "1", "RNGTRACE_LOG": "structlog"})
    assert result.stdout == "stream: reseed at program.py:3 <module>, seed is 5\n"


def test_off_imports_nothing(project):
    project.write("""
        import sys
        at_start = [name for name in sys.modules if "rngtrace" in name]
        import __future__
        before = set(sys.modules)
        import rngtrace
        with rngtrace.scope("epoch", 1):
            rngtrace.probe("loss", 1.0)
        print(at_start, sorted(set(sys.modules) - before))
    """)
    loaded = ["inside", "inside.record", "inside.record.labels", "isolation", "isolation.own_imports"]
    for value in ("", "0"):
        printed = project.python("program.py", env={"RNGTRACE": value}).stdout
        assert printed == f"[] {['rngtrace', *(f'rngtrace.{name}' for name in loaded)]}\n"
    assert os.listdir() == ["program.py"]


def test_the_variable_makes_a_run_for_each_top_level_process(project):
    project.write("import random, sys\nrandom.seed(0 if sys.argv[1:] else None)\nrandom.random()")
    env = {"RNGTRACE": "1"}
    project.python("program.py", env=env)
    assert project.report("audit", ".rngtrace", env=env)["verdict"] == "faulty"
    project.python("program.py", "seeded", env=env)
    assert project.report("audit", ".rngtrace", env=env)["verdict"] == "clean"
    assert len(list(project.folder.glob(".rngtrace/*/main.jsonl"))) == 2


@pytest.mark.parametrize("env", [{"RNGTRACE": "program.py/x"}, {"RNGTRACE": "1", "RNGTRACE_LEVEL": "all"}])
def test_a_bad_variable_costs_only_the_trace(project, env):
    project.write("print('ran')")
    result = project.python("program.py", env=env)
    assert (result.stdout, result.returncode, len(result.stderr.splitlines())) == ("ran\n", 0, 1)


def test_level_seeds(project):
    project.write("""
        import os, random
        import numpy as np
        unseeded, spare = np.random.default_rng(), np.random.default_rng()
        unstable = random.Random(os.getpid())
        print(sum(unseeded.random() + unstable.random() for _ in range(50_000)))
    """)
    recorded = project.record(None, "a", "--level", "seeds").stdout
    project.record(None, "b", env={"RNGTRACE_LEVEL": "seeds"})
    report = project.report("diff", "a", "b")
    assert faults(report) == [("unseeded", 3), ("unstable-seed", 4)]
    assert "does not check the count" in report["caveats"][0] and report["draws"] is None
    assert "draws" not in [event["event"] for event in project.events("a")]
    assert project.rngtrace("replay", "a", "--", sys.executable, "program.py").stdout == recorded


def test_the_end_of_a_block_closes_no_descriptor_that_the_program_reused(project):
    project.write("""
        import os, random, rngtrace
        with rngtrace.trace():
            os.closerange(3, 100)
            files = [open(f"own{index}", "w") for index in range(5)]
        print([os.write(file.fileno(), b"x") for file in files])
    """)
    assert project.python("program.py").stdout == "[1, 1, 1, 1, 1]\n"


def test_blocks_in_several_threads(project):
    @rngtrace.trace("runs")
    def work(seed):
        return random.Random(seed).random()

    before = everything_patched()
    threads = [threading.Thread(target=lambda: [work(seed) for seed in range(8)]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert everything_patched() == before
    assert [rngtrace.audit(f"runs/{name}").reasons for name in os.listdir("runs")] == [[]] * 24


def test_a_returned_value_that_differs_is_never_clean(project):
    report = rngtrace.check(lambda: (random.Random(0).random(), int(os.environ["RNGTRACE_ATTEMPT"])))
    assert (report.verdict, [value[-2] for value in report.result.values]) == ("inconclusive", ["1", "2"])


def test_a_returned_record_is_compared_by_what_it_holds(project):
    def train():
        return types.SimpleNamespace(loss=random.Random(0).random(), names=np.array([os.urandom(4)], dtype=object))

    assert rngtrace.check(train).result.differs
    assert rngtrace.check(lambda: (random.Random(0).random(), object())).reasons == [
        "not compared, since it could not be read: a part of the returned value"
    ]


def test_code_that_is_made_as_the_program_runs_is_not_kept(project, monkeypatch):
    monkeypatch.setattr("rngtrace.inside.record.stacks._MAX_CODES", 100)
    monkeypatch.setattr("rngtrace.inside.record.stacks._MAX_STACKS", 100)
    monkeypatch.setattr("rngtrace.inside.record.draws._MAX_SLOTS", 100)
    rng = np.random.default_rng(0)
    first = compile("rng.shuffle([1, 2])", "<made>", "exec")
    with rngtrace.trace():
        exec(first, {"rng": rng})
        first = weakref.ref(first)
        for index in range(400):
            exec(compile("rng.shuffle([1, 2])", f"<made {index}>", "exec"), {"rng": rng})
        gc.collect()
        assert first() is None
