"""Which builds of llama-cpp-python suit a machine, best first.

The wheel tags, their platforms and their cards are those of the README and the release workflows in
llama-cpp-python's source distribution. Check them again when its pinned version changes.
"""

from dataclasses import dataclass

from launcher.machine import Machine, Version
from launcher.shell import SetupError

BACKENDS = ("cuda", "metal", "vulkan", "rocm", "cpu")

_COMMON_FLAGS = ("-DGGML_RPC=ON", "-DLLAVA_BUILD=OFF")
_BACKEND_FLAGS = {
    "cuda": "-DGGML_CUDA=ON",
    "metal": "-DGGML_METAL=ON",
    "vulkan": "-DGGML_VULKAN=ON",
    "rocm": "-DGGML_HIP=ON",
}
_NAMES = {"cuda": "CUDA", "metal": "Metal", "vulkan": "Vulkan", "rocm": "ROCm", "cpu": "CPU"}


@dataclass(frozen=True)
class Build:
    backend: str
    tag: str | None = None  # in the maker's wheel index; None is a build from source
    flags: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()  # libraries that the wheel leaves out

    def __str__(self) -> str:
        name = _NAMES[self.backend]
        return f"the prebuilt {name} wheel ({self.tag})" if self.tag else f"a {name} build from source"


@dataclass(frozen=True)
class _CudaWheel:
    tag: str
    driver: Version  # the oldest driver, by the CUDA version that it runs
    runtime: str
    cublas: str
    oldest_card: Version = (6, 0)
    newest_card: Version = (99, 0)  # cards after 9.0 compile the wheel's PTX on first use
    on_windows: bool = True

    def suits(self, machine: Machine) -> bool:
        # A card that no wheel supports must not keep the others from being used.
        cards = [card for card in machine.capabilities if card >= (6, 0)]
        return (
            bool(cards)
            and (machine.driver_cuda or (0, 0)) >= self.driver
            and self.oldest_card <= min(cards) <= max(cards) <= self.newest_card
            and (self.on_windows or machine.system != "win32")
        )

    def build(self) -> Build:
        suffix = f"-cu{self.driver[0]}" if self.driver < (13, 0) else ""
        libraries = (f"nvidia-cuda-runtime{suffix}=={self.runtime}", f"nvidia-cublas{suffix}=={self.cublas}")
        return Build("cuda", self.tag, requirements=libraries)


_CUDA_WHEELS = (
    _CudaWheel("cu130", (13, 0), "13.0.96", "13.1.0.3", oldest_card=(7, 5)),
    _CudaWheel("cu125", (12, 8), "12.8.90", "12.8.4.1"),  # with the first cuBLAS that knows Blackwell
    _CudaWheel("cu124", (12, 4), "12.4.127", "12.4.5.8", newest_card=(9, 0)),
    _CudaWheel("cu121", (12, 1), "12.1.105", "12.1.3.1", newest_card=(9, 0), on_windows=False),
    _CudaWheel("cu118", (11, 8), "11.8.89", "11.11.3.6", newest_card=(8, 9)),
)
_MOST_CUDA_WHEELS_TRIED = 2  # each is a large download


def choose(machine: Machine, backend: str = "auto", from_source: bool = False) -> list[Build]:
    """The builds to try in turn. The last ones are for the CPU."""
    wanted = _likely_backends(machine) if backend == "auto" else [backend]
    builds = [build for each in wanted for build in _builds(machine, each, from_source)]
    if not builds and (backend != "auto" or (from_source and wanted)):
        raise SetupError(_why_none(machine, wanted[0], from_source))
    if backend != "cpu":
        builds += _builds(machine, "cpu", from_source)
    if not builds:
        raise SetupError(_why_none(machine, "cpu", from_source))
    return builds


def portable(machine: Machine) -> Build:
    """A build for other people's processors: on x86-64, any with AVX2."""
    x86 = ("SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C") if machine.architecture == "x86_64" else ()
    backend = "metal" if _is_apple_silicon(machine) else "cpu"
    return Build(backend, flags=("-DGGML_NATIVE=OFF", *(f"-DGGML_{each}=ON" for each in x86), *_COMMON_FLAGS))


def _is_apple_silicon(machine: Machine) -> bool:
    return (machine.system, machine.architecture) == ("darwin", "arm64")


def _likely_backends(machine: Machine) -> list[str]:
    if _is_apple_silicon(machine):
        return ["metal"]
    if machine.capabilities:
        return ["cuda", "vulkan"]  # NVIDIA's driver brings Vulkan, which also serves its older cards
    if "amd" in machine.vendors and "rocm" in machine.toolkits:
        return ["rocm", "vulkan"]
    return ["vulkan"] if machine.vendors & {"amd", "intel"} else []


def _builds(machine: Machine, backend: str, from_source: bool) -> list[Build]:
    prebuilt = [] if from_source else _prebuilt(machine, backend)
    has_tools = {"cpu": True, "metal": machine.system == "darwin"}.get(backend, backend in machine.toolkits)
    if not (machine.can_compile and has_tools):
        return prebuilt
    flags = ["-DGGML_NATIVE=ON", *_COMMON_FLAGS]
    if backend != "cpu":
        return [*prebuilt, Build(backend, flags=(*flags, _BACKEND_FLAGS[backend]))]
    if machine.system == "darwin":
        flags.append("-DGGML_METAL=OFF")
    # On the CPU, this processor's own vector instructions are worth the wait.
    return [Build(backend, flags=tuple(flags)), *prebuilt]


def _prebuilt(machine: Machine, backend: str) -> list[Build]:
    is_pc = machine.system in ("linux", "win32") and machine.architecture == "x86_64"
    if backend == "cuda" and is_pc:
        return [wheel.build() for wheel in _CUDA_WHEELS if wheel.suits(machine)][:_MOST_CUDA_WHEELS_TRIED]
    if backend == "rocm" and is_pc:
        return [Build(backend, "hip-radeon" if machine.system == "win32" else "rocm72")]
    exists = {"cpu": True, "vulkan": is_pc, "metal": _is_apple_silicon(machine)}
    return [Build(backend, backend)] if exists.get(backend) else []


def _why_none(machine: Machine, backend: str, from_source: bool) -> str:
    if backend == "metal" and machine.system != "darwin":
        return "Metal exists only on macOS."
    toolkit = {"cuda": "the CUDA toolkit (nvcc)", "rocm": "ROCm (hipcc)", "vulkan": "the Vulkan SDK (glslc)"}
    tools = " and ".join(filter(None, ["a C++ compiler", toolkit.get(backend)]))
    source = f"Building llama.cpp for {_NAMES[backend]} from source needs {tools} on the PATH."
    if from_source:
        return source
    if backend == "cuda":
        return (
            "The prebuilt CUDA wheels need x86-64, an NVIDIA card of compute capability 6.0 or more, "
            f"and a driver for CUDA 11.8 or newer (see nvidia-smi). {source}"
        )
    return f"There is no prebuilt {_NAMES[backend]} wheel for this machine. {source}"
