"""Keeping the process's allocators from holding much more than a stage has asked them for."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from ._budget import Budget
from ._process_setting import ProcessSetting

_SMALL_BUDGET = 512 << 20  # PyArrow's usual pool is quicker, but keeps tens of MiB to itself
_SMALL_SHARE = 64 << 20  # for each thread, which may waste a dozen MiB of huge pages
_SET_THP_DISABLE, _GET_THP_DISABLE = 41, 42  # Linux's prctl
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's mallopt
_USUAL_LIMITS, _DASKS_TRIM = (32 << 20, 64 << 20), 65536


@contextmanager
def allocators_for(budget: Budget) -> Iterator[None]:
    """Under a small budget, trade a little speed for what PyArrow's usual pool would hold.

    Its Parquet and JSON code uses that pool even when another is set, and the pool asks for huge
    pages, which stay mostly empty. So the smallest budgets do without those too, and without
    what `malloc` keeps for each thread.
    """
    with ExitStack() as settings:
        if budget.memory < _SMALL_BUDGET:
            settings.enter_context(_system_pool())
        if budget.memory < min(_SMALL_BUDGET, _SMALL_SHARE * budget.threads):
            settings.enter_context(_small_pages())
            settings.enter_context(_short_heaps())
        else:
            settings.enter_context(_long_heaps())
        yield


@ProcessSetting
def _system_pool(undo: ExitStack) -> None:
    undo.callback(pa.set_memory_pool, pa.default_memory_pool())
    pa.set_memory_pool(pa.system_memory_pool())


@ProcessSetting
def _small_pages(undo: ExitStack) -> None:
    if sys.platform == "linux" and _prctl(_GET_THP_DISABLE, 0) == 0:
        undo.callback(_prctl, _SET_THP_DISABLE, 0)
        _prctl(_SET_THP_DISABLE, 1)


@ProcessSetting
def _short_heaps(undo: ExitStack) -> None:
    """glibc keeps up to 64 MiB at the end of each thread's heap, which `malloc_trim` cannot free.

    Its limits cannot be read, so afterwards they are the ones that it rises to by itself.
    """
    chosen = "MALLOC_TRIM_THRESHOLD_" in os.environ  # as Dask does for the workers that it starts
    if not chosen and _has_glibc():
        undo.callback(_set_malloc_limits, *_USUAL_LIMITS)
        _set_malloc_limits(1 << 20, 1 << 20)


@ProcessSetting
def _long_heaps(undo: ExitStack) -> None:
    """Give a worker that Dask has started the limits that glibc rises to by itself.

    Under Dask's, each of NumPy's temporaries is mapped anew, and threads queue for their pages.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == str(_DASKS_TRIM) and _has_glibc():
        undo.callback(_set_malloc_limits, 128 << 10, _DASKS_TRIM)
        _set_malloc_limits(*_USUAL_LIMITS)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def _set_malloc_limits(largest_in_heap: int, most_kept: int) -> None:
    library = ctypes.CDLL(None)
    library.mallopt(_MMAP_THRESHOLD, largest_in_heap)
    library.mallopt(_TRIM_THRESHOLD, most_kept)


def _prctl(option: int, value: int) -> int:
    return ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def release_decoders_memory() -> None:
    """PyArrow's readers use its usual pool even where a small budget has chosen the system's.

    That pool keeps several MiB that it has freed, for each thread, until that thread asks.
    """
    small = pa.default_memory_pool().backend_name == "system"
    if small and "mimalloc" in pa.supported_memory_backends():
        pa.mimalloc_memory_pool().release_unused()


def return_freed_memory() -> None:
    """Have the allocators give freed memory back to the system.

    Allocators keep what one stage freed, and it would count against the next stage's budget.
    """
    pa.default_memory_pool().release_unused()
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    except OSError:  # only glibc has it, or needs it
        return
