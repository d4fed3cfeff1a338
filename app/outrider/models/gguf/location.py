"""From what the user pasted or picked to the files of one model."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from outrider.errors import InputError

_SHARD = re.compile(r"(?P<stem>.*)-(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.IGNORECASE)
_RAW_PIECE = re.compile(r"(?P<whole>.+?)[.-](part-?\d+-?of-?\d+|split-[a-z])(\.gguf)?", re.IGNORECASE)
_FILE_URL = re.compile(r"file:(//localhost)?/*(?=/)", re.IGNORECASE)
_QUOTES = ('""', "''", "“”", "‘’")


def clean_path(pasted: str | Path) -> Path:
    """Undo the quotes, `~`, `file://` and escaped spaces that a path picks up on the clipboard."""
    if os.path.lexists(pasted):
        return Path(pasted).absolute()
    text = str(pasted).strip().strip("\ufeff\u202a")
    while len(text) > 1 and text[0] + text[-1] in _QUOTES:
        text = text[1:-1].strip()
    if url := _FILE_URL.match(text.replace(os.sep, "/")):  # a `Path` on Windows has turned its slashes
        text = unquote(url.string[url.end() :], errors="surrogateescape")
        if os.name == "nt":
            text = text[1:] if re.match(r"/[A-Za-z]:", text) else f"/{text}"  # a drive, or a network share
    elif os.name != "nt":
        text = re.sub(r"\\([ ()&'\[\]])", r"\1", text)
    if re.match(r"https?:/", text, re.IGNORECASE):
        raise InputError("That is a web address. Download the file first, for example on the Models page.")
    if not text or "\0" in text:
        raise InputError("That is not a path. Give the path of a .gguf file.")
    # Links are left as they are: the Hugging Face cache keeps a file's name only on its link.
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)


def shard_paths(path: Path) -> list[Path]:
    """Every file of the set that `path` is named as a part of, in order. They may not exist."""
    match = _SHARD.fullmatch(path.name)
    if not match or not 1 <= int(match["number"]) <= int(match["count"]):
        return [path]
    return [
        path.with_name(f"{match['stem']}-{number:05}-of-{match['count']}{match['suffix']}")
        for number in range(1, int(match["count"]) + 1)
    ]


def model_stem(path: Path) -> str:
    """The file's name without its shard number or ending."""
    match = _SHARD.fullmatch(path.name)
    return match["stem"] if match else re.sub(r"(?i)\.gguf$", "", path.name)


def refuse_raw_piece(path: Path) -> None:
    if match := _RAW_PIECE.fullmatch(path.name):
        join = "'copy /b PART1+PART2 WHOLE'" if os.name == "nt" else "'cat PART1 PART2 > WHOLE'"
        raise InputError(
            f"{path.name} is one piece of a file that was cut up for download. "
            f"Join all the pieces in order into {match['whole']} with {join}, and choose that."
        )
