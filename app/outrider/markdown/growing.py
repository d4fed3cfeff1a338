"""A growing text as lines to draw, at a cost for each update that does not grow with it."""

from outrider.markdown.lines import LONGEST, Line, Span, break_point
from outrider.markdown.reader import Reader


class MarkdownStream:
    """Parses a growing text, going over only the part that can still change."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._settled = 0  # lines that are final
        self._offset = 0  # where their source ends
        self._seen = 0
        self._lead = ""
        self._lead_lines = 0

    def feed(self, text: str) -> int:
        """Take the whole text so far. Returns how many lines are as they were."""
        same = len(self.lines)
        while True:
            self._seen = min(len(text), max(self._seen + LONGEST // 2, self._offset + 2 * LONGEST))
            # The same length, so that positions hold: the parser would drop the "\r" of a "\r\n".
            tail = text[self._offset : self._seen].replace("\r\n", " \n").replace("\r", " ")
            reader = Reader(self._lead + tail, self._offset - len(self._lead))
            if overlong := reader.overlong:
                reader = Reader(reader.source[: overlong.position], reader.shift)
                reader.cut = overlong._replace(lines=len(reader.lines))
            same = min(same, self._take(reader))
            if not overlong and self._seen == len(text):
                return same

    def _take(self, reader: Reader) -> int:
        fresh = reader.lines[self._lead_lines :]
        same = self._settled
        for old, new in zip(self.lines[same:], fresh, strict=False):
            if old != new:
                break
            same += 1
        self.lines[self._settled :] = fresh
        if (cut := reader.cut) and cut.position > len(self._lead):
            self._settled += cut.lines - self._lead_lines
            self._offset += cut.position - len(self._lead)
            self._lead, self._lead_lines = cut.lead, cut.lead_lines
        return same


class PlainStream:
    """The same for text that is shown as it was typed."""

    def __init__(self) -> None:
        self.lines: list[Line] = []

    def feed(self, text: str) -> int:
        last = self.lines.pop() if self.lines else Line("text", (Span("", 0),))
        same, start, joined = len(self.lines), last.spans[0].start, last.joined
        while start <= len(text):
            end = text.find("\n", start, start + LONGEST + 1)
            overlong = end < 0 and len(text) - start > LONGEST
            if end < 0:
                end = break_point(text, start) if overlong else len(text)
            self.lines.append(Line("text", (Span(text[start:end].removesuffix("\r"), start),), joined=joined))
            start, joined = end + (not overlong), overlong
        return same
