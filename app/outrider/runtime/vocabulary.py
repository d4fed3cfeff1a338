"""Text to tokens and back."""

import ctypes
from functools import cached_property
from typing import Any

from outrider.runtime.library import llama

_USER_DEFINED, _CONTROL = llama.LLAMA_TOKEN_ATTR_USER_DEFINED, llama.LLAMA_TOKEN_ATTR_CONTROL
_ALONE = "\x02"  # no token joins it to what follows
_LONGEST_PIECE = 512  # bytes


class Vocabulary:
    def __init__(self, model: Any) -> None:
        self.handle = handle = llama.llama_model_get_vocab(model)
        self.size: int = llama.llama_vocab_n_tokens(handle)
        self._pieces: dict[int, bytes] = {}
        bos, eos = llama.llama_vocab_bos(handle), llama.llama_vocab_eos(handle)
        self.bos_text, self.eos_text = self._text(bos), self._text(eos)
        self.wanted_bos: int | None = bos if bos >= 0 and llama.llama_vocab_get_add_bos(handle) else None
        template = llama.llama_model_chat_template(model, None)
        self.template: str | None = template.decode(errors="replace") if template else None

        special = {
            token: kind
            for token in range(self.size)
            if (kind := llama.llama_vocab_get_attr(handle, token) & (_CONTROL | _USER_DEFINED))
        }
        self.end_tokens = frozenset(
            token for token in (*special, eos) if token >= 0 and llama.llama_vocab_is_eog(handle, token)
        )
        self.control_texts = frozenset(self._text(token) for token in special if special[token] & _CONTROL)
        self.added_texts = frozenset(self._text(token) for token in special) - self.control_texts
        self.end_texts = frozenset(map(self._text, self.end_tokens))
        fill = (
            llama.llama_vocab_fim_pre(handle),
            llama.llama_vocab_fim_suf(handle),
            llama.llama_vocab_fim_mid(handle),
        )
        self.fill_tokens: tuple[int, int, int] | None = fill if min(fill) >= 0 else None
        separator = llama.llama_vocab_fim_sep(handle)
        self.file_separator: int | None = separator if separator >= 0 else None

    @cached_property
    def adds_space(self) -> bool:
        """SentencePiece puts a space before any text, so its models start their answers with one."""
        return b"".join(map(self.piece, self.tokenize("a", False))).startswith(b" ")

    def tokenize(self, text: str, markers: bool) -> list[int]:
        """With `markers`, the text of a control token becomes that token. Adds no BOS."""
        data = text.encode(errors="replace")
        room = len(data) + 16
        while True:
            tokens = (llama.llama_token * room)()
            count = llama.llama_tokenize(self.handle, data, len(data), tokens, room, False, markers)
            if count >= 0:
                return list(tokens[:count])
            room = -count

    def tokenize_within(self, text: str) -> list[int]:
        """For the middle of a text, where SentencePiece's space does not belong. Markers stay text."""
        if not self.adds_space:
            return self.tokenize(text, False)
        return self.tokenize(_ALONE + text, False)[len(self.tokenize(_ALONE, False)) :]

    def piece(self, token: int) -> bytes:
        """May be part of a character. Control tokens show, because some mark thinking."""
        if token not in self._pieces:
            room = -llama.llama_token_to_piece(self.handle, token, None, 0, 0, True)
            buffer = ctypes.create_string_buffer(room)
            llama.llama_token_to_piece(self.handle, token, buffer, room, 0, True)
            self._pieces[token] = buffer.raw
        return self._pieces[token]

    def plain_pieces(self) -> list[bytes]:
        """Every token's, with none for a control token, an end token or the unknown one."""
        pieces, buffer = [], ctypes.create_string_buffer(_LONGEST_PIECE)
        for token in range(self.size):
            size = llama.llama_token_to_piece(self.handle, token, buffer, _LONGEST_PIECE, 0, False)
            pieces.append(buffer.raw[:size] if size > 0 and token not in self.end_tokens else b"")
        return pieces

    def _text(self, token: int) -> str:
        return llama.llama_vocab_get_text(self.handle, token).decode(errors="replace") if token >= 0 else ""
