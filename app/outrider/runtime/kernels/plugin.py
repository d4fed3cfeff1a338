"""Loads the build of the kernels that suits this processor, and hooks it into ggml's CPU device."""

import contextlib
import ctypes
from ctypes import c_bool, c_char, c_char_p, c_double, c_int, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from outrider.runtime.kernels import build
from outrider.runtime.library import ggml_function, llama

_CPU_DEVICE = 0
_Finder = ctypes.CFUNCTYPE(c_void_p, c_char_p)


class NoKernelsError(Exception):
    """Says why llama.cpp's own kernels must do."""


class Plugin:
    def __init__(self, path: Path) -> None:
        try:
            self.library = library = ctypes.CDLL(str(path))
            version = ctypes.string_at(
                ctypes.addressof(c_char.in_dll(library, "outrider_built_for"))
            ).decode()
            self.contest, self.mark_lucky = library.outrider_contest, library.outrider_mark_lucky
            self.weight_above = library.outrider_weight_above
        except (OSError, ValueError, AttributeError) as error:
            raise NoKernelsError(f"their library would not load ({error})") from error
        if version != llama.__version__:
            raise NoKernelsError(f"they were built for llama-cpp-python {version}, not {llama.__version__}")
        library.outrider_attach.restype = library.outrider_take_back.restype = c_bool
        self.weight_above.restype = c_double
        if not library.outrider_attach(c_void_p(cpu_device()), _Finder(_find)):
            raise NoKernelsError("this llama.cpp is not the one that they were built for")
        # Whether the models and contexts that are opened from now on use our kernels.
        self.enabled = c_bool.in_dll(library, "outrider_enabled")
        self.inexact_nodes = c_uint64.in_dll(library, "outrider_inexact_nodes")
        _attached.append(self)


_attached: list[Plugin] = []


def enabled() -> Plugin | None:
    """The one that a context would run on, if it were opened now."""
    return next((each for each in reversed(_attached) if each.enabled), None)


def cpu_device() -> int:
    device: int = ggml_function("ggml", "ggml_backend_dev_by_type", c_void_p, c_int)(_CPU_DEVICE)
    return device


def usable_variants() -> list[str]:
    """Best first."""
    return [name for name, needs in build.VARIANTS.items() if all(map(__cpu_features__.get, needs))]


@cache
def installed() -> Plugin:
    """Raises `NoKernelsError`."""
    if not (variants := usable_variants()):
        raise NoKernelsError("they need a processor with AVX2 and FMA")
    if not (path := build.library_path(variants[0])).is_file():
        raise NoKernelsError("their library was not compiled in this install")
    return Plugin(path)


def _find(name: bytes) -> int | None:
    for library in ("ggml-base", "ggml-cpu"):
        with contextlib.suppress(FileNotFoundError):
            return ctypes.cast(ggml_function(library, name.decode(), None), c_void_p).value
    return None
