"""What the two pickers list."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from outrider.models.gguf.heads import BUILT_IN
from outrider.models.gguf.info import ModelInfo
from outrider.models.gguf.location import model_stem
from outrider.models.library import DraftCandidate, Entry, as_draft
from outrider.models.library.pairing import GRADES, Pairing
from outrider.ui.fit.levels import PAIR_LEVELS, Level
from outrider.units import parameters_text, size_text


@dataclass(frozen=True, slots=True)
class PickerRow:
    path: Path | None
    name: str
    detail: str
    verdict: str = ""
    level: Level = "muted"

    @property
    def text(self) -> str:
        """For the closed picker."""
        return self.name if self.level == "muted" else f"{self.name}  ·  {self.verdict.lower()}"

    @property
    def tip(self) -> str:
        return "\n".join([self.detail, *([str(self.path)] if self.path else [])])


NO_DRAFT = PickerRow(None, "No draft", "Guesses are then only copied from the conversation.")


def main_rows(entries: Sequence[Entry], chosen: Path | None, info: ModelInfo | None) -> list[PickerRow]:
    rows = [_row(entry, None) for entry in entries]
    return _with_chosen(rows, chosen, info, None)


def draft_rows(
    entries: Sequence[Entry],
    candidates: Sequence[DraftCandidate] | None,
    chosen: Path | None,
    info: ModelInfo | None,
    pairing: Pairing | None,
) -> list[PickerRow]:
    """Best first. Until there is a main model to compare with, as the library has them."""
    if candidates is None:
        rows = [_row(as_draft(entry), None) for entry in entries]
    else:
        rows = [_row(each.entry, each.pairing) for each in candidates]
    rows = _with_chosen(rows, chosen, info, pairing)
    built_in = [row for row in rows if row.name == BUILT_IN]
    return [*built_in, NO_DRAFT, *(row for row in rows if row not in built_in)]


def _with_chosen(
    rows: list[PickerRow], chosen: Path | None, info: ModelInfo | None, pairing: Pairing | None
) -> list[PickerRow]:
    if chosen is None or any(row.path == chosen for row in rows):
        return rows
    if info is None:
        return [PickerRow(chosen, model_stem(chosen), str(chosen.parent)), *rows]
    return [_row(Entry(chosen, info.label, "File", info), pairing), *rows]


def _row(entry: Entry, pairing: Pairing | None) -> PickerRow:
    if entry.info is None and entry.head:
        return PickerRow(entry.path, entry.name, entry.problem, "Only a draft", "warning")
    if entry.info is None:
        return PickerRow(entry.path, entry.name, entry.problem, "Cannot be used", "danger")
    size = size_text(entry.info.file_bytes)
    if (head := entry.info.head) and not head.built_in:
        size = f"{head.label} · {size}"
    if pairing:
        return PickerRow(
            entry.path,
            entry.name,
            f"{size} · {pairing.reason}",
            GRADES[pairing.grade],
            PAIR_LEVELS[pairing.grade],
        )
    count = parameters_text(entry.info.parameters)
    return PickerRow(
        entry.path, entry.name, f"{size} · {count} parameters · {entry.info.architecture}", entry.source
    )
