"""What one worker may use, and the buffers that a stage spends it on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeVar

import numpy as np
from dask.utils import parse_bytes

from ...chunked import BudgetError, InputError
from ...chunked.display import show_size

Device = Literal["cpu", "gpu"]
T = TypeVar("T")

ALIGNMENT = 256
NCCL_GPU_BYTES, NCCL_HOST_BYTES = 512 << 20, 640 << 20
_SMALLEST_SLOT, _GOOD_SLOT, _LARGEST_SLOT = 16 << 10, 4 << 20, 16 << 20
_UNLIMITED = 1 << 60


def parse_size(size: int | str, option: str) -> int:
    try:
        has_number = not isinstance(size, str) or any(map(str.isdigit, size))
        nbytes = parse_bytes(size) if has_number and not isinstance(size, bool) else 0
    except (ValueError, OverflowError, AttributeError):
        nbytes = 0
    if nbytes <= 0:
        raise InputError(f"{option} {size} is not a size. Write it like 512MiB or 16GB.")
    return nbytes


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def power_of_two_below(number: int) -> int:
    return 1 << max(0, number.bit_length() - 1)


@dataclass(frozen=True)
class Ring:
    """Transfer buffers, each with a thread to fill or empty it."""

    slots: int = 0
    size: int = 0
    depth: int = 3  # on a GPU: one being filled, one in use, and one to absorb jitter

    @property
    def device_slots(self) -> int:
        return self.depth if self.slots else 0


@dataclass(frozen=True)
class Buffer:
    """The name, shape and dtype of an array that a stage keeps on the device."""

    name: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class CacheSpec:
    """What a stage keeps in the worker's cache. A later stage with an equal spec reuses it."""

    content: str
    device: int
    pinned: int  # on the host, ready to be copied
    lasting: bool  # whether a later job could want them
    ids: int = 0  # more bytes on the device, for a graph's ids

    @property
    def on_device(self) -> int:
        return self.device + self.ids


@dataclass(frozen=True)
class Buffers:
    """All the memory of one stage on one worker. Workers allocate from this very record."""

    device: Device = "cpu"
    inbound: Ring = Ring()
    outbound: Ring = Ring()
    arrays: tuple[Buffer, ...] = ()  # on the device
    pinned: int = 0  # on the host, ready to be copied
    loose: int = 0  # what NumPy, PyArrow and the readers allocate for themselves
    loose_on_device: int = 0  # the temporaries of array expressions
    kept: CacheSpec | None = None
    nccl: bool = False  # whether there is room for NCCL, which allocates for itself

    @property
    def ring_bytes(self) -> int:
        """Those of both rings' slots on the host."""
        return sum(ring.slots * aligned(ring.size) for ring in (self.inbound, self.outbound))

    @property
    def host_slab(self) -> int:
        return self.ring_bytes + aligned(self.pinned)

    @property
    def device_slab(self) -> int:
        rings = (self.inbound, self.outbound) if self.device == "gpu" else ()
        slots = sum(ring.device_slots * aligned(ring.size) for ring in rings)
        return slots + sum(aligned(array.nbytes) for array in self.arrays)

    @property
    def gpu_bytes(self) -> int:
        return self._device_bytes if self.device == "gpu" else 0

    @property
    def host_bytes(self) -> int:
        own = self.host_slab + self.loose + (self.kept.pinned if self.kept else 0)
        own += NCCL_HOST_BYTES if self.nccl else 0
        return own + self._device_bytes - self.gpu_bytes

    @property
    def _device_bytes(self) -> int:
        own = self.device_slab + self.loose_on_device + (self.kept.on_device if self.kept else 0)
        return own + (NCCL_GPU_BYTES if self.nccl else 0)


@dataclass(frozen=True)
class Budget:
    """The limits of each worker of a job. With no `gpu_memory`, the work runs on the CPU."""

    memory: int
    gpu_memory: int | None = None
    workers: int = 1
    threads: int = 1
    slot: int = _LARGEST_SLOT  # the most bytes in one transfer

    @property
    def device(self) -> Device:
        return "cpu" if self.gpu_memory is None else "gpu"

    @property
    def host_room(self) -> int:
        """The budget, less a share for Dask's records, thread stacks and the allocator's waste."""
        return self.memory - min(self.memory // 8, 256 << 20)

    @property
    def device_room(self) -> int:
        """The device's budget, less a share for page rounding and late-loaded kernels."""
        if self.gpu_memory is None:
            return self.host_room
        return self.gpu_memory - min(self.gpu_memory // 8, 96 << 20)

    def on_cpu(self) -> "Budget":
        return replace(self, gpu_memory=None)

    def less(self, nbytes: int) -> "Budget":
        """The budget that is left once `nbytes` of the host's room are taken."""
        return replace(self, memory=max(1, self.memory - nbytes * 8 // 7))

    def spare_on_host(self, buffers: Buffers) -> int:
        return self.host_room - buffers.host_bytes

    def spare_on_device(self, buffers: Buffers) -> int:
        if buffers.device == "cpu":
            return self.spare_on_host(buffers)
        return self.device_room - buffers.gpu_bytes

    def holds(self, buffers: Buffers) -> bool:
        return self.spare_on_host(buffers) >= 0 and self.spare_on_device(buffers) >= 0

    def ring(self, largest: int, overhead: Callable[[int], int] = lambda _: 0) -> Ring:
        """A ring for pieces of up to `largest` bytes, whose readers each take `overhead` more.

        Two such rings use a quarter of the memory, or half where the arrays are on a GPU. The
        slots are a power of two in size.
        """
        share = self.host_room // (4 if self.device == "cpu" else 2)
        threads = min(self.threads, 16) + 1
        size = max(share // (2 * threads), min(_GOOD_SLOT, share // 6))
        size = min(size, self.slot, self.device_room // 24, 2 * largest - 1)
        size = max(_SMALLEST_SLOT, power_of_two_below(size))
        each = 2 * size + overhead(size)
        return Ring(min(threads, max(share // each, 2 if 4 * each <= self.host_room else 1)), size)


def attempt(planner: Callable[[Budget], T | None], budget: Budget) -> T | None:
    """Call the planner with ever smaller transfers until it has a plan. None if it never does."""
    while (plan := planner(budget)) is None and budget.slot > _SMALLEST_SLOT:
        budget = replace(budget, slot=budget.slot // 2)
    return plan


def fit(planner: Callable[[Budget], T | None], budget: Budget, job: str) -> T:
    """The planner's plan, or an error with the smallest budget for which it has one."""
    planner = partial(attempt, planner)
    if (plan := planner(budget)) is not None:
        return plan
    enough, flags = budget, []
    if budget.gpu_memory is not None:
        roomy = replace(budget, memory=_UNLIMITED)
        least = _least(lambda size: planner(replace(roomy, gpu_memory=size)), budget.gpu_memory)
        enough = replace(budget, gpu_memory=least)
        if least > budget.gpu_memory:
            flags.append(f"--gpu-memory {show_size(least)}")
    least = _least(lambda size: planner(replace(enough, memory=size)), budget.memory)
    if least > budget.memory:
        flags.append(f"--memory {show_size(least)}")
    given = f"{show_size(budget.memory)} of memory"
    if budget.gpu_memory is not None:
        given += f" and {show_size(budget.gpu_memory)} of GPU memory"
    raise BudgetError(f"{job} does not fit in {given}. It needs at least {' '.join(flags)}.")


def _least(works: Callable[[int], object], size: int) -> int:
    """The first size from `size` up that works, among those that `show_size` prints exactly."""
    while size < _UNLIMITED and works(size) is None:
        unit = 1 << 10 * max(1, (size.bit_length() - 1) // 10)
        size = (size + size // 16) // unit * unit + unit
        size = min(size, unit << 10)
    return size
