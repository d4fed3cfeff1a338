"""Reading a GGUF header, quickly and without trusting it. No weights are read."""

import math
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from outrider.errors import InputError
from outrider.models.gguf.foreign import explain_foreign
from outrider.models.gguf.tensor_types import TENSOR_TYPES

# Far above any real model, and low enough that a damaged count is refused at once.
MAX_HEADER_BYTES = 128 << 20
MAX_KEYS = 16_384
MAX_TENSORS = 65_536
MAX_ARRAY_ITEMS = 2_097_152
MAX_STRING_BYTES = 64 << 20
MAX_NAME_BYTES = 65_535

TOKENS_KEY = "tokenizer.ggml.tokens"

_KEPT_ARRAY_ITEMS = 4096  # longer arrays belong to the tokenizer, and are skipped
_CHUNK_BYTES = 1 << 20
_STRING, _ARRAY = 8, 9
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LENGTH = struct.Struct("<Q")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class Tensor(NamedTuple):
    name: str
    dimensions: tuple[int, ...]
    type_name: str
    offset: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Header:
    metadata: dict[str, Any]
    tensors: tuple[Tensor, ...]
    data_offset: int
    file_size: int
    token_count: int
    packed_tokens: bytes = field(repr=False)  # as stored; see `unpack_strings`

    @property
    def needed_size(self) -> int:
        """Where the last tensor ends."""
        return max((self.data_offset + each.offset + each.bytes for each in self.tensors), default=0)

    @property
    def architecture(self) -> str:
        return self.text("general.architecture")

    def text(self, key: str) -> str:
        value = self.metadata.get(key)
        return value if isinstance(value, str) else ""

    def number(self, key: str, default: int = 0) -> int:
        value = self.metadata.get(key)
        return value if isinstance(value, int) and value >= 0 else default


def read_header(path: Path) -> Header:
    """The header of one file. Raises InputError, naming the cause, unless it is a complete GGUF file."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Choose a .gguf file inside it.")
        size = path.stat().st_size
        if not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Choose a .gguf file.")
        with path.open("rb") as stream:
            return parse_header(stream, size, path.name)
    except (FileNotFoundError, NotADirectoryError):
        cause = "is a link to a file that is gone" if path.is_symlink() else "does not exist"
        raise InputError(f"{path} {cause}. Check the path, or choose the model again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def parse_header(stream: Readable, file_size: int, name: str = "The file") -> Header:
    """As `read_header`, from a stream at the file's start. It reads at most 1 MiB past the header."""
    header = _Parser(stream, file_size, name).parse()
    if header.needed_size > file_size:
        raise InputError(
            f"{name} is incomplete (truncated): it has {file_size:,} of {header.needed_size:,} bytes. "
            "Finish or repeat its download."
        )
    return header


def unpack_strings(packed: bytes) -> list[bytes]:
    strings, position = [], 0
    while position < len(packed):
        start = position + _LENGTH.size
        position = start + _LENGTH.unpack_from(packed, position)[0]
        strings.append(packed[start:position])
    return strings


class _Parser:
    def __init__(self, stream: Readable, file_size: int, name: str) -> None:
        self._stream, self._file_size, self._name = stream, file_size, name
        self._data = bytearray()
        self._position = 0
        self._tokens = (0, b"")

    def parse(self) -> Header:
        self._check_format()
        tensor_count = self._count("tensors", MAX_TENSORS)
        metadata = {}
        for _ in range(self._count("keys", MAX_KEYS)):
            key = self._string(MAX_NAME_BYTES)
            metadata[key] = self._value(key, self._number("I"))
        tensors = tuple(self._tensor() for _ in range(tensor_count))
        alignment = metadata.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment <= 0 or alignment & (alignment - 1):
            raise self._damaged("its alignment is not a power of two")
        data_offset = -(-self._position // alignment) * alignment
        return Header(metadata, tensors, data_offset, self._file_size, *self._tokens)

    def _check_format(self) -> None:
        self._fill(min(self._file_size, 256))
        if not self._data.startswith(b"GGUF"):
            raise InputError(f"{self._name} {explain_foreign(bytes(self._data[:256]))}")
        self._position = 4
        version = self._number("I")
        if version in (2 << 24, 3 << 24):
            raise InputError(f"{self._name} is for big-endian machines. Download the ordinary GGUF file.")
        if version not in (2, 3):
            raise InputError(
                f"{self._name} is GGUF version {version}, and only 2 and 3 can be read. "
                "Download another conversion of the model."
            )

    def _damaged(self, detail: str) -> InputError:
        return InputError(f"{self._name} is damaged: {detail}. Download it again.")

    def _fill(self, end: int) -> None:
        if end > MAX_HEADER_BYTES:
            raise self._damaged(f"its header runs past the limit of {MAX_HEADER_BYTES >> 20} MiB")
        while len(self._data) < end:
            wanted = min(_CHUNK_BYTES, self._file_size - len(self._data))
            chunk = self._stream.read(wanted) if end <= self._file_size else None
            if not chunk:
                raise InputError(
                    f"{self._name} is incomplete (truncated): it ends inside its header. Download it again."
                )
            self._data += chunk

    def _skip(self, size: int) -> int:
        start = self._position
        self._position += size
        if self._position > len(self._data):
            self._fill(self._position)
        return start

    def _numbers(self, code: str, count: int) -> tuple[Any, ...]:
        layout = f"<{count}{code}"
        return struct.unpack_from(layout, self._data, self._skip(struct.calcsize(layout)))

    def _number(self, code: str) -> Any:
        return self._numbers(code, 1)[0]

    def _count(self, what: str, limit: int) -> int:
        count: int = self._number("Q")
        if count > limit:
            raise self._damaged(f"it claims {count:,} {what}, and the limit is {limit:,}")
        return count

    def _string(self, limit: int = MAX_STRING_BYTES) -> str:
        start = self._skip(self._count("bytes in one text", limit))
        return self._data[start : self._position].decode(errors="replace")

    def _value(self, key: str, kind: int) -> Any:
        if kind == _STRING:
            return self._string()
        if kind == _ARRAY:
            return self._array(key)
        return self._number(self._code(kind))

    def _code(self, kind: int) -> str:
        if kind not in _SCALARS:
            raise self._damaged(f"it holds a value of unknown type {kind}")
        return _SCALARS[kind]

    def _array(self, key: str) -> tuple[Any, ...] | None:
        kind = self._number("I")
        count = self._count("items in one list", MAX_ARRAY_ITEMS)
        if kind != _STRING:
            code = self._code(kind)
            if count <= _KEPT_ARRAY_ITEMS:
                return self._numbers(code, count)
            self._skip(count * struct.calcsize(code))
        elif key == TOKENS_KEY:
            start = self._position
            self._skip_strings(count)
            self._tokens = count, bytes(self._data[start : self._position])
        elif count <= _KEPT_ARRAY_ITEMS:
            return tuple(self._string() for _ in range(count))
        else:
            self._skip_strings(count)
        return None

    def _skip_strings(self, count: int) -> None:
        # Nearly all of a header's time goes here, so the loop makes no call that it can avoid.
        data, position, unpack = self._data, self._position, _LENGTH.unpack_from
        for _ in range(count):
            try:
                position += 8 + unpack(data, position)[0]
            except (struct.error, OverflowError):
                self._fill(position + 8)
                position += 8 + unpack(data, position)[0]
        self._skip(position - self._position)

    def _tensor(self) -> Tensor:
        name = self._string(MAX_NAME_BYTES)
        rank = self._number("I")
        if rank > 4:
            raise self._damaged(f"a tensor claims {rank:,} dimensions")
        dimensions = self._numbers("Q", rank)
        type_id, offset = self._number("I"), self._number("Q")
        if type_id not in TENSOR_TYPES:
            raise InputError(
                f"{self._name} holds weights in a format (type {type_id}) that this llama.cpp does not know. "
                "Download a standard quantisation, such as Q4_K_M."
            )
        kind = TENSOR_TYPES[type_id]
        if (dimensions or (1,))[0] % kind.block_values:
            raise self._damaged(f"a tensor's rows are not whole {kind.name} blocks")
        size = math.prod(dimensions) // kind.block_values * kind.block_bytes
        return Tensor(name, dimensions, kind.name, offset, size)
