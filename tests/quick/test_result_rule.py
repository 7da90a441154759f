"""`result-differs`, and what counts as a result."""

import pytest
from builder import Run, found, library, twice

from rngtrace.format import events
from rngtrace.results.outcome import kinds_in, outcome_of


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


def compared(run):
    return [type(kind).__name__ for kind in kinds_in(run.trace())]


def test_what_the_user_names_replaces_the_default():
    run = Run().exits(output="digest")
    assert compared(run) == ["StandardOutput", "ExitStatus"]
    run.main.step(0, at=1)
    run.main.emit(events.ProbeEvent(name="unreadable", values={}, stack=run.main.stack(2)))
    assert compared(run) == ["WatchedSteps", "StandardOutput", "ExitStatus"]
    assert compared(run.exits(output="digest", files={})) == ["NamedFiles", "ExitStatus"]
    run.main.probe(0, at=2)
    assert compared(run.exits(output="digest", lines=[], stopped=True)) == ["NamedLines", "ProbedValues"]
    assert found(twice(lambda main, run: (main.step(run, at=1), main.probe(0, at=2)))) == []


def test_unnamed_output_or_a_status_that_differs_is_never_clean():
    def ending(**fields):
        return twice(
            lambda main, run: (main.seed(0, at=1).draw(2), main.run.exits(**{k: v[run] for k, v in fields.items()}))
        )

    report = ending(output="ab")
    assert (report.verdict, report.findings) == (
        "inconclusive",
        [],
    ) and "only a digest" in report.result.first_difference
    assert ending(output="aa").verdict == ending(output="ab", lines=[["x"], ["x"]]).verdict == "clean"
    assert ending(status=[0, 3]).result.values == ["0", "3"]


def test_files_pair_by_their_path_or_else_by_their_order():
    def messages(*files):
        return [
            f.message.partition(", although")[0]
            for f in twice(lambda main, run: main.run.exits(files=files[run])).findings
        ]

    assert messages({"a": "1", "b": "2"}, {"b": "2", "a": "1"}) == messages({"9/a": "1"}, {"10/a": "1"}) == []
    assert messages({"a": "1", "b": "2"}, {"a": "1", "b": "3"}) == ["b differs"]
    assert messages({"9/a": "1"}, {"10/a": "2"}) == ["9/a differs"]
    assert messages({"a": "1"}, {"a": "1", "b": "2"}) == ["the runs wrote different numbers of files"]


def test_a_last_step_whose_narrow_digests_collide():
    def program(main, run, totals):
        main.step(0, at=1), main.step(0, at=1)
        main.end(totals={str(main.watches[None]): totals[run]})

    assert message(lambda main, run: program(main, run, "ab")) == "step 2 is the first to differ in the parameters"
    assert found(twice(lambda main, run: program(main, run, "aa"))) == []


def test_the_randomness_is_not_called_identical_beside_an_untraced_generator():
    def program(main, run, name):
        main.emit(events.UnseenEvent(name=name))
        main.probe(run, at=1)

    assert "no traced generator differed" in twice(lambda main, run: program(main, run, "jax")).findings[0].message
    assert "randomness was identical" in twice(lambda main, run: program(main, run, "a model")).findings[0].message


def test_suspects():
    def settings(main, run):
        main.emit(events.LibraryEvent(name="torch", version=f"2.{run}"))
        main.emit(events.SettingEvent(name="torch.threads", value=8))
        main.emit(events.SettingEvent(name="torch.deterministic", value=True))
        main.emit(events.UnseenEvent(name="cupy"))

    assert suspects(settings, hash_seed="0") == [
        "torch is 2.0 in one run and 2.1 in the other",
        "torch uses 8 threads, which can reorder sums",
        "cupy was loaded, and is not traced",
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


def test_results_that_two_releases_digest_differently_are_not_compared():
    def program(main, run):
        main.step(run, at=1)
        next(event for event in main.events if isinstance(event, events.WatchEvent)).chained = bool(run)

    assert found(twice(program)) == []


def test_a_printed_result_is_not_put_down_to_the_first_process():
    assert (
        twice(lambda main, run: main.run.exits(lines=[str(run)]), role="rank").findings[0].details[-1].label
        == "suspect"
    )


def test_the_first_line_of_a_file_that_differs_unless_a_run_was_stopped():
    def outcome(**ending):
        traces = [Run().exits(files={"a": run}, **ending).trace(file_texts={"a": f"head\n{run}"}) for run in "01"]
        return [difference.describe()[:2] for difference in outcome_of(*traces).differences]

    assert (outcome(), outcome(stopped=True)) == ([("line 2 of a", ("0", "1"))], [])


def test_a_returned_value_is_compared_by_its_parts():
    outcome = outcome_of(*(Run().exits(output=run).trace(returned=[("part `loss`", f"loss: 0.{run}")]) for run in "01"))
    assert [kind.title for kind in outcome.kinds] == ["the returned value"]
    assert [difference.describe()[:2] for difference in outcome.differences] == [
        ("part `loss` of the returned value", ("loss: 0.0", "loss: 0.1"))
    ]
