"""From what the user pasted to a repository on Hugging Face."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from outrider.errors import InputError

_HOST = re.compile(r"(?i)(https?://)?(www\.)?(huggingface\.co|hf\.co)(/|$)|hf://(models/)?")
_NAME = re.compile(r"\w([\w.-]{0,94}\w)?", re.ASCII)
_WRAPPING = " \t\r\n\"'`<>“”‘’\ufeff\u200b\u00a0"
_EXAMPLE = "such as Qwen/Qwen3-8B-GGUF"


@dataclass(frozen=True, slots=True)
class Link:
    repository: str
    revision: str = "main"
    wanted: str = ""  # a file, a folder or a quantisation, if the link names one


def parse_link(pasted: str, endpoint: str = "") -> Link:
    """Takes OWNER/NAME, OWNER/NAME:QUANTISATION, or a link to the repository, a folder or a file."""
    text = pasted.strip(_WRAPPING)
    if host := _HOST.match(text):
        text = text[host.end() :]
    elif endpoint and text.startswith(f"{endpoint}/"):
        text = text.removeprefix(endpoint)
    elif "://" in text:
        raise InputError(f"That link is not on huggingface.co. Paste a repository's name, {_EXAMPLE}.")
    parts = [unquote(part).strip() for part in re.split(r"[?#]", text)[0].split("/") if part]
    if len(parts) > 2 and parts[0] in ("datasets", "spaces", "collections"):
        raise InputError(f"That link is to Hugging Face's {parts[0]}, not to a model. Paste one {_EXAMPLE}.")
    owner, name, *rest = (*parts, "", "")[: max(len(parts), 2)]
    name, _, wanted = name.partition(":")
    name, wanted = name.strip().removesuffix(".git"), wanted.strip()
    if not (_NAME.fullmatch(owner) and _NAME.fullmatch(name)):
        raise InputError(f"That is not a repository. Paste its link, or its owner and name, {_EXAMPLE}.")
    revision = "main"
    if len(rest) > 1 and rest[0] in ("blob", "resolve", "tree", "raw"):
        length = 3 if rest[1] == "refs" else 1  # refs/pr/7
        revision, wanted = "/".join(rest[1 : 1 + length]), "/".join(rest[1 + length :])
    elif rest and rest[-1].lower().endswith(".gguf"):
        wanted = "/".join(rest)
    return Link(f"{owner}/{name}", revision, wanted)
