"""All that a chat store holds, as plain data, read through the released interface."""

_STEP = ("lengths", "guesses", "kept", "seconds", "draft_seconds", "check_seconds", "activity", "read_prompt")


def everything_in(store):
    chats = [store.load(summary.id) for summary in store.summaries()]
    return [
        {
            **{key: getattr(chat, key) for key in ("id", "title", "system", "unsent", "updated")},
            "unsent_attachments": [[each.name, each.text] for each in chat.unsent_attachments],
            "showing": [turn.id for turn in chat.turns],
            "turns": [_turn(store, version) for turn in chat.turns for version in chat.versions(turn)]
            + [_turn(store, turn) for turn in _behind_other_versions(chat)],
        }
        for chat in chats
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
        "attachments": [[each.name, each.text] for each in turn.attachments],
        "record": turn.record and turn.record.to_json(),
        "steps": [[getattr(step, key) for key in _STEP] for step in store.steps(turn)],
    }
