"""What the page's tables say. No Qt here."""

from dataclasses import dataclass
from typing import Any, Literal

from outrider.errors import InputError
from outrider.fit.plan import TIGHT_BELOW
from outrider.fit.verdict import judge_models, place_name
from outrider.hardware.machine import Machine
from outrider.models.catalogue import Suggestion, Suggestions
from outrider.models.info import ModelInfo
from outrider.units import parameters_text, size_text

Tone = Literal["text", "muted", "good", "warning", "danger"]

FACT_COLUMNS = ("Parameters", "Quantisation", "Size", "Kind")
FIT_COLUMN = "Fit (estimate)"


@dataclass(frozen=True, slots=True)
class Cell:
    text: str = ""
    order: float | None = None  # sorts in place of the text
    tone: Tone = "text"
    tip: str = ""

    @property
    def key(self) -> tuple[float, str]:
        return (float("inf") if self.order is None else self.order), self.text.casefold()


@dataclass(frozen=True, slots=True)
class Row:
    subject: Any
    cells: tuple[Cell, ...]
    detail: str = ""  # shown under the table while the row is selected


def size_cell(size: int) -> Cell:
    return Cell(size_text(size), size)


def kind_text(info: ModelInfo) -> str:
    shape = info.shape
    if shape.experts > 1:
        return "Mixture of experts"
    if any(shape.state_values):
        return "Hybrid" if any(shape.cache_values) else "Recurrent"
    return "Dense"


def fact_cells(info: ModelInfo | None, size: int | None = None) -> tuple[Cell, ...]:
    """Under FACT_COLUMNS. `size` serves while there is no header."""
    if info is None:
        return Cell(), Cell(), size_cell(size) if size else Cell(), Cell()
    return (
        Cell(parameters_text(info.parameters), info.parameters),
        Cell(info.quantisation),
        size_cell(info.file_bytes),
        Cell(kind_text(info), tip=f"Architecture: {info.architecture}"),
    )


def fit_cell(info: ModelInfo, machine: Machine | None) -> Cell:
    """For the model by itself. The tip has the reason."""
    if machine is None:
        return Cell()
    try:
        verdict = judge_models(info, None, machine.devices)
    except InputError as error:
        return problem_cell(str(error))
    tones: dict[str, Tone] = {"fits": "good", "tight": "warning"}
    return Cell(verdict.headline, -verdict.plan.spare, tones.get(verdict.word, "danger"), verdict.reason)


def problem_cell(problem: str) -> Cell:
    return Cell("Cannot be used", tone="muted", tip=problem)


def suggestion_row(pair: Suggestion) -> Row:
    main, *draft = pair.models
    spare = pair.spare_bytes
    word, tone = _rough_verdict(spare)
    fit = Cell(f"{word}, {size_text(abs(spare))} {'short' if spare < 0 else 'spare'}", -spare, tone)
    cells = (
        Cell(main.name),
        Cell(draft[0].name) if draft else Cell("None", tone="muted"),
        size_cell(sum(each.file_bytes for each in pair.models)),
        fit,
        Cell(pair.note),
    )
    links = " and ".join(each.link for each in pair.models)
    return Row(pair, cells, f"Needs about {size_text(pair.need_bytes)}. From {links}.")


def suggestions_text(found: Suggestions) -> str:
    free = size_text(sum(device.free_bytes for device in found.devices))
    text = (
        f"Pairs that share a vocabulary, as {found.quantisation} with a context of {found.context:,} tokens, "
        f"against the {free} that are free ({' and '.join(map(place_name, found.devices))})."
    )
    if found.devices[0].kind == "host":
        text += " Without a graphics card these are slow, even where they fit."
    return text


def _rough_verdict(spare: int) -> tuple[str, Tone]:
    if spare < 0:
        return "Does not fit", "danger"
    return ("Fits", "good") if spare >= TIGHT_BELOW else ("Tight", "warning")
