"""Group the changes that one execution of a cell makes, so that one undo reverses them."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from IPython import get_ipython

_thread_state = threading.local()


def get_undo_group() -> Hashable:
    """The group of a change that this thread makes now. Outside a cell, each has its own."""
    if (group := getattr(_thread_state, "undo_group", None)) is not None:
        return group
    shell = get_ipython()
    is_in_cell = shell is not None and threading.current_thread() is threading.main_thread()
    return shell.execution_count if is_in_cell else None


@contextmanager
def separate_undo_group() -> Iterator[None]:
    """A new group for a click or a remedy, regardless of which cell is running."""
    previous_group, _thread_state.undo_group = getattr(_thread_state, "undo_group", None), object()
    try:
        yield
    finally:
        _thread_state.undo_group = previous_group
