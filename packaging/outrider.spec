# PyInstaller's recipe. Run it through bundle.py, which prepares the environment.
import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

sys.path.insert(0, SPECPATH)
from notices import write_notices

app, bindings = (Path(find_spec(name).origin).parent for name in ("outrider", "llama_cpp"))
# PyInstaller cannot see what ctypes loads.
llama_libraries = [
    (str(path), "llama_cpp/lib")
    for path in (bindings / "lib").iterdir()
    if path.suffix != ".lib" and "llama-common" not in path.name
]
kernels = [(str(path), "outrider/runtime/kernels/lib") for path in app.glob("runtime/kernels/lib/*")]
data = collect_data_files("outrider", excludes=["runtime/kernels"])
for name in ("ziamath", "ziafont", "latex2mathml", "chardet"):
    data += collect_data_files(name)
for name in ("outrider", "latex2mathml", "llguidance"):  # each reads its own version
    data += copy_metadata(name)
# Commands, the typesetter and its fonts are imported by name.
by_name = [*collect_submodules("outrider"), *collect_submodules("chardet"), "ziamath.fonts", "ziafont.fonts"]

analysis = Analysis(
    [str(app / "__main__.py")],
    binaries=llama_libraries + kernels,
    datas=data,
    hiddenimports=[*by_name, "ziamath"],
    excludes=["tkinter", "readline", "hf_xet", "setuptools", "pip"],  # all unused, and readline is GPL
)
# These must be the user's own: an older copy keeps the graphics driver from loading, and another
# fontconfig misreads the system's font settings.
from_the_system = ("libstdc++", "libgcc_s", "libfontconfig", "libfreetype")
analysis.binaries = [each for each in analysis.binaries if not Path(each[0]).name.startswith(from_the_system)]

archive = PYZ(analysis.pure)
programs = [
    EXE(archive, analysis.scripts, name=name, console=console, exclude_binaries=True)
    for name, console in (("outrider", True), ("outrider-window", False))
]
COLLECT(*programs, analysis.binaries, analysis.datas, name="outrider")
write_notices(
    Path(DISTPATH, "outrider", "THIRD-PARTY-NOTICES.txt"),
    [source for _, source, kind in (*analysis.pure, *analysis.binaries) if kind != "SYMLINK"],
)
