"""Broadcasts between GPUs, by NCCL. Importing this imports CuPy.

NCCL waits for ever on a peer that has gone, and the only way out is to abort the communicator. Its
guide allows that where the communicator is nonblocking and no thread is inside a call. So every
call here returns at once, and the task's thread polls for its end, an error, a cancelled job or the
time-out. CuPy's wrapper cannot make such a communicator, so those calls go through ctypes.
"""

import ctypes
import os
import socket
import threading
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from functools import cache
from typing import Any

import cupy  # pyright: ignore[reportMissingImports]
from cupy.cuda import nccl  # pyright: ignore[reportMissingImports]

from ..device import Array

_VERSION = 21700  # 2.17, the first that can limit the channels
_SUCCESS, _IN_PROGRESS, _UINT8, _UNSET = 0, 7, 1, -(1 << 31)  # as in nccl.h
_CHANNELS = 8  # each has buffers of its own, so this bounds NCCL's memory
_LONGEST_PAUSE = 0.05  # seconds


class _Config(ctypes.Structure):
    """`ncclConfig_t` of that version. Later ones take it, with defaults for their other fields."""

    _fields_ = (
        ("size", c_size_t),
        ("magic", c_uint),
        ("version", c_uint),
        ("blocking", c_int),
        ("cgaClusterSize", c_int),
        ("minCTAs", c_int),
        ("maxCTAs", c_int),
        ("netName", c_char_p),
    )


class _UniqueId(ctypes.Structure):
    _fields_ = (("internal", c_ubyte * 128),)


@cache
def _library() -> Any:
    library = ctypes.CDLL("libnccl.so.2")  # CuPy has found and loaded it
    library.ncclGetErrorString.restype = c_char_p
    return library


def seat() -> str | None:
    """What NCCL tells ranks apart by, or None where it is absent, too old or told to block."""
    if not nccl.available or nccl.get_version() < _VERSION:
        return None
    if os.environ.get("NCCL_COMM_BLOCKING") == "1":  # which overrides our configuration
        return None
    host = os.environ.get("NCCL_HOSTID") or socket.gethostname()
    return f"{host}/{cupy.cuda.Device().pci_bus_id}"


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
        self._handle = c_void_p()
        self._inside = threading.Lock()  # a worker that is closing aborts from another thread
        config = _Config(
            size=ctypes.sizeof(_Config),
            magic=0xCAFEBEEF,
            version=_VERSION,
            blocking=0,
            cgaClusterSize=_UNSET,
            minCTAs=1,
            maxCTAs=_CHANNELS,
        )
        arguments = byref(self._handle), size, _UniqueId.from_buffer_copy(name), rank, byref(config)
        try:
            _raise_for(_library().ncclCommInitRankConfig(*arguments))
            self._wait(self._is_ready, check)
        except BaseException:
            self.close()
            raise

    def broadcast(self, array: Array, root: int, check: Callable[[], None]) -> None:
        """In place, behind the kernels queued so far. It has finished when this returns."""
        stream, place = cupy.cuda.get_current_stream(), c_void_p(array.data.ptr)
        arguments = place, place, c_size_t(array.nbytes), _UINT8, root
        with self._inside:
            _raise_for(_library().ncclBroadcast(*arguments, self._handle, c_void_p(stream.ptr)))
        # Only a communicator that is ready again has put its kernel in the stream.
        self._wait(lambda: self._is_ready() and stream.done, check)

    def close(self) -> None:
        """Abort it. Unlike destroying it, this waits for no peer, and stops a kernel that does."""
        with self._inside:
            handle, self._handle = self._handle, c_void_p()  # NCCL refuses calls with a null one
            if handle:
                _library().ncclCommAbort(handle)  # it is given up, whatever this returns

    def _is_ready(self) -> bool:
        state = c_int()
        with self._inside:
            _raise_for(_library().ncclCommGetAsyncError(self._handle, byref(state)))
        _raise_for(state.value)
        return state.value == _SUCCESS

    def _wait(self, is_done: Callable[[], bool], check: Callable[[], None]) -> None:
        began = time.monotonic()
        while not is_done():
            check()
            waited = time.monotonic() - began
            if waited > self._patience:
                raise TimeoutError(f"a peer was silent for {self._patience:g} s")
            time.sleep(min(waited / 16, _LONGEST_PAUSE))  # so a short transfer is not held up


def _raise_for(result: int) -> None:
    if result not in (_SUCCESS, _IN_PROGRESS):
        raise RuntimeError(_library().ncclGetErrorString(result).decode())
