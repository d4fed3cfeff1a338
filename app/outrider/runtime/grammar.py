"""Grammars compiled by llguidance for a model's vocabulary."""

import re
from functools import cached_property, lru_cache

from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from outrider.errors import InputError
from outrider.runtime.vocabulary import Vocabulary

_LONGEST_TOKEN = 255  # bytes; a longer one can overflow llguidance's trie


class _Spelling:
    """A vocabulary in which a marker is its text, as it is to the reader of an answer. End tokens are not."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, ends = vocabulary, vocabulary.end_tokens
        pieces = enumerate(map(vocabulary.piece, range(vocabulary.size)))
        self.tokens = [
            b"\xff" + piece if token in ends else piece * (len(piece) <= _LONGEST_TOKEN)
            for token, piece in pieces
        ]
        self.eos_token_id, self.special_token_ids = min(ends, default=0), sorted(ends)
        texts = filter(None, (vocabulary.control_texts | vocabulary.added_texts) - vocabulary.end_texts)
        self._marker = re.compile(
            f"({'|'.join(map(re.escape, sorted(texts, key=len, reverse=True))) or '(?!)'})"
        )

    def __call__(self, data: bytes) -> list[int]:
        """The tokens of text that the grammar forces."""
        tokens = []
        for index, part in enumerate(self._marker.split(data.decode(errors="replace"))):
            tokens += (
                self._vocabulary.tokenize(part, True) if index % 2 else self._vocabulary.tokenize_within(part)
            )
        return tokens if b"".join(self.tokens[each] for each in tokens) == data else self._longest_first(data)

    def _longest_first(self, data: bytes) -> list[int]:
        """For what the tokenizer would change, such as a part of a character."""
        tokens, at = [], 0
        while at < len(data):
            starts = (data[at : at + size] for size in range(min(_LONGEST_TOKEN, len(data) - at), 0, -1))
            piece = next((each for each in starts if each in self._by_piece), data[at : at + 1])
            tokens.append(self._by_piece.get(piece, self.eos_token_id))
            at += len(piece)
        return tokens

    @cached_property
    def _by_piece(self) -> dict[bytes, int]:
        return {piece: token for token, piece in enumerate(self.tokens)}


@lru_cache(maxsize=1)
def _tokenizer(vocabulary: Vocabulary) -> LLTokenizer:
    """Takes about a second for a large vocabulary."""
    spelling = _Spelling(vocabulary)
    ends = spelling.special_token_ids or None
    return LLTokenizer(TokenizerWrapper(spelling), eos_token=ends, slices=LLTokenizer.json_slices())


@lru_cache(maxsize=4)  # an agent offers the same tools with every request
def _compiled(grammar: str, vocabulary: Vocabulary) -> LLMatcher:
    matcher = LLMatcher(_tokenizer(vocabulary), LLMatcher.grammar_from_lark(grammar), log_level=0)
    if error := matcher.get_error():
        cause = re.sub(
            r"^at \d+\(\d+\): (failed to compile JSON schema: )?", "", re.split(r"\n +\d+ \|", error)[0]
        )
        raise InputError(f"The JSON schema cannot be used: {' '.join(cause.split())[:300]}")
    return matcher


def matcher_after(text: bytes, grammar: str, vocabulary: Vocabulary) -> LLMatcher | None:
    """None if no match of the grammar starts with this text."""
    matcher = _compiled(grammar, vocabulary).deep_copy()
    tokens = _tokenizer(vocabulary).tokenize_bytes(text) if text else []
    return matcher if matcher.try_consume_tokens(tokens) == len(tokens) else None
