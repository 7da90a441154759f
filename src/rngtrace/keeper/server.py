"""The keeper's process: it answers requests, and sees to it that nothing is left undone if its owner dies."""

from __future__ import annotations

import gc
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rngtrace.keeper import messages, processes
from rngtrace.keeper.service import Orders, Service

_TICK_S = 0.05
_IGNORED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGTTOU", "SIGUSR1", "SIGUSR2", "SIGBREAK")  # the owner's end is ours
_MAX_ADDRESS = 70


def _report(kind: str, text: str) -> None:
    """Tell the owner, while it waits for us to start."""
    with suppress(OSError):
        os.write(1, json.dumps([kind, text]).encode() + b"\n")


def _has_died(owner: int) -> bool:
    return os.getppid() != owner if os.name == "posix" else not processes.is_alive(owner)


@contextmanager
def _listening() -> Iterator[tuple[socket.socket, str]]:
    """A socket that only this user can use, and its address for `messages.ask`."""
    if not hasattr(socket, "AF_UNIX"):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            yield listener, f"{listener.getsockname()[1]}:{os.urandom(16).hex()}"
        return
    folder = tempfile.mkdtemp(prefix="rngtrace-", dir="/tmp" if len(tempfile.gettempdir()) > _MAX_ADDRESS else None)
    try:
        address = os.path.join(folder, "keeper")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(1024)
            yield listener, address
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _answer(connection: socket.socket, address: str, service: Service, done: threading.Event) -> None:
    with connection, suppress(ConnectionError, ValueError):
        given, request, *arguments = messages.receive(connection)
        if given == address:
            try:
                reply = [getattr(service, request)(*arguments), None]
            except Exception as error:
                reply = [None, repr(error)]
            messages.send(connection, reply)
            if request == "close":
                done.set()


def _accept(listener: socket.socket, address: str, service: Service, done: threading.Event) -> None:
    with suppress(OSError):
        while True:
            threading.Thread(target=_answer, args=(listener.accept()[0], address, service, done), daemon=True).start()


def _beat(service: Service) -> None:
    """In a thread of its own, since a large copy holds up all the others."""
    while True:
        service.beat()
        time.sleep(_TICK_S)


def main() -> None:
    orders = Orders(**json.loads(sys.argv[1]))
    for name in _IGNORED:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if os.name == "posix":
        os.setpgid(0, 0)  # so that what kills or stops the job does not reach us
    gc.set_threshold(1_000_000)  # a survey makes an object for each file, and no garbage
    service, has_waited, done = Service(orders), False, threading.Event()

    def while_waiting() -> None:
        nonlocal has_waited
        if _has_died(orders.owner):
            sys.exit()
        if not has_waited:
            _report("tell", "waiting for another check in this folder to end")
        has_waited = True

    try:
        with _listening() as (listener, address):
            service.open(lambda line: _report("tell", line), while_waiting)
            threading.Thread(target=_beat, args=(service,), daemon=True).start()
            threading.Thread(target=_accept, args=(listener, address, service, done), daemon=True).start()
            _report("ready", address)
            while not done.wait(_TICK_S):
                if _has_died(orders.owner):
                    for path, reason in service.abandon().items():
                        print(f"rngtrace: {path!r} was not put back: {reason}", file=sys.stderr)
                    return
                service.tick()
    except OSError as error:
        _report("error", f"{error.filename or orders.storage}: {error.strerror}")
