"""A model's tokens, in a form small enough to keep for a whole library."""

import hashlib
import zlib
from dataclasses import dataclass, field

from outrider.models.gguf.header import Header

_SAMPLED_IDS = range(300, 4300, 125)  # past the special and byte tokens, which unrelated models share
_FAMILY = "family:"


@dataclass(frozen=True, slots=True)
class VocabularyInfo:
    size: int
    digest: str  # of every token's text
    samples: tuple[int, ...]  # checksums of a few tokens: enough to see that two models are unrelated
    bos: int
    eos: int
    packed: bytes = field(default=b"", compare=False, repr=False)  # empty in the library

    @classmethod
    def of_family(cls, family: str, size: int) -> "VocabularyInfo":
        """A catalogue model's, whose tokens are not at hand."""
        return cls(size, _FAMILY + family, (), -1, -1)

    @property
    def is_listed(self) -> bool:
        return self.digest.startswith(_FAMILY)


def read_vocabulary(header: Header) -> VocabularyInfo:
    packed, samples, position = header.packed_tokens, [], 0
    for token in range(min(header.token_count, _SAMPLED_IDS.stop)):
        start = position + 8
        position = start + int.from_bytes(packed[position:start], "little")
        if token in _SAMPLED_IDS:
            samples.append(zlib.crc32(packed[start:position]))
    return VocabularyInfo(
        size=header.token_count,
        digest=hashlib.sha256(packed).hexdigest()[:24],
        samples=tuple(samples),
        bos=header.number("tokenizer.ggml.bos_token_id", -1),
        eos=header.number("tokenizer.ggml.eos_token_id", -1),
        packed=packed,
    )
