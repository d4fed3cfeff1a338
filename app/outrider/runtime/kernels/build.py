"""Compiles the kernels. The launcher and the wheel's build call this, so it needs no other package."""

import hashlib
import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
LIBRARIES = SOURCES / "lib"
ZIG = "ziglang==0.15.2"  # a C compiler in a wheel, for machines that have none

# The processor features that each build needs, best build first.
_AVX2 = ("AVX2", "FMA3", "F16C")
VARIANTS = {"avx512": (*_AVX2, "AVX512F", "AVX512BW", "AVX512DQ", "AVX512VL", "AVX512VNNI"), "avx2": _AVX2}
# Left to fuse multiplications and additions itself, a compiler could round each width in another way.
_FLAGS = ("-O3", "-std=gnu11", "-ffp-contract=off", "-fvisibility=hidden", "-fPIC")


class CompileError(Exception):
    pass


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def library_path(variant: str, folder: Path = LIBRARIES) -> Path:
    return folder / f"kernels-{variant}{'.dll' if sys.platform == 'win32' else '.so'}"


def system_compiler() -> list[str] | None:
    """On Windows, MSVC lacks vector types and MinGW's GCC misaligns them on the stack."""
    found = sys.platform != "win32" and next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)
    return [found] if found else None


def zig_compiler(python: str | Path) -> list[str]:
    return [str(python), "-m", "ziglang", "cc", "-mcpu=baseline+evex512", "-g0"]


def fingerprint() -> str:
    files = (*sorted(SOURCES.glob("*.[ch]")), Path(__file__))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


def compile_all(
    compiler: Sequence[str], headers: Path, version: str, folder: Path, flags: Sequence[str] = ()
) -> list[Path]:
    """Build every variant against the `headers` of that `version` of llama-cpp-python."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = sorted(SOURCES.glob("*.c"))

    def run(*arguments: str | Path) -> None:
        command = [*compiler, *_FLAGS, *flags, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, errors="replace")
        if done.returncode:
            raise CompileError(done.stderr.strip()[:2000])

    def compile_one(variant: str, source: Path) -> Path:
        features = (f"-m{feature.lower().removesuffix('3')}" for feature in VARIANTS[variant])
        made = Path(scratch, f"{variant}-{source.stem}.o")
        run(*features, f'-DBUILT_FOR="{version}"', "-isystem", headers, "-c", source, "-o", made)
        return made

    # Linked aside and then moved, since a running engine may have the old library open.
    with tempfile.TemporaryDirectory(dir=folder) as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = {variant: pool.map(compile_one, repeat(variant), sources) for variant in VARIANTS}
        for variant, made in objects.items():
            run("-shared", *made, "-lm", "-o", library_path(variant, Path(scratch)))
        return [library_path(each, Path(scratch)).replace(library_path(each, folder)) for each in VARIANTS]


def installed_headers() -> tuple[Path, str]:
    """The headers that llama-cpp-python installs beside itself, and its version."""
    bindings = importlib.metadata.distribution("llama-cpp-python")
    return Path(str(bindings.locate_file("include"))), bindings.version


if __name__ == "__main__":
    output, *extra = sys.argv[1:] or [str(LIBRARIES)]  # [FOLDER [COMPILER FLAGS]]
    try:
        compile_all(
            system_compiler() or zig_compiler(sys.executable), *installed_headers(), Path(output), extra
        )
    except CompileError as error:
        sys.exit(str(error))
