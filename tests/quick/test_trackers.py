"""What goes to an experiment tracker is compared, although only the first run has the real one."""

import pytest
from builder import START, Run

from rngtrace.model.produced import Notes, Printer
from rngtrace.numerics.numbers import numbers_of
from rngtrace.results.outcome import outcome_of
from rngtrace.running.written_files import WrittenFiles

MAIN, THREAD = Printer("main"), Printer("main", "Thread-1")
ONE, OTHER = "a" * 32, "b" * 32


def first_difference(traces):
    return next((each.describe().where for each in outcome_of(*traces).differences), None)


def logging(metrics, writer=MAIN):
    notes = Notes(since=START, metrics={name: {writer: numbers.split()} for name, numbers in metrics.items()})
    return Run().exits(output="").trace("", notes=notes)


@pytest.mark.parametrize(
    ("first", "second", "writer", "where"),
    [
        ({"loss": "0.5 0.4"}, {"loss": "0.5 0.3"}, MAIN, "value 2 of the logged `loss`"),
        ({"loss": "0.5"}, {"loss": "0.5 0.3"}, MAIN, "value 2 of the logged `loss`"),
        ({"loss": "0.5 0.4"}, {"loss": "0.4 0.5"}, MAIN, "value 1 of the logged `loss`"),
        ({"loss": "0.5 0.4"}, {"loss": "0.4 0.5"}, THREAD, None),
        ({"a": "1", "b": "2"}, {"b": "2", "a": "1"}, MAIN, None),
        ({"loss": "0.5", "upload": "3"}, {"loss": "0.5"}, MAIN, None),
        ({"best/cat": "1"}, {"best/dog": "1"}, MAIN, "the names of the logged metrics"),
    ],
)
def test_logged_numbers(first, second, writer, where):
    assert first_difference(logging(each, writer) for each in (first, second)) == where


def test_a_logged_number_has_no_last_digit_that_may_be_off():
    (gap,) = numbers_of(logging({"accuracy": "0.5"}), logging({"accuracy": "0.6"})).gaps
    assert gap.error == pytest.approx(0.1 / 0.6)


@pytest.mark.parametrize(
    ("first", "second", "differs"),
    [
        ({"wandb/run-1-x/files/a.txt": "cat"}, {"tmp/wandb/run-2-y/files/a.txt": "dog"}, True),
        ({"wandb/run-1-x/files/a.txt": "cat"}, {"tmp/wandb/run-2-y/files/a.txt": "cat"}, False),
        ({"wandb/a.txt": "cat"}, {"wandb/a.txt": "dog"}, True),
        ({"wandb/run-1-x/files/diff.patch": "cat", "wandb/debug.log": "cat"}, {"wandb/debug.log": "dog"}, False),
        ({f"mlruns/1/{ONE}/artifacts/a.txt": "cat"}, {f"mlruns/1/{OTHER}/artifacts/a.txt": "dog"}, True),
        ({f"mlruns/1/{ONE}/artifacts/metrics/a": "cat"}, {f"mlruns/1/{OTHER}/artifacts/metrics/a": "dog"}, True),
        ({f"mlruns/1/{ONE}/tags/name": "cat"}, {f"mlruns/1/{OTHER}/tags/name": "dog"}, False),
        ({"mlruns/1/a.txt": "cat", "mlruns/2/a.txt": "dog"}, {"mlruns/3/a.txt": "dog", "mlruns/4/a.txt": "cat"}, False),
    ],
)
def test_files_in_a_trackers_folder(tmp_path, first, second, differs):
    def writing(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        reader = WrittenFiles(str(tmp_path))
        reader.kept = {}
        written = reader.read((str(tmp_path / name), 0, True) for name in files)
        return Run().exits(output="").trace("", written=written)

    assert bool(first_difference(map(writing, (first, second)))) is differs
