"""All that a chat store holds, as plain data, read through the released interface."""

from zlib import crc32

_STEP = ("lengths", "guesses", "kept", "seconds", "draft_seconds", "check_seconds", "activity", "read_prompt")


def everything_in(store):
    chats = [store.load(summary.id) for summary in store.summaries()]
    pinned = {each.id for each in store.listing() if each.pinned}
    return [
        {
            **{key: getattr(chat, key) for key in ("id", "title", "system", "unsent", "updated", "edits")},
            "pinned": chat.id in pinned,
            "unsent_attachments": _attachments(chat.unsent_attachments),
            "showing": [turn.id for turn in chat.turns],
            "turns": [_turn(store, version) for turn in chat.turns for version in chat.versions(turn)]
            + [_turn(store, turn) for turn in _behind_other_versions(chat)],
        }
        for chat in chats
    ]


def _attachments(attachments):
    """A large one stands as its checksum."""
    return [
        [each.name, each.text if len(each.text) < 10_000 else crc32(each.text.encode())]
        for each in attachments
    ]


def _behind_other_versions(chat):
    for place, turn in enumerate(list(chat.turns)):
        for version in chat.versions(turn):
            if version is not turn:
                chat.show_version(turn, version)
                yield from chat.turns[place + 1 :]
                chat.show_version(version, turn)


def _turn(store, turn):
    return {
        **{key: getattr(turn, key) for key in ("id", "parent", "role", "text")},
        "attachments": _attachments(turn.attachments),
        "record": turn.record and turn.record.to_json(),
        "steps": [[getattr(step, key) for key in _STEP] for step in store.steps(turn)],
        "drafting": [[step.draft_activity, step.leaves] for step in store.steps(turn)],
    }
