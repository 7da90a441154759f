"""Undo a run whose keeper was killed too, as by a power cut. The next command in that folder does this first."""

from __future__ import annotations

import os
import shutil
import socket
import stat
from collections.abc import Collection, Iterator

from rngtrace.keeper import ORIGINALS_FOLDER, UNFINISHED_FOLDER, disk, processes
from rngtrace.keeper.authors import Authors
from rngtrace.keeper.journal import Journal
from rngtrace.keeper.lock import Holder, last_heartbeat
from rngtrace.keeper.outputs import Outputs
from rngtrace.keeper.undo import Undo

_LAST_MOMENTS_S = 0.5  # for which the run may have outlived the last heartbeat
_AFTER_A_CRASH_S = 60.0  # the same, if the heartbeat may not have reached the disk


def _note_later_changes(journal: Journal, holder: Holder) -> None:
    """Someone may have worked on the files since. What has changed after the run's death is theirs."""
    death, authors = last_heartbeat(holder.storage), Authors(journal)
    has_crashed = holder.host != socket.gethostname() or processes.boot_time() > death
    death += _AFTER_A_CRASH_S if has_crashed else _LAST_MOMENTS_S
    if has_crashed and holder.host == socket.gethostname():
        death = min(death, processes.boot_time())
    was_alive = processes.kill_runs_of(os.path.dirname(holder.storage))
    for path in journal.paths:
        status = disk.status_of(path)
        is_later = status and not stat.S_ISDIR(status.st_mode) and status.st_ctime > death and not was_alive
        # After a crash, the last notes on how the run left things may be missing.
        if is_later or (not has_crashed and authors.someone_else_changed(path)):
            journal.put("shared", path)


def recover(holder: Holder, cache_names: Collection[str]) -> Iterator[str]:
    """Yields what to tell the user."""
    journal, check_folder = Journal.load(holder.storage), os.path.dirname(holder.storage)
    if journal.paths:
        _note_later_changes(journal, holder)
        # Who changed what is less sure now, so nothing is deleted.
        outputs = Outputs(holder.storage, holder.working_folder)
        undo = Undo(journal, outputs, cache_names)
        undo.run()
        outputs.lay_out(os.path.join(check_folder, UNFINISHED_FOLDER))
        originals = undo.hand_over_originals(holder.working_folder)
        yield f"an earlier check was killed, so its changes were undone now; what it wrote is in {check_folder}"
        for path, reason in undo.failures.items():
            saved = f"; the original is in {os.path.join(check_folder, ORIGINALS_FOLDER)}" if path in originals else ""
            yield f"{path} was not put back: {reason}{saved}"
        journal.discard()
    shutil.rmtree(holder.storage, ignore_errors=True)
