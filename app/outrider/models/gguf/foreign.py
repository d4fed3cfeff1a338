"""Naming a file that is not GGUF, from its first bytes."""

_GET_GGUF = "Download a GGUF version of the model instead."


def explain_foreign(start: bytes) -> str:
    """What the file is and what to do, as the rest of a sentence that begins with its name."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start:
        return "is empty. Its download probably failed: download it again."
    if text.startswith(b"version https://git-lfs"):
        return (
            "is a Git LFS pointer, not the model. Run 'git lfs pull' in its folder, "
            "or download the file itself."
        )
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        return (
            "is a web page (HTML), not a model. Download it again from the page's download link, "
            "which has /resolve/ in place of /blob/."
        )
    if start[8:10] == b'{"' and start[4:8] == bytes(4):
        return f"is a safetensors file, which llama.cpp cannot run. {_GET_GGUF}"
    if start[:4] in (b"lmgg", b"fmgg", b"tjgg", b"algg", b"ggml", b"ggmf", b"ggjt"):
        return f"is in the old GGML format, which llama.cpp no longer reads. {_GET_GGUF}"
    if start.startswith((b"PK\x03\x04", b"\x80\x02")):
        return f"is a zip archive or a PyTorch checkpoint, not a GGUF file. {_GET_GGUF}"
    if b"GGUF".startswith(start):
        return "is incomplete: it ends inside its header. Download it again."
    if not any(start):
        return "begins with nothing but zeros, so its download is incomplete. Finish or repeat the download."
    return "is not a GGUF file. Choose a model file whose name ends in .gguf."
