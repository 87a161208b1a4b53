"""Keeping Dask's profiler from deadlocking Python 3.11, on a cluster that has it on.

The profiler calls `sys._current_frames`, which allocates while it holds the lock on the list of
threads. If that starts the garbage collector, another thread can take the GIL and then wait for the
same lock, as it does to start a thread. Our tasks start many. From 3.12 on, the collector never
runs inside such a call. See https://github.com/python/cpython/issues/106883.
"""

import gc
import sys
import threading
from functools import cache, wraps
from types import FrameType


@cache
def guard_stack_samples() -> None:
    """Have the collector pause during that call, for as long as this process lasts."""
    if sys.version_info >= (3, 12):
        return
    sample, lock = sys._current_frames, threading.RLock()

    @wraps(sample)
    def guarded() -> dict[int, FrameType]:
        with lock:  # or one thread's call could end the pause during another's
            was_enabled = gc.isenabled()
            try:
                gc.disable()
                return sample() | {threading.get_ident(): sys._getframe(1)}
            finally:
                if was_enabled:
                    gc.enable()

    sys._current_frames = guarded
