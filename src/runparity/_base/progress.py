"""The one channel by which long work says how far it has come."""

import contextlib
from collections.abc import Callable, Iterator

Listener = Callable[[int, int], None]

_listeners: list[Listener] = []


def report_progress(done: int, total: int) -> None:
    """Of the samples of one cell."""
    for listener in _listeners[-1:]:
        listener(done, total)


@contextlib.contextmanager
def progress_to(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
