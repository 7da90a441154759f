"""How rngtrace and the program's processes talk to the keeper: one JSON request and one reply for each connection.

This also runs inside the program, so it uses nothing that the program may have mocked.
"""

from __future__ import annotations

import _socket
import errno
from typing import Any

from rngtrace.isolation.stdlib import json, os

UNGUARDED_FILE = "unguarded"  # in the keeper's storage: the paths that were changed by processes out of its reach


def receive(connection: Any) -> Any:
    data = b""
    while not data.endswith(b"\n"):
        if not (chunk := connection.recv(1 << 16)):
            raise ConnectionResetError("the other end has gone")
        data += chunk
    return json.loads(data)


def send(connection: Any, message: object) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def ask(address: str, request: str, *arguments: object) -> Any:
    """`address` is a socket's path; or, where there are no such sockets, a local port and a password."""
    is_path = os.path.isabs(address)
    connection = _socket.socket(_socket.AF_UNIX if is_path else _socket.AF_INET)
    try:
        connection.settimeout(None)
        connection.connect(address if is_path else ("127.0.0.1", int(address.partition(":")[0])))
        send(connection, [address, request, *arguments])
        reply, failure = receive(connection)
    finally:
        connection.close()
    if failure:
        raise OSError(errno.EIO, f"rngtrace's keeper failed with {failure}")
    return reply
