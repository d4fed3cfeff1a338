import pytest

from outrider.hardware.device import Device
from outrider.models.catalogue import suggest
from outrider.models.hub_link import parse_link
from outrider.units import GIB

HOST = Device("CPU", "System memory", "host", 128 * GIB, 120 * GIB)


def pairs_for(*free_gib):
    cards = [Device(str(index), "Card", "gpu", 0, int(size * GIB)) for index, size in enumerate(free_gib)]
    return suggest([*cards, HOST]).pairs


@pytest.mark.parametrize(
    ("free_gib", "first", "fitting"),
    [
        ((7.5,), "Qwen3 8B", 2),
        ((11.5,), "Qwen3 14B", 3),
        ((23,), "Qwen3 32B", 7),
        ((23, 23), "Llama 3.3 70B", 8),
    ],
)
def test_the_largest_pair_that_fits_the_cards_comes_first(free_gib, first, fitting):
    pairs = pairs_for(*free_gib)
    assert pairs[0].models[0].name == first
    assert [pair.spare_bytes >= 0 for pair in pairs] == [True] * fitting + [False] * (8 - fitting)


def test_system_memory_counts_only_without_a_card():
    assert all(pair.spare_bytes > 0 for pair in pairs_for())
    assert all(pair.spare_bytes < 0 for pair in pairs_for(2))


def test_every_entry_is_a_link_to_one_quantisation():
    assert {parse_link(model.link).wanted for pair in pairs_for() for model in pair.models} == {"Q4_K_M"}
