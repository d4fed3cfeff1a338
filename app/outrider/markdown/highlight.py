"""Colouring code a chunk at a time, so that the cost of a new line does not grow with the block."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String

_SHORTEST_CHUNK, _LONGEST_CHUNK = 25, 120
_LONGEST_LEXED = 20_000  # characters; beyond this a chunk is data, not code
_KINDS = (
    (Comment.Preproc, "keyword"),
    (Comment, "comment"),
    (String, "string"),
    (Generic.Inserted, "string"),
    (Generic.Deleted, "number"),
    (Number, "number"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    *((name, "name") for name in (Name.Function, Name.Class, Name.Builtin, Name.Tag, Name.Decorator)),
)

Piece = tuple[str, str]  # text, and its kind: "keyword", "string", "number", "name", "comment" or ""


def chunks(lines: Sequence[str]) -> Iterator[Sequence[str]]:
    """Cut where a lexer can start afresh: outside long strings and comments, at a gap if there is one.

    Every chunk but the last stays the same when more text follows.
    """
    start = quotes = comments = length = 0
    for index, line in enumerate(lines[:-2]):
        quotes += line.count('"""') + line.count("'''") + line.count("`")
        comments += line.count("/*") - line.count("*/")
        length += len(line)
        size = index + 1 - start
        safe = quotes % 2 == 0 and comments <= 0 and (not line.strip() or size >= 2 * _SHORTEST_CHUNK)
        if size >= _LONGEST_CHUNK or length > _LONGEST_LEXED // 2 or (size >= _SHORTEST_CHUNK and safe):
            yield lines[start : index + 1]
            start, quotes, comments, length = index + 1, 0, 0, 0
    yield lines[start:]


@lru_cache(maxsize=64)
def highlight(code: str, language: str) -> list[list[Piece]]:
    """The pieces of each line."""
    lexer = _lexer(language.lower())
    if lexer is None or len(code) > _LONGEST_LEXED:
        return [[(line, "")] for line in code.split("\n")]
    lines: list[list[Piece]] = [[]]
    for _, token, text in lexer.get_tokens_unprocessed(code + "\n"):
        kind = _kind(token)
        for index, part in enumerate(text.split("\n")):
            if index:
                lines.append([])
            if lines[-1] and (lines[-1][-1][1] == kind or not part.strip()):
                lines[-1][-1] = (lines[-1][-1][0] + part, lines[-1][-1][1])
            elif part:
                lines[-1].append((part, kind))
    if ["".join(text for text, _ in line) for line in lines[:-1]] != code.split("\n"):
        return highlight(code, "")  # a few lexers drop or reorder text
    return lines[:-1]


@cache
def _kind(token: tuple[str, ...]) -> str:
    return next((kind for parent, kind in _KINDS if token[: len(parent)] == parent), "")


@cache
def _languages() -> set[str]:
    return {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}


def _lexer(language: str) -> Lexer | None:
    # Asked for a name it lacks, Pygments searches every installed package.
    return get_lexer_by_name(language) if language in _languages() else None
