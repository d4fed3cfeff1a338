"""Made-up chats for tests and benchmarks."""

from contextlib import closing
from pathlib import Path

from outrider.chat.answer_record import AnswerRecord
from outrider.chat.conversation import Chat, Turn
from outrider.chat.store import Store, default_path
from outrider.settings import LoadSettings, ModelSettings, Sampling
from outrider.steps import Step


def make_answer(text, stop="end"):
    """Three characters a round: a kept guess of the draft, a kept copy and the main model's own."""
    record = AnswerRecord(LoadSettings(ModelSettings(Path("big.gguf"))), Sampling(seed=7), "auto", stop)
    steps = [
        Step([1] * len(text[start : start + 3]), "dcd", 2, 0.1, 0.02, 0.07, "drafting", start == 0)
        for start in range(0, len(text), 3)
    ]
    for step in steps:
        record.totals.add(step)
    return Turn("assistant", text, record=record, steps=steps)


def make_chat(*texts):
    """The user's and the model's turns, alternating."""
    chat = Chat()
    for position, text in enumerate(texts):
        chat.add(make_answer(text) if position % 2 else Turn("user", text), position)
    return chat


def save_chats(*chats):
    with closing(Store(default_path(), print)) as store:
        for chat in chats:
            store.save(chat, flush=False)


def stored_chats():
    with closing(Store(default_path(), print)) as store:
        return [store.load(each.id) for each in store.summaries()]
