"""/v1/models, with the fields that OpenAI's clients read and those that Anthropic's do."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from outrider.api.codecs.base import Json
from outrider.service.serving import Serving


def list_models(serving: Serving, check_cancelled: Callable[[], object]) -> list[Json]:
    """Slow. The one that answers to any name is first, since clients that take no name pick that."""
    paths = serving.names.listed(serving.in_use, check_cancelled)
    default, loaded = serving.default, serving.workspace.loaded
    first = serving.names.name_of(default.main.path) if default else None
    models = [
        _model(name, paths[name]) for name in sorted(paths, key=lambda name: (name != first, name.casefold()))
    ]
    if loaded and models and models[0]["id"] == first:
        context = loaded.settings.context
        models[0] |= {"loaded": True, "max_model_len": context, "max_input_tokens": context}
    return models


def as_page(models: list[Json]) -> Json:
    ends = {"first_id": models[0]["id"], "last_id": models[-1]["id"]} if models else {}
    return {"object": "list", "data": models, "has_more": False, **ends}


def _model(name: str, path: Path) -> Json:
    changed = datetime.fromtimestamp(0, UTC)
    with suppress(OSError, OverflowError, ValueError):
        changed = datetime.fromtimestamp(int(path.stat().st_mtime), UTC)
    for_openai = {"object": "model", "created": int(changed.timestamp()), "owned_by": "outrider"}
    for_anthropic = {"type": "model", "created_at": changed.isoformat(), "display_name": name}
    return {"id": name, "loaded": False, "lifecycle": "active", **for_openai, **for_anthropic}
