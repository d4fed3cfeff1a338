"""GGUF files of any size that take no disk space: a real header, then a hole where the weights would be."""

import ctypes
import math
import struct
import sys
from dataclasses import dataclass, field, replace
from functools import cache

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

ALIGNMENT = 32
_SET_SPARSE = 0x900C4  # FSCTL_SET_SPARSE


@dataclass(frozen=True)
class Blueprint:
    architecture: str
    keys: dict  # those without a prefix of their own get the architecture's
    tensors: dict = field(default_factory=dict)  # name: (type name, dimensions)
    tokens: int | tuple = 0  # a number stands for that many made-up tokens

    def but(self, keys=None, **fields):
        return replace(self, keys=self.keys | (keys or {}), **fields)


def made_up_tokens(count, prefix="token"):
    return tuple(f"{prefix}{index}" for index in range(count))


def header_bytes(blueprint):
    """The header, and the size of the whole file."""
    own = ("general.", "tokenizer.", "split.")
    keys = {"general.architecture": blueprint.architecture} if blueprint.architecture else {}
    keys |= {
        key if key.startswith(own) else f"{blueprint.architecture}.{key}": value
        for key, value in blueprint.keys.items()
    }
    parts = [_string(key) + _value(key, value) for key, value in keys.items()]
    if blueprint.tokens:
        parts.append(_string("tokenizer.ggml.tokens") + _token_array(blueprint.tokens))
    key_count, offset = len(parts), 0
    for name, (type_name, dimensions) in blueprint.tensors.items():
        kind = GGMLQuantizationType[type_name]
        parts.append(
            _string(name) + struct.pack(f"<I{len(dimensions)}QIQ", len(dimensions), *dimensions, kind, offset)
        )
        block, block_bytes = GGML_QUANT_SIZES[kind]
        offset += _aligned(math.prod(dimensions) // block * block_bytes)
    header = b"GGUF" + struct.pack("<IQQ", 3, len(blueprint.tensors), key_count) + b"".join(parts)
    return header, _aligned(len(header)) + offset


def write_sparse(path, blueprint):
    header, size = header_bytes(blueprint)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(header)
        extend(file, size)
    return path


def extend(file, size):
    """With a hole. On Windows, `truncate` would write every zero."""
    if sys.platform == "win32":
        import msvcrt

        handle, unused = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno())), ctypes.byref(ctypes.c_ulong())
        if not ctypes.windll.kernel32.DeviceIoControl(handle, _SET_SPARSE, None, 0, None, 0, unused, None):
            raise ctypes.WinError()
    if size > file.tell():
        file.seek(size - 1)
        file.write(b"\0")


def write_shards(folder, stem, blueprint, count, suffix=".gguf"):
    names, paths = list(blueprint.tensors), []
    for index in range(count):
        keys = {"split.no": index, "split.count": count, "split.tensors.count": len(names)}
        tensors = {name: blueprint.tensors[name] for name in names[index::count]}
        shard = Blueprint("", keys, tensors) if index else blueprint.but(keys, tensors=tensors)
        paths.append(write_sparse(folder / f"{stem}-{index + 1:05}-of-{count:05}{suffix}", shard))
    return paths


def _aligned(size):
    return -(-size // ALIGNMENT) * ALIGNMENT


def _string(text):
    encoded = text.encode()
    return struct.pack("<Q", len(encoded)) + encoded


@cache
def _token_array(tokens):
    texts = made_up_tokens(tokens) if isinstance(tokens, int) else tokens
    return struct.pack("<IIQ", 9, 8, len(texts)) + b"".join(map(_string, texts))


def _value(key, value):
    match value:
        case str():
            return struct.pack("<I", 8) + _string(value)
        case bool():
            return struct.pack("<I?", 7, value)
        case float():
            return struct.pack("<If", 6, value)
        case [str(), *_]:
            return _token_array(tuple(value))
        case [bool(), *_]:
            return struct.pack(f"<IIQ{len(value)}?", 9, 7, len(value), *value)
        case list():
            return struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)
        case _ if key in ("split.no", "split.count"):
            return struct.pack("<IH", 2, value)
    return struct.pack("<Ii", 5, value) if key == "split.tensors.count" else struct.pack("<II", 4, value)
