"""Lets only this user's own programs reach llama.cpp's RPC server, which has no authentication.

The server listens on TCP by itself. So this process opens the public port, and then moves into a network
namespace of its own, where nobody else can connect. The open port stays outside. For each connection to it,
the kernel's table of sockets names the account at the other end, and the owner's bytes are passed on.
"""

import ctypes
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from outrider.engine.sharing import NoGateError, Refused, Share
from outrider.errors import InputError

_INSIDE = "127.0.0.1", 5005  # below the ports that the kernel hands out, so no connection can meet itself

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_ESTABLISHED = b"01"
_CHUNK = 2**20
_PAUSE_SECONDS = 0.05

_is_open = threading.Event()


def listen(request: Share) -> socket.socket:
    try:
        return socket.create_server((request.host, request.port))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot listen on {request.host}:{request.port}: {cause}.") from error


def open_gate(request: Share, emit: Callable[[Refused], object]) -> None:
    """Call it while the process has one thread: only then may it enter a user namespace."""
    if sys.platform != "linux":
        raise NoGateError("that takes a network namespace, which only Linux has")
    listener, owner = listen(request), os.geteuid()
    try:
        table = Path("/proc/net/tcp").open("rb", buffering=0)  # noqa: SIM115  it goes on showing the outside
        _leave_network()
    except OSError as error:
        listener.close()
        raise NoGateError(f"this system gives it no network namespace ({error.strerror})") from error
    threading.Thread(target=_admit, args=(listener, table, owner, emit), daemon=True).start()
    _is_open.set()


def inside() -> tuple[str, int]:
    """Where the server is to listen."""
    if not _is_open.is_set():
        raise NoGateError("its engine had already been used for something else")
    return _INSIDE


def _leave_network() -> None:
    import fcntl

    unshare, user, group = ctypes.CDLL(None, use_errno=True).unshare, os.geteuid(), os.getegid()
    if unshare(_CLONE_NEWNET):  # only root may; anyone else needs a user namespace around it
        if unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        Path("/proc/self/setgroups").write_bytes(b"deny")
        Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (user, user))
        Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (group, group))
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _admit(listener: socket.socket, table: BinaryIO, owner: int, emit: Callable[[Refused], object]) -> None:
    told: set[int] = set()  # a flood of connections is no flood of messages
    while True:
        try:
            client, _ = listener.accept()
        except OSError:  # as when it is out of descriptors
            time.sleep(_PAUSE_SECONDS)
            continue
        if (user := _user_of_peer(client, table)) == owner:
            threading.Thread(target=_forward, args=(client,), daemon=True).start()
            continue
        client.close()
        if user is not None and user not in told:
            told.add(user)
            emit(Refused(user))


def _user_of_peer(client: socket.socket, table: BinaryIO) -> int | None:
    """None once the peer has hung up, since the table gives what is left of its socket to root."""
    with suppress(OSError):
        ends = [_as_listed(*client.getpeername()), _as_listed(*client.getsockname()), _ESTABLISHED]
        table.seek(0)
        for fields in map(bytes.split, table.read().splitlines()):
            if fields[1:4] == ends:
                client.getpeername()  # fails after a reset, when the row may be that of a later connection
                return int(fields[7])
    return None


def _as_listed(host: str, port: int) -> bytes:
    return b"%08X:%04X" % (int.from_bytes(socket.inet_aton(host), sys.byteorder), port)


def _forward(client: socket.socket) -> None:
    """A blocked thread for each direction: a message costs one read and one write, and no polling."""
    with suppress(OSError), client, _connect_inside() as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=_pump, args=(server, client), daemon=True)
        replies.start()
        _pump(client, server)
        replies.join()


def _connect_inside() -> socket.socket:
    while True:
        with suppress(ConnectionRefusedError, TimeoutError):  # it is still starting, or has a queue
            return socket.create_connection(_INSIDE)
        time.sleep(_PAUSE_SECONDS)


def _pump(source: socket.socket, target: socket.socket) -> None:
    """Either side's end is the end of both, as it is for llama.cpp."""
    buffer = memoryview(bytearray(_CHUNK))
    with suppress(OSError):
        while count := source.recv_into(buffer):
            target.sendall(buffer[:count])
    for end in (source, target):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
