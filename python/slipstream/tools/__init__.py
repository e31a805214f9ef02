"""What the commands do, as functions that return data: running, timing, profiling and checking a model."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

# Told what is being done, and the share of the work that is finished.
OnProgress = Callable[[str, float], None]


def no_progress(_activity: str, _share: float) -> None:
    """An OnProgress for callers that show none."""
