"""A program written against release 0.1.0. It passes on that release too, so it uses no later name."""

import json
import socket
import time
from ctypes import create_string_buffer
from datetime import datetime
from functools import partial

import numpy as np
import pytest
from outrider.chat.message import Message, Prompt
from outrider.chat.template import BUILT_IN_TEMPLATES, ChatTemplate
from outrider.chat.thinking import split_thinking
from outrider.decoding.chaining import ChainBuilder
from outrider.decoding.copier import Copier
from outrider.decoding.costs import CostCurve, calibrate
from outrider.decoding.draft_duty import DraftDuty
from outrider.decoding.draft_odds import DraftOdds
from outrider.decoding.drafter import Drafter, FixedGuesser
from outrider.decoding.odds import Odds
from outrider.decoding.planner import Planner
from outrider.decoding.prices import Prices, Prospect
from outrider.engine.answering import answer
from outrider.engine.sharing import share
from outrider.measure.codec import decode, encode
from outrider.measure.fork import examine_fork
from outrider.measure.scoring import check_room, score_draft, time_every_width

from outrider.chat.plain_speed import from_learnt_costs
from outrider.decoding.loop import Guesser, generate
from outrider.decoding.records import Activity
from outrider.decoding.sampling import Sampler
from outrider.engine.requests import Call, Generate, Load, SwapDraft
from outrider.errors import InputError
from outrider.fit.fallback import card_room, plan_to_load
from outrider.fit.prepare import ask, prepare_load
from outrider.fit.report import make_report
from outrider.fit.verdict import judge_models
from outrider.hardware.cards import find_card, imagine, table_bandwidth
from outrider.hardware.host import host_device
from outrider.measure import store
from outrider.measure.figures import sums, sums_of
from outrider.measure.race import Rules, schedule
from outrider.measure.records import Task
from outrider.measure.runner import Runner
from outrider.measure.server_command import command_in_engine, device_names, server_command, tuned_length
from outrider.models.catalogue import suggest
from outrider.models.header import read_header
from outrider.models.hub import inspect_remote, list_models
from outrider.models.info import ModelInfo, describe_model, inspect_model
from outrider.models.starter import memory_is_short
from outrider.settings import LoadSettings, ModelSettings, Sampling

GREEDY = Sampling(0, 40, 0.95, 0.05, 1.0, 1)
PROMPT = Prompt((Message("user", "ba be bi bo ba be bi"),), None, None, None)
TASK = Task("prompt", PROMPT, GREEDY, 12)


def text_and_files(settings, hub):
    text = "<think>so</think>yes"
    thinking, reply, still_thinking = split_thinking(text, False)
    assert (text[thinking], text[reply], still_thinking) == ("so", "yes", False)
    assert split_thinking("so far</thi", True, finished=False)[::2] == (slice(0, 6), True)
    template = ChatTemplate(BUILT_IN_TEMPLATES["Plain"], "", "")
    assert template.render([Message("user", "Hi")], None, datetime.now()) == "User: Hi\n\nAssistant:"

    path = settings.main.path
    model = inspect_model(str(path))
    assert describe_model([read_header(path)], path) == model
    assert ModelInfo.from_json(json.loads(json.dumps(model.to_json()))) == model
    hub.repositories["maker/tiny-GGUF"] = {path.name: path.read_bytes()}
    assert inspect_remote(list_models("maker/tiny-GGUF", bool)[0], bool).shape == model.shape


def fitting(settings):
    devices = (*imagine([find_card("RTX 3090")]), host_device())
    assert table_bandwidth("NVIDIA GeForce RTX 3090") == devices[0].bandwidth_gb_s
    question = ask(settings, devices)
    verdict = judge_models(question.main, question.draft, devices, 1024)
    assert verdict.word == make_report(question, None, (), None).verdict.word == "fits"
    assert card_room(plan_to_load(question)) == verdict.plan.spare
    assert prepare_load(settings, devices[1:], main_is_loaded=False).main.gpu_layers == 0
    best = suggest(devices).pairs[0]
    assert best.need_bytes > sum(each.cache_bytes for each in best.models) > 0 <= best.spare_bytes
    assert memory_is_short() in (True, False)


class Scripted:
    """A model with only the released protocol. It writes a text, at a set cost for each pass."""

    context_size, vocabulary_size, free_rewind, now = 4096, 512, 512, 0.0

    def __init__(self, text, step):
        self.text, self.step, self.tokens = text, step, []

    def decode(self, tokens, rows):
        Scripted.now += self.step * (1 + len(tokens) / 50)
        self.tokens += tokens
        wanted = [self.text[(len(self.tokens) - back) % len(self.text)] for back in reversed(range(rows))]
        return 30 * np.eye(self.vocabulary_size, dtype=np.float32)[wanted]

    def read(self, tokens, on_progress=None, prompt=False):
        return self.decode(tokens, 1)[0]

    def rewind(self, length):
        del self.tokens[length:]


def decoding():
    text, clock = [*range(60), *range(10, 40), *range(100, 130)], lambda: Scripted.now
    passes = {}
    for mode in ("off", "fixed", "copy", "auto"):
        main, draft, costs, draft_costs = (
            Scripted(text, 0.04),
            Scripted(text, 0.002),
            CostCurve(),
            CostCurve(),
        )
        for model, curve in ((main, costs), (draft, draft_costs)):
            calibrate(model, curve, [(width, 1) for width in (1, 4, 2, 8, 1, 16, 32)], 9, clock)
        drafter = Drafter(draft, main, Sampler(GREEDY, 1), draft_costs, costs, clock)
        guesser = Guesser() if mode == "off" else FixedGuesser(drafter, 3, None)
        if mode in ("copy", "auto"):
            guesser = Planner(main, costs, Odds(), drafter if mode == "auto" else None)
        steps = list(generate(main, text[:40], Sampler(GREEDY, 1), guesser, (), 80, clock, None))
        assert [token for step in steps for token in step.tokens] == text[40:] and steps[-1].stop == "length"
        passes[mode] = len(steps)
    assert passes["auto"] < passes["fixed"] < passes["copy"] < passes["off"] == 80

    seen, odds = text[:70], DraftOdds(Odds())
    builder = ChainBuilder(seen, Copier(seen, Odds()), 4)
    prices = Prices(costs.prices(70), 1.0, 1, 31, 512)
    assert DraftDuty(drafter, odds).prepare(seen, prices, 4, None, []) is Activity.DRAFTING
    builder.draft(drafter, odds, prices)
    assert builder.finish() == text[70:74]
    hopeless = Prospect(np.array([1.0]), np.array([0.0]))
    assert prices.drafting_gain((), 4, prices.best_length([])[1], hopeless, 0.1) < 0


def beside_the_models(session, written):
    """Runs in the engine's process."""
    from outrider.engine.resident import Resident

    from outrider.runtime.model import LlamaModel

    models, backends, events = session.models, session.backends(()), []
    settings, prompt = models.settings, models.prompts.build(PROMPT)
    request, began = Generate(PROMPT, GREEDY, 3, 12, True), time.perf_counter()
    draft = Resident("draft", settings.draft, settings, backends, create_string_buffer(2), events.append)
    again = answer(request, prompt, began, models.main, draft, models.vocabulary, Odds(), events.append)
    assert again.tokens == written and again.drafted and again.rounds[-1] == events[-1]

    model = LlamaModel(settings.main, 256, 1, backends, snapshots=0, stop_flag=None, dry_run=False)
    assert model.read(prompt.tokens, None, True).argmax() == written[0]
    assert model.decode(written[:2], 2).argmax(axis=1).tolist() == written[1:3]
    model.close()

    time_every_width(session)
    check_room(session, settings.draft)
    agreement, gains = score_draft(session, TASK, written)
    assert 0 < agreement <= 1 and gains[3] > 0
    evidence = examine_fork(session, TASK, written, [*written[:4], written[4] - 1])
    assert evidence.gap > evidence.drift
    assert from_learnt_costs(session, 0).tokens_per_second is None
    assert device_names(session)["CPU"] == "CPU"
    assert "--spec-draft-n-max 5" in command_in_engine(session, settings, 5, GREEDY).line
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError):
        share(session, *taken.getsockname(), 1)


def measuring(engine, settings, tuning_file, watched):
    """`watched` is called in the engine's process, with the function to run there."""
    engine.cancel()  # with nothing to end
    engine.call(
        Load(LoadSettings(ModelSettings(settings.main.path, 0, "f16", (), (), False), None, 512, 1, ()))
    )
    engine.call(SwapDraft(settings.draft))
    rounds = []
    fixed = Runner(engine, bool, bool).answer(TASK, 3, rounds.append)
    totals = sums_of([fixed])
    assert totals == sums([rounds]) and (totals.tokens, totals.from_draft) == (11, fixed.accepted)
    assert sum(totals.milliseconds_per_token()) >= 999 / fixed.tokens_per_second
    assert decode(type(fixed), json.loads(json.dumps(encode(fixed)))) == fixed
    assert list(schedule(Rules("auto", 2, False))) == [(0, "off"), (0, "on"), (1, "on"), (1, "off")]

    tuning = store.load(tuning_file)
    store.save(tuning, "Best draft")
    trial = next(each for each in tuning.ranked if each.measured and isinstance(each.speculation, int))
    pair = LoadSettings(tuning.setup.loaded.settings.main, trial.draft.settings)
    assert (tuned_length(pair), tuned_length(settings)) == (trial.speculation, None)
    assert f"--spec-draft-n-max {trial.speculation} " in server_command(pair, "auto", None, None, "posix")
    return engine.call(Call(watched, (beside_the_models, fixed.tokens)))


def window(settings, folder, wait_until):
    from outrider.ui.chat.answering import Answering
    from outrider.ui.chat.chats import Chats
    from outrider.ui.choice import Choice
    from outrider.ui.fit.naming import named
    from outrider.ui.preferences import Preferences
    from outrider.ui.reporting import report_to
    from outrider.ui.worker import EngineWorker, call

    from outrider.ui import jobs, theme
    from outrider.ui.compare.prompt_box import PromptBox
    from outrider.ui.fit.advice_panel import AdviceRow
    from outrider.ui.models.rows import suggestion_row, suggestions_text
    from outrider.ui.widgets import STRETCH, Label, column, row
    from outrider.ui.workspace import Workspace

    theme.apply("dark")
    assert theme.is_dark()
    theme.apply("light")
    box = named("Question", PromptBox())
    box.use_conversation(PROMPT)
    assert box.task(GREEDY, 12) == TASK and box.accessibleName() == "Question"
    assert (
        column(row(Label(), STRETCH, spacing=1, margin=2), spacing=3, margin=4).contentsMargins().top() == 4
    )
    advice = AdviceRow()
    advice.button.click()
    assert advice.text.text() == ""
    found = suggest([host_device()])
    assert suggestion_row(found.pairs[0]).cells[0].text == found.pairs[0].models[0].name
    assert "system memory" in suggestions_text(found)
    Preferences(folder / "own.json").set("key", 3)
    assert Preferences(folder / "own.json").get("key", 0) == 3

    heard = []
    job = jobs.start(lambda job: report_to(job)("Half", 0.5), on_event=heard.append, on_done=heard.append)
    wait_until(lambda: not job.active)
    assert (heard[0].label, heard[0].fraction, heard[1]) == ("Half", 0.5, None)

    worker = EngineWorker(heard.append)
    job = jobs.Job(partial(worker.perform, partial(call, Call(device_names))), on_done=heard.append)
    worker.enqueue(job)
    wait_until(lambda: not job.active)
    assert heard[2] is None and "CPU" in heard[3] and not worker.has_died()
    worker.close()

    workspace = Workspace()
    chats = Chats(workspace.preferences)
    answering = Answering(workspace, chats)
    answering.answered.connect(heard.append)
    workspace.set_choice(Choice(settings.main, None, 64, 1, ()))
    answering.send("ba be")
    wait_until(lambda: len(heard) == 5)
    workspace.run(lambda engine, _: engine.pid, on_done=heard.append)
    wait_until(lambda: len(heard) == 6)
    assert (heard[4].text, heard[5]) == (chats.current.turns[1].text, workspace.engine_pid)
    assert chats.summaries() == [(chats.current.id, "ba be", chats.current.updated)]
    chats.close()
    workspace.close()
