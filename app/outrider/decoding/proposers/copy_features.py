"""The copies that an index offers, each with what the text says of its chance."""

from outrider.decoding.proposers.base import Bins, Candidate
from outrider.decoding.proposers.ngram_index import LONGEST, MatchCursor, NgramIndex
from outrider.decoding.proposers.spelling import Piece, spelling

_CLOSE = 12  # tokens: about a clause
_LENGTH_EDGES = 2, 3, 4, 5, 7, 12, 24, LONGEST
_PROMPT_MATCH, _ANSWER_MATCH = (
    Bins("match in prompt", *_LENGTH_EDGES),
    Bins("match in answer", *_LENGTH_EDGES),
)
_TRACK = Bins("track", 1, 2)  # tokens that have followed it since an edit
# How regularly the text's last token has gone on this way. That says most where the match is short.
_REGULAR_EDGES = 0.2, 0.4, 0.6, 0.9
_SHORT_REGULAR, _LONG_REGULAR = (
    Bins("short, regular", *_REGULAR_EDGES),
    Bins("long, regular", *_REGULAR_EDGES),
)
_SHARED = Bins("shared words", 1, 2, 3, 5)  # among those before a match, and before the text's tail
_COMMON = Bins("occurrences", 2, 3, 5, 9)  # of the copied token


def copies(index: NgramIndex, cursor: MatchCursor, text: list[int], piece: Piece) -> list[Candidate]:
    match, track = cursor.match, cursor.track if cursor.track != cursor.match else 0
    found = [(match, _of_match(index, text, match, cursor.length))] if match else []
    if track:
        found.append((track, [_TRACK(cursor.run)]))
    candidates = []
    for place, features in found:
        token = text[place]
        if match and track:
            features.append(
                "match and track agree" if text[match] == text[track] else "match and track differ"
            )
        if token in text[-_CLOSE:]:
            features.append("just used")
        features += _COMMON(index.followers.count(token)), spelling(piece(text[-1]), piece(token))
        candidates.append(Candidate(token, ("copy", *features)))
    return candidates


def _of_match(index: NgramIndex, text: list[int], place: int, length: int) -> list[str]:
    features = [(_ANSWER_MATCH if place >= index.answer_start else _PROMPT_MATCH)(length)]
    followers, _ = index.followers.of(text[-1])
    if len(followers) > 1:
        share = followers.count(text[place]) / len(followers)
        features.append((_SHORT_REGULAR if length <= 2 else _LONG_REGULAR)(share))
    if place - length in index.near:
        features.append("near a copied phrase")
    if length < _CLOSE:
        before = text[max(place - _CLOSE, 0) : place - length]
        features.append(_SHARED(len(set(before).intersection(text[-_CLOSE:-length]))))
    if (
        length > 1
    ):  # where the same two tokens have gone on in different ways, this is a slot for something new
        pair = text[place - 2], text[place - 1]
        if (first := index.first(pair)) != (latest := index.latest(pair)):
            features.append("pair agrees" if text[first] == text[latest] == text[place] else "pair differs")
    return features
