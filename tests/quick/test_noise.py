"""Which differences in output are noise."""

import pytest
from builder import START, Run

from rngtrace.results.outcome import outcome_of
from rngtrace.words import listing


def outcome(first, second, source=None, workers=False, stopped=False):
    traces = []
    for pid, text in enumerate((first, second), 4100):
        run = Run(pid=pid, script=source and str(source))
        if workers:
            run.main.start("worker")
        traces.append(run.exits(output=text, stopped=stopped).trace(text=text, seconds=2.0))
    return outcome_of(*traces)


@pytest.mark.parametrize(
    ("template", "first", "second", "kind"),
    [
        ("loss 0.5 ({} s)", "0.12", "0.3", "timings"),
        ("step took {}", "950ms", "1.1 seconds", "timings"),
        ("| time_elapsed | {} |", "1 ", "0", "measurements"),
        ("{{'loss': 0.5, 'train_runtime': {}}}", "0.91", "1.2", "measurements"),
        ("SPS: {}", "5348", "307", "measurements"),
        ("{} samples/s, loss 0.5", "1,200.5", "980", "rates"),
        ("2/2 - {}/step", "3ms", "410us", "rates"),
        ("{} INFO done", "2027-01-15 10:00:01,123", "2027-01-15 10:00:02,456", "dates"),
        ("runs/{}/model", "20270115-100001", "20270115-100002", "dates"),
        ("started Fri Dec 25 {} 2026", "10:00:01", "10:00:03", "dates"),
        ("at {}", f"{START}.25", f"{START + 1}.5", "dates"),
        ("peak {}", "512.5 MiB", "513 MiB", "memory use"),
        ("{}", "3f2b8c1e-9d4a-4c6b-8e2f-1a2b3c4d5e6f", "aa2b8c1e-9d4a-4c6b-8e2f-1a2b3c4d5e00", "identifiers"),
        ("run id: {}", "x7k2m9q1", "b3n8v5c2", "identifiers"),
        ("[{}] done", "4100", "4101", "identifiers"),
        ("saved /tmp/{}/model.pt", "tmpab12cd34", "job_x", "temporary paths"),
        ("<Model at {}>", "0x7f5c7aa60790", "0x7f75c7287c90", "addresses"),
        ("epoch  loss  dur\n1  0.5  {}", "0.0500", "0.0081", "timings"),
    ],
)
def test_noise(template, first, second, kind):
    compared = outcome(template.format(first), template.format(second))
    assert not compared.differs and [listing(line.kinds) for line in compared.noisy] == [kind]


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("{}", "0.12", "0.3"),
        ("loss {} (0.1 s)", "0.5", "0.6"),
        ("RESULT {}", "3fa9c1d2e4b5", "77a9c1d2e4b5"),
        ("md5 {}", "d41d8cd98f00b204e9800998ecf8427e", "0cc175b9c0f1b6a831c399e269772661"),
        ("crc {}", "1500000000", "1500000001"),
        ("best trial id: {}", "7", "12"),
        ("total_timesteps {}", "1", "2"),
        ("time_step: {}", "1", "2"),
        ("lap time: {}", "9300.5", "9400.5"),  # longer than the run was
        ("arrived after {} s", "9300", "9400"),
        ("placed {}", "2024-07-19T18:27:39.595719", "2024-07-19T18:27:40.812927"),
        ("picked /tmp/data/{}.png", "cat", "dog"),
        ("epoch  loss  dur\n1  {}  0.1", "0.5", "0.6"),
        ("a{}", "", "\nb"),
    ],
)
def test_results(template, first, second):
    assert outcome(template.format(first), template.format(second)).differs


def test_how_often_a_progress_bar_is_redrawn():
    bar = "\r{}%|##  | {}/3 [00:00<00:01, 9.1it/s]"
    once, often = bar.format(0, 0), bar.format(0, 0) + bar.format(33, 1)
    assert not outcome(f"{once}loss 1\n{once}\n", f"{often}loss 1\n{often}\n").differs
    assert outcome(f"{once}loss 1\n", f"{often}loss 2\n").differs


def test_the_order_of_lines_counts_unless_there_are_workers():
    assert outcome("a 1\nb 2\n", "b 2\na 1\n").differs
    assert [listing(line.kinds) for line in outcome("a 1\nb 2\n", "b 2\na 1\n", workers=True).noisy] == [
        "the order of workers' lines"
    ]
    assert not outcome("a 1 in 0.1 s\nb 2\n", "b 2\na 1 in 0.2 s\n", workers=True).differs
    assert outcome("a 1\nb 2\n", "b 2\na 3\n", workers=True).differs
    assert outcome("a\na\nb\n", "a\nb\nb\n", workers=True).differs


def test_workers_lines_that_ran_together():
    assert not outcome("a 1\nb 2\n", "a 1b 2\n\n", workers=True).differs
    assert not outcome("task 1 pid 4100\ntask 2 pid 4100\n", "tasktask 2 pid 1 4101 pid\n4101\n", workers=True).differs
    assert not outcome("task 1 in 0.1s\ntask 2 in 0.2s\n", "task 1 in 0.3stask 2 in 0.4s\n\n", workers=True).differs
    assert outcome("task 1 in 0.1s\ntask 2 in 0.2s\n", "task 1 in 0.3stask 3 in 0.4s\n\n", workers=True).differs
    assert outcome("\n\nloss 0.12\n", "\n\nloss 0.21\n", workers=True).differs


def test_runs_that_were_stopped_are_compared_as_far_as_both_got():
    assert not outcome("1\n2\n3", "1\n2\n34\n5\n", stopped=True).differs
    assert outcome("1\n2\n3", "1\n9\n3\n", stopped=True).differs


@pytest.mark.parametrize(
    ("source", "template", "is_noise"),
    [
        ("start = time.time()\nprint(time.time() - start)", "{}", True),
        ("a, b = time.time(), time.time()\ngap = b - a\nprint('x', 5, round(gap * 1000, 2))", "x 5 {}", True),
        ("t = time.time()\nlog.info('x %.2f', 9 / (time.time() - t))", "INFO x {}", True),
        ("t = time.time()\nprint(time.time() - t)\nprint(loss)", "{}", False),  # either may have printed it
        ("t = time.time()\nprint(loss + time.time() - t)", "{}", False),
        ("waits.append(env.now)\nprint(f'waiting time: {mean(waits)}')", "waiting time: {}", False),
        ("delay_time = queue[0]\nprint('latency {} s'.format(delay_time))", "latency {} s", False),
        ("t = time.time()\nlaps.append(time.time() - t)\nprint(f'time: {mean(laps)}')", "time: {}", True),
        ("def show(x):\n    print(f'time: {x}')\nshow(time.time() - t)", "time: {}", True),
        ("print('time:', scores['fit_time'].sum())", "time: {}", True),
    ],
)
@pytest.mark.parametrize("workers", [False, True])
def test_the_source_tells_a_timing_from_a_result(project, source, template, is_noise, workers):
    compared = outcome(template.format("0.25"), template.format("0.31"), project.write(source), workers)
    assert compared.differs is not is_noise


@pytest.mark.parametrize(
    ("source", "is_noise"),
    [
        ("print(time.time() - loss)", False),
        ("print(loss - time.time())", False),
        ("took = time.time() - time.time()\nprint(took / steps)", True),
        ("took = time.time() - time.time()\nprint(1000 * took)", True),
        ("took = time.time() - time.time()\nprint(took * loss)", False),
        ("took = time.time() - time.time()\nprint(square(took))", False),
        ("print((datetime.now() - datetime.now()).total_seconds())", True),
        ("total = 0\ntotal += time.time() - time.time()\nprint(total)", True),
        ("x = time.time() - time.time()\nx = loss\nprint(x)", False),
        ("self.began = time.time()\nprint(time.time() - self.began)", True),
        ("pair = time.time(), loss\nprint(pair)", False),
        ("print('%s%%' % time.time())", False),
        ("write(time.time())\nlog.info()", False),
        ("log.info(f'{time.process_time()}')", True),
        ("print(", False),
    ],
)
def test_what_makes_a_bare_number_a_timing(project, source, is_noise):
    assert outcome("0.25", "0.31", project.write(source)).differs is not is_noise


def test_the_print_that_fits_best_decides(project):
    source = project.write("print(loss)\nprint('x', time.process_time())")
    assert not outcome("x 0.25", "x 0.31", source).differs


def test_only_numbers_are_blanked_as_timings(project):
    assert outcome("cat", "dog", project.write("print(time.time())")).differs


def test_the_source_overrules_a_timing_but_not_an_identifier_or_text(project):
    source = project.write("print('job id:', number)\nprint('saved', path)\nprint('peak', size, 'MB')")
    for template, first, second in [("job id: {}", 123456, 654321), ("saved /tmp/{}", "a", "b"), ("peak {} MB", 5, 6)]:
        assert not outcome(template.format(first), template.format(second), source).differs


def test_padding_colour_and_labels_with_units():
    assert not outcome("a  1", "a    1").differs and not outcome("\x1b[31ma\x1b[0m", "a").differs
    assert not outcome("steps_per_second: 9000", "steps_per_second: 9100").differs
    assert not outcome("latency_ms: 900", "latency_ms: 950").differs


def test_a_row_must_be_numbers_under_the_nearest_heading():
    assert outcome("name  time\na  x", "name  time\na  y").differs
    assert outcome("a  time\n1  0.1", "a  time\n9  1  0.1").differs
    assert outcome("a  time\nb  loss\n1  0.1", "a  time\nb  loss\n1  0.2").differs
    assert not outcome("a  time\n---\nx  1\n1  0.1", "a  time\n---\nx  1\n1  0.2").differs


def test_workers_of_a_run_that_was_stopped_may_lack_their_last_lines():
    lines = [f"line {'x' * number}" for number in range(200)]
    swapped = [lines[1], lines[0], *lines[2:]]
    assert not outcome("\n".join(lines[:150]), "\n".join(swapped), workers=True, stopped=True).differs
    assert outcome("\n".join(lines[:150]), "\n".join(["other", *swapped[1:]]), workers=True, stopped=True).differs


def test_blank_lines_do_not_count():
    assert not outcome("a\n\nb\n", "a\nb\n").differs


@pytest.mark.parametrize(("printed", "differs"), [("b\na\n", False), ("b\nx\n", True), ("{2, 1}\n", False)])
def test_a_run_that_was_stopped_early_is_compared_in_any_order(printed, differs):
    whole = Run().exits(output="whole").trace(text="a\nb\n{1, 2}\nc\n")
    stopped = Run().exits(output="stopped", stopped=True).trace(text=printed)
    assert outcome_of(whole, stopped, in_any_order=True).differs is differs
