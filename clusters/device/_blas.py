"""Holding BLAS to one thread while we run products in threads of our own."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: list[None] = []
_limit = ExitStack()
_controller = cache(ThreadpoolController)  # finding the libraries takes tens of milliseconds


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread for the block.

    The limit is the whole process's, so it lasts until the last worker in it has left the block.
    """
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limit.close()
