"""A chat as Markdown or JSON."""

import re
import uuid
from datetime import UTC, datetime
from typing import Any

from markdown_it import MarkdownIt

from outrider.chat.conversation import UNTITLED, Chat, Turn

JSON_VERSION = 1
# The first character of a tag, a comment, an entity or an image, with any backslashes before it.
_LIVE = re.compile(r"(?<!\\)(\\*)(<(?=[!?/]|[A-Za-z][\w-]*(?:[\s/>]|$))|&(?=#?\w+;)|!(?=\[))")
_ESCAPES = {"<": "&lt;", "&": "&amp;", "!": "\\!"}


def to_json(chat: Chat) -> dict[str, Any]:
    system = [{"role": "system", "content": chat.system}] if chat.system.strip() else []
    return {
        "version": JSON_VERSION,
        "title": chat.title or UNTITLED,
        "updated": datetime.fromtimestamp(chat.updated, UTC).isoformat(timespec="seconds"),
        "messages": system + [_message(turn) for turn in chat.turns],
        "unsent": chat.unsent,
    }


def to_markdown(chat: Chat) -> str:
    blocks = [f"# {chat.title or UNTITLED}"]
    if chat.system.strip():
        blocks += ["## System", chat.system]
    for turn in chat.turns:
        blocks += ["## You", turn.content] if turn.role == "user" else _answer_blocks(turn)
    return "\n\n".join(_inert(_closed(block)) for block in blocks if block) + "\n"


def _inert(block: str) -> str:
    """HTML and images stay text, as in the window. Code is shown as it is, so it needs no escapes."""
    # The parser keeps no columns, so each place gets a mark, to be looked for in the code that it finds.
    mark = uuid.uuid4().hex
    marked, count = _LIVE.subn(lambda found: f"{found[1]};{mark}{found.start()};", block)
    if not count:
        return block
    parsers = [MarkdownIt("js-default")]
    if "|" in block:  # in a table it ends a code span, and not every viewer has tables
        parsers.append(MarkdownIt("js-default").disable("table"))
    in_code = set.intersection(*(set(re.findall(rf"{mark}(\d+)", _code(each, marked))) for each in parsers))

    def escape(found: re.Match[str]) -> str:
        if str(found.start()) in in_code:
            return found[0]
        return found[1] + "\\" * (len(found[1]) % 2) + _ESCAPES[found[2]]

    return _LIVE.sub(escape, block)


def _code(parser: MarkdownIt, text: str) -> str:
    tokens = (each for token in parser.parse(text) for each in token.children or [token])
    return "\n".join(each.content for each in tokens if each.type in ("code_inline", "code_block", "fence"))


def _closed(block: str) -> str:
    """A code block left open would take in the rest of the file."""
    if "```" not in block and "~~~" not in block:
        return block
    last = MarkdownIt("js-default").disable("inline").parse(f"{block}\n\nafter")[-1]
    return f"{block}\n{last.markup}" if last.type == "fence" else block


def _message(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.content}
    if record := turn.record:
        message |= {
            "main": record.models.main.path.name,
            "draft": record.models.draft and record.models.draft.path.name,
            "seed": record.sampling.seed,
            "stop": record.stop or "interrupted",
            "tokens_per_second": record.totals.tokens_per_second,
        }
    return message


def _answer_blocks(turn: Turn) -> list[str]:
    record, reading = turn.record, turn.read()
    return [
        f"## {record.models.main.path.stem if record else 'Assistant'}",
        "\n".join(f"> {line}".rstrip() for line in reading.thinking.strip().splitlines()),
        reading.reply.strip("\n"),
        "*This answer was interrupted.*" if record and record.stop is None else "",
    ]
