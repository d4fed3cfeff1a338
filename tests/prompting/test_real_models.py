"""Published models call a tool of their own accord, and use its result."""

import json
from dataclasses import replace

import pytest

from outrider.engine.client import Engine
from outrider.engine.requests import Generate, Load
from outrider.prompting.message import Message, Prompt, Tool
from outrider.settings import LoadSettings, ModelSettings, Sampling

pytestmark = [pytest.mark.models, pytest.mark.timeout(900)]

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = Tool("get_weather", "Get the current weather in a city.", CITY)


@pytest.mark.parametrize("name", ["granite", "smollm3"])
def test_a_call_is_completed_and_its_result_used(name, request):
    asked = Prompt((Message("user", "What is the weather in Oslo right now?"),), False, tools=(WEATHER,))
    with Engine() as engine:

        def read(prompt):
            return engine.call(Generate(prompt, Sampling(temperature=0), max_tokens=80))

        engine.call(Load(LoadSettings(ModelSettings(request.getfixturevalue(name)), context=2048, threads=1)))
        first = read(asked)
        reading = first.reading
        made = [(each.name, json.loads(each.arguments)) for each in reading.tool_calls]
        assert (made, first.stop) == ([("get_weather", {"city": "Oslo"})], "end"), first.text
        call = Message("assistant", reading.reply, tool_calls=tuple(reading.tool_calls))
        result = Message("tool", '{"celsius": 17, "sky": "foggy"}', tool_call_id=reading.tool_calls[0].id)
        second = read(replace(asked, messages=(*asked.messages, call, result)))
        assert "17" in second.reading.reply and not second.reading.tool_calls, second.text
