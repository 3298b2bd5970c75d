"""A thread that sleeps until it has work."""

import threading
from collections.abc import Callable

JOIN_TIMEOUT_SECONDS = 5


class WorkerThread:
    """Calls `work` when it is woken, or after the timeout that the last call returned."""

    def __init__(self, name: str, wake: threading.Event, work: Callable[[], float | None]) -> None:
        self.is_open, self._wake, self._work = True, wake, work
        self._thread = threading.Thread(
            target=self._run_loop, name=f"rbm_widgets {name}", daemon=True
        )

    def start(self) -> None:
        self._wake.set()
        self._thread.start()

    def close(self) -> None:
        self.is_open = False
        self._wake.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(JOIN_TIMEOUT_SECONDS)

    def _run_loop(self) -> None:
        timeout_seconds = None
        while True:
            self._wake.wait(timeout_seconds)
            self._wake.clear()
            if not self.is_open:
                return
            timeout_seconds = self._work()
