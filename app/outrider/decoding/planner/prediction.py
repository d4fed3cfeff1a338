"""What a fixed number of guesses would gain over plain decoding."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from statistics import mean

Cost = Callable[[int], float]  # of a pass, by its width


def round_cost(guesses: int, main: Cost, draft: Cost, backlog: int = 1, is_block: bool = False) -> float:
    """The draft's first pass also reads its `backlog`. A block head makes no other."""
    drafting = draft(backlog) + (0 if is_block else guesses - 1) * draft(1) if guesses else 0.0
    return drafting + main(guesses + 1)


def gains(survivals: Iterable[float], costs: Sequence[float]) -> list[float]:
    """With no guess, one guess and so on, from the cost of each such round."""
    tokens = accumulate(survivals, initial=1.0)
    return [each * costs[0] / cost for each, cost in zip(tokens, costs, strict=True)]


def steady_gains(chance: float, costs: Sequence[float]) -> list[float]:
    """Where every guess is accepted with the same chance."""
    return gains([chance**place for place in range(1, len(costs))], costs)


def head_gains(
    rounds: Sequence[tuple[int, int]], is_block: bool, main: Cost, head: Cost
) -> tuple[float, dict[int, float]]:
    """From the guesses made and accepted in each round: how often the first holds, and each length's gain."""
    lengths = range(1, max(made for made, _ in rounds) + 1)
    shares = [mean(kept >= length for made, kept in rounds if made >= length) for length in lengths]
    survivals = list(accumulate(shares, min))
    backlogs = map(round, accumulate(survivals, initial=1.0))
    costs = [round_cost(length, main, head, backlog, is_block) for length, backlog in enumerate(backlogs)]
    return shares[0] if shares else 0.0, dict(zip(lengths, gains(survivals, costs)[1:], strict=True))


def replayed_gain(hits: Sequence[bool], prompt_tokens: int, length: int, main: Cost, draft: Cost) -> float:
    """Plays the rounds through. `hits[i]` says whether the draft guesses token i from those before it.

    A chain only counts up to its first miss, so guesses made from the true text are all that is needed.
    """
    done, backlog, seconds = 1, prompt_tokens + 1, 0.0
    while done < len(hits):
        guesses = min(length, len(hits) - done - 1)
        seconds += round_cost(guesses, main, draft, backlog)
        kept = next((place for place in range(guesses) if not hits[done + place]), guesses)
        done += kept + 1
        backlog = 2 if kept == guesses else 1  # the draft never reads its own last guess
    return main(1) * (len(hits) - 1) / seconds
