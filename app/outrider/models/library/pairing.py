"""Whether a draft goes with a main model. For a whole model, only the text of their tokens decides."""

from dataclasses import dataclass
from typing import Literal

from outrider.models.gguf.header import read_header, unpack_strings
from outrider.models.gguf.heads import mismatch
from outrider.models.gguf.info import ModelInfo

# The main model checks every guess, so a few renamed tokens cost only a few rejected guesses.
_RENAMED_SHARE = 0.01
_RENAMED_ALWAYS_ALLOWED = 8
_PADDING_ALWAYS_ALLOWED = 1024
# Above this share of the main model's size, guessing costs about what it saves.
NEAR_SIZE_SHARE = 0.35

Grade = Literal["good", "note", "too-large", "swapped", "unrelated"]
GRADES: dict[Grade, str] = {
    "good": "Goes with it",
    "note": "Goes with it",
    "too-large": "Too large to help",
    "swapped": "Larger than the main model",
    "unrelated": "Does not go with it",
}


@dataclass(frozen=True, slots=True)
class Pairing:
    grade: Grade
    reason: str

    @property
    def compatible(self) -> bool:
        return self.grade != "unrelated"


_compared: dict[tuple[str, str], tuple[int, str]] = {}


def check_pair(main: ModelInfo, draft: ModelInfo) -> Pairing:
    """May read both headers, once for each two vocabularies that are alike but not the same."""
    if not (head := draft.head):
        return _by_vocabulary(main, draft)
    if head.built_in:
        return Pairing("good", "The main model's own MTP layers, which were trained to guess for it.")
    if problem := mismatch(head, draft.architecture, draft.shape, main.architecture, main.shape):
        return Pairing("unrelated", f"This head does not suit: {problem}.")
    if not (pairing := _by_vocabulary(main, draft)).compatible:
        return pairing
    return Pairing("good", "It has the right shape for this model.")


def _by_vocabulary(main: ModelInfo, draft: ModelInfo) -> Pairing:
    ours, theirs = main.vocabulary, draft.vocabulary
    shared, gap = min(ours.size, theirs.size), abs(ours.size - theirs.size)
    alike = [one == other for one, other in zip(ours.samples, theirs.samples, strict=False)]
    if (len(alike) >= 16 and sum(alike) < len(alike) / 2) or gap > max(shared, _PADDING_ALWAYS_ALLOWED):
        return _unrelated(f"{ours.size:,} and {theirs.size:,} tokens, mostly with other text")
    if ours.is_listed != theirs.is_listed:
        if gap > _PADDING_ALWAYS_ALLOWED:
            return _unrelated(f"{ours.size:,} and {theirs.size:,} tokens")
        reason = "The vocabularies have about the same size. Their text is compared once both files are here."
        return _by_size(main, draft, "note", reason)
    if ours.is_listed and ours.digest != theirs.digest:
        return _unrelated(f"{ours.size:,} and {theirs.size:,} tokens, of different families")
    renamed, examples = _differences(main, draft)
    if renamed > max(_RENAMED_ALWAYS_ALLOWED, shared * _RENAMED_SHARE):
        return _unrelated(f"{renamed:,} of {shared:,} tokens differ")

    notes = []
    if gap:
        notes.append(
            f"Their sizes differ ({ours.size} and {theirs.size} tokens): padding, which is harmless."
        )
    if renamed:
        subject = "1 token differs" if renamed == 1 else f"{renamed} tokens differ"
        notes.append(f"{subject} ({examples}), which is harmless.")
    if (ours.bos, ours.eos) != (theirs.bos, theirs.eos):
        notes.append("Their start or end tokens (BOS, EOS) differ; the main model's are used.")
    reason = " ".join(["The vocabularies match." if notes else "The vocabularies are the same.", *notes])
    return _by_size(main, draft, "note" if notes else "good", reason)


def _by_size(main: ModelInfo, draft: ModelInfo, grade: Grade, reason: str) -> Pairing:
    share = draft.file_bytes / main.file_bytes
    if share > 1.1:
        return Pairing("swapped", f"The draft is larger than the main model: they look swapped. {reason}")
    if share > NEAR_SIZE_SHARE:
        return Pairing("too-large", f"The draft is {share:.0%} of the main model's size. {reason}")
    return Pairing(grade, reason)


def _unrelated(detail: str) -> Pairing:
    return Pairing(
        "unrelated",
        f"The two models have different vocabularies ({detail}), so the draft's guesses would mean nothing. "
        "Choose a draft from the main model's family.",
    )


def _differences(main: ModelInfo, draft: ModelInfo) -> tuple[int, str]:
    """How many tokens differ, and the first of them."""
    key = main.vocabulary.digest, draft.vocabulary.digest
    if key[0] == key[1]:
        return 0, ""
    if key not in _compared:
        ours, theirs = _tokens(main), _tokens(draft)
        ids = [token for token, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]]
        examples = [f"id {token}: {_quote(ours[token])} and {_quote(theirs[token])}" for token in ids[:2]]
        _compared[key] = len(ids), "; ".join(examples) + ("; …" if len(ids) > 2 else "")
    return _compared[key]


def _tokens(model: ModelInfo) -> list[bytes]:
    return unpack_strings(model.vocabulary.packed or read_header(model.path).packed_tokens)


def _quote(token: bytes) -> str:
    return repr(token[:32].decode(errors="replace"))
