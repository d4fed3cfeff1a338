"""Remote devices on loopback, for trying placement where there is no card."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from outrider.runtime.devices import has_rpc


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def lenders(count):
    """The addresses of that many `outrider share` processes, behind the gate where one can be had."""
    if not has_rpc():
        pytest.skip("this build of llama.cpp has no remote devices")
    addresses = [free_address() for _ in range(count)]
    command = [sys.executable, "-m", "outrider", "share", "--threads", "1", "--host", "127.0.0.1", "--port"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # Where there is a card, lend the processor still.
    quiet["env"] = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    processes = [subprocess.Popen([*command, address.split(":")[1]], **quiet) for address in addresses]
    try:
        for address, process in zip(addresses, processes, strict=True):
            _wait_for(address, process)
        yield tuple(addresses)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def serving_process(address):
    """The process of ours that listens there, which is the engine of an `outrider share`."""
    port = int(address.split(":")[1])
    family = psutil.Process().children(recursive=True)
    return next(each for each in family if any(link.laddr.port == port for link in each.net_connections()))


def _wait_for(address, process):
    host, port = address.split(":")
    while process.poll() is None:
        with suppress(ConnectionRefusedError), socket.create_connection((host, int(port))):
            return
        time.sleep(0.05)
    raise RuntimeError("outrider share ended before it listened")
