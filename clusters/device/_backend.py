"""The back end's protocol, and its CPU implementation. `cuda.py` has the other."""

import math
import mmap
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Protocol

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

Array = Any  # NumPy's on the CPU, CuPy's on a GPU
Event = Any  # a point in one of the device's queues; None has always been reached


class Backend(Protocol):
    """Memory, and three queues that run in order: copies in, kernels, and copies out."""

    @property
    def shares_memory(self) -> bool:
        """Whether kernels read host memory, so that nothing needs copying."""
        ...

    @property
    def xp(self) -> Any:
        """NumPy or CuPy. What its expressions allocate must be planned as `loose_on_device`."""
        ...

    @property
    def link_rate(self) -> float:
        """The bytes a second of the quickest timed copy to the device, or 0."""
        ...

    def is_idle(self) -> bool:
        """Whether all three queues are empty."""
        ...

    def address(self, array: Array) -> int:
        """Where a kernel finds an array that came from `allocate` or `allocate_host`.

        It is 0 for host memory that could not be pinned, which kernels cannot read.
        """
        ...

    def allocate(self, nbytes: int) -> Array: ...

    def allocate_host(self, nbytes: int) -> np.ndarray:
        """Allocate host bytes for copies to and from the device, pinned if they can be."""
        ...

    def active(self) -> AbstractContextManager[Any]:
        """While this is entered, the thread's array operations join the kernel queue."""
        ...

    def copy_in(self, host: np.ndarray, device: Array, after: Event) -> Event:
        """Queue a copy behind an event, and return the event of its end. Any thread may call."""
        ...

    def copy_out(self, device: Array, host: np.ndarray, after: Event) -> Event:
        """As `copy_in`, the other way."""
        ...

    def checksums(self, copies: Sequence[tuple[np.ndarray, Array]], after: Event) -> list[int]:
        """Wait for an event, and take the CRC-32C of the device's side of each (host, device).

        They are bytes, in whole aligned words. The host's are pinned, and may be overwritten.
        """
        ...

    def mark(self) -> Event:
        """An event that occurs once the kernels queued so far have run."""
        ...

    def hold_kernels(self, until: Event) -> None:
        """Have the kernels queued from now on wait for an event."""
        ...

    def wait(self, event: Event) -> None:
        """Block until the event has occurred. Any thread may call this."""
        ...

    def close(self) -> None:
        """Finish all that is queued, and free all that was allocated."""
        ...


def pages(nbytes: int, dense: bool = False) -> np.ndarray:
    """Zeroed bytes that cost nothing until touched, and return to the system when dropped.

    `dense` says that all will be touched, so that huge pages waste nothing.
    """
    memory = mmap.mmap(-1, max(1, nbytes), access=mmap.ACCESS_COPY)
    if dense or nbytes >= 256 << 20:
        with suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)[:nbytes]


def view(memory: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """The start of a byte buffer as an array."""
    return memory[: math.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)


class CpuBackend:
    """The back end for NumPy. Its operations are synchronous, so it needs no events."""

    shares_memory = True
    xp = np
    link_rate = 0.0

    def is_idle(self) -> bool:
        return True

    def address(self, array: Array) -> int:
        return array.ctypes.data

    def allocate(self, nbytes: int) -> Array:
        return pages(nbytes, dense=True)

    def allocate_host(self, nbytes: int) -> np.ndarray:
        return pages(nbytes, dense=True)

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def copy_in(self, host: np.ndarray, device: Array, after: Event) -> Event:
        device[...] = host

    def copy_out(self, device: Array, host: np.ndarray, after: Event) -> Event:
        host[...] = device

    def checksums(self, copies: Sequence[tuple[np.ndarray, Array]], after: Event) -> list[int]:
        self.wait(after)
        return [crc32c(device.data) for _, device in copies]

    def mark(self) -> Event:
        return None

    def hold_kernels(self, until: Event) -> None:
        return None

    def wait(self, event: Event) -> None:
        return None

    def close(self) -> None:
        return None
