"""What this machine has, as far as the choice of a llama.cpp build depends on it."""

import contextlib
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from outrider.hardware.cuda_wheels import Driver, find_driver

_PCI_VENDORS = {"10de": "nvidia", "1002": "amd", "8086": "intel"}
_INTEL_INTEGRATED_SLOT = "0000:00:02.0"
_WINDOWS_DISPLAY_CLASS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"


@dataclass(frozen=True)
class Machine:
    system: str  # as sys.platform
    architecture: str = "x86_64"  # or "arm64", or whatever else the system calls it
    can_compile: bool = False
    nvidia: Driver | None = None
    vendors: frozenset[str] = frozenset()  # of the cards, leaving out Intel's integrated graphics
    toolkits: frozenset[str] = frozenset()  # the back ends whose own compiler is installed


def detect(can_install_compiler: bool) -> Machine:
    compilers = {"cuda": "nvcc", "rocm": "hipcc", "vulkan": "glslc"}
    return Machine(
        system=sys.platform,
        architecture=architecture(),
        can_compile=can_install_compiler or has_compiler(),
        nvidia=find_driver(),
        vendors=_windows_vendors() if os.name == "nt" else linux_vendors(Path("/sys/bus/pci/devices")),
        toolkits=frozenset(backend for backend, tool in compilers.items() if shutil.which(tool)),
    )


def architecture() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "aarch64": "arm64"}.get(name, name)


def processor() -> str:
    """Differs between processors whose instructions differ, so that each gets its own build."""
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            name, _, features = line.partition(":")
            if name.strip() in ("flags", "Features", "isa"):
                return " ".join([architecture(), *sorted(features.split())])
    if sys.platform == "darwin":
        return _output("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")
    return f"{architecture()} {os.environ.get('PROCESSOR_IDENTIFIER', '')}"


def has_compiler() -> bool:
    if sys.platform == "darwin":
        return bool(_output("xcode-select", "-p"))  # without Xcode's tools, `c++` only offers them
    if os.name == "nt":
        finder = Path(
            os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer/vswhere.exe"
        )
        component = "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"
        return bool(_output(str(finder), "-products", "*", "-requires", component, "-property", "instanceId"))
    return any(shutil.which(name) for name in (os.environ.get("CXX", "c++"), "g++", "clang++"))


def linux_vendors(pci_devices: Path) -> frozenset[str]:
    vendors = set()
    for device in pci_devices.glob("*"):
        with contextlib.suppress(OSError, KeyError):
            is_display = (device / "class").read_text().startswith("0x03")
            vendor = _PCI_VENDORS[(device / "vendor").read_text().strip().removeprefix("0x")]
            if is_display and (vendor, device.name) != ("intel", _INTEL_INTEGRATED_SLOT):
                vendors.add(vendor)
    return frozenset(vendors)


def _windows_vendors() -> frozenset[str]:
    vendors: set[str] = set()
    if sys.platform == "win32":
        import winreg

        for index in range(16):
            path = f"{_WINDOWS_DISPLAY_CLASS}\\{index:04}"
            with (
                contextlib.suppress(OSError, KeyError),
                winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key,
            ):
                identity = winreg.QueryValueEx(key, "MatchingDeviceId")[0].lower()
                vendor = _PCI_VENDORS[identity.partition("ven_")[2][:4]]
                if vendor != "intel" or "Arc" in winreg.QueryValueEx(key, "DriverDesc")[0]:
                    vendors.add(vendor)
    return frozenset(vendors)


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, errors="replace").stdout.strip()
    except OSError:
        return ""
