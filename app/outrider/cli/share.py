"""outrider share: lend this machine's devices through llama.cpp's RPC."""

import contextlib
import ipaddress
import socket
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from outrider.cli.options import positive
from outrider.engine.client import Engine
from outrider.engine.sharing import NoGateError, Refused, Share, Sharing
from outrider.errors import InputError
from outrider.settings import check_address

_USUAL_HOST = "127.0.0.1"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, required=True, metavar="N")
    add("--host", help=f"the address to listen on (default: {_USUAL_HOST}, for your own account only)")
    add("--any-local-user", action="store_true", help="let every account of this machine connect")
    add("--threads", type=positive, metavar="N", help="when the processor is what is lent")


def execute(arguments: Namespace) -> None:
    name = _USUAL_HOST if arguments.host is None else arguments.host
    check_address(f"{name}:{arguments.port}")
    try:
        host = socket.gethostbyname(name)  # llama.cpp listens on IPv4 numbers only
    except (OSError, UnicodeError) as error:
        raise InputError(f"There is no address for the host '{name}'.") from error
    owner_only = ipaddress.ip_address(host).is_loopback and not arguments.any_local_user
    request = Share(host, arguments.port, arguments.threads, owner_only)
    try:
        _lend(request)
    except NoGateError as error:
        if arguments.host is None:
            raise InputError(
                f"'share' cannot keep this machine's other accounts out: {error}. Any of them could take "
                "over the process. If you trust them all, add --any-local-user."
            ) from error
        _lend(replace(request, owner_only=False))


def _lend(request: Share) -> None:
    def tell(event: Sharing | Refused) -> None:
        if isinstance(event, Refused):
            note = f"Refused a connection from user id {event.user_id}. --any-local-user would let it in."
            print(note, file=sys.stderr)
        else:
            names, whom = ", ".join(event.device_names), ", with your own account only" * request.owner_only
            print(f"Sharing {names} on {request.host}:{request.port}{whom}. Ctrl+C stops.", flush=True)

    if not request.owner_only:
        print(exposure_warning(request.host), file=sys.stderr)
    with Engine() as engine, contextlib.suppress(KeyboardInterrupt):
        engine.call(request, tell)


def exposure_warning(host: str) -> str:
    if ipaddress.ip_address(host).is_loopback:
        return "Warning: there is no authentication. Any account of this machine can take over this process."
    return (
        f"Warning: listening on {host}, with no authentication and no encryption. Anyone who can reach "
        "this port can take over this process. Prefer the default address and an SSH tunnel."
    )
