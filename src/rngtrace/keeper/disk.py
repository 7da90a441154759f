"""Look at files, and copy them so that the copy survives a power cut."""

from __future__ import annotations

import ctypes
import errno
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import IO

_CHUNK_BYTES = 1 << 20
_SPARE_BYTES = 1 << 20  # left free for the journal
_DIGESTED_BYTES = 64 << 20
_FICLONE = 0x40049409


def status_of(path: str) -> os.stat_result | None:
    """What is at `path` now. None if nothing is, or if one of its folders has become a link to somewhere else."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return None
    return status if is_real_folder(os.path.dirname(path)) else None


def is_hidden(path: str) -> bool:
    """Whether a folder above it may not be entered, so that `status_of` finds nothing though something may be there."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def is_real_folder(path: str) -> bool:
    return os.path.realpath(path) == path and os.path.isdir(path)


def inode_of(status: os.stat_result) -> str:
    return f"{status.st_dev}-{status.st_ino}"


def stamp_of(status: os.stat_result) -> str:
    """Changes when the file's content or mode does, but not when it gains or loses a name."""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_mode}"


def state_of(path: str) -> str | None:
    """A stamp, and a digest of the file's start, since a memory map can change it and leave its time alone."""
    with suppress(OSError), open(path, "rb") as file:
        return f"{stamp_of(os.fstat(file.fileno()))}-{zlib.crc32(file.read(_DIGESTED_BYTES))}"
    return None


def paths_below(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        yield from (os.path.join(parent, name) for name in (*folders, *files))


def open_up(folder: str, afterwards: ExitStack, before_changing: Callable[[str], None]) -> None:
    """Let us list and enter a folder and all below it, until `afterwards` is closed."""
    if not os.access(folder, os.R_OK | os.X_OK):
        before_changing(folder)
        mode = stat.S_IMODE(os.stat(folder).st_mode)
        os.chmod(folder, mode | stat.S_IRUSR | stat.S_IXUSR)
        afterwards.callback(os.chmod, folder, mode)
    with os.scandir(folder) as entries:
        inner = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    for path in inner:
        open_up(path, afterwards, before_changing)


def sync(path: str) -> None:
    """Flush a file or a folder to the disk. Some systems can't do that for a folder."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _clone(source: str, target: str) -> bool:
    """Make a copy that shares its blocks with the original, as btrfs, XFS and APFS can. It takes no time or room."""
    if sys.platform == "darwin":
        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), open(source, "rb") as reader, open(target, "wb") as writer:
            fcntl.ioctl(writer, _FICLONE, reader.fileno())
            return True
    return False


def _stretches_of_data(file: IO[bytes], size: int) -> Iterator[tuple[int, int]]:
    """The start and end of each part that is no hole."""
    end = 0
    while end < size:
        try:
            start = file.seek(end, os.SEEK_DATA)
            end = min(file.seek(start, os.SEEK_HOLE), size)
        except (OSError, AttributeError) as error:
            if getattr(error, "errno", None) == errno.ENXIO:  # only a hole is left
                return
            start, end = end, size
        yield start, end


def write_over(source: str, target: str, size: int) -> None:
    """Give `target` the first `size` bytes of `source`, on disk. It stays the same file, under all of its names."""
    with open(source, "rb", buffering=0) as reader, open(target, "wb") as writer:
        for start, end in _stretches_of_data(reader, size):
            reader.seek(start)
            writer.seek(start)
            while start < end and (chunk := reader.read(min(end - start, _CHUNK_BYTES))):
                start += writer.write(chunk)
        writer.truncate(size)
        os.fsync(writer.fileno())


def copy(source: str, target: str, size: int) -> None:
    """Make `target`, a new file with the first `size` bytes of `source`, on disk. A failure leaves nothing."""
    try:
        status = os.stat(source)
        if status.st_size == size and _clone(source, target):
            return sync(target)
        needed = min(size, getattr(status, "st_blocks", size) * 512)
        usage = shutil.disk_usage(os.path.dirname(target))
        if usage.total and usage.free < needed + _SPARE_BYTES:  # filling the disk would harm other programs
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_over(source, target, size)
    except OSError:
        with suppress(OSError):
            os.unlink(target)
        raise


def have_same_bytes(first: str, second: str) -> bool:
    """Unlike `filecmp`, this remembers nothing: a program may put a file's times back."""
    if os.path.getsize(first) != os.path.getsize(second):
        return False
    with open(first, "rb") as one, open(second, "rb") as other:
        while chunk := one.read(_CHUNK_BYTES):
            if chunk != other.read(_CHUNK_BYTES):
                return False
    return True
