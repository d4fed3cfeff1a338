"""Lending this machine's devices: the request, and what the engine tells of it."""

from dataclasses import dataclass

from outrider.engine.requests import Request
from outrider.errors import InputError


class NoGateError(InputError):
    """This system has no way to keep other accounts from the port."""


@dataclass(frozen=True)
class Share(Request[None]):
    """Lend every card, or the processor where there is none, until the process is ended.

    With `owner_only` it must be the first request of its process, and the host must be on loopback.
    """

    host: str
    port: int
    threads: int | None = None
    owner_only: bool = True


@dataclass(frozen=True, slots=True)
class Sharing:
    device_names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Refused:
    """The first connection of another account."""

    user_id: int
