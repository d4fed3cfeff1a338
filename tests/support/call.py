"""A request that runs a test's own function in the engine's process."""

from collections.abc import Callable
from dataclasses import dataclass

from outrider.engine.child.dispatch import handle
from outrider.engine.requests import Request


@dataclass(frozen=True)
class Call(Request):
    """Run `function(session, *arguments)` beside the models. The function must be importable."""

    function: Callable
    arguments: tuple = ()
    keeps_process = True


@handle.register(Call)  # the child imports this module as it unpickles the request
def _call(request, session):
    return request.function(session, *request.arguments)
