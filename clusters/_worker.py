"""What runs on a Dask worker: the plugin that owns its workspace, and the wrapper of every task."""

import asyncio
import ctypes
import pickle
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pyarrow as pa
from distributed import Worker, WorkerPlugin, get_worker

from ..chunked import OutcoreError, OutputError
from ._budget import Buffers
from ._workspace import Cancelled, Workspace

T = TypeVar("T")
TOPIC = "outcore-progress"
_REPORT_SECONDS = 0.2


class Plugin(WorkerPlugin):
    """Holds one workspace at a time, so that jobs that share a worker cannot add up their budgets.

    The workspace is a cache: when another stage or job takes the worker, it is dropped, and the
    next task that needs it builds it again.
    """

    name = "outcore"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        self.lock = threading.Lock()
        self.ended: deque[str] = deque(maxlen=1000)
        self.owner: tuple[str, str, Buffers] | None = None
        self._space: Workspace | None = None

    def workspace(self, job: str, stage: str, buffers: Buffers) -> Workspace:
        def check() -> None:
            if job in self.ended:
                raise Cancelled

        check()
        if self._space is None or self.owner != (job, stage, buffers):
            self.drop()
            self._space, self.owner = Workspace(buffers, check), (job, stage, buffers)
        return self._space

    def drop(self) -> None:
        space, self._space, self.owner = self._space, None, None
        if space:
            space.close()
            _return_freed_memory()

    def end(self, job: str) -> None:
        """Stop the job's running task, wait for it, and free its memory."""
        self.ended.append(job)
        while not self.lock.acquire(timeout=0.05):
            if (owner := self.owner) and owner[0] != job:
                return
        try:
            if self.owner and self.owner[0] == job:
                self.drop()
        finally:
            self.lock.release()

    async def teardown(self, worker: Worker) -> None:
        if self.owner:
            await asyncio.to_thread(self.end, self.owner[0])


def _return_freed_memory() -> None:
    """Allocators keep what one stage freed, and it would count against the next stage's budget."""
    pa.default_memory_pool().release_unused()
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    except OSError:  # only glibc has it, or needs it
        return


def plugin_of(worker: Worker) -> Plugin:
    plugin = worker.plugins[Plugin.name]
    assert isinstance(plugin, Plugin)
    return plugin


async def end_job(job: str, dask_worker: Worker) -> None:
    await asyncio.to_thread(plugin_of(dask_worker).end, job)


class Outcome(Generic[T]):
    """A task's value, or a user's error: if that were raised, Dask would log a traceback."""

    def __init__(
        self, value: T | None = None, error: Exception | None = None, peak: tuple[int, int] = (0, 0)
    ) -> None:
        self.value, self.error = value, error
        self.peak = peak  # bytes held on the host and on the GPU

    def unwrap(self) -> T:
        if self.error:
            raise self.error
        return self.value  # pyright: ignore[reportReturnType]

    def __sizeof__(self) -> int:
        return getattr(self.value, "nbytes", 64)


@dataclass(frozen=True)
class Task:
    """`work(workspace, *values of earlier tasks)`, alone on its worker."""

    job: str
    stage: str
    unit: int
    buffers: Buffers
    work: bytes  # pickled: Dask keeps a task after it has run, and with it all that it has cached

    def __call__(self, *inputs: Outcome[Any]) -> Outcome[Any]:
        worker = get_worker()
        plugin = plugin_of(worker)
        with plugin.lock:
            try:
                return self._run(worker, plugin, [each.unwrap() for each in inputs])
            except (OutcoreError, Cancelled) as error:
                failure = error.with_traceback(None)
            except OSError as error:
                failure = disk_error(error)
            except BaseException:
                plugin.drop()
                raise
            plugin.drop()  # its threads may still be at work
            failure.__context__ = None
            return Outcome(error=failure)

    def _run(self, worker: Worker, plugin: Plugin, inputs: list[Any]) -> Outcome[Any]:
        space = plugin.workspace(self.job, self.stage, self.buffers)
        last = time.monotonic()

        def report(fraction: float, note: str) -> None:
            nonlocal last
            if time.monotonic() - last > _REPORT_SECONDS:
                last = time.monotonic()
                worker.log_event(TOPIC, (self.job, self.stage, self.unit, fraction, note))

        space.report = report
        with space.backend.active():
            value = pickle.loads(self.work)(space, *inputs)
            space.pipeline.drain()
        return Outcome(value, peak=(space.peak, self.buffers.gpu_bytes))


def disk_error(error: OSError) -> OutputError:
    where = f"{error.filename}: " if error.filename else ""
    return OutputError(f"{where}{error.strerror or error}. Check the disk and its permissions.")
