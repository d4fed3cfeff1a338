from dataclasses import replace

import pytest

from outrider.engine.requests import Load
from outrider.errors import InputError
from outrider.runtime.kernels import build
from outrider.settings import LoadSettings, ModelSettings, Sampling
from tests.support.window import wait_until

pytestmark = pytest.mark.models


def test_granite_chats_on_our_kernels_and_is_raced(open_user, granite):
    user = open_user(LoadSettings(ModelSettings(granite), context=1024, threads=1))
    user.workspace.set_sampling(Sampling(0))
    user.ask("What is the capital of France? Answer in one word.")
    assert "Paris" in user.turns[-1].text
    assert user.workspace.loaded.kernels == ("own" if build.is_x86() else "stock")

    user.window.show_page("compare")
    page = user.window.pages["compare"]
    page.race.options.tokens.setValue(32)
    page.race.prompt.setPlainText("Write this three times: the heron stood still in the shallow river.")
    page.race.start_button.click()
    wait_until(lambda: not page.running)
    user.press_fix("Race copy guesses instead")
    wait_until(lambda: not page.running, 240)
    off, on = (page.tab.result.shown(lane) for lane in ("off", "on"))
    assert on.tokens == off.tokens and on.accepted > 0


def test_granite_loads_on_llama_cpps_kernels_and_refuses_a_quantised_cache(engine, granite):
    settings = LoadSettings(ModelSettings(granite), context=1024, threads=1, kernels="stock")
    assert engine.call(Load(settings)).kernels == "stock"
    with pytest.raises(InputError, match="cannot have a q8_0 cache"):
        engine.call(Load(replace(settings, main=ModelSettings(granite, kv_type="q8_0"))))
