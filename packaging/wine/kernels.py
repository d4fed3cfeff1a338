"""Our CPU kernels, from the launcher's compiler and flags, but on Linux: Wine 8 cannot run zig.exe."""

import shutil
from pathlib import Path

from launcher.shell import SetupError, say
from outrider.runtime.kernels import build
from wine import CACHE, downloads, llama


def compiled() -> Path:
    """The folder of the DLLs."""
    folder = CACHE / f"kernels-{llama.VERSION}-{build.fingerprint()}"
    if not folder.exists():
        say("Compiling Outrider's CPU kernels for Windows.")
        (tools := downloads.tools()).install(build.ZIG, failure="pip could not install the compiler.")
        compiler = [*build.zig_compiler(tools.python), "-target", "x86_64-windows-gnu"]
        shutil.rmtree(scratch := CACHE / "kernels", ignore_errors=True)
        try:
            made = build.compile_all(compiler, llama.HEADERS, llama.VERSION, scratch)
        except build.CompileError as error:
            raise SetupError(f"They could not be compiled: {error}") from None
        for library in made:
            library.rename(library.with_suffix(".dll"))
        scratch.rename(folder)
    return folder
