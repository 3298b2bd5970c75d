"""Progress bars."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

#: Seconds before a bar shows for work that is usually brief.
DISPLAY_DELAY_SECONDS = 2.0


class ProgressBar:
    """Creates a tqdm bar lazily, since even a hidden one is slow in a notebook."""

    def __init__(self, total: int | None, display_time: float, options: dict[str, Any]) -> None:
        self.total, self.done, self._display_time, self._options = total, 0, display_time, options
        self._bar: Any = None

    def update(self, count: int = 1, note: str = "") -> None:
        self.done += count
        if self._bar is None and time.monotonic() >= self._display_time:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self.total, initial=self.done - count, **self._options)
        if self._bar is not None:
            self._bar.total = self.total
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(count)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def progress_bar(
    title: str,
    total: int | None,
    *,
    show: bool = True,
    immediately: bool = False,
    unit: str = "steps",
) -> Iterator[ProgressBar]:
    """Unless shown immediately, it appears after a delay, in the main thread, and is transient."""
    show = show and (immediately or threading.current_thread() is threading.main_thread())
    display_time = (
        time.monotonic() + (0 if immediately else DISPLAY_DELAY_SECONDS) if show else float("inf")
    )
    bar = ProgressBar(
        total, display_time, {"desc": title, "unit": f" {unit}", "leave": immediately}
    )
    try:
        bar.update(0)
        yield bar
    finally:
        bar.close()
