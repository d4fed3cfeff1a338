"""What can be asked of the engine. Each request names the type of its result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from outrider.chat.message import Prompt
from outrider.engine.events import Answer, Build, Loaded, PromptFacts
from outrider.settings import LoadSettings, ModelSettings, Sampling, Speculation

Result = TypeVar("Result")


class Request(Generic[Result]):
    pass


@dataclass(frozen=True)
class DescribeBuild(Request[Build]):
    remotes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Load(Request[Loaded]):
    """Load both models or neither, in a fresh process."""

    settings: LoadSettings


@dataclass(frozen=True)
class SwapDraft(Request[Loaded]):
    """Change the draft and keep the main model. If this fails, the engine is left with no draft."""

    draft: ModelSettings | None


@dataclass(frozen=True)
class CountPrompt(Request[PromptFacts]):
    """Runs no model, so it refuses a message that is too long at once."""

    prompt: Prompt


@dataclass(frozen=True)
class Generate(Request[Answer]):
    prompt: Prompt
    sampling: Sampling = field(default_factory=Sampling)
    speculation: Speculation = "auto"
    max_tokens: int | None = None
    # For measuring: start from empty caches, and with nothing learnt from earlier text.
    isolated: bool = False


@dataclass(frozen=True)
class Call(Request[Result]):
    """Run `function(session, *arguments)` beside the models. The function must be importable."""

    function: Callable[..., Result]
    arguments: tuple[Any, ...] = ()
