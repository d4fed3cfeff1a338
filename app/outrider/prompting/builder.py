"""From a conversation to the tokens that the model reads."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from outrider.errors import InputError, PromptTooLongError
from outrider.prompting.built_in import BUILT_IN_TEMPLATES, TURN_MARKERS, stand_in
from outrider.prompting.calls import CALL_FORMATS, Calls, forced
from outrider.prompting.dialect import Dialect
from outrider.prompting.formats import RAW
from outrider.prompting.guard import Guard
from outrider.prompting.guard import Tokenizer as Tokenizer
from outrider.prompting.message import Message, Prompt, Tool
from outrider.prompting.reader import read_answer
from outrider.prompting.template import ChatTemplate
from outrider.prompting.turns import one_call_a_turn

_ANSWER_ROOM = 1024  # tokens kept free for the answer, but at most a quarter of the context
_ALWAYS_COUNTED = 250_000  # characters
_CHARACTERS_A_TOKEN = 16  # generously
_INSTRUCTING = ("system", "developer")


@dataclass(frozen=True, slots=True)
class BuiltPrompt:
    tokens: list[int]
    dropped_messages: int
    opens_thinking: bool
    answer_format: str = ""
    calls: Calls | None = None
    stops: tuple[str, ...] = ()  # a built-in template's own markers
    turn_end: str = ""  # what the model's template puts after an answer
    continues: bool = False  # the answer goes on from text, so a first space is its own
    after_label: bool = False  # the prompt ends like "Assistant:", so a first space is not


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, context: int) -> None:
        self._tokenizer = tokenizer
        self._context = context
        self._guard = Guard(tokenizer)
        self._dialects: dict[str | None, Dialect] = {}
        self._special = tokenizer.control_texts | tokenizer.added_texts
        self.stand_in = stand_in(self._special)

    @cached_property
    def can_switch_thinking(self) -> bool:
        if "think" not in (self._tokenizer.template or ""):
            return False
        hello, now = [Message("user", "Hello")], datetime.now()
        try:
            template = self._dialect(None).template
            return template.render(hello, True, now) != template.render(hello, False, now)
        except InputError:
            return False  # said when the template is first needed

    def build(self, prompt: Prompt) -> BuiltPrompt:
        """Drops whole old turns when the conversation has outgrown the context, unless told to keep all."""
        self._refuse_huge(prompt)
        prompt = replace(
            prompt, reply_at_once=prompt.reply_at_once or bool(prompt.schema and not prompt.tools)
        )
        built = self._chat(prompt) if prompt.raw is None else self._completion(prompt.raw, prompt.suffix)
        if len(built.tokens) >= self._context:
            raise self._too_long(prompt, f"{len(built.tokens):,}")
        return built

    def _refuse_huge(self, prompt: Prompt) -> None:
        """Tokenising megabytes takes many seconds, and their start is enough to tell."""
        kept = prompt.messages if prompt.keep_all else prompt.messages[-1:]
        text = "".join([prompt.raw or "", prompt.suffix or "", *(each.content for each in kept)])
        if len(text) > (size := max(_ALWAYS_COUNTED, _CHARACTERS_A_TOKEN * self._context)):
            count = len(self._tokenizer.tokenize(text[:size], False))
            if count >= self._context:
                raise self._too_long(prompt, f"more than {count:,}")

    def _too_long(self, prompt: Prompt, tokens: str) -> PromptTooLongError:
        what = "prompt" if prompt.keep_all or prompt.raw is not None else "message"
        return PromptTooLongError(
            f"The {what} needs {tokens} tokens, and the context holds {self._context:,} "
            "for it and the answer together. Shorten it, or load the model with a larger context."
        )

    def _completion(self, text: str, suffix: str | None) -> BuiltPrompt:
        tokenize = self._tokenizer.tokenize
        if suffix is not None and (fill := self._tokenizer.fill_tokens):
            tokens = [fill[0], *tokenize(text, False), fill[1], *tokenize(suffix, False), fill[2]]
        elif suffix:
            raise InputError("This model has no fill-in-the-middle tokens, so it cannot take a suffix.")
        else:
            tokens = tokenize(text, True)  # editors write a model's markers themselves
        if not (tokens := self._with_bos(tokens)):
            raise InputError("The prompt is empty.")
        return BuiltPrompt(tokens, 0, False, RAW, continues=True)

    def _chat(self, prompt: Prompt) -> BuiltPrompt:
        if not any(message.role == "user" for message in prompt.messages):
            raise InputError("There is no message to answer.")
        prompt, dialect = replace(prompt, now=prompt.now or datetime.now()), self._dialect(prompt.template)
        calls = _calls(prompt, dialect)
        system = [Message("system", each.content) for each in prompt.messages if each.role in _INSTRUCTING]
        turns = [message for message in prompt.messages if message.role not in _INSTRUCTING]
        turns[:-1] = [_thinking_apart(turn, dialect) for turn in turns[:-1]]

        def without(dropped: int) -> BuiltPrompt:
            built = self._encode([*system, *turns[dropped:]], prompt, calls)
            return replace(built, dropped_messages=dropped)

        budget = self._context - min(_ANSWER_ROOM, self._context // 4)
        built = without(0)
        if len(built.tokens) > budget and not prompt.keep_all:
            cuts = self._cuts(turns)
            first_fit = bisect_left(cuts, True, key=lambda cut: len(without(cut).tokens) <= budget)
            built = without(cuts[min(first_fit, len(cuts) - 1)])
        return built

    def _cuts(self, turns: Sequence[Message]) -> list[int]:
        """Where the conversation may start. Every new start means reading it all again, so they are
        a good stretch apart, and stay where they are as it grows."""
        starts = [index for index, turn in enumerate(turns) if turn.role == "user"]
        cuts, since = [], 0
        for index, turn in enumerate(turns[: starts[-1]]):
            if turn.role == "user" and since >= self._context // 8:
                cuts.append(index)
                since = 0
            since += len(self._tokenizer.tokenize(turn.content, False)) + 4
        return [*cuts, starts[-1]]

    def _encode(self, messages: list[Message], prompt: Prompt, calls: Calls | None) -> BuiltPrompt:
        assert prompt.now
        dialect, guarded = self._dialect(prompt.template), self._guard.guarded
        forcing, last, begun = calls.begun if calls else "", messages[-1], ""
        if last.role == "assistant" and not last.tool_calls and not forcing:
            begun = guarded(messages.pop().content, spared=dialect.markers)  # it goes on from its own tokens
        if any(each.tool_calls for each in messages) and CALL_FORMATS[dialect.call_format].one_a_turn:
            messages = one_call_a_turn(messages)
        at_once = bool(forcing) or prompt.reply_at_once
        thinking = False if at_once else None if prompt.thinking is None else bool(prompt.thinking)
        text = dialect.template.render(messages, thinking, prompt.now, calls.tools if calls else (), guarded)
        if at_once:
            text = dialect.past_thinking(text) + forcing if forcing else dialect.at_reply(text)
        after_label = text.endswith(":") and not forcing
        if after_label and begun[:1].strip():
            begun = f" {begun}"  # as the model wrote it
        tokens = self._guard.tokenize(text + begun)
        if not tokens:
            raise InputError("The model's chat template produced nothing. Pick a built-in template instead.")
        built_in = self._built_in(prompt.template)
        return BuiltPrompt(
            self._with_bos(tokens),
            0,
            dialect.opens_thinking(text),
            RAW if prompt.reply_at_once and not dialect.format.reply_closes else dialect.answer_format,
            calls,
            TURN_MARKERS[built_in] if built_in else (),
            "" if built_in else dialect.turn_end,
            bool(begun),
            after_label,
        )

    def _with_bos(self, tokens: list[int]) -> list[int]:
        bos = self._tokenizer.wanted_bos
        return tokens if bos is None or tokens[:1] == [bos] else [bos, *tokens]

    def _built_in(self, name: str | None) -> str | None:
        return self.stand_in if name is None and not self._tokenizer.template else name

    def _dialect(self, name: str | None) -> Dialect:
        if name not in self._dialects:
            if name is not None and name not in BUILT_IN_TEMPLATES:
                raise InputError(
                    f"There is no template '{name}'. Choose from: {', '.join(BUILT_IN_TEMPLATES)}."
                )
            tokenizer, built_in = self._tokenizer, self._built_in(name)
            source = BUILT_IN_TEMPLATES[built_in] if built_in else tokenizer.template or ""
            template = ChatTemplate(source, tokenizer.bos_text, tokenizer.eos_text)
            self._dialects[name] = Dialect(template, self._special)
        return self._dialects[name]


def _calls(prompt: Prompt, dialect: Dialect) -> Calls | None:
    choice, tools = prompt.tool_choice, prompt.tools
    if prompt.allowed_tools is not None:
        tools = tuple(each for each in tools if each.name in prompt.allowed_tools)
    if isinstance(choice, Tool):
        if not (named := tuple(tool for tool in tools if tool.name == choice.name)[:1]):
            raise InputError(f"The tool '{choice.name}' was chosen, but is not among the tools.")
        return replace(forced(dialect.call_format, named), tools=tools)
    if choice == "required":
        if not tools:
            raise InputError("A tool call is required, but there are no tools.")
        return forced(dialect.call_format, tools)
    return Calls(dialect.call_format, tools) if tools and choice == "auto" else None


def _thinking_apart(message: Message, dialect: Dialect) -> Message:
    """Models expect earlier replies without their reasoning, and not every template removes it."""
    if message.role != "assistant" or message.thinking:
        return message
    reading = read_answer(message.content, dialect.answer_format)
    if reading.reply == message.content:
        reading = read_answer(message.content)  # another model may have written it
    return replace(message, content=reading.reply, thinking=reading.thinking)
