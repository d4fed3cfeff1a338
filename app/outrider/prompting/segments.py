"""A prompt as a model's cache holds it: stretches of tokens, and pictures."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, slots=True)
class Picture:
    digest: str  # in hexadecimal
    cells: int  # that it fills in the cache
    positions: int  # that it advances by: with M-RoPE, fewer than its cells


Segment = list[int] | Picture


@dataclass(frozen=True)
class Segments:
    parts: tuple[Segment, ...]
    separators: Container[int] = frozenset()  # the markers that part one message from the next

    @cached_property
    def cells(self) -> list[int]:
        """What caches compare. A picture's cells hold its digest, as a negative number that is no token."""
        cells: list[int] = []
        for part in self.parts:
            cells += [~int(part.digest, 16)] * part.cells if isinstance(part, Picture) else part
        return cells

    @cached_property
    def message_starts(self) -> tuple[int, ...]:
        """The cells at which messages begin, the answer's included. Each but the first is a separator."""
        return (0, *(index for index, cell in enumerate(self.cells) if index and cell in self.separators))

    def position(self, cell: int) -> int:
        """Of a cell outside the pictures, in the prompt or after it."""
        start, position = 0, cell
        for part in self.parts:
            if isinstance(part, Picture):
                start += part.cells
                position -= (part.cells - part.positions) * (start <= cell)
            else:
                start += len(part)
        return position
