"""Broadcasts between GPUs, by NCCL. Importing this imports CuPy.

NCCL waits for ever on a peer that has gone. So each call runs in a thread of its own, while the
task's thread watches for an error, a cancelled job or the time-out.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import cupy  # pyright: ignore[reportMissingImports]
from cupy.cuda import nccl  # pyright: ignore[reportMissingImports]

from ._backend import Array
from ._cuda import card

_CHECK_SECONDS = 0.05


def seat() -> str | None:
    """What NCCL tells ranks apart by, or None where it is not installed."""
    host = os.environ.get("NCCL_HOSTID") or socket.gethostname()
    return f"{host}/{card()}" if nccl.available else None


def keep_to_loopback() -> None:
    """By default, NCCL listens on the first interface that is not loopback."""
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")


def new_name() -> bytes:
    """For one communicator. It holds an address at which this process will await the others."""
    return nccl.get_unique_id()


class Communicator:
    """Its calls raise `RuntimeError` or `TimeoutError`, and then it must be closed."""

    def __init__(
        self, name: bytes, size: int, rank: int, patience: float, check: Callable[[], None]
    ) -> None:
        self.name, self.size, self.rank, self._patience = name, size, rank, patience
        self._own: Any = None
        self._own = self._watch(lambda: nccl.NcclCommunicator(size, name, rank), check)

    def broadcast(self, array: Array, root: int, check: Callable[[], None]) -> None:
        """In place, behind the kernels queued so far. It has finished when this returns."""
        stream, place = cupy.cuda.get_current_stream(), array.data.ptr

        def call() -> None:
            self._own.broadcast(place, place, array.nbytes, nccl.NCCL_UINT8, root, stream.ptr)
            stream.synchronize()

        self._watch(call, check)

    def close(self) -> None:
        """Unlike `destroy`, this waits for no peer, and stops a kernel that does."""
        with suppress(RuntimeError):  # it is given up in any case
            self._own.abort()

    def _watch(self, call: Callable[[], Any], check: Callable[[], None]) -> Any:
        outcome, device = Future[Any](), cupy.cuda.Device()

        def run() -> None:
            try:
                device.use()
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

        # A daemon, since nothing can stop a communicator that is still being made.
        threading.Thread(target=run, name="outcore-nccl", daemon=True).start()
        deadline = time.monotonic() + self._patience
        while wait([outcome], _CHECK_SECONDS).not_done:
            check()
            if self._own:
                self._own.check_async_error()
            if time.monotonic() > deadline:
                raise TimeoutError(f"a peer was silent for {self._patience:g} s")
        return outcome.result()
