"""Each format is read by what it holds, from files that its real library has written."""

import gzip
import importlib
import json
import os
import pickle
import sqlite3
import tarfile
import time
import zipfile
from contextlib import closing

import numpy as np
import pytest

from rngtrace.contents.entries import UNKNOWN_BYTES
from rngtrace.contents.reading import entries_of


def library(name):
    return pytest.importorskip(name)


def tensors(value):
    torch = library("torch")
    return {"epoch": 3, "model": {"bias": torch.zeros(3), "weight": torch.full((4, 4), value)}}


def table(value):
    return library("pandas").DataFrame({"name": ["a", "b"], "loss": [0.5, value]})


def write_zip(path, value):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("log.txt", (1980 + os.urandom(1)[0] % 99, 1, 1, 0, 0, 0)), f"head\n{value}")


def write_tar(path, value):
    (member := path.with_name("log.txt")).write_text(f"head\n{value}")
    with tarfile.open(path, "w:gz") as archive:
        archive.add(member, "log.txt")


def write_sqlite(path, value):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE runs (loss)")
        database.executemany("INSERT INTO runs VALUES (?)", [(0.5,), (value,)])


def write_hdf5(path, value):
    with library("h5py").File(path, "w") as file:
        file.create_dataset("layer/weight", data=np.full(20, value), track_times=True)


def write_events(path, value):
    library("torch"), library("tensorboard")
    with importlib.import_module("torch.utils.tensorboard").SummaryWriter(path.parent / "events") as writer:
        writer.add_scalar("train/loss", 0.5, 1)
        writer.add_scalar("train/loss", value, 2)
    next((path.parent / "events").iterdir()).rename(path)


def write_figure(path, value):
    figure = library("matplotlib.figure").Figure()
    figure.subplots().plot([0, value, 3], "o-")
    date = {"CreationDate": library("datetime").datetime.fromtimestamp(int.from_bytes(os.urandom(3), "big"))}
    figure.savefig(path, metadata=date if path.suffix == ".pdf" else None)


def write_safetensors(path, value):
    metadata = dict.fromkeys("abcdefg", "x")
    library("safetensors.numpy").save_file({"a": np.zeros(2), "head.weight": np.full(2, value)}, path, metadata)


def write_set(path, value):
    members = list(range(0, 800, 8))  # they collide, so the set's order follows the list's
    np.random.default_rng().shuffle(members)
    path.write_bytes(pickle.dumps({"seen": set(members), "loss": value}))


FORMATS = [
    ("a.csv", lambda path, value: table(value).to_csv(path), "row 3"),
    ("a.xlsx", lambda path, value: library("openpyxl") and table(value).to_excel(path), "row 3 of sheet `Sheet1`"),
    ("a.parquet", lambda path, value: library("pyarrow") and table(value).to_parquet(path), "row 2"),
    ("a.feather", lambda path, value: library("pyarrow") and table(value).to_feather(path), "row 2"),
    ("a.db", write_sqlite, "row 2 of table `runs`"),
    ("a.json", lambda path, value: path.write_text(json.dumps({"a": [1, {"loss": value}]})), "key `a/1/loss`"),
    ("a.jsonl", lambda path, value: path.write_text(f'{{"loss": 1}}\n{{"loss": {value}}}\n'), "line 2"),
    (
        "a.csv.gz",
        lambda path, value: path.write_bytes(gzip.compress(f"a\n{value}".encode(), mtime=time.time_ns() % 999)),
        "row 2",
    ),
    ("a.zip", write_zip, "line 2 of `log.txt`"),
    ("a.tar.gz", write_tar, "line 2 of `log.txt`"),
    ("a.npz", lambda path, value: np.savez(path, a=np.zeros(9), b=np.full(9, value)), "`b.npy`"),
    ("a.npy", lambda path, value: np.save(path, {"loss": value}), ""),
    ("a.h5", write_hdf5, "dataset `layer/weight`"),
    ("a.safetensors", write_safetensors, "tensor `head.weight`"),
    ("a.pt", lambda path, value: library("torch").save(tensors(value), path), "key `model/weight`"),
    (
        "old.pt",
        lambda path, value: library("torch").save(tensors(value), path, _use_new_zipfile_serialization=False),
        "key `model/weight`",
    ),
    ("a.pkl", lambda path, value: path.write_bytes(pickle.dumps(tensors(value))), "key `model/weight`"),
    ("set.pkl", write_set, "key `loss`"),
    (
        "a.joblib",
        lambda path, value: library("joblib").dump({"a": np.ones(99), "b": np.full(9, value)}, path, compress=3),
        "key `b`",
    ),
    ("events.out.tfevents.1", write_events, "tag `train/loss` at step 2"),
    ("a.svg", write_figure, ""),
    ("a.pdf", write_figure, ""),
]


def read(path):
    with path.open("rb") as file:
        return entries_of(file, path.name)


@pytest.mark.parametrize(("name", "write", "place"), FORMATS, ids=[each[0] for each in FORMATS])
def test_equal_content_reads_alike_and_a_difference_has_a_place(tmp_path, name, write, place):
    entries = []
    for number, value in enumerate((0.25, 0.25, 0.75)):
        (folder := tmp_path / str(number)).mkdir()
        write(folder / name, value)
        entries.append(read(folder / name))
    assert entries[0] == entries[1]
    found = next(one[0] for one, other in zip(entries[0], entries[2], strict=False) if one != other)
    assert found == place
    assert (UNKNOWN_BYTES in entries[0][0][1]) is name.endswith(".pdf")


def test_nothing_in_a_pickle_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    assert "mkdir" in read(tmp_path / "a.pkl")[0][1] and not (tmp_path / "made").exists()


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\x1f\x8b", b"\x80\x04", b"\x93NUMPY", b"PAR1", b"SQLite format 3"])
def test_a_file_that_is_cut_short_is_known_by_its_bytes(tmp_path, start):
    (tmp_path / "a").write_bytes(start + bytes(9))
    assert [text[0] for _, text in read(tmp_path / "a")] == [UNKNOWN_BYTES]
