"""Builds llama.cpp for Vulkan as the launcher would, and runs the gpu tests on Mesa's software device."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import conda_forge
from launcher import CHECKOUT, builds, kernels, machine, system, wheels
from launcher.environment import Environment
from launcher.install import cards_seen, install_first_that_works
from launcher.shell import SetupError, say
from launcher.system import Piece

FOLDER = CHECKOUT / "build" / "vulkan"  # .venv keeps its own llama.cpp
# Debian 12's are too old: llama.cpp does not compile with its headers, and its llvmpipe crashes.
HEADERS, DRIVER = "libvulkan-headers=1.4.341.0", "mesa-lavapipe=26.2.3"


def missing_tools() -> list[Piece]:
    include = Path("/usr/include")
    found = {
        Piece("glslc", "glslc", "shaderc"): shutil.which("glslc"),
        Piece("libvulkan-dev", "vulkan-loader-devel", "vulkan-devel"): (include / "vulkan").is_dir(),
        Piece("spirv-headers", "spirv-headers-devel", "spirv-headers"): (include / "spirv").is_dir(),
    }
    return [piece for piece, is_there in found.items() if not is_there]


def set_up(environment: Environment) -> None:
    def list_cards() -> list[str]:
        environment.install("--editable", f"{CHECKOUT}[dev]", failure="pip could not install the app.")
        return cards_seen(environment)

    environment.ensure()
    system.supply(missing_tools() + system.missing_for_window(), "This check", environment.log)
    cache, log = wheels.cache_folder(), environment.log
    os.environ["VULKAN_SDK"] = str(conda_forge.fetch(HEADERS, cache, log, "--no-deps"))
    (driver,) = conda_forge.fetch(DRIVER, cache, log).glob("share/vulkan/icd.d/*.json")
    # With no other driver, llvmpipe is device 0. ggml takes a software device only when it is named.
    os.environ.update(VK_ICD_FILENAMES=str(driver), GGML_VK_VISIBLE_DEVICES="0")
    vulkan = builds.choose(machine.detect(system.can_install()), "vulkan", from_source=True)[0]
    install_first_that_works([vulkan], wheels.pinned_requirement(CHECKOUT), environment, list_cards)
    if not kernels.compile_kernels(environment):
        raise SetupError("The tests need Outrider's CPU kernels.")


def main(words: list[str]) -> int:
    if sys.platform != "linux":
        say("Mesa's software device needs Linux.")
        return 1
    environment = Environment(FOLDER)
    try:
        with environment.locked():
            set_up(environment)
    except SetupError as error:
        say(str(error))
        return 1
    return subprocess.call([environment.python, "-m", "pytest", "tests/gpu", *words], cwd=CHECKOUT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
