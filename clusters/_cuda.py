"""The GPU back end, and the launching of our `.cu` kernels. Importing this imports CuPy."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cupy  # pyright: ignore[reportMissingImports]
import numpy as np

from ..chunked._errors import MemoryTaken
from ..chunked._showing import show_size
from ._backend import Array, Event, pages

_runtime = cupy.cuda.runtime
_TIMED_BYTES = 1 << 20  # a shorter copy shows the link's latency, not its rate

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
    """Memory comes straight from CUDA, so a budget does not rest on any library's pool."""

    shares_memory = False
    xp = cupy

    def __init__(self) -> None:
        self._inbound, self._kernels, self._outbound = (
            cupy.cuda.Stream(non_blocking=True) for _ in range(3)
        )
        self._allocations: list[int] = []
        self._pinned: list[np.ndarray] = []
        self._timed: tuple[Any, Any, int] | None = None  # a copy's start, its end and its bytes
        self._link_rate = 0.0

    @property
    def link_rate(self) -> float:
        if self._timed and self._timed[1].done:
            (start, end, nbytes), self._timed = self._timed, None
            self._link_rate = 1000 * nbytes / max(cupy.cuda.get_elapsed_time(start, end), 1e-3)
        return self._link_rate

    def is_idle(self) -> bool:
        return self._kernels.done and self._outbound.done  # the kernels wait for each copy in

    def address(self, array: Array) -> int:
        if isinstance(array, np.ndarray):  # kernels read pinned memory across the link
            return _runtime.pointerGetAttributes(array.ctypes.data).devicePointer
        return array.data.ptr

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
        # Touching pages from many threads and then registering them is ten times quicker than
        # asking CUDA for pinned memory.
        host = pages(max(1, nbytes), dense=True)
        with ThreadPoolExecutor(min(16, 1 + (nbytes >> 24))) as threads:
            list(threads.map(lambda part: part[::4096].fill(0), np.array_split(host, 16)))
        try:
            _runtime.hostRegister(host.ctypes.data, host.nbytes, 0)
        except _runtime.CUDARuntimeError as error:
            raise MemoryTaken(
                f"{show_size(nbytes)} of memory cannot be pinned ({error}). Lower --memory."
            ) from None
        self._pinned.append(host)
        return host[:nbytes]

    @contextmanager
    def active(self) -> Iterator[None]:
        # Importing cuDF hands CuPy's allocations to RMM, which may keep a pool that no plan knows.
        with self._kernels, cupy.cuda.using_allocator(cupy.get_default_memory_pool().malloc):
            yield

    def upload(self, host: np.ndarray, device: Array, after: Event) -> Event:
        if after is not None:
            self._inbound.wait_event(after)
        # One copy is timed each time that the rate is asked for.
        start = (
            self._inbound.record(cupy.cuda.Event())
            if not self._timed and host.nbytes >= _TIMED_BYTES
            else None
        )
        device.data.copy_from_host_async(host.ctypes.data, host.nbytes, self._inbound)
        if start:
            self._timed = start, self._inbound.record(cupy.cuda.Event()), host.nbytes
        copied = _record(self._inbound)
        self._kernels.wait_event(copied)
        return copied

    def download(self, device: Array, host: np.ndarray) -> Event:
        self._outbound.wait_event(self.mark())
        device.data.copy_to_host_async(host.ctypes.data, host.nbytes, self._outbound)
        return _record(self._outbound)

    def mark(self) -> Event:
        return _record(self._kernels)

    def hold_kernels(self, until: Event) -> None:
        if until is not None:
            self._kernels.wait_event(until)

    def wait(self, event: Event) -> None:
        if event is not None:
            event.synchronize()

    def close(self) -> None:
        for stream in (self._inbound, self._kernels, self._outbound):
            stream.synchronize()
        cupy.get_default_memory_pool().free_all_blocks(self._kernels)
        while self._allocations:
            _runtime.free(self._allocations.pop())
        while self._pinned:
            _runtime.hostUnregister(self._pinned[-1].ctypes.data)
            self._pinned.pop()


def _record(stream: Any) -> Event:
    # A blocking event lets a waiting thread sleep; spinning would take a core from the readers.
    return stream.record(cupy.cuda.Event(block=True, disable_timing=True))


def free_memory() -> int:
    return _runtime.memGetInfo()[0]


def card() -> str:
    return cupy.cuda.Device().pci_bus_id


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
