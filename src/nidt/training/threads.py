"""Holding libraries to one thread each, so that a fit runs only the threads that it was given."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_holders: list[None] = []
_restore = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so of several fits at once the first sets it and the last lifts it."""
    with _lock:
        if not _holders and any(library.num_threads != 1 for library in _controller().lib_controllers):
            _restore.enter_context(_controller().limit(limits=1))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _restore.close()


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, on_failure: Callable[[], None]
) -> list[Result]:
    """`on_failure` asks the running calls to stop, so that Ctrl-C need not wait for them."""
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(function, items))
        except BaseException:
            on_failure()
            raise


@cache
def _controller() -> ThreadpoolController:
    # Finding the libraries takes longer than a small fit.
    return ThreadpoolController().select(user_api="blas")
