"""How a long job says where it is, and learns that it should stop."""

from collections.abc import Callable

# Takes a label and the fraction done. It is called several times a second, also while the job
# waits, and ends the job by raising CancelledError.
Report = Callable[[str, float], None]


def silent(label: str, fraction: float) -> None:
    """The `Report` of a caller that shows nothing and never cancels."""
