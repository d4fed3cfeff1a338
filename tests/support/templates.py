"""Chat templates with tools: some made up here, and llama.cpp's where its source is at hand."""

import os
from pathlib import Path

import pytest

from tests.support.published_models import LLAMA_CPP

TURNS = (
    "{% for t in tools %}({{ t.function | tojson }}){% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% if m.tool_calls %}CALLS{% endif %}<|im_end|>\n{% endfor %}<|im_start|>assistant{{ '\n' }}"
)
_TEXT = "{{ v if v is string else v | tojson }}"


def _writing(call, pair="", around=("", ""), between="", macro=""):
    pairs = "{% for k, v in c.function.arguments.items() %}" + pair + "{% endfor %}"
    call = call.replace("NAME", "{{ c.function.name }}").replace("PAIRS", pairs)
    each = "{% for c in m.tool_calls %}" + call + "{{ '" + between + "' if not loop.last }}{% endfor %}"
    return macro + TURNS.replace("CALLS", each.join(around))


HERMES = _writing("<tool_call>\n{{ c.function | tojson }}\n</tool_call>")
TAGS = _writing(
    "<tool_call>\n<function=NAME>\nPAIRS</function>\n</tool_call>",
    "<parameter={{ k }}>\n" + _TEXT + "{{ '\n' }}</parameter>\n",
)
HARMONY = (
    "{% for t in tools %}({{ t.function | tojson }}){% endfor %}{% for m in messages %}<|start|>{{ m.role }}"
    "{% if m.tool_calls %} to=functions.{{ m.tool_calls[0].function.name }}<|channel|>commentary json"
    "<|message|>{{ m.tool_calls[0].function.arguments | tojson }}<|call|>"
    "{% else %}<|message|>{{ m.content }}<|end|>{% endif %}{% endfor %}<|start|>assistant"
)
BARE = _writing('{"name": "NAME", "parameters": {{ c.function.arguments | tojson }}}').replace(
    "in m.tool_calls %}", "in m.tool_calls[:1] %}"
)
OWN = {
    "hermes": HERMES,
    "tags": TAGS,
    "harmony": HARMONY,
    "bare": BARE,
    "list": _writing(
        '{"do": "NAME", "with": {{ c.function.arguments | tojson }}, "id": "{{ c.id }}"}',
        around=("[ACTIONS][", "]"),
        between=", ",
    ),
    "typed": _writing(
        '<use tool="NAME" n="{{ loop.index }}">PAIRS</use>',
        """<set key="{{ k }}" kind="{{ 'text' if v is string else 'json' }}">""" + _TEXT + "</set>",
        around=("<uses>", "</uses>"),
    ),
    "python": _writing(
        "NAME(PAIRS)",
        "{{ k }}={{ [v] | string | trim('[') | trim(']') if v is string else v }}{{ ', ' if not loop.last }}",
        around=("<run>", "</run>"),
        between="; ",
    ),
    "marked": _writing(
        "<go>NAME{{ write(c.function.arguments) }}</go>",
        macro="{% macro write(v) %}{% if v is string %}<q>{{ v }}<q>{% elif v is mapping %}{{ '{' }}"
        "{% for k in v %}{{ k }}:{{ write(v[k]) }}{{ ',' if not loop.last }}{% endfor %}}"
        "{% elif v is iterable %}[{% for each in v %}{{ write(each) }}{{ ',' if not loop.last }}{% endfor %}]"
        "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}",
    ),
    "nested": _writing(
        "<go>NAME</name>{{ write(c.function.arguments) }}</go>",
        macro="{% macro write(v) %}{% if v is mapping %}"
        "{% for k in v %}§<{{ k }}>{{ write(v[k]) }}§</{{ k }}>{% endfor %}"
        "{% elif v is string %}{{ v }}{% elif v is iterable %}"
        "{% for each in v %}§<li>{{ write(each) }}§</li>{% endfor %}"
        "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}",
    ).replace("</go>", "§</go>"),
    "unwritten": TURNS.replace("CALLS", "") + "{# Call with <tool_call> #}",
}

# Those of llama.cpp's that show no call, and for which it reads none: speech, translation and older chat.
_WITHOUT_TOOLS = ("-tts", "-ASR", "translategemma", "gemma-2-", "Phi-3.5", "rwkv")
_FOLDER = Path(os.environ.get("LLAMA_CPP_SOURCE", LLAMA_CPP), "models/templates")
# `.ci/models` fetches the source for its converter.
REAL_MARKS = [] if "LLAMA_CPP_SOURCE" in os.environ else [pytest.mark.models]
REAL = {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted(_FOLDER.glob("*.jinja"))
    if not any(sign in path.stem for sign in _WITHOUT_TOOLS)
}
