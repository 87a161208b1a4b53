"""The GPU back end, and the launching of our `.cu` kernels. Importing this imports CuPy."""

import ctypes
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cupy  # pyright: ignore[reportMissingImports]
import numpy as np

from ...chunked.display import show_size
from ...chunked.errors import MemoryTaken
from ._backend import Array, Event, pages

_runtime = cupy.cuda.runtime
_TIMED_BYTES = 1 << 20  # a shorter copy shows the link's latency, not its rate
_LEAST_PINNED = 1 << 20  # a smaller part of a buffer is not worth pinning
_CHECKSUMS, _CHECKSUM_THREADS, _MOST_TERMS = Path(__file__).with_name("checksums.cu"), 256, 256

# The addresses, in any back end's buffer, that could not be pinned. By the buffer's own address.
_pageable: dict[int, range] = {}

C_TYPES = {
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}


class CudaBackend:
    """The back end for a GPU.

    Memory comes straight from CUDA, so a budget does not rest on any library's pool.
    """

    shares_memory = False
    xp = cupy

    def __init__(self) -> None:
        self._inbound, self._kernels, self._outbound = (
            cupy.cuda.Stream(non_blocking=True) for _ in range(3)
        )
        self._checks = cupy.cuda.Stream(non_blocking=True, priority=-1)  # readers wait for these
        self._compiling = threading.Lock()
        self._allocations: list[int] = []
        self._on_host: list[tuple[np.ndarray, int]] = []  # each with the bytes that are pinned
        self._timed: tuple[Any, Any, int] | None = None  # a copy's start, its end and its bytes
        self._link_rate = 0.0

    @property
    def link_rate(self) -> float:
        if self._timed and self._timed[1].done:
            (start, end, nbytes), self._timed = self._timed, None
            # Another thread's copy may lie between the two events, so the quickest is the truest.
            milliseconds = max(cupy.cuda.get_elapsed_time(start, end), 1e-3)
            self._link_rate = max(self._link_rate, 1000 * nbytes / milliseconds)
        return self._link_rate

    def is_idle(self) -> bool:
        return self._kernels.done and self._outbound.done  # the kernels wait for each copy in

    def address(self, array: Array) -> int:
        if not isinstance(array, np.ndarray):
            return array.data.ptr
        if _pinned_bytes(array) < array.nbytes:
            return 0
        return _runtime.pointerGetAttributes(array.ctypes.data).devicePointer  # across the link

    def allocate(self, nbytes: int) -> Array:
        try:
            pointer = _runtime.malloc(max(1, nbytes))
        except _runtime.CUDARuntimeError as error:
            raise MemoryTaken(
                f"the GPU cannot give {show_size(nbytes)} ({error}). Another process may have "
                "taken its memory: stop that, or lower --gpu-memory."
            ) from None
        self._allocations.append(pointer)
        memory = cupy.cuda.UnownedMemory(pointer, max(1, nbytes), None, _runtime.getDevice())
        return cupy.ndarray((nbytes,), np.uint8, cupy.cuda.MemoryPointer(memory, 0))

    def allocate_host(self, nbytes: int) -> np.ndarray:
        if not nbytes:
            return np.empty(0, np.uint8)
        # Touching pages from many threads and then registering them is ten times quicker than
        # asking CUDA for pinned memory.
        host = pages(nbytes, dense=True)
        with ThreadPoolExecutor(min(16, 1 + (nbytes >> 24))) as threads:
            list(threads.map(lambda part: part[::4096].fill(0), np.array_split(host, 16)))
        start, pinned = host.ctypes.data, _pin(host)
        if pinned < host.nbytes:
            _pageable[start] = range(start + pinned, start + host.nbytes)
        self._on_host.append((host, pinned))
        return host

    @contextmanager
    def active(self) -> Iterator[None]:
        # Importing cuDF hands CuPy's allocations to RMM, which may keep a pool that no plan knows.
        with self._kernels, cupy.cuda.using_allocator(cupy.get_default_memory_pool().malloc):
            yield

    def copy_in(self, host: np.ndarray, device: Array, after: Event) -> Event:
        if after is not None:
            self._inbound.wait_event(after)
        # One copy is timed each time that the rate is asked for.
        start = (
            self._inbound.record(cupy.cuda.Event())
            if not self._timed and host.nbytes >= _TIMED_BYTES
            else None
        )
        for offset, nbytes in _copies(host):
            (device.data + offset).copy_from_host_async(
                host.ctypes.data + offset, nbytes, self._inbound
            )
        if start:
            self._timed = start, self._inbound.record(cupy.cuda.Event()), host.nbytes
        return _record(self._inbound)

    def copy_out(self, device: Array, host: np.ndarray, after: Event) -> Event:
        if after is not None:
            self._outbound.wait_event(after)
        for offset, nbytes in _copies(host):
            (device.data + offset).copy_to_host_async(
                host.ctypes.data + offset, nbytes, self._outbound
            )
        return _record(self._outbound)

    def checksums(self, copies: Sequence[tuple[np.ndarray, Array]], after: Event) -> list[int]:
        with self._compiling:
            launch = kernel(_CHECKSUMS, "checksum_terms")
        # The host's bytes have been copied, so the kernel can write its results over them.
        terms = [host.view(np.uint32)[:_MOST_TERMS] for host, _ in copies]
        self._checks.wait_event(after)
        with self._checks:
            for own, (_, device) in zip(terms, copies, strict=True):
                launch(len(own), _CHECKSUM_THREADS, device, len(device) // 4, self.address(own))
        self.wait(_record(self._checks))
        return [int(~np.bitwise_xor.reduce(own)) for own in terms]

    def mark(self) -> Event:
        return _record(self._kernels)

    def hold_kernels(self, until: Event) -> None:
        if until is not None:
            self._kernels.wait_event(until)

    def wait(self, event: Event) -> None:
        if event is not None:
            event.synchronize()

    def close(self) -> None:
        for stream in (self._inbound, self._checks, self._kernels, self._outbound):
            stream.synchronize()
        cupy.get_default_memory_pool().free_all_blocks(self._kernels)
        while self._allocations:
            _runtime.free(self._allocations.pop())
        while self._on_host:
            host, pinned = self._on_host[-1]
            if pinned:
                _runtime.hostUnregister(host.ctypes.data)
            _pageable.pop(host.ctypes.data, None)
            self._on_host.pop()


def _pin(host: np.ndarray) -> int:
    """Pin as much of a buffer's start as the system allows, and return how many bytes that is.

    WSL2, for one, allows about 1 GB in all. Copies of the rest are slower, but just as right.
    """
    nbytes = host.nbytes
    while nbytes:
        try:
            _runtime.hostRegister(host.ctypes.data, nbytes, 0)
            break
        except _runtime.CUDARuntimeError:
            nbytes = nbytes // 2 // _LEAST_PINNED * _LEAST_PINNED
    return nbytes


def _pinned_bytes(host: np.ndarray) -> int:
    """How many bytes, at the start of a view of one of our buffers, are pinned."""
    for buffer, pageable in list(_pageable.items()):
        if buffer <= host.ctypes.data < pageable.stop:
            return min(max(0, pageable.start - host.ctypes.data), host.nbytes)
    return host.nbytes


def _copies(host: np.ndarray) -> list[tuple[int, int]]:
    """The offset and size of each copy that a buffer takes.

    CUDA refuses a copy that runs past the end of what is pinned, so that splits it in two.
    """
    pinned = _pinned_bytes(host)
    if pinned in (0, host.nbytes):
        return [(0, host.nbytes)]
    return [(0, pinned), (pinned, host.nbytes - pinned)]


def _record(stream: Any) -> Event:
    # A blocking event lets a waiting thread sleep; spinning would take a core from the readers.
    return stream.record(cupy.cuda.Event(block=True, disable_timing=True))


def free_memory() -> int:
    return _runtime.memGetInfo()[0]


def card() -> str:
    """The UUID of the card or, under MIG, of the slice: all of a card's slices have one PCI id."""
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    device, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
    driver.cuDeviceGet(ctypes.byref(device), _runtime.getDevice())
    driver.cuDeviceGetUuid_v2(uuid, device)  # CuPy has only version 1, which names the whole card
    return uuid.raw.hex()


def shares_ram() -> bool:
    """Whether the card has no memory of its own, as in a Jetson or a DGX Spark."""
    return bool(_runtime.getDeviceProperties(_runtime.getDevice())["integrated"])


def has_rmm_pool() -> bool:
    """Whether RMM keeps some of the card's memory for itself, as under `--rmm-pool-size`."""
    resources = sys.modules.get("rmm.mr")
    if resources is None:
        return False
    pools = (
        resources.PoolMemoryResource,
        resources.ArenaMemoryResource,
        resources.CudaAsyncMemoryResource,
    )
    resource = resources.get_current_device_resource()
    while not isinstance(resource, pools) and hasattr(resource, "upstream_mr"):
        resource = resource.upstream_mr
    return isinstance(resource, pools)


@cache
def kernel(file: Path, name: str, **macros: str) -> Callable[..., None]:
    """`launch(blocks, threads, *arguments)` for a kernel. Python's ints pass as `long long`."""
    function = _module(file, tuple(macros.items())).get_function(name)

    def launch(blocks: int | tuple[int, int], threads: int, *arguments: Any) -> None:
        function(blocks if isinstance(blocks, tuple) else (blocks,), (threads,), arguments)

    return launch


@cache
def _module(file: Path, macros: tuple[tuple[str, str], ...]) -> Any:
    defines = "".join(f"#define {name} {value}\n" for name, value in macros)
    # CuPy keys its disk cache on the text that it is given, so our headers must be part of it.
    source = re.sub(
        r'#include "(.+)"',
        lambda include: (file.parent / include[1]).read_text("utf-8"),
        file.read_text("utf-8"),
    )
    return cupy.RawModule(code=defines + source, options=("--std=c++17",))
