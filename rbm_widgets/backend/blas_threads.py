"""Keep a BLAS to one thread while its calls alternate with compiled steps.

Its idle threads spin after each call, and a step that shares their cores takes three times as long.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock, _limits, _users = threading.Lock(), ExitStack(), list[object]()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is process-wide, so the first user sets it and the last one lifts it."""
    with _lock:
        if not _users:
            _limits.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limits.close()


@cache
def _get_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
