"""Text that is continued with no template, or whose gap is filled."""

from outrider.errors import InputError
from outrider.prompting.guard import Tokenizer
from outrider.prompting.message import Prompt

# llama.cpp does not count this among the end tokens, and CodeGemma ends the middle with it.
FILL_ENDS = ("<|file_separator|>",)


def completion_tokens(prompt: Prompt, tokenizer: Tokenizer, room: int) -> list[int]:
    """Other files come first, the last ones that fit in `room`."""
    text, tokenize = prompt.raw or "", tokenizer.tokenize
    if prompt.suffix is not None and (fill := tokenizer.fill_tokens):
        tokens = [
            fill[0],
            *tokenize(text, False),
            fill[1],
            *tokenizer.tokenize_within(prompt.suffix),
            fill[2],
        ]
    elif prompt.suffix:
        raise InputError("This model has no fill-in-the-middle tokens, so it cannot take a suffix.")
    else:
        tokens = tokenize(text, True)  # editors write a model's markers themselves
    separator = [] if tokenizer.file_separator is None else [tokenizer.file_separator]
    files: list[int] = []
    own = [*separator, *tokenizer.tokenize_within("current\n")] if separator else []
    for name, content in reversed(prompt.other_files):
        file = [*separator, *tokenizer.tokenize_within(f"{name}\n{content}\n")]
        if len(file) + len(files) + len(own) + len(tokens) > room:
            break
        files[:0] = file
    return [*files, *own, *tokens] if files else tokens
