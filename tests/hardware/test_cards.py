import pytest

from outrider.errors import InputError
from outrider.hardware.cards import (
    card_table,
    custom_card,
    find_card,
    imagine,
    imagine_machine,
    table_bandwidth,
)
from tests.support.budgets import host


@pytest.mark.parametrize(
    "name", ["3090", "RTX 3090", "rtx3090", " GeForce RTX 3090 ", "NVIDIA GEFORCE RTX-3090"]
)
def test_an_exact_name_wins_over_longer_ones(name):
    assert find_card(name).name == "GeForce RTX 3090"


@pytest.mark.parametrize(
    ("typed", "name", "gib"),
    [
        ("RTX 3060 12GB", "GeForce RTX 3060", 12),
        ("nvidia rtx-3060-12g", "GeForce RTX 3060", 12),
        ("4090 24 GB VRAM", "GeForce RTX 4090", 24),
        ("rtx4060ti16gb", "GeForce RTX 4060 Ti 16GB", 16),
        ("4060 ti 8", "GeForce RTX 4060 Ti 8GB", 8),
        ("4070 Ti", "GeForce RTX 4070 Ti", 12),
        ("4070tisuper", "GeForce RTX 4070 Ti Super", 16),
        ("RTX 3080 12GB", "GeForce RTX 3080 with 12 GiB", 12),
        ("7900xt", "Radeon RX 7900 XT", 20),
        ("AMD RX 7800", "Radeon RX 7800 XT", 16),
        ("Intel Arc B580 12 GiB", "Arc B580", 12),
        ("MacBook Pro M4 24GB", "Apple M4 24GB", 24),
        ("Mac mini m4pro, 48 GB RAM", "Apple M4 Pro 48GB", 48),
    ],
)
def test_a_card_is_understood_as_people_type_it(typed, name, gib):
    card = find_card(typed)
    assert (card.name, card.gib) == (name, gib)


def test_every_card_is_found_by_its_own_name():
    assert [find_card(card.name) for card in card_table()] == list(card_table())
    assert [find_card(card.label) for card in card_table()] == list(card_table())


def test_an_ambiguous_name_lists_the_candidates_and_a_size_settles_it():
    with pytest.raises(InputError, match=r"RTX 4060 Ti 8GB, GeForce RTX 4060 Ti 16GB\.$"):
        find_card("RTX 4060 Ti")
    assert find_card("RTX 4060 Ti", 16).gib == 16


@pytest.mark.parametrize("name", ["Voodoo 2", "", "12GB", "RTX 2080", "M2 16GB", "4090 Laptop"])
def test_an_unknown_name_points_at_a_custom_size(name):
    with pytest.raises(InputError, match="--vram"):
        find_card(name)


@pytest.mark.parametrize("gib", [0, -1, float("nan"), float("inf")])
def test_an_impossible_size_is_refused(gib):
    with pytest.raises(InputError, match="GiB"):
        custom_card(gib)


def test_a_table_card_has_its_nominal_size_less_500_mib():
    one, two = imagine([find_card("RTX 3090")] * 2)
    assert one.free_bytes >> 20 == 24076
    assert one.id != two.id


def test_a_real_device_gets_the_bandwidth_of_its_name():
    names = ("AMD Radeon RX 7900 XT", "Apple M4 Pro", "Intel(R) UHD Graphics")
    assert [table_bandwidth(name) for name in names] == [800, 273, None]
    named_by_vulkan = ("AMD Radeon RX 7900 XTX (RADV NAVI31)", "Intel(R) Arc(TM) A770 Graphics (DG2)")
    assert [table_bandwidth(name) for name in named_by_vulkan] == [960, 560]
    assert [table_bandwidth("Apple M3 Max", gib << 30) for gib in (36, 48)] == [300, 400]


def test_a_mac_is_a_whole_machine():
    mac = find_card("36 GB Mac M3 Pro")
    gpu, memory = imagine_machine([mac], host(128))
    assert (gpu.total_bytes >> 30, memory.total_bytes >> 30, gpu.shares_memory) == (27, 36, True)
    with pytest.raises(InputError, match="one memory"):
        imagine_machine([mac, mac], host())
