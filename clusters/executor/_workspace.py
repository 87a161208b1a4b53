"""One stage's memory on one worker, allocated once, exactly as its plan says."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

from ..device import Array, Cache, Pipeline, backend_for, view
from ..exchange import Peers
from ..memory import Buffers, Device, aligned
from ..monitor import Gauges, Usage

_SAMPLE_SECONDS = 0.02


class Cancelled(Exception):
    """The client has cancelled the job, or has gone."""


class _Slab:
    """One allocation, handed out in aligned pieces."""

    def __init__(self, memory: Array) -> None:
        self._rest = memory

    def take(self, nbytes: int) -> Array:
        taken, self._rest = self._rest[:nbytes], self._rest[aligned(nbytes) :]
        return taken


class Workspace:
    """A task's arrays, pipeline and back end. The tasks of one stage on a worker reuse it."""

    def __init__(
        self,
        buffers: Buffers,
        check: Callable[[], None] = lambda: None,
        cache: Cache | None = None,
        rings: np.ndarray | None = None,
    ) -> None:
        """`rings` is host memory for the transfer rings, if some is pinned already."""
        self.buffers = buffers
        self.device: Device = buffers.device
        self.backend = backend_for(buffers.device)
        self.resident: dict[Any, Any] = {}  # whatever a task can rebuild, but would rather keep
        self.cache = cache  # where the buffers have a `kept`
        self.peers: Peers | None = None  # where several units run together
        self.gauges = Gauges()
        self.report: Callable[[float, str], None] = lambda fraction, note: None
        self.peak = buffers.host_bytes - buffers.loose  # the slabs, and the most seen beside them
        self._check, self._arrow_before = check, pa.total_allocated_bytes()
        self._process, self._sampled = psutil.Process(), time.monotonic()
        self._resident_before = self._most_resident = self._process.memory_info().rss
        try:
            if rings is None:
                rings = self.backend.allocate_host(buffers.ring_bytes)
            # After the rings: where not all can be pinned, they are.
            self.pinned = self.backend.allocate_host(buffers.pinned)
            device = _Slab(self.backend.allocate(buffers.device_slab))
        except BaseException:
            self.backend.close()
            raise
        self.arrays = {
            array.name: view(device.take(array.nbytes), array.shape, array.dtype)
            for array in buffers.arrays
        }
        host, lanes = _Slab(rings), (buffers.inbound, buffers.outbound)
        self.pipeline = Pipeline(self.backend, *lanes, host.take, device.take, check, self.gauges)

    def progress(self, fraction: float, note: str = "", holding: int = 0) -> None:
        """Say how far the unit has come, and what it holds outside the slabs and PyArrow's pool.

        This is also where a cancelled task stops.
        """
        self._check()
        loose = holding + pa.total_allocated_bytes() - self._arrow_before
        self.peak = max(self.peak, self.buffers.host_bytes - self.buffers.loose + loose)
        if time.monotonic() - self._sampled > _SAMPLE_SECONDS:
            self._sample()
        self.report(fraction, note)

    def usage(self) -> Usage:
        """The stage's peaks on this worker, and the present task's time."""
        self._sample()
        seconds = self.gauges.seconds(self.backend.link_rate)
        return Usage(self.peak, self.buffers.gpu_bytes, self._most_resident, seconds)

    def _sample(self) -> None:
        """Count the process's growth, which shows what codecs and libraries allocate themselves.

        Growth past the plan cannot be told from code that is being loaded or compiled, or from
        others' work in this process. It shows in the resident size alone.
        """
        self._sampled = time.monotonic()
        self._most_resident = max(self._most_resident, self._process.memory_info().rss)
        grown = self._most_resident - self._resident_before
        self.peak = max(self.peak, min(grown, self.buffers.host_bytes))

    def close(self) -> None:
        self.pipeline.close()
        self.backend.close()
        # A traceback may keep this object alive, and the memory must not wait for it.
        self.__dict__.clear()
