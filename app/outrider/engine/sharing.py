"""Lending this machine's devices, as a job for the engine's process."""

import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING

from outrider.errors import InputError, OutriderError
from outrider.hardware.host import usable_cores

if TYPE_CHECKING:
    from outrider.engine.session import Session


@dataclass(frozen=True, slots=True)
class Sharing:
    device_names: tuple[str, ...]


def share(session: "Session", host: str, port: int, threads: int | None) -> None:
    """Lend every card, or the processor where there is none, until the process is ended."""
    from outrider.runtime import devices  # the parent imports this module too, only to name the job

    devices.require_rpc()
    try:
        socket.create_server((host, port)).close()  # llama.cpp would not say why it cannot listen
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}.") from error
    local = devices.local_backends()
    lent = local[:-1] or local
    session.emit(Sharing(tuple(backend.device.name for backend in lent)))
    devices.serve(f"{host}:{port}", lent, threads or usable_cores())
    raise OutriderError(f"llama.cpp stopped listening on {host}:{port}.")
