"""What no probe of a template can show."""

import re
from collections.abc import Container

from outrider.prompting.calls.literals import ID

_OBJECT = "{{ call.function | tojson }}"
_KEYWORDS = (
    "{{ call.function.name }}({% for key, value in call.function.arguments.items() %}"
    "{{ key }}={{ value | tojson }}{{ ', ' if not loop.last }}{% endfor %})"
)


def _each(call: str, separator: str) -> str:
    return "{% for call in calls %}" + call + "{{ '" + separator + "' if not loop.last }}{% endfor %}"


# Some templates leave earlier calls out. By a sign in the template or the vocabulary: how they are written.
_WRITERS = {
    "<|tool_call|>": f"<|tool_call|>[{_each(_OBJECT, ', ')}]",  # Granite 3
    "List of tools: ": f"<|tool_call_start|>[{_each(_KEYWORDS, ', ')}]<|tool_call_end|>",  # LFM2
    "<tool_call>": _each(f"<tool_call>\n{_OBJECT}\n</tool_call>", "\\n"),  # SmolLM3
}

# What models also write where their template has the pattern. Each applies to the results of those before.
_VARIANTS = (
    (r"^\s*<tool_call>\s*(?=<function=)|^\s*</tool_call>$", ""),  # Qwen3-Coder drops the wrapper
    (r"^<\|tool_calls_section_begin\|>|^<\|tool_call_end\|>$", ""),  # and so does Kimi K2
    (r"^<\|tool_call\|>", "<tool_call>"),  # Granite 3.1 spells out another marker
    (r'^\{(?="name": "$)', '{"type": "function", '),  # Llama 3
    (r'^(?=\{("type": "function", )?"name": "$)', "<|python_tag|>"),
    (r'^", "parameters":', '", "arguments":'),
    (rf'\[CALL_ID\]{ID}|, "id": "{ID}"|"tool_call_id": "{ID}", ', ""),
    (r" to=functions\.$", "<|channel|>commentary to=functions."),  # gpt-oss has the channel first or last
    (r"^<\|channel\|>commentary(?=.*<\|message\|>)", ""),
    (r"<\|channel\|>commentary", "<|channel|>analysis"),
    (r" (<\|constrain\|> ?)?json(?=<\|message\|>)", " <|constrain|>json"),
    (r" <\|constrain\|> ?json(?=<\|message\|>)", ""),
)

# Models that may call without closing their thinking, by the end of a prompt and the opening after it.
_ENDS_THINKING = re.compile(
    r"<tool_call>\s*<function=|<\|tool_call>|\[TOOL_CALLS\]$|<\|tool_calls_section_begin"
    r"|<role>ASSISTANT</role>|DSML"
)


def writer_for(source: str, special_texts: Container[str]) -> str:
    signs = [sign for sign in _WRITERS if sign in source] or [s for s in _WRITERS if s in special_texts]
    return _WRITERS[signs[0]] if signs else ""


def variants(literal: str) -> tuple[str, ...]:
    found = [literal]
    for pattern, replacement in _VARIANTS:
        found += [re.sub(pattern, replacement, each) for each in found]
        found = list(dict.fromkeys(found))
    return tuple(found)


def ends_thinking(prompt: str, opening: str) -> bool:
    return bool(_ENDS_THINKING.search(prompt + opening))
