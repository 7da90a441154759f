"""The journal and its undo, on real files and with no process: this one announces its own changes."""

import os
import random
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import psutil  # noqa: F401  # the guard imports it late, when a test may have given up its rights
import pytest
import trees

from rngtrace.inside.tracing.writes import Announcer
from rngtrace.keeper import disk
from rngtrace.keeper.changes import Act, Change, RealPaths
from rngtrace.keeper.guard import Guard, Refused
from rngtrace.keeper.journal import LARGE_BYTES, Journal
from rngtrace.keeper.undo import OTHER_NAMES, Undo

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")


class Direct(Announcer):
    """Hands changes straight to a guard."""

    guard = None

    def announce(self, changes, is_held=False):
        guard, self.guard = self.guard, None  # its own work is not the program's
        try:
            if guard:
                guard.before(changes)
        finally:
            self.guard = guard


DIRECT = Direct()


def guard_in(tmp_path):
    storage = tmp_path / "check" / "saved"
    storage.mkdir(parents=True)
    guard = Guard(str(storage), RealPaths(str(tmp_path), ["__pycache__"], [str(tmp_path / "kept")]), [], os.getpid())
    guard.is_on = True
    return guard


@pytest.fixture
def guard(tmp_path):
    return guard_in(tmp_path)


def guarded(guard, work):
    DIRECT.start("", "")
    DIRECT.guard = guard
    try:
        work()
    finally:
        DIRECT.guard = None
        DIRECT.stop()


def saved_bytes(guard):
    return sum(path.stat().st_size for path in Path(guard.journal.folder).glob("copy-*"))


class Cut(BaseException):
    pass


@pytest.mark.parametrize("has_links", [True, False], ids=["same disk", "no hard links"])
def test_any_changes_are_undone_even_if_undoing_is_cut_short(guard, tmp_path, monkeypatch, has_links):
    link, look = os.link, disk.status_of
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    if not has_links:
        monkeypatch.setattr(os, "link", lambda a, b, **rest: link(a, "" if "saved" in str(b) else b, **rest))
    for seed in range(25 * int(os.environ.get("TEST_ROUNDS", "1"))):
        rng, roots = random.Random(seed), [tmp_path / f"work{seed}", tmp_path / f"outside{seed}"]
        trees.plant(rng, *roots)
        before = trees.snapshot(*roots)
        guarded(guard, lambda: [trees.change(rng, roots) for _ in range(100)])  # noqa: B023
        assert trees.snapshot(*roots) != before
        looks = iter(range(rng.randrange(150)))

        def look_until_cut(path, looks=looks):
            if next(looks, None) is None:
                raise Cut
            return look(path)

        monkeypatch.setattr(disk, "status_of", look_until_cut)
        try:
            Undo(guard.journal, None).run()
        except Cut:
            pass
        monkeypatch.setattr(disk, "status_of", look)
        undo = Undo(Journal.load(guard.journal.folder), None)
        undo.run()
        assert set(undo.failures.values()) <= (set() if has_links else {OTHER_NAMES}), seed
        after = trees.snapshot(*roots)
        assert undo.failures or [path for path in {*before, *after} if before.get(path) != after.get(path)] == [], seed
        guard.start_afresh()
        assert os.listdir(guard.journal.folder) == []


def test_large_files_are_copied_only_when_they_may_be_overwritten_and_then_only_once(guard, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for name in "abcd":
        trees.write(data / name, "wb", b"head")
        os.truncate(data / name, LARGE_BYTES + 1)
    before = trees.snapshot(data)

    def rearrange():
        trees.write(data / "a", "ab", b"more")
        os.remove(data / "b")
        os.rename(data, tmp_path / "moved")

    guarded(guard, rearrange)
    assert saved_bytes(guard) == 0
    guarded(guard, lambda: trees.write(tmp_path / "moved" / "a", "r+b", b"other"))
    (copy,) = guard.journal.copies.values()
    Undo(guard.journal, None).run()
    guard.start_afresh()
    assert trees.snapshot(data) == before
    guarded(guard, lambda: trees.write(data / "a", "wb", b""))
    assert list(guard.journal.copies.values()) == [copy]


def test_what_is_saved_is_on_disk_before_the_change_is_let_through(guard, tmp_path, monkeypatch):
    (tmp_path / "best.pt").write_text("mine")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    guard.before([Change(Act.WRITE, str(tmp_path / "best.pt"))])
    journal = Journal.load(guard.journal.folder)
    copy = journal.saved(*journal.copies.values())
    assert synced == [os.stat(path).st_ino for path in (copy, journal.folder, journal.file)]


def test_without_room_the_change_is_refused(guard, tmp_path, monkeypatch):
    (tmp_path / "best.pt").write_text("mine")
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=10))
    with pytest.raises(Refused, match=r"best\.pt, which could not be saved first: No space.*-o DIR"):
        guard.before([Change(Act.WRITE, str(tmp_path / "best.pt"))])


def test_a_file_that_is_moved_to_a_kept_path_and_changed_there_comes_back(guard, tmp_path):
    (tmp_path / "mine").write_text("mine")
    guarded(guard, lambda: (os.rename(tmp_path / "mine", tmp_path / "kept"), (tmp_path / "kept").write_text("other")))
    Undo(guard.journal, None).run()
    assert [(tmp_path / name).read_text() for name in ("mine", "kept")] == ["mine", "other"]


def test_a_file_that_is_moved_out_of_a_kept_path_goes_back(guard, tmp_path):
    (tmp_path / "kept").write_text("mine")
    guarded(guard, lambda: os.rename(tmp_path / "kept", tmp_path / "done"))
    Undo(guard.journal, None).run()
    assert (tmp_path / "kept").read_text() == "mine" and not (tmp_path / "done").exists()


@pytest.mark.parametrize(
    "path, is_real",
    [
        ("/home/u/.cache/hub/model", True),
        ("/home/u/.cache/project/best.pt", False),
        ("/home/u/.cache/project/lib/__pycache__/a.pyc", True),
        ("/home/u/.cache/project/data/mnist", True),
        ("/home/u/.cache/project/database", False),
        ("/home/u/.cached", False),
        ("/var/compiled_u/kernel.so", True),
        ("/dev/null", True),
        ("/dev/shm/torch_1_2", True),
        ("/dev/shm/runs/best.pt", False),
    ],
)
def test_which_paths_are_written_for_real(path, is_real):
    project = "/home/u/.cache/project"
    real = RealPaths(project, ["__pycache__", "/home/u/.cache", "/var/compiled_*"], [f"{project}/data"])
    assert (path in real) is is_real


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="the tests above have run without privileges")
def test_the_same_holds_for_a_user_whom_modes_bind(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        if not (child := os.fork()):
            try:
                os.setuid(65534)
                folder = Path(folder)
                test_any_changes_are_undone_even_if_undoing_is_cut_short(guard_in(folder), folder, monkeypatch, True)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_a_run_that_is_killed_as_it_opens_a_file_is_not_taken_for_another_program(guard, tmp_path):
    guard.follow_closings()
    path = str(tmp_path / "best.pt")
    for is_killed in (False, True):
        authors, paths = guard.before_call([Change(Act.EMPTY, path)])
        with open(path, "w") as file:
            guard.after_call(authors, paths, f"/proc/self/fd/{-1 if is_killed else file.fileno()}")
            file.write("run" * (1 + is_killed))
        authors.catch_up()
    assert not guard.authors.someone_else_changed(path)
    Path(path).write_text("theirs")
    assert guard.authors.someone_else_changed(path)
