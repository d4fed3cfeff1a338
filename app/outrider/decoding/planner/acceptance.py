"""The chance that a guess is accepted: a logistic regression on its features, which learns as it goes."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from operator import attrgetter

from outrider import paths
from outrider.decoding.proposers.base import Bins, Candidate, Features
from outrider.decoding.records import Origin

# A source's weight moves all its guesses, and has to follow the text. The other weights may settle.
_SOURCE_VARIANCE, _FEATURE_VARIANCE = 0.15, 0.05
_DRIFT = 0.02  # for each token, the share of the way by which a variance goes back to those
# Errors that all lean one way, as three sure guesses in a row that fail, mean that the text has changed or
# the draft is no good. Its source's weight is then free to move fast.
_SURPRISE_MEMORY, _SURPRISE, _SURPRISED_VARIANCE = 0.9, 2.2, 1.5
_USUAL_DRAFT = 0.65, 0.12  # how often a draft of the same family has the token first, and second
_FORECAST_MEMORY = 0.96  # per token: easy and hard passages last a few sentences
_HOPE, _HOPE_MEMORY = 0.9, 0.99  # a draft's best, as on code; per token

# What a copy, by its own chance, says of a drafter's candidate. And the reverse, where it is none of them.
_COPY_EDGES = 0.25, 0.5, 0.8
_BESIDE_COPY = {
    (source, agrees): Bins(f"{source}, copy {'agrees' if agrees else 'differs'}", *_COPY_EDGES)
    for source in ("draft", "runner-up")
    for agrees in (True, False)
}
_UNRANKED = Bins("unranked copy", *_COPY_EDGES)
_CHANCE = attrgetter("chance")


@dataclass(slots=True)
class Scored:
    token: int
    chance: float
    features: Features
    origin: Origin


@cache
def starting_weights() -> dict[str, float]:
    """Fitted by tests/benchmarks/fit_acceptance.py. A feature that is not among them starts at 0."""
    return dict(json.loads(paths.resource("acceptance.json").read_bytes()))


def _shifted(chance: float, log_odds: float) -> float:
    return chance / (chance + (1 - chance) * math.exp(-log_odds))


class Acceptance:
    def __init__(self) -> None:
        # Of late, the chances of the drafter's best two candidates, less what its own weight has learnt.
        self._first, self._second = _USUAL_DRAFT
        self._weights = defaultdict(float, starting_weights())
        self._variances: dict[str, tuple[float, int]] = {}  # and when each was worked out
        self._surprises: dict[str, float] = defaultdict(float)  # by source: a fading sum of its errors
        self._tokens = self._drafted_at = 0

    @property
    def first(self) -> float:
        """The chance of the drafter's next guess, by what has been seen of it."""
        return _shifted(self._first, self._draft_bias)

    def start(self) -> None:
        """An answer begins, which may be another kind of text. Half of what the last one showed is let go."""
        self._first, self._second = (self._first + _USUAL_DRAFT[0]) / 2, (self._second + _USUAL_DRAFT[1]) / 2
        self._weights["draft"] -= self._draft_bias / 2
        self._variances.clear()

    def forecast(self) -> tuple[float, float]:
        """The chances of the drafter's next two candidates. Hope grows at rest, so it is tried again."""
        first, hope = self.first, 1 - _HOPE_MEMORY ** (self._tokens - self._drafted_at)
        return first + hope * (_HOPE - first), min(self._second, first / 2)

    def chance(self, features: Features) -> float:
        return 1 / (1 + math.exp(-sum(map(self._weights.__getitem__, features))))

    def score_copies(self, copies: list[Candidate]) -> list[Scored]:
        """Likeliest first."""
        scored = [Scored(token, self.chance(features), features, Origin.COPY) for token, features in copies]
        return sorted(scored, key=_CHANCE, reverse=True)

    def score_drafted(self, drafted: list[Candidate], copies: list[Scored]) -> list[Scored]:
        """A drafter's candidates and the best copy, each judged in the light of the other."""
        copy = unranked = copies[0] if copies else None
        scored = []
        for token, features in drafted:
            origin, all_features = Origin.DRAFT, features
            if copy:
                all_features += (_BESIDE_COPY[features[0], token == copy.token](copy.chance),)
                if token == copy.token:
                    unranked, origin = None, Origin.COPY if copy.chance > 1 / 2 else origin
            scored.append(Scored(token, self.chance(all_features), all_features, origin))
        if unranked:
            features = "unranked copy", _UNRANKED(unranked.chance)
            # A drafter that is seldom right itself says little against a copy.
            least = unranked.chance * max(0.0, 1 - sum(map(_CHANCE, scored))) ** 2
            scored.append(Scored(unranked.token, max(self.chance(features), least), features, Origin.COPY))
        return sorted(scored, key=_CHANCE, reverse=True)

    def update(self, copies: list[Scored], drafted: list[Scored], token: int) -> None:
        """The candidates at one place, verified or not, and the token that came there."""
        for each in copies + drafted:
            self._learn(each.features, each.token == token)
        if drafted:
            self._update_forecast(drafted)
        self._tokens += 1

    @property
    def _draft_bias(self) -> float:
        return self._weights["draft"] - starting_weights().get("draft", 0.0)

    def _update_forecast(self, drafted: list[Scored]) -> None:
        # However old the forecast is, one guess is little to go by.
        news = min(1 - _FORECAST_MEMORY ** (self._tokens - self._drafted_at + 1), 1 / 2)
        pick = next(each for each in drafted if each.features[0] == "draft")
        self._first += news * (_shifted(self.chance(pick.features), -self._draft_bias) - self._first)
        self._second += news * ((drafted[1].chance if drafted[1:] else 0.0) - self._second)
        self._drafted_at = self._tokens + 1

    def _learn(self, features: Features, accepted: bool) -> None:
        """One step of a diagonal Kalman filter: a weight moves by its share of the variance."""
        chance, variances, most = self.chance(features), [], _SOURCE_VARIANCE
        for feature in features:
            variance, when = self._variances.get(feature, (most, 0))
            variances.append(most - (most - variance) * (1 - _DRIFT) ** (self._tokens - when))
            most = _FEATURE_VARIANCE
        error = accepted - chance
        surprise = self._surprises[features[0]] = _SURPRISE_MEMORY * self._surprises[features[0]] + error
        if abs(surprise) > _SURPRISE and surprise * error > 0:
            variances[0] = _SURPRISED_VARIANCE
        information = chance * (1 - chance)
        scale = 1 + information * sum(variances)
        for feature, variance in zip(features, variances, strict=True):
            self._weights[feature] += variance * error / scale
            self._variances[feature] = variance * (1 - variance * information / scale), self._tokens
