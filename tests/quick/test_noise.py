"""Which differences in text are noise. The third run has the first one's timings, and all else from the second."""

import random
import time

import pytest
from builder import START, Run

from rngtrace.model.produced import Notes, Printer
from rngtrace.results.outcome import outcome_of
from rngtrace.results.text.noise import NoiseEvidence, Steering, Trust
from rngtrace.words import listing

MAIN, NATIVE, THREAD = Printer("main"), Printer(), Printer("main", "Thread-1")


def run(text, number=0, clock=True, workers=False, stopped=False, awaits=False, **notes):
    made = Run(pid=4100 + 50 * number)
    if clock:
        made.main.read("clock", at=1)
    if awaits:
        made.main.read("completion-order", at=2)
    if workers:
        made.main.start("worker", pid=4101 + 50 * number)
    notes = Notes(since=START, last_pid=4120 + 50 * number, **notes)
    return made.exits(output=str(text), stopped=stopped).trace(text, seconds=2.0, notes=notes)


def outcome(first, second, third=None, steering=Steering.NONE, stretch=1, **how):
    traces = [run(text, number, **how) for number, text in enumerate((first, second, third)) if text is not None]
    evidence = NoiseEvidence(traces[2], stretch, steering, trust=Trust.NONE) if traces[2:] else NoiseEvidence()
    return outcome_of(*traces[:2], evidence)


def noise_in(compared):
    assert not compared.differs and not compared.unproven
    return [listing(line.kinds) for line in compared.noisy]


def at(template, second):
    return time.strftime(template, time.localtime(START + second))


LOOKING_LIKE_NOISE = [
    ("loss 0.5 ({} s)", "0.1234", "0.3456", "0.2345", "timings"),
    ("step took {}", "950.5ms", "1.1234 seconds", "0.9s", "timings"),
    ("| time_elapsed | {} |", "1.001 ", "0.7511", "2", "timings"),
    ("{{'loss': 0.5, 'train_runtime': '{}'}}", "0.91", "1.234", "0.8", "timings"),
    ("{{'eta': {}, 'depth': 3}}", "0.08123", "0.07123", "0.06", "timings"),
    ("'fit_time': array([0.1, {}])", "0.2001", "0.3001", "0.4", "timings"),
    ("epoch  loss  dur\n1  0.5  {}", "0.05001", "0.008123", "0.01", "timings"),
    ("ncalls  tottime  function\n3  {}  train.py:5(step)", "0.05001", "0.008123", "0.01", "timings"),
    ("SPS: {}", "5348", "3071", "411", "rates"),
    ("{} samples/s, loss 0.5", "1,200.5", "980.1", "999", "rates"),
    ("2/2 - {}", "3ms/step", "4101us/step", "2.5it/s", "rates"),
    ("size {}", "512.5 MiB", "513.1 MiB", "1.1 GiB", "memory use"),
    ("listening on 127.0.0.1:{}", "40001", "50002", "45003", "identifiers"),
    ("run id: {}", "x7k2m9q1", "bxnyvzcw", "k1j2h3g4", "identifiers"),
    ("saved runs/{}/model.pt", "x7k2m9q1", "b3n8v5c2", "k1j2h3g4", "identifiers"),
    ("thread [{}]", "4105", "4155", "4205", "identifiers"),
]


@pytest.mark.parametrize(("template", "first", "second", "another", "kind"), LOOKING_LIKE_NOISE)
def test_a_look_proposes_and_the_third_run_decides(template, first, second, another, kind):
    first, second, another = map(template.format, (first, second, another))
    unproven = outcome(first, second)
    assert unproven.unproven and not unproven.differs
    assert noise_in(outcome(first, second, another)) == [kind]
    assert outcome(first, second, second).differs


@pytest.mark.parametrize("template", ["{}", "mean {} of all", "[0.5, {}]"])
def test_what_follows_the_clocks_steps_needs_no_label(template):
    first, second, another = map(template.format, ("0.25", "0.31", "0.4"))
    assert noise_in(outcome(first, second, first)) == ["timings"]
    assert all(outcome(first, second, third).differs for third in (None, second, another))


@pytest.mark.parametrize(
    ("first", "second", "how"),
    [
        ("0.25", "0.31", {"clock": False}),
        ("0.25", "0.31", {"steering": Steering.BRANCHES}),
        ("1.0000001", "1.0000002", {}),  # a sum in another order
        ("7", "8", {"workers": True}),
        ("7", "8", {"uuids": [("abcdef", "abcdef")]}),
        ("best is cat", "best is dog", {}),
    ],
)
def test_what_may_have_come_back_by_luck_is_a_result(first, second, how):
    assert outcome(first, second, first, **how).differs


@pytest.mark.parametrize(
    ("third", "differs"), [("0.7502", False), ("0.0833", False), ("0.7600", True), ("0.3100", True), ("0.2500", True)]
)
def test_if_durations_are_stretched_a_timing_grows_and_a_rate_shrinks(third, differs):
    assert outcome("0.2500", "0.3100", third, stretch=3).differs is differs


def test_only_a_ratio_of_durations_stays_as_it_was():
    assert not outcome("load 12.5%", "load 14.1%", "load 12.5%", stretch=3).differs
    assert outcome("solved 2", "solved 1", "solved 0", stretch=3).differs


def test_a_reading_of_a_gauge_shrinks_with_it():
    def differs(third):
        return outcome("a 8000", "a 8100", third, stretch=3, clock=False, gauges={"memory": [[1]]}).differs

    assert not differs("a 7000") and differs("a 8000") and differs("a 7900")


def test_the_time_at_which_a_run_will_finish():
    first, second, other = (at("ETA %H:%M:%S", ahead) for ahead in (3000, 3100, 3500))
    assert not outcome(first, second, first).differs and outcome(other, second, second).differs


def test_a_rate_from_a_clock_that_was_not_held_speaks_for_the_coarse_time_beside_it():
    first, second = "━━━━━━ 0:00:01, 773 it/s", "━━━━━━ 0:00:00, 951 it/s"
    assert not outcome(first, second, "━━━━━ 0:00:00, 1,004 it/s").differs and outcome(first, second, second).differs


def timed_steps(template, seed, as_in_the_second=()):
    """Return 300 lines with values near a millisecond, in the ticks of `time.time()`."""
    own, seconds = (
        [random.Random(f"{each} {step}").randrange(4200, 5000) for step in range(300)] for each in (seed, 2)
    )
    ticks = (seconds[step] if step in as_in_the_second else own[step] for step in range(300))
    return "\n".join(template(step, count / 2**22) for step, count in enumerate(ticks))


TIMED_STEPS = {
    "in words": "step {} took {:.6f} s".format,
    "bare": "{} {:.6f} s".format,
    "with every digit": "step {} runtime: {}".format,
    "in another unit": lambda step, seconds: f"step {step} took {1000 * seconds} ms",
}


@pytest.mark.parametrize("template", TIMED_STEPS.values(), ids=TIMED_STEPS)
@pytest.mark.parametrize(("repeated", "differs"), [({0}, False), ({20, 299}, False), (range(100), True)])
def test_among_many_timings_that_were_not_held_a_few_repeat_by_chance(template, repeated, differs):
    first, second = timed_steps(template, 1), timed_steps(template, 2)
    assert outcome(first, second, timed_steps(template, 3, repeated)).differs is differs


def test_random_numbers_with_many_digits_never_repeat_by_chance():
    def lines(seed):
        return [f"task {task} waiting time {random.Random(f'{seed} {task}').random()}" for task in range(20)]

    first, second, third = ("\n".join(each) for each in (lines(1), lines(2), lines(2)[:1] + lines(3)[1:]))
    assert outcome(first, second, third).differs


def test_timings_that_repeat_by_chance_excuse_no_line_with_other_words():
    first, second, third = (timed_steps(TIMED_STEPS["in words"], seed, {0}) for seed in (1, 2, 3))
    assert outcome(f"{first}\nwaited 0.1234 s", f"{second}\nwaited 0.2345 s", f"{third}\nwaited 0.2345 s").differs


def test_a_coarse_timing_may_repeat_only_where_a_clock_was_not_held():
    def differs(writer, first, second, **how):
        return outcome(*({writer: f"took {text} s"} for text in (first, second, second)), **how).differs

    assert differs(MAIN, "0.1", "0.2") and differs(NATIVE, "0.1234", "0.2345")
    assert not differs(NATIVE, "0.1", "0.2") and not differs(MAIN, "0.1", "0.2", workers=True)


@pytest.mark.parametrize(
    "template",
    [
        "%Y-%m-%d %H:%M:%S,123 INFO",
        "runs/%m%d_%H%M%S/model",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d_%H-%M-%S_0%M%S0.log",
        "%a %b %d %H:%M:%S %Y",
        "%b%d_%H-%M-%S",
        "x%H%M%S",
    ],
)
def test_a_runs_own_dates_need_no_third_run(template):
    assert noise_in(outcome(at(template, 0), at(template, 1))) == ["dates"]
    assert outcome(at(template, 20_000), at(template, 20_001)).differs


@pytest.mark.parametrize(
    ("template", "first", "second", "kind"),
    [
        ("at {}", f"{START}.25", f"{START + 1}.5", "dates"),
        ("[{}] done", "4100", "4150", "identifiers"),
        ("/tmp/job{}/model.pt", "abcdefgh", "ab12_d34", "temporary paths"),
        ("out/{}", "3f2b8c1e", "aaaaaa12", "identifiers"),
        ("{}", "3f2b8c1e-9d4a-4c6b-8e2f-1a2b3c4d5e6f", "aaaaaa12-9d4a-4c6b-8e2f-1a2b3c4d5e00", "identifiers"),
        ("out/{}", "c0ffee", "decade", "identifiers"),
        ("<Model at {}>", "0x7f5c7aa60790", "0x7f5c77287c90", "addresses"),
        ("thread {}", str(0x7F5C7AA60790), str(0x7F5C77287C90), "addresses"),
        ("Config(tags={{{}}})", "'a', ('b', 1)", "('b', 1), 'a'", "the order inside a printed set"),
    ],
)
def test_nor_do_its_own_names(template, first, second, kind):
    known = {"names": {"abcdefgh", "ab12_d34"}, "uuids": [("3f2b8c", "4d5e6f"), ("aaaaaa", "4d5e00")]}
    known |= {"tokens": ["c0ffee", "decade"], "addresses": {0x7F5C00000000}}
    assert noise_in(outcome(template.format(first), template.format(second), **known)) == [kind]


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("loss {} (0.1 s)", "0.5", "0.6"),
        ("RESULT {}", "c0ffee", "decade"),  # random bytes that name nothing
        ("md5 {}", "d41d8cd98f00b204e9800998ecf8427e", "0cc175b9c0f1b6a831c399e269772661"),
        ("crc {}", "1500000000", "1500000001"),
        ("best trial id: {}", "7", "12"),
        ("time_step: {}", "1", "2"),
        ("arrived after {} s", "930000", "940000"),  # longer than the run was
        ("placed 2024-07-19 {}", at("%H:%M:%S", 0), at("%H:%M:%S", 1)),
        ("picked /tmp/data/{}.png", "cat", "dog"),
        ("epoch  loss  dur\n1  {}  0.1", "0.5", "0.6"),
        ("{{{}}}", "'a': 1, 'b': 2", "'b': 2, 'a': 1"),
        ("|{}|", "x  .", "x   ."),
        ("a{}", "", "\nb"),
    ],
)
def test_results_do_not_even_look_like_noise(template, first, second):
    assert outcome(template.format(first), template.format(second), tokens=["c0ffee", "decade"]).differs


def test_a_table_may_widen_with_its_noise():
    first, second = "--------\n| fps | 9 |\n| n | 1 |", "----------\n| fps | 120 |\n| n | 1   |"
    assert sorted(set(noise_in(outcome(first, second, first)))) == ["padding", "rates"]


def test_what_was_learnt_holds_for_later_runs():
    first = "mean 0.25 loss 1.5 (eta 0.1234)\n0.5\n0.6"
    spots = outcome(
        first, "mean 0.31 loss 1.5 (eta 0.2345)\n0.7\n0.6", "mean 0.25 loss 1.5 (eta 0.2345)\n0.5\n0.6"
    ).spots

    def differs(old, new):
        return outcome_of(run(first), run(first.replace(old, new)), NoiseEvidence(spots=spots)).differs

    assert not differs("0.25", "0.9") and not differs("\n0.5", "\n0.9")
    assert differs("1.5", "1.9") and differs("0.1234", "0.9") and differs("0.6", "0.9")


def bar(done, more=""):
    return f"\r{done * 25}%|##  | {done}/4 [00:00<00:01, 9.1it/s{more}]"


def test_how_often_a_progress_bar_is_redrawn():
    once, often = bar(0), bar(0) + bar(1, ", loss=3")
    assert noise_in(outcome(f"{once}loss 1\n{once}\n{bar(4)}\n", f"{often}loss 1\n{often}\n{bar(4)}\n")) == []
    assert outcome(f"{once}loss 1\n", f"{often}loss 2\n").differs


@pytest.mark.parametrize("done", [2, 4])
def test_what_a_bar_shows_in_the_end_is_a_result(done):
    assert outcome(f"{bar(0)}{bar(done, ', loss=1')}\n", f"{bar(0)}{bar(done, ', loss=2')}\n").differs


def test_a_bar_inside_another_leaves_no_lines():
    inner = f"\n{bar(4, ', loss=3')}\x1b[A"
    gone = "\n\r      \x1b[A"
    assert not outcome(f"{bar(0)}{inner}{gone}{bar(4)}\ndone\n", f"{bar(0)}{gone}{bar(4)}\ndone\n").differs


def test_only_workers_lines_may_change_places():
    def differs(main, thread):
        return outcome(
            {MAIN: "a\nb\n", THREAD: "x 1\nx 2\n"},
            {MAIN: main, THREAD: thread},
            {MAIN: main, THREAD: thread},
            workers=True,
        ).differs

    assert not differs("a\nb\n", "x 2\nx 1\n")
    assert differs("b\na\n", "x 1\nx 2\n") and differs("a\nb\n", "x 1\nx 3\n") and differs("a\nb\n", "x 1\nx 1\n")


def test_the_main_thread_may_report_tasks_as_they_come_in():
    first, second = "a\nb\nc\n", "b\na\nc\n"
    assert noise_in(outcome(first, second, workers=True, awaits=True)) == ["the order of lines"]
    assert noise_in(outcome(first, second, "c\nb\na\n", workers=True)) == ["the order of lines"]
    assert outcome(first, second, "c\nb\na\n").differs


def test_lines_may_be_sorted_by_their_timings():
    first, second = "load 0.5\nstep 0.4\n", "step 0.6\nload 0.3\n"
    assert "the order of lines" in noise_in(outcome(first, second, first))
    assert outcome(first, second, first, clock=False).differs


def test_lines_may_come_every_so_many_seconds():
    first, second = "at step 9\nloss 1\n", "at step 7\nat step 12\nloss 1\n"
    assert noise_in(outcome(first, second, first)) == ["lines that come by the clock"]
    assert outcome(first, second, first, steering=Steering.LOOPS).differs and outcome(first, second, second).differs


def test_what_a_tracker_says_about_itself_is_left_out():
    assert not outcome("wandb: Tracking run\nloss 1\n", "loss 1\n").differs


def test_runs_that_were_stopped_are_compared_as_far_as_both_got():
    assert not outcome("1\n2\n3", "1\n2\n34\n5\n", stopped=True).differs
    assert outcome("1\n2\n3", "1\n9\n3\n", stopped=True).differs


def test_workers_of_a_run_that_was_stopped_may_lack_their_last_lines():
    lines = [f"line {'x' * number}\n" for number in range(200)]

    def differs(second):
        return outcome(
            {THREAD: "".join(lines[:149] + lines[160:161])}, {THREAD: "".join(second)}, workers=True, stopped=True
        ).differs

    assert not differs([lines[1], lines[0], *lines[2:155]]) and differs(["other\n", *lines[1:]])


def test_blank_lines_and_colour_do_not_count():
    assert not outcome("\x1b[31ma\x1b[0m\n\nb\n", "a\nb\n").differs


@pytest.mark.parametrize(("printed", "differs"), [("b\na\n", False), ("b\nx\n", True), ("{2, 1}\n", False)])
def test_a_run_that_was_stopped_early_is_compared_in_any_order(printed, differs):
    assert outcome_of(run("a\nb\n{1, 2}\nc\n"), run(printed, stopped=True), in_any_order=True).differs is differs
