"""The pair that a new user starts with: SmolLM2 1.7B Instruct, with SmolLM2 135M Instruct as its draft."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from outrider import paths

MainFormat = Literal["F16", "Q4_K_M"]
MAIN_FORMATS: tuple[MainFormat, ...] = get_args(MainFormat)
DRAFT_FORMAT = "Q4_0"
DRAFT_LISTED = "SmolLM2 135M"  # its name in the catalogue


@dataclass(frozen=True)
class Publication:
    repository: str
    download_bytes: int
    file_bytes: dict[str, int]  # of the GGUF, by format

    @property
    def stem(self) -> str:
        return self.repository.partition("/")[2]

    @property
    def name(self) -> str:
        return self.stem.replace("-", " ")

    def path(self, model_format: str) -> Path:
        return paths.models_folder() / f"{self.stem}-{model_format}.gguf"


MAIN = Publication(
    "HuggingFaceTB/SmolLM2-1.7B-Instruct", 3_424_887_180, {"F16": 3_424_735_680, "Q4_K_M": 1_055_609_280}
)
DRAFT = Publication(
    "HuggingFaceTB/SmolLM2-135M-Instruct", 271_169_733, {"F16": 270_885_728, "Q4_0": 91_726_688}
)


class StarterPair(NamedTuple):
    main: Path
    draft: Path


def default_format() -> MainFormat:
    """The one already on disk, or else Q4_K_M, which answers fastest."""
    present = [each for each in MAIN_FORMATS if MAIN.path(each).is_file()]
    return present[0] if len(present) == 1 else "Q4_K_M"


def is_ready(main_format: MainFormat) -> bool:
    return not missing(main_format)


def missing(main_format: MainFormat) -> list[tuple[Publication, str]]:
    wanted = ((DRAFT, DRAFT_FORMAT), (MAIN, main_format))
    return [(checkpoint, each) for checkpoint, each in wanted if not checkpoint.path(each).is_file()]
