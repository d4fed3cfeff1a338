from PySide6.QtGui import QColor

from outrider.chat.message import Message, Prompt
from outrider.engine.events import Loaded
from outrider.engine.requests import Generate
from outrider.fit.measured import Measured
from outrider.ui import theme
from tests.support.budgets import steady_answer
from tests.support.window import wait_until


def test_with_no_model_it_says_what_to_do(open_window):
    window = open_window()
    assert window.page.empty.isVisible()
    assert "Choose a main model" in window.page.empty.text.text()


def test_the_outline_is_explained_only_while_it_is_drawn(open_window):
    window = open_window(24076)
    window.choose_published("Qwen3-32B", context=32768)
    assert "does not fit" in window.page.bar_key.text()
    window.choose_published("Qwen3-4B", context=4096)
    assert "does not fit" not in window.page.bar_key.text()


def test_each_piece_of_advice_is_applied_by_one_click_and_then_it_fits(open_window):
    window = open_window(24076)
    window.choose_published("Qwen3-32B", "Qwen3-4B", "Qwen3-0.6B", context=8192)
    page, start = window.page, window.workspace.choice
    assert len(page.report.advice) == 7
    for row in page.advice.rows:
        window.choose(start)
        assert page.headline.text().startswith("Main only")
        row.button.click()
        window.settle()
        assert page.headline.text().startswith(("Fits,", "Tight,"))
    assert len(page.memory.meters) == 2  # the last adds a card, which only this page imagines
    assert len(window.bar.memory.meters) == 1


def test_it_answers_for_cards_that_the_user_does_not_own(open_window):
    window = open_window()
    window.choose_published("Llama-3.3-70B", "Llama-3.2-1B", context=8192)
    page, chooser = window.page, window.page.chooser
    chooser.card.setCurrentText("GeForce RTX 3090 (24 GB)")
    assert page.headline.text().startswith("Does not fit")
    chooser.count.setValue(2)
    assert page.headline.text().startswith("Fits")
    assert page.speeds.rows[0] == ["Main alone", "12.3 tok/s (estimate)"]
    chooser.card.setCurrentText("A card of any size")
    chooser.gib.setValue(48)
    assert page.speeds.rows[0] == ["Main alone", "unknown"]


def test_the_slider_previews_while_dragged_and_chooses_when_let_go(open_window):
    window = open_window(24076)
    window.choose_published("Qwen3-32B", "Qwen3-0.6B")
    page, slider = window.page, window.page.context.slider
    slider.setSliderDown(True)
    slider.setValue(slider.maximum())
    assert (page.context.value.text(), window.workspace.choice.context) == ("40,960 tokens", None)
    assert page.headline.text().startswith("Does not fit")
    slider.setSliderDown(False)
    assert window.workspace.choice.context == 40960
    page.context.automatic.click()
    assert page.headline.text().startswith("Fits")


def test_the_chart_draws_both_curves_across_the_limit(open_window):
    window = open_window(24076)
    window.choose_published("Qwen3-32B", "Qwen3-0.6B")
    image, colors = window.page.context.chart.grab().toImage(), theme.colors()

    def rows(color):
        return [
            y
            for y in range(image.height())
            for x in range(0, image.width(), 3)
            if image.pixel(x, y) == QColor(color).rgb()
        ]

    limit = min(rows(colors.danger))  # its label is below it
    for curve in (rows(colors.main), rows(colors.draft)):
        assert min(curve) < limit < max(curve)


def test_a_real_answers_speed_replaces_the_estimate(open_window, tiny_settings):
    window = open_window()
    window.choose(tiny_settings)
    window.load()
    wait_until(lambda: window.page.speeds.rows[0][1].endswith("(estimate)"), 60)
    request = Generate(Prompt((Message("user", "Hello"),)), speculation="off", max_tokens=16)
    window.workspace.submit(request, on_done=window.advisor.learn)
    wait_until(lambda: window.page.speeds.rows[0][1].endswith("(measured)"), 20)
    assert Measured.read().alone(window.workspace.loaded.settings.main)


def test_a_full_card_that_crawls_leads_to_advice(open_window):
    window = open_window(24076)
    window.choose_published("Qwen3-32B", context=16384)
    workspace = window.workspace
    # No card is here to load onto, so the workspace is told that the plan was loaded.
    workspace.loaded = Loaded(window.advisor.report.verdict.plan.settings, (), (), True, False)
    workspace._loaded_as = workspace.settings
    window.advisor.learn(steady_answer(1 / 25))
    assert window.bar.troubles.text() == ""
    window.advisor.learn(steady_answer(1 / 3))
    assert "far below its estimate" in window.bar.troubles.text()
    assert window.page.advice.rows[0].text.text().startswith("Shorten the context")
