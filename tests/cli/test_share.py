"""Whom `outrider share` lets through."""

import os
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from outrider.engine.child import gate
from outrider.runtime.devices import has_rpc
from tests.support.lenders import free_address, serving_process

STRANGER = 65534
HELLO = struct.pack("<BQ24x", 14, 24)  # the greeting of llama.cpp's RPC
# Root without its one right to make namespaces takes the way that any other account must.
UNPRIVILEGED = ("setpriv", "--bounding-set=-sys_admin")
WITHOUT_NAMESPACES = (
    *("unshare", "--map-root-user", "sh", "-c"),
    *('echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"', "sh"),  # the limit holds only in there
)


def has_namespaces():
    return shutil.which("unshare") and not subprocess.call(
        ["unshare", "-rn", "true"], stderr=subprocess.DEVNULL
    )


pytestmark = pytest.mark.skipif(not (has_rpc() and has_namespaces()), reason="needs RPC and user namespaces")
as_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="only root has a second account"
)


@contextmanager
def share(*options, under=()):
    port = int(free_address().split(":")[1])
    command = [
        *under,
        sys.executable,
        "-m",
        "outrider",
        "share",
        "--threads",
        "1",
        "--port",
        str(port),
        *options,
    ]
    usual = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=usual | {"CUDA_VISIBLE_DEVICES": ""}, **pipes) as process:
        try:
            yield process, port
        finally:
            process.kill()


def socket_of(user):
    me = os.geteuid()
    os.seteuid(user)
    try:
        return socket.socket()
    finally:
        os.seteuid(me)


def is_served(port, user):
    while True:
        with socket_of(user) as client, suppress(ConnectionRefusedError):  # until it listens
            client.connect(("127.0.0.1", port))
            with suppress(ConnectionResetError, BrokenPipeError):
                client.sendall(HELLO)
                return bool(client.recv(1))
            return False


@as_root
def test_only_the_owner_gets_through():
    with share(under=UNPRIVILEGED) as (process, port):
        assert "your own account only" in process.stdout.readline()
        assert [is_served(port, user) for user in (0, STRANGER, STRANGER, 0)] == [True, False, False, True]
        assert f"user id {STRANGER}" in process.stderr.readline()
        engine = serving_process(f"127.0.0.1:{port}")
        assert [each.laddr.port for each in engine.net_connections() if each.status == "LISTEN"] == [port]
        assert Path(f"/proc/{engine.pid}/ns/user").readlink() != Path("/proc/self/ns/user").readlink()


@as_root
def test_any_local_user_lets_another_account_in():
    with share("--any-local-user") as (process, port):
        assert "Any account" in process.stderr.readline() and process.stdout.readline()
        assert is_served(port, STRANGER)


def test_with_no_namespace_it_starts_only_when_told_to():
    with share(under=WITHOUT_NAMESPACES) as (process, _):
        assert process.wait() == 2
        assert "--any-local-user" in (said := process.stderr.read()) and "no network namespace" in said
    with share("--host", "localhost", under=WITHOUT_NAMESPACES) as (process, port):
        assert "Any account" in process.stderr.readline() and process.stdout.readline()
        assert is_served(port, os.geteuid())


def test_a_peer_that_has_hung_up_is_nobody():
    with socket.create_server(("127.0.0.1", 0)) as listener, Path("/proc/net/tcp").open("rb", 0) as table:
        with socket.create_connection(listener.getsockname()):
            accepted, _ = listener.accept()
            before = gate._user_of_peer(accepted, table)
        with accepted:
            assert (before, gate._user_of_peer(accepted, table)) == (os.geteuid(), None)
