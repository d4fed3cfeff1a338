import random

import pytest

from outrider.models.catalogue import listed
from outrider.models.gguf.info import inspect_model
from outrider.models.library.pairing import check_pair
from tests.support.budgets import describe, published
from tests.support.shapes import SMALL, dense
from tests.support.sparse import made_up_tokens, write_sparse

LARGE = dense("qwen2", 8, 1024, 2048, 4, 2, 64, 5000)
TOKENS = made_up_tokens(5000)


def pair(main=LARGE, **draft):
    return check_pair(describe(main), describe(SMALL.but(**draft)))


def renamed(*ids):
    return tuple("renamed" if index in ids else text for index, text in enumerate(TOKENS))


def test_the_same_tokens_go_together_whatever_the_architecture():
    assert pair().grade == "good"


@pytest.mark.parametrize(("main", "draft"), [(152064, 151936), (151936, 152064), (300, 428)])
def test_padding_is_a_note_either_way_round(main, draft):
    pairing = pair(LARGE.but(tokens=main), tokens=draft)
    assert pairing.grade == "note"
    assert f"{main} and {draft}" in pairing.reason


def test_other_start_and_end_tokens_are_a_note():
    pairing = pair(keys={"tokenizer.ggml.eos_token_id": 7})
    assert pairing.grade == "note"
    assert "EOS" in pairing.reason


def test_a_few_renamed_tokens_are_counted_and_named():
    pairing = pair(tokens=renamed(139, 300, 4999))
    assert pairing.grade == "note"
    assert "3 tokens differ (id 139: 'token139' and 'renamed'" in pairing.reason


@pytest.mark.parametrize(
    "tokens",
    [
        tuple(random.Random(0).sample(TOKENS, len(TOKENS))),
        ("shifted", *TOKENS[:-1]),
        renamed(*range(4500, 5000)),
        made_up_tokens(300),
    ],
    ids=["shuffled", "shifted", "another tail", "a small part"],
)
def test_other_vocabularies_work_through_text(tokens):
    pairing = pair(tokens=tokens)
    assert pairing.compatible and pairing.through_text
    assert "different vocabularies" in pairing.reason


def test_swapped_and_near_sized_models_are_noticed_but_allowed():
    assert check_pair(published("Qwen3-0.6B"), published("Qwen3-32B")).grade == "swapped"
    near = check_pair(published("Qwen3-32B"), published("Qwen3-30B-A3B"))
    assert (near.grade, near.compatible) == ("too-large", True)
    foreign = check_pair(listed("Qwen3 4B"), listed("Llama 3.3 70B"))
    assert (foreign.grade, foreign.through_text, foreign.can_help) == ("swapped", True, False)


def test_a_library_entry_has_its_tokens_read_from_disk_only_when_they_matter(tmp_path):
    def entry(tokens):
        return inspect_model(write_sparse(tmp_path / "draft.gguf", SMALL.but(tokens=tokens))).without_tokens()

    assert "id 77" in check_pair(describe(LARGE), entry(renamed(77))).reason
    same, other = entry(TOKENS), entry(made_up_tokens(5000, "other"))
    same.path.unlink()
    assert [check_pair(describe(LARGE), each).grade for each in (same, other)] == ["good", "text"]
