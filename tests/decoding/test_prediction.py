import pytest

from outrider.decoding.planner.prediction import head_gains, replayed_gain, round_cost, steady_gains


def flat(seconds):
    return lambda width: seconds


def test_a_record_is_played_through_round_by_round():
    assert replayed_gain([True] * 11, 5, 4, flat(1), flat(0)) == 5
    assert replayed_gain([True] * 11, 5, 4, flat(1), flat(0.25)) == 2.5
    assert replayed_gain([True] + [False] * 10, 5, 4, lambda width: width, flat(0)) == 10 / 40
    assert replayed_gain([True, True, False, True, True], 5, 3, flat(1), flat(0)) == 2


def test_a_dip_in_the_cost_curve_is_found():
    def main(width):
        return 1.2 if width == 4 else width

    assert max(range(1, 9), key=lambda length: replayed_gain([True] * 65, 5, length, main, flat(0.1))) == 3
    gains = steady_gains(0.7, [round_cost(length, main, flat(0.1)) for length in range(9)])
    assert gains[0] == 1 and max(gains) == gains[3] == pytest.approx((1 + 0.7 + 0.49 + 0.343) / 1.5)


def test_a_block_head_pays_for_one_pass_and_another_head_for_each_guess():
    rounds = [(2, 2), (2, 1), (2, 0), (2, 2)]
    assert head_gains(rounds, True, flat(1), flat(0.5)) == (0.75, {1: 1.75 / 1.5, 2: 2.25 / 1.5})
    assert head_gains(rounds, False, flat(1), flat(0.5))[1][2] == 2.25 / 2
