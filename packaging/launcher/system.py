"""What the operating system must supply. As root on an apt system we install it; otherwise we say how."""

import ctypes
import importlib.util
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from launcher.shell import SetupError, run, say


@dataclass(frozen=True)
class Piece:
    """One missing thing, by its package's name on each family of Linux."""

    apt: str
    rpm: str
    pacman: str


COMPILER = Piece("build-essential", "gcc-c++", "base-devel")
_VENV = Piece(f"python{sys.version_info.major}.{sys.version_info.minor}-venv", "python3-pip", "python-pip")
_FONT = Piece("fonts-dejavu-core", "dejavu-sans-fonts", "ttf-dejavu")

# What Qt's Widgets module and its X11 plug-in link to, with the packages of apt and pacman.
_QT_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libX11-xcb.so.1": ("libx11-xcb1", "libx11"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb"),
}
_VULKAN_LIBRARIES = {"libvulkan.so.1": ("libvulkan1", "vulkan-icd-loader")}


def missing_for_window() -> list[Piece]:
    if sys.platform != "linux":
        return []
    has_font = any(Path("/usr/share/fonts").rglob("*.[ot]t[fc]"))
    return _missing_libraries(_QT_LIBRARIES) + ([] if has_font else [_FONT])


def missing_for_vulkan() -> list[Piece]:
    return _missing_libraries(_VULKAN_LIBRARIES) if sys.platform == "linux" else []


def missing_for_venv() -> list[Piece]:
    return [] if importlib.util.find_spec("ensurepip") else [_VENV]


def can_install() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0 and bool(shutil.which("apt-get"))


def supply(pieces: Sequence[Piece], purpose: str, log: Path) -> None:
    """Raises SetupError with the command to run, unless the pieces can be installed now."""
    if not pieces:
        return
    if not can_install():
        raise SetupError(f"{purpose} needs system packages that are missing. {how_to_install(pieces)}")
    names = list(dict.fromkeys(piece.apt for piece in pieces))
    say(f"Installing {' '.join(names)} with apt-get.")
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    try:
        run(["apt-get", "update"], "apt-get could not update its lists.", log, environment)
    except SetupError as error:  # one dead source fails the update, and the packages may be elsewhere
        say(str(error))
    command = ["apt-get", "install", "--yes", "--no-install-recommends", *names]
    run(command, "apt-get could not install them.", log, environment)


def how_to_install(pieces: Sequence[Piece]) -> str:
    if sys.platform == "darwin":
        return "Run: xcode-select --install"
    if sys.platform == "win32":
        return "Install Visual Studio's Build Tools, with 'Desktop development with C++'."
    commands = {
        "apt-get": ("install", [piece.apt for piece in pieces]),
        "dnf": ("install", [piece.rpm for piece in pieces]),
        "zypper": ("install", [piece.rpm for piece in pieces]),
        "pacman": ("-S", [piece.pacman for piece in pieces]),
    }
    for manager, (verb, names) in commands.items():
        if shutil.which(manager):
            return f"Run: sudo {manager} {verb} {shlex.join(dict.fromkeys(names))}"
    return f"Install your system's packages for Debian's {' '.join(piece.apt for piece in pieces)}."


def _missing_libraries(libraries: dict[str, tuple[str, str]]) -> list[Piece]:
    missing = []
    for library, (apt, pacman) in libraries.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(Piece(apt, f"{library}()(64bit)", pacman))  # rpm finds a package by its library
    return missing
