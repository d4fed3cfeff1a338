"""Holds an answer to its grammar from where a call or a JSON reply begins, and checks it at the end."""

import codecs

from outrider.decoding.constraint import Constraint, Mask, Matcher
from outrider.errors import InputError, InvalidAnswerError
from outrider.prompting.builder import BuiltPrompt
from outrider.prompting.grammars import calls_grammar, reply_grammar
from outrider.prompting.json_rules import UNSATISFIABLE
from outrider.prompting.schemas import miss
from outrider.records import Answer
from outrider.runtime.vocabulary import Vocabulary


def constraint_for(prompt: BuiltPrompt, vocabulary: Vocabulary) -> Constraint | None:
    if prompt.calls is None and prompt.schema is None:
        return None
    return Constraint(_ReaderGate(prompt, vocabulary), len(prompt.tokens))


def check_answer(answer: Answer, prompt: BuiltPrompt) -> None:
    """An answer that was cut short says so itself."""
    required = prompt.calls and prompt.calls.required
    if (
        answer.stop != "end"
        or (prompt.schema is None and not required)
        or (reading := answer.reading).tool_calls
    ):
        return
    if prompt.schema is None or reading.fault:
        raise InvalidAnswerError(reading.fault or "The model did not make the tool call that was required.")
    if reason := miss(prompt.begun + reading.reply, prompt.schema):
        raise InvalidAnswerError(f"The model's reply does not meet the JSON schema: {reason}.")


class _ReaderGate:
    """It goes by the reader that the client's deltas come from, so the two agree on what is a call."""

    def __init__(self, prompt: BuiltPrompt, vocabulary: Vocabulary) -> None:
        self._prompt, self._vocabulary, self._reader = prompt, vocabulary, prompt.reader(from_begun=False)
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._texts: list[str] = []
        self._tried: tuple[str, int] | None = None
        self._calls = calls_grammar(prompt.calls) if prompt.calls else ""
        self._reply = self._reply_grammar() if prompt.schema is not None else ""
        if self._calls:
            self._after(b"", self._calls)  # so that a refusal comes before the answer

    def read(self, token: int) -> None:
        self._texts.append(self._characters.decode(self._vocabulary.piece(token)))
        self._reader.feed(self._texts[-1])

    def matcher(self) -> Matcher | None:
        reader = self._reader
        grammar, start = (
            (self._calls, reader.call_start) if reader.call else (self._reply, reader.reply_start)
        )
        if not grammar or start is None or (grammar, start) == self._tried:
            return None
        self._tried = grammar, start
        written = ("" if reader.call else self._prompt.begun) + "".join(self._texts)[start:]
        return self._after(written.encode(errors="replace") + self._characters.getstate()[0], grammar)

    def amend(self, mask: Mask) -> None:
        reader, calls = self._reader, self._prompt.calls
        is_done = calls and not calls.parallel and reader.tool_calls
        if is_done:
            mask[:] = False
        # A model that forgot to close a string would otherwise fill it with whatever it writes next.
        if is_done or (reader.call and reader.call.seems_closed):
            mask[list(self._vocabulary.end_tokens)] = True

    def _reply_grammar(self) -> str:
        prompt = self._prompt
        assert prompt.schema is not None
        spaced = self._reader.reply_start is None or prompt.calls is not None
        for loose in (False, True):
            grammar = reply_grammar(prompt.schema, prompt.calls, spaced, loose)
            try:
                if self._after(prompt.begun.encode(errors="replace"), grammar):
                    return grammar
            except InputError as error:
                if loose or UNSATISFIABLE in str(error):
                    raise
        raise InputError("The answer that was begun is not the start of JSON that follows the schema.")

    def _after(self, text: bytes, grammar: str) -> Matcher | None:
        from outrider.runtime.grammar import matcher_after  # most engines never need llguidance

        return matcher_after(text, grammar, self._vocabulary)
