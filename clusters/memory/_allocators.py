"""Keeping the process's allocators from holding much more than a stage has asked them for."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

_SET_THP_DISABLE, _GET_THP_DISABLE = 41, 42  # Linux's prctl

_lock, _restoring = threading.RLock(), ExitStack()
_users = 0  # several workers may share a process


@contextmanager
def frugal_allocators() -> Iterator[None]:
    """For a small budget: trade a little speed for the tens of MiB that PyArrow's pool would hold.

    Its Parquet and JSON code uses that pool even when another is set, and the pool asks for huge
    pages, of which each thread then has several that are mostly empty. So those are refused too.
    """
    global _users
    with _lock:
        if not _users:
            _restoring.callback(pa.set_memory_pool, pa.default_memory_pool())
            pa.set_memory_pool(pa.system_memory_pool())
            if sys.platform == "linux" and _prctl(_GET_THP_DISABLE, 0) == 0:
                _restoring.callback(_prctl, _SET_THP_DISABLE, 0)
                _prctl(_SET_THP_DISABLE, 1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restoring.close()


def _prctl(option: int, value: int) -> int:
    return ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def return_freed_memory() -> None:
    """Have the allocators give freed memory back to the system.

    Allocators keep what one stage freed, and it would count against the next stage's budget.
    """
    pa.default_memory_pool().release_unused()
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    except OSError:  # only glibc has it, or needs it
        return
