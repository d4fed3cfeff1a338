"""The devices that llama.cpp can use, local and remote."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass, replace
from typing import Literal

import psutil

from outrider.errors import InputError, RemoteError
from outrider.hardware.device import HOST_ID, Device
from outrider.runtime.library import captured_log, ggml_function

_KINDS: dict[int, Literal["host", "gpu", "integrated"]] = {0: "host", 1: "gpu", 2: "integrated"}


@dataclass(frozen=True, slots=True)
class Backend:
    device: Device
    handle: int
    name: str  # llama.cpp's, as in its log's layer lines
    buffer_name: str  # as in its log's buffer lines


class _Properties(ctypes.Structure):
    # The head of ggml_backend_dev_props in the pinned version, and room for whatever follows it.
    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("free", c_size_t),
        ("total", c_size_t),
        ("type", c_int),
        ("pci_address", c_char_p),
        ("rest", ctypes.c_byte * 256),
    )


def _describe(handle: int, remote: tuple[str, int] | None = None) -> Backend | None:
    found = _Properties()
    ggml_function("ggml-base", "ggml_backend_dev_get_props", None, c_void_p, POINTER(_Properties))(
        handle, found
    )
    if found.type not in _KINDS:
        return None  # an accelerator such as BLAS, which holds no layers
    name, description = (text.decode(errors="replace").strip() for text in (found.name, found.description))
    if remote:
        address, index = remote
        label = f"{address} #{index + 1}" if index else address
        device = Device(f"{address}/{index}", label, "remote", found.total, found.free)
    elif _KINDS[found.type] == "host":
        # llama.cpp calls all of the host's memory free.
        device = Device(HOST_ID, "CPU", "host", found.total, psutil.virtual_memory().available)
    else:
        identity = found.pci_address.decode() if found.pci_address else name
        device = Device(identity, description, _KINDS[found.type], found.total, found.free)
    buffer_type = ggml_function("ggml-base", "ggml_backend_dev_buffer_type", c_void_p, c_void_p)(handle)
    buffer_name = ggml_function("ggml-base", "ggml_backend_buft_name", c_char_p, c_void_p)(buffer_type)
    return Backend(device, handle, name, buffer_name.decode(errors="replace"))


def local_backends() -> list[Backend]:
    """The processor comes last."""
    count = ggml_function("ggml", "ggml_backend_dev_count", c_size_t)()
    handle = ggml_function("ggml", "ggml_backend_dev_get", c_void_p, c_size_t)
    if count == 1:
        return [backend for backend in [_describe(handle(0))] if backend]
    from outrider.hardware import machine  # slow to import, and of no use without a card

    machine.note_idle_cards()
    found = [backend for index in range(count) if (backend := _describe(handle(index)))]
    backends = [replace(each, device=machine.with_listing_cost(each.device)) for each in found]
    return sorted(backends, key=lambda backend: backend.device.kind == "host")


def has_rpc() -> bool:
    try:
        ggml_function("ggml-rpc", "ggml_backend_rpc_reg", c_void_p)
    except FileNotFoundError:
        return False
    return True


def require_rpc() -> None:
    if not has_rpc():
        raise InputError(
            "This build of llama.cpp has no remote devices: prebuilt wheels leave RPC out. "
            "Build it from source with: python3 packaging/start.py --from-source"
        )


def remote_backends(address: str) -> list[Backend]:
    """Blocks for as long as the other machine serves someone else: the caller needs a deadline."""
    require_rpc()
    with captured_log() as log:
        server = ggml_function("ggml-rpc", "ggml_backend_rpc_add_server", c_void_p, c_char_p)(
            address.encode()
        )
    if not server:
        reason = f" llama.cpp said: {log.errors[0]}" if log.errors else ""
        raise RemoteError(unreachable(address) + reason)
    count = ggml_function("ggml-base", "ggml_backend_reg_dev_count", c_size_t, c_void_p)(server)
    handle = ggml_function("ggml-base", "ggml_backend_reg_dev_get", c_void_p, c_void_p, c_size_t)
    return [found for index in range(count) if (found := _describe(handle(server, index), (address, index)))]


def unreachable(address: str) -> str:
    return (
        f"The remote device {address} is unreachable or busy. Check that 'outrider share' is running "
        "there, under the account that you connect as, and that nothing else is using it."
    )


def serve(address: str, backends: list[Backend], threads: int) -> None:
    """Lend devices for ever. Returns only when the address cannot be listened on."""
    handles = (c_void_p * len(backends))(*(backend.handle for backend in backends))
    signature = (c_char_p, c_char_p, c_size_t, c_size_t, c_void_p)
    start = ggml_function("ggml-rpc", "ggml_backend_rpc_start_server", None, *signature)
    start(address.encode(), None, threads, len(backends), handles)
