"""The lock that the training loop and changes to it take in order of arrival."""

from __future__ import annotations

import threading


class FairLock:
    """A re-entrant, first-in first-out lock.

    The loop releases it only briefly between bursts, and would always reacquire a plain lock first.
    """

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._queue: list[int] = []
        self._depth = 0

    @property
    def is_owned(self) -> bool:
        """Whether the calling thread holds it."""
        return self._queue[:1] == [threading.get_ident()]

    def __enter__(self) -> None:
        with self._condition:
            if not self.is_owned:
                try:
                    self._queue.append(threading.get_ident())
                    self._condition.wait_for(lambda: self.is_owned)
                except BaseException:
                    self._leave_queue()
                    raise
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._depth -= 1
            if not self._depth:
                self._leave_queue()

    def _leave_queue(self) -> None:
        self._queue = [thread for thread in self._queue if thread != threading.get_ident()]
        self._condition.notify_all()
