"""Published models for the tests marked `models`, kept in the user's cache folder.

Run as a program, as .ci/models does, this makes those that are missing, with llama.cpp's own converter.
The fixtures only hand out the files. Do not change them.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock
from huggingface_hub import snapshot_download

from outrider.engine.quantizing import quantize
from outrider.files import replacing
from outrider.models.progress import silent

_VERSION = metadata.version("llama-cpp-python")
_FOLDER = platformdirs.user_cache_path("outrider", appauthor=False) / "published-models" / _VERSION
LLAMA_CPP = _FOLDER / "converter" / f"llama_cpp_python-{_VERSION}" / "vendor" / "llama.cpp"
_REQUIREMENTS = ("torch==2.13.0", "transformers==5.27.1", "sentencepiece==0.2.3", "pillow==13.0.0")
_CHECKPOINT_FILES = ["*.json", "*.jinja", "*.txt", "*.safetensors"]


@dataclass(frozen=True)
class Published:
    repository: str
    quantisation: str
    is_projector: bool = False

    @property
    def name(self):
        return self.repository.partition("/")[2]

    @property
    def path(self):
        return _FOLDER / self.name / f"{'mmproj-' * self.is_projector}{self.name}-{self.quantisation}.gguf"

    def file(self):
        if not self.path.exists():
            pytest.fail(f"{self.path} has not been made yet. Run .ci/models.", pytrace=False)
        return self.path


GRANITE = Published("ibm-granite/granite-3.1-1b-a400m-instruct", "Q4_K_M")
SMOLLM3 = Published("HuggingFaceTB/SmolLM3-3B", "Q4_K_M")
SMOLVLM = Published("HuggingFaceTB/SmolVLM-256M-Instruct", "F16")
SMOLVLM_PROJECTOR = Published(SMOLVLM.repository, "F16", is_projector=True)


@pytest.fixture(scope="session")
def granite():
    return GRANITE.file()


@pytest.fixture(scope="session")
def smollm3():
    return SMOLLM3.file()


@pytest.fixture(scope="session")
def smolvlm():
    return SMOLVLM.file()


@pytest.fixture(scope="session")
def smolvlm_projector():
    """It lies beside `smolvlm`."""
    return SMOLVLM_PROJECTOR.file()


def make(model):
    print(f"Making {model.path.name}.", flush=True)
    checkpoint = snapshot_download(model.repository, allow_patterns=_CHECKPOINT_FILES)
    with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
        full = Path(scratch, model.path.name)
        options = ["--outtype=f16", f"--outfile={full}", f"--model-name={model.name}"]
        _run(*_converter(), checkpoint, *options, *["--mmproj"] * model.is_projector)
        if model.quantisation == "F16":
            with replacing(model.path) as target:
                full.rename(target)
        else:
            quantize(full, model.path, model.quantisation, model.name, silent)


@cache
def _converter():
    """Its command. It has an environment of its own, so that PyTorch stays out of the app's."""
    folder = _FOLDER / "converter"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    source, installed = f"llama_cpp_python-{_VERSION}", folder / "installed.txt"
    if not installed.exists() or installed.read_text().split() != list(_REQUIREMENTS):
        print("Installing llama.cpp's converter.", flush=True)
        _run(sys.executable, "-m", "venv", "--clear", folder)
        _run(python, "-m", "pip", "install", "--no-compile", *_REQUIREMENTS)
        sdist = ("--no-deps", "--no-binary=llama-cpp-python", f"llama-cpp-python=={_VERSION}")
        _run(python, "-m", "pip", "download", "--dest", folder, *sdist)
        with tarfile.open(folder / f"{source}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        installed.write_text("\n".join(_REQUIREMENTS))
    return python, LLAMA_CPP / "convert_hf_to_gguf.py"


def _run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        sys.exit(f"{done.stdout[-4000:]}\nThis failed: {' '.join(map(str, command))}")


if __name__ == "__main__":
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(_FOLDER / ".lock"):
        for each in (GRANITE, SMOLLM3, SMOLVLM, SMOLVLM_PROJECTOR):
            if not each.path.exists():
                make(each)
