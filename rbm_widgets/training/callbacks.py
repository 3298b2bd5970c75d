"""Functions that are called at every so many steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(eq=False)
class Callback:
    """What `Trainer.every` returns."""

    interval: int
    function: Callable[[], object]
    is_cancelled: bool = False

    def cancel(self) -> None:
        """Stop the calls."""
        self.is_cancelled = True


class Callbacks(list[Callback]):
    def count_steps_to_next(self, step: int) -> float:
        waits = (x.interval - step % x.interval for x in self if not x.is_cancelled)
        return min(waits, default=math.inf)

    def invoke_due(self, step: int) -> None:
        for callback in self[:]:
            if not callback.is_cancelled and step % callback.interval == 0:
                callback.function()
