"""Linux's system calls that change files, and the filter that makes a program stop at those and no others."""

from __future__ import annotations

import ctypes
import os
import platform
import struct
import sys
from typing import NamedTuple

from rngtrace.keeper.changes import Act

NO_PTRACE_VARIABLE = "RNGTRACE_NO_PTRACE"


class PathAt(NamedTuple):
    """Which of a call's arguments name a path: a folder's descriptor, a text, or both."""

    descriptor: int | None
    text: int | None


class Syscall(NamedTuple):
    numbers: tuple[int | None, int | None]  # on x86-64 and on 64-bit Arm
    act: Act
    path: PathAt
    to: PathAt | None = None
    follows: bool = False  # a symbolic link at the end of the path, unless `flags` say otherwise
    flags: int | None = None  # which argument has them


_FIRST, _SECOND, _OPEN_FILE = PathAt(None, 0), PathAt(None, 1), PathAt(0, None)
_AT_FIRST, _AT_THIRD = PathAt(0, 1), PathAt(2, 3)

CHANGING = {
    "open": Syscall((2, None), Act.WRITE, _FIRST, follows=True, flags=1),
    "openat": Syscall((257, 56), Act.WRITE, _AT_FIRST, follows=True, flags=2),
    "openat2": Syscall((437, 437), Act.WRITE, _AT_FIRST, follows=True, flags=2),  # which points at them
    "creat": Syscall((85, None), Act.WRITE, _FIRST, follows=True),
    "truncate": Syscall((76, 45), Act.WRITE, _FIRST, follows=True),
    "ftruncate": Syscall((77, 46), Act.WRITE, _OPEN_FILE),
    "fallocate": Syscall((285, 47), Act.WRITE, _OPEN_FILE),
    "rename": Syscall((82, None), Act.MOVE, _FIRST, _SECOND),
    "renameat": Syscall((264, 38), Act.MOVE, _AT_FIRST, _AT_THIRD),
    "renameat2": Syscall((316, 276), Act.MOVE, _AT_FIRST, _AT_THIRD, flags=4),
    "link": Syscall((86, None), Act.LINK, _FIRST, _SECOND),
    "linkat": Syscall((265, 37), Act.LINK, _AT_FIRST, _AT_THIRD, flags=4),
    "unlink": Syscall((87, None), Act.REMOVE, _FIRST),
    "unlinkat": Syscall((263, 35), Act.REMOVE, _AT_FIRST),
    "rmdir": Syscall((84, None), Act.REMOVE, _FIRST),
    "mkdir": Syscall((83, None), Act.CREATE, _FIRST),
    "mkdirat": Syscall((258, 34), Act.CREATE, _AT_FIRST),
    "mknod": Syscall((133, None), Act.CREATE, _FIRST),
    "mknodat": Syscall((259, 33), Act.CREATE, _AT_FIRST),
    "symlink": Syscall((88, None), Act.CREATE, _SECOND),
    "symlinkat": Syscall((266, 36), Act.CREATE, PathAt(1, 2)),
    "bind": Syscall((49, 200), Act.CREATE, _SECOND),  # which points at a socket's address
    "chmod": Syscall((90, None), Act.TOUCH, _FIRST, follows=True),
    "fchmod": Syscall((91, 52), Act.TOUCH, _OPEN_FILE),
    "fchmodat": Syscall((268, 53), Act.TOUCH, _AT_FIRST, follows=True),
    "fchmodat2": Syscall((452, 452), Act.TOUCH, _AT_FIRST, follows=True, flags=3),
    "chown": Syscall((92, None), Act.TOUCH, _FIRST, follows=True),
    "fchown": Syscall((93, 55), Act.TOUCH, _OPEN_FILE),
    "lchown": Syscall((94, None), Act.TOUCH, _FIRST),
    "fchownat": Syscall((260, 54), Act.TOUCH, _AT_FIRST, follows=True, flags=4),
    "utime": Syscall((132, None), Act.TOUCH, _FIRST, follows=True),
    "utimes": Syscall((235, None), Act.TOUCH, _FIRST, follows=True),
    "futimesat": Syscall((261, None), Act.TOUCH, _AT_FIRST, follows=True),
    "utimensat": Syscall((280, 88), Act.TOUCH, _AT_FIRST, follows=True, flags=3),
    "setxattr": Syscall((188, 5), Act.TOUCH, _FIRST, follows=True),
    "lsetxattr": Syscall((189, 6), Act.TOUCH, _FIRST),
    "fsetxattr": Syscall((190, 7), Act.TOUCH, _OPEN_FILE),
    "removexattr": Syscall((197, 14), Act.TOUCH, _FIRST, follows=True),
    "lremovexattr": Syscall((198, 15), Act.TOUCH, _FIRST),
    "fremovexattr": Syscall((199, 16), Act.TOUCH, _OPEN_FILE),
}
OPENING = ("open", "openat", "openat2", "creat")
# A program that makes one of these can't be watched: it is a debugger, or its paths are no longer the keeper's.
UNWATCHABLE = {"ptrace": (101, 117), "chroot": (161, 51), "pivot_root": (155, 41)}
_OTHERS = {"seccomp": (317, 277), "read": (0, 63)}

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # a column above, and the kernel's name for it
_COLUMN, ARCHITECTURE = _MACHINES.get(platform.machine(), (0, 0))
IS_ARM = _COLUMN == 1
_ALL = {**{name: call.numbers for name, call in CHANGING.items()}, **UNWATCHABLE, **_OTHERS}
NUMBERS = {name: number for name, numbers in _ALL.items() if (number := numbers[_COLUMN]) is not None}
NAMES = {number: name for name, number in NUMBERS.items()}

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _STOP = 0x7FFF0000, 0x7FF00000
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_FILTER, _NO_SPECULATION_GUARD = 1, 4  # which would slow the program down on older kernels
_PR_SET_NO_NEW_PRIVS, _PR_SET_PTRACER = 38, 0x59616D61


def may_be_watched() -> bool:
    is_wanted = os.environ.get(NO_PTRACE_VARIABLE, "") in ("", "0")
    return is_wanted and sys.platform == "linux" and bool(ARCHITECTURE) and sys.maxsize > 1 << 32


def _instruction(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _filter(stops_at_input: bool) -> bytes:
    """A seccomp program. Opening a file only to read it is not stopped, so loading a dataset costs nothing."""
    allow, stop = _instruction(_RETURN, _ALLOW), _instruction(_RETURN, _STOP)
    bodies = {name: [stop] for name in (*CHANGING, *UNWATCHABLE)}
    for name in ("open", "openat"):
        load = _instruction(_LOAD, _ARGUMENTS_AT + 8 * (CHANGING[name].flags or 0))
        writes = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
        bodies[name] = [load, _instruction(_IF_ANY_BIT, writes, 0, 1), stop, allow]
    if stops_at_input:
        bodies["read"] = [_instruction(_LOAD, _ARGUMENTS_AT), _instruction(_IF_EQUAL, 0, 0, 1), stop, allow]
    program = [_instruction(_LOAD, _ARCHITECTURE_AT), _instruction(_IF_EQUAL, ARCHITECTURE, 1), allow]
    program.append(_instruction(_LOAD, _NUMBER_AT))
    for name, body in bodies.items():
        if name in NUMBERS:
            program += [_instruction(_IF_EQUAL, NUMBERS[name], 0, len(body)), *body]
    return b"".join([*program, allow])


class Consent:
    """What a process does so that the keeper can watch it. It is made before a fork, and used between fork and exec."""

    def __init__(self, stops_at_input: bool = False) -> None:
        self._libc = ctypes.CDLL(None)
        self._prctl, self._syscall = self._libc.prctl, self._libc.syscall
        program = _filter(stops_at_input)
        self._program = ctypes.create_string_buffer(program)
        self._header = struct.pack("HP", len(program) // 8, ctypes.addressof(self._program))

    def _control(self, option: int, value: int) -> None:
        self._prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))

    def admit(self, keeper_pid: int) -> None:
        """Many distributions let only a process's ancestors watch it, unless it names another."""
        self._control(_PR_SET_PTRACER, keeper_pid)

    def _load_filter(self) -> bool:
        arguments = map(ctypes.c_long, (NUMBERS["seccomp"], _SET_FILTER, _NO_SPECULATION_GUARD))
        return bool(self._syscall(*arguments, self._header) == 0)

    def stop_at_changes(self) -> bool:
        """Returns whether the filter is in place. It stays for good, and children inherit it."""
        if self._load_filter():
            return True
        self._control(_PR_SET_NO_NEW_PRIVS, 1)  # all but an administrator must promise this first
        return self._load_filter()
