"""One thread of the program, while ptrace has it stopped: what it is about to do, and how to let it go on."""

from __future__ import annotations

import ctypes
import os
import socket
import struct
from enum import IntEnum
from typing import NamedTuple

from rngtrace.keeper import syscalls
from rngtrace.keeper.changes import Act, Change, act_of_opening


class Request(IntEnum):
    CONTINUE = 7
    DETACH = 17
    TO_NEXT_SYSCALL = 24
    GET_REGISTERS = 0x4204
    SET_REGISTERS = 0x4205
    SEIZE = 0x4206
    INTERRUPT = 0x4207
    LISTEN = 0x4208
    GET_SYSCALL = 0x420E


class SyscallStop(NamedTuple):
    """The start of a call, or else its end."""

    name: str | None  # None for one of no interest
    arguments: tuple[int, ...]
    result: int | None = None


_ENTRY, _EXIT, _FILTERED = 1, 2, 3
_START, _END = struct.Struct("B3xI16x7Q"), struct.Struct("24xq")
_GENERAL_REGISTERS, _ARM_CALL_NUMBER = 1, 0x404
_X86_RESULT, _X86_CALL_NUMBER = 10, 15
_AT_CURRENT_FOLDER, _AT_NO_FOLLOW, _AT_FOLLOW, _EXCHANGE = -100, 0x100, 0x400, 2
_MAX_PATH = 4096
_STANDARD_STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long
_buffer = ctypes.create_string_buffer(88)


def ptrace(request: Request, thread: int, address: int = 0, data: object = 0) -> None:
    if _libc.ptrace(request, thread, address, data) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def syscall_of(thread: int) -> SyscallStop:
    ptrace(Request.GET_SYSCALL, thread, len(_buffer), _buffer)
    kind, architecture, number, *arguments = _START.unpack_from(_buffer)
    if kind == _EXIT:
        return SyscallStop(None, (), _END.unpack_from(_buffer)[0])
    is_known = kind in (_ENTRY, _FILTERED) and architecture == syscalls.ARCHITECTURE
    return SyscallStop(syscalls.NAMES.get(number) if is_known else None, tuple(arguments))


def _exchange_registers(
    request: Request, thread: int, which: int, registers: ctypes.Array[ctypes.c_long] | ctypes.c_int
) -> None:
    span = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    ptrace(request, thread, which, span)


def answer_in_place(thread: int, result: int) -> None:
    """Skip the call that the thread is about to make, and have it return `result`."""
    registers = (ctypes.c_long * (34 if syscalls.IS_ARM else 27))()
    _exchange_registers(Request.GET_REGISTERS, thread, _GENERAL_REGISTERS, registers)
    if syscalls.IS_ARM:
        registers[0] = result
        _exchange_registers(Request.SET_REGISTERS, thread, _ARM_CALL_NUMBER, ctypes.c_int(-1))
    else:
        registers[_X86_RESULT], registers[_X86_CALL_NUMBER] = result, -1
    _exchange_registers(Request.SET_REGISTERS, thread, _GENERAL_REGISTERS, registers)


def read_memory(thread: int, address: int, size: int) -> bytes:
    """Stops short where the memory ends."""
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        try:
            return os.pread(memory.fileno(), size, address)
        except (OSError, OverflowError):  # a bad address, with which the call will fail by itself
            return b""


def write_memory(thread: int, address: int, data: bytes) -> None:
    with open(f"/proc/{thread}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), data, address)


def _text(thread: int, name: str, arguments: tuple[int, ...], position: int) -> str | None:
    if name != "bind":
        return os.fsdecode(read_memory(thread, arguments[position], _MAX_PATH).partition(b"\0")[0])
    address = read_memory(thread, arguments[position], min(arguments[2] & 0xFFFF, _MAX_PATH))
    is_a_file = address[:2] == struct.pack("H", socket.AF_UNIX)
    return (is_a_file and os.fsdecode(address[2:].partition(b"\0")[0])) or None


def _path(thread: int, stop: SyscallStop, at: syscalls.PathAt) -> str | None:
    """The whole path that these arguments mean. None if they name no file."""
    has_text = at.text is not None and stop.arguments[at.text]
    text = _text(thread, stop.name or "", stop.arguments, at.text or 0) if has_text else ""
    if text is None:
        return None
    for own, other in (("/proc/self/", "/"), ("/proc/thread-self/", "/"), ("/dev/fd/", "/fd/")):
        if text.startswith(own):
            return f"/proc/{thread}{other}{text.removeprefix(own)}"
    if text in _STANDARD_STREAMS:
        return f"/proc/{thread}/fd/{_STANDARD_STREAMS.index(text)}"
    if text.startswith("/"):
        return text
    descriptor = _AT_CURRENT_FOLDER if at.descriptor is None else ctypes.c_int(stop.arguments[at.descriptor]).value
    if descriptor == _AT_CURRENT_FOLDER and not text:
        return None
    try:
        base = os.readlink(
            f"/proc/{thread}/cwd" if descriptor == _AT_CURRENT_FOLDER else f"/proc/{thread}/fd/{descriptor}"
        )
    except FileNotFoundError:
        return None
    if not base.startswith("/") or (base.endswith(" (deleted)") and not os.path.lexists(base)):
        return None
    return os.path.join(base, text) if text else base


def _opening(thread: int, stop: SyscallStop, call: syscalls.Syscall) -> tuple[list[Change], bool]:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if call.flags is None else stop.arguments[call.flags]
    if stop.name == "openat2":
        flags = int.from_bytes(read_memory(thread, flags, 8), "little")
    act, follows = act_of_opening(flags), not flags & os.O_NOFOLLOW
    if flags & os.O_CREAT and flags & os.O_EXCL:
        act, follows = Act.CREATE, False
    if act is None or (path := _path(thread, stop, call.path)) is None:
        return [], False
    return [Change(act, path, follows=follows)], bool(flags & (os.O_WRONLY | os.O_RDWR))


def changes_of(thread: int, stop: SyscallStop) -> tuple[list[Change], bool]:
    """What the call may change, and whether it opens the file for writing."""
    call = syscalls.CHANGING[stop.name or ""]
    if stop.name in syscalls.OPENING:
        return _opening(thread, stop, call)
    flags, follows = 0 if call.flags is None else stop.arguments[call.flags], call.follows
    if flags & (_AT_NO_FOLLOW | _AT_FOLLOW):
        follows = bool(flags & _AT_FOLLOW)
    path, to = _path(thread, stop, call.path), _path(thread, stop, call.to) if call.to else None
    if call.act is Act.LINK and to and not (path and os.path.lexists(os.path.realpath(path) if follows else path)):
        return [Change(Act.CREATE, to)], False  # a file that had no name so far
    if path is None or (call.to and to is None):
        return [], False
    changes = [Change(call.act, path, to, follows)]
    if call.act is Act.MOVE and to and flags & _EXCHANGE:
        changes.append(Change(call.act, to, path))
    return changes, False
