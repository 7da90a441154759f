"""`result-differs`, and what counts as a result."""

import pytest
from builder import Run, found, library, notes, twice

from rngtrace.format import events
from rngtrace.model.results import Basis, results_of


def message(program):
    (finding,) = twice(program).findings
    return finding.message.partition(", although")[0]


def suspects(program, **options):
    report = twice(lambda main, run: (program(main, run), main.probe(run, at=1)), **options)
    return [detail.text for detail in report.findings[0].details][:-1]


def test_the_first_step_that_differs_or_the_number_of_steps():
    assert message(lambda main, run: [main.probe(v, 1) for v in (0, run, run)]) == "`loss` first differs at step 2"
    assert message(lambda main, run: [main.probe(0, 1) for _ in range(1 + run)]) == "`loss` was probed once, then twice"
    assert (
        message(lambda main, run: [main.step(v, 1) for v in (0, run)])
        == "step 2 is the first to differ in the parameters"
    )
    assert message(lambda main, run: [main.step(0, 1) for _ in range(2 - run)]).startswith("one run has 2 steps")
    assert (
        message(lambda main, run: main.run.exits(lines=["a", "b"][: 1 + run])) == "result line 2 of the output differs"
    )


@pytest.mark.parametrize("record", [lambda main: main.probe(0, 1), lambda main: main.step(0, 1)])
@pytest.mark.parametrize("failing", [0, 1])
def test_only_the_run_that_failed_may_have_fewer_steps(record, failing):
    def program(main, run):
        for _ in range(1 + run):
            record(main)
        main.run.exits(int(run == failing))

    assert bool(found(twice(program))) is (failing == 1)


def test_lines_of_runs_that_were_stopped_count_as_far_as_both_got():
    assert found(twice(lambda main, run: main.run.exits(stopped=True, lines=["a", "b"][: 1 + run]))) == []
    assert found(twice(lambda main, run: main.run.exits(stopped=True, lines=[str(run)]))) == [("result-differs", 0)]


@pytest.mark.parametrize(("role", "thread"), [("pool", None), (None, "Thread-1")])
def test_probes_in_a_pool_or_a_thread_may_come_in_any_order(role, thread):
    def program(main, run, values=(1, 2), killed=False):
        worker = main.start("worker", role=role)
        for value in values[:: 1 - 2 * run]:
            worker.probe(value, at=1, thread=thread)
        if killed:
            main.start("other", role="pool").kill()

    assert found(twice(program)) == []
    assert message(lambda main, run: program(main, run, (1, 2, 3)[: 2 + run])) == "`loss` differs"
    assert found(twice(lambda main, run: program(main, run, (1, 2, 3)[: 2 + run], killed=True))) == []
    assert found(twice(lambda main, run: main.start("worker", role=role).step(run, at=1, thread=thread))) == []


def test_what_the_user_names_replaces_the_default():
    run = Run().exits(output="digest")
    assert results_of(run.trace()).basis is Basis.OUTPUT
    run.main.step(0, at=1)
    run.main.emit(events.ProbeEvent(name="unreadable", values={}, stack=run.main.stack(2)))
    assert results_of(run.trace()).basis is Basis.WATCHES
    run.main.probe(0, at=2)
    assert results_of(run.trace()).basis is Basis.PROBES
    assert results_of(run.exits(lines=[]).trace()).basis is Basis.LINES
    assert found(twice(lambda main, run: (main.step(run, at=1), main.probe(0, at=2)))) == []


def test_unnamed_output_that_differs_is_a_note_if_nothing_else_does():
    def printing(main, run, **fields):
        main.run.exits(output=str(run), **fields)

    assert [note[:35] for note in notes(twice(printing))] == ["the two runs printed different outp"]
    assert notes(twice(lambda main, run: printing(main, 0))) == []
    assert notes(twice(lambda main, run: printing(main, run, lines=[]))) == []
    assert notes(twice(lambda main, run: printing(main, run, status=1))) == []
    assert notes(twice(lambda main, run: (printing(main, run), main.probe(run, at=1)))) == []
    assert notes(twice(lambda main, run: (printing(main, run), main.never_seeded(7).draw(1)))) == []
    assert "not shown" not in str(twice(printing))
    assert "(1 note not shown)" in str(twice(lambda main, run: (printing(main, run), main.step(0, at=1))))


def test_suspects():
    def settings(main, run):
        main.emit(events.LibraryEvent(name="torch", version=f"2.{run}"))
        main.emit(events.SettingEvent(name="torch.threads", value=8))
        main.emit(events.SettingEvent(name="torch.deterministic", value=True))
        main.emit(events.UnseenEvent(name="numba"))

    assert suspects(settings, hash_seed="0") == [
        "torch is 2.0 in one run and 2.1 in the other",
        "torch uses 8 threads, which can reorder sums",
        "numba was loaded, and is not traced",
    ]
    assert suspects(lambda main, run: None) == ["PYTHONHASHSEED is not fixed, so sets of strings change their order"]


def test_the_leaf_that_differs_and_its_values():
    def program(main, run, text):
        values = {"a": events.ProbedValue("same", "1"), "b": events.ProbedValue(str(run), text or str(run))}
        main.emit(events.ProbeEvent(name="metrics", values=values, stack=main.stack(1)))

    (finding,) = twice(lambda main, run: program(main, run, None)).findings
    assert (finding.message[:3], finding.label) == ("`b`", "0, then 1")
    assert twice(lambda main, run: program(main, run, "array(9,)")).findings[0].label == ""
    assert twice(lambda main, run: main.probe(run, at=1, thread="a")).findings[0].label == ""


@pytest.mark.parametrize("having", [0, 1])
def test_a_result_that_only_one_run_recorded_is_not_compared(having):
    assert found(twice(lambda main, run: run == having and main.step(0, at=1))) == []
    assert found(twice(lambda main, run: run == having and main.run.exits(lines=["a"]))) == []


def test_a_line_that_one_run_lacks_beside_a_pool_that_was_cut_off():
    def program(main, run):
        main.start("pool-worker-0", role="pool").kill()
        main.run.exits(lines=["a", "b"][: 1 + run])

    assert [detail.text for detail in twice(program).findings[0].details[:2]] == ["nothing", "b"]


def test_no_seed_fixes_the_results_of_asynchronous_training():
    def program(main, run):
        main.launch("worker", library("ray.rllib.algorithms.impala"), how="other")
        main.probe(run, at=1)

    assert "asynchronous by design" in twice(program).findings[0].help
