"""Parts of Windows 10 that Wine 8 lacks."""

import re
import shutil
from pathlib import Path

from launcher.shell import run
from wine import CACHE, LOG, MINGW, downloads

_ICU = "78"


def add(system: Path) -> None:
    # For the random numbers of packages written in Rust. The target is RtlGenRandom.
    _make(system / "bcryptprimitives.dll", {"ProcessPrng": "advapi32.SystemFunction036"})
    # Qt asks for the screen's colour profile, at which Wine would abort. Here every such call fails.
    profiles = ("OpenColorProfileW", "WcsCreateIccProfile", "GetColorProfileFromHandle", "CloseColorProfile")
    _make(system / "mscms.dll", dict.fromkeys(profiles, "fail"))
    # For Qt. Windows' ICU has plain names, where every other build's end in its version.
    for part in ("uc", "dt"):
        shutil.copy(downloads.from_conda("icu", _ICU) / "Library" / "bin" / f"icu{part}{_ICU}.dll", system)
    names = re.findall(
        f"\0((?:ucnv|UCNV)_\\w+)_{_ICU}(?=\0)", (system / f"icuuc{_ICU}.dll").read_text("latin-1")
    )
    _make(system / "icuuc.dll", {name: f"icuuc{_ICU}.{name}_{_ICU}" for name in names})


def _make(library: Path, targets: dict[str, str]) -> None:
    """Each name that it exports leads to `fail`, or to another DLL's function."""
    exports, source = CACHE / "exports.def", CACHE / "fail.c"
    exports.write_text("\n".join(["EXPORTS", *(f"{name} = {target}" for name, target in targets.items())]))
    source.write_text("void *fail(void) { return 0; }")
    command = [MINGW.format("gcc"), "-shared", "-o", str(library), str(source), str(exports)]
    run(command, f"{library.name} could not be made.", LOG)
