"""How fast the main model would be with no guesses. Runs in the engine's process, through `Call`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from outrider.engine.session import Session


def plain_speed(session: "Session", position: int) -> float:
    """Tokens per second, estimated from what the planner has learnt of this machine."""
    return 1 / session.models.main.costs.seconds(1, position)
