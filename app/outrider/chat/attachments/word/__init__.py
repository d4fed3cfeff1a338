"""A Word file as text. mammoth reads it, once `gaps` has put what mammoth would drop into plain runs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mammoth import documents, docx

from outrider.chat.attachments.notation import Script, StyledText, check_length, mark, tick_box, written
from outrider.chat.attachments.word.gaps import with_gaps_filled
from outrider.errors import CancelledError, InputError

_SCRIPTS: dict[str, Script] = {"superscript": "^", "subscript": "_"}
_HEADINGS = {f"heading {level}": "#" * level + " " for level in range(1, 7)}
_NOTE_PREFIXES = {"footnote": "", "endnote": "end", "comment": "comment"}


def word_text(data: bytes, name: str, check: Callable[[], object]) -> str:
    try:
        file = with_gaps_filled(data, name, check)
        check()
        text = _Writer(docx.read(file).value).text()
    except (InputError, CancelledError):
        raise
    except Exception:  # the ZIP, XML and Word readers each have errors of their own
        raise InputError(f"{name} is damaged, or is not a Word file.") from None
    if not text.replace(mark("Picture"), "").strip():
        raise InputError(f"{name} holds no text. Pictures in it are not read.")
    check_length(len(text), name)
    return text + "\n"


class _Writer:
    """Writes out mammoth's tree."""

    def __init__(self, document: Any) -> None:
        self._document = document
        self._comments = {each.comment_id: each for each in document.comments}
        self._labels: dict[str, dict[str, str]] = {kind: {} for kind in _NOTE_PREFIXES}  # by kind and id

    def text(self) -> str:
        parts = [self._blocks(self._document.children)]
        for kind, labels in self._labels.items():
            notes = [f"{label}: {self._note(kind, key)}" for key, label in list(labels.items())]
            parts.append("\n".join(notes))
        return "\n\n".join(filter(None, parts))

    def _note(self, kind: str, key: str) -> str:
        if kind != "comment":
            return self._blocks(self._document.notes.find_note(kind, key).body).strip()
        comment = self._comments[key]
        return ": ".join(filter(None, [comment.author_name, self._blocks(comment.body).strip()]))

    def _label(self, kind: str, key: str) -> StyledText:
        labels = self._labels[kind]
        return StyledText(labels.setdefault(key, f"[^{_NOTE_PREFIXES[kind]}{len(labels) + 1}]"))

    def _blocks(self, elements: Iterable[Any]) -> str:
        lines: list[str] = []
        for element in elements:
            if isinstance(element, documents.Table):
                lines += [""] * bool(lines and lines[-1]) + [*self._rows(element), ""]
            elif line := written(self._spans([element], StyledText(""))).rstrip():
                style = getattr(element, "style_name", None) or ""
                lines.append(_HEADINGS.get(style.lower(), "") + line)
            elif lines and lines[-1]:
                lines.append("")
        return "\n".join(lines).strip("\n")

    def _rows(self, table: Any) -> Iterator[str]:
        """Every row has a cell for each column, so that a value stays under its heading."""
        covered: dict[int, int] = {}  # by column, the last row that a cell above reaches
        for number, row in enumerate(table.children):
            cells: list[str] = []
            for cell in [*row.children, None]:
                while covered.get(len(cells), -1) >= number:
                    cells.append(mark("merged above"))
                if cell:
                    columns = range(len(cells), len(cells) + cell.colspan)
                    covered |= dict.fromkeys(columns, number + cell.rowspan - 1)
                    cells.append(self._blocks(cell.children).replace("|", "\\|").replace("\n", "<br>"))
                    cells += [mark("merged left")] * (cell.colspan - 1)
            yield f"| {' | '.join(cells)} |"

    def _spans(self, elements: Iterable[Any], look: StyledText) -> Iterator[StyledText]:
        for each in elements:
            match each:
                case documents.Text():
                    yield StyledText(each.value.replace("\xad", "").replace("\u2011", "-"), *look[1:])
                case documents.Run():
                    script = _SCRIPTS.get(each.vertical_alignment, "")
                    yield from self._spans(each.children, StyledText("", script, each.is_strikethrough))
                case documents.Tab():
                    yield StyledText("\t")
                case documents.Break():
                    yield StyledText("\n")
                case documents.Checkbox():
                    yield StyledText(tick_box(each.checked))
                case documents.NoteReference():
                    yield self._label(each.note_type, each.note_id)
                case documents.CommentReference() if each.comment_id in self._comments:
                    yield self._label("comment", each.comment_id)
                case documents.HasChildren():
                    yield from self._spans(each.children, look)
