"""What runs on a Dask worker: the plugin that owns its workspace, and the wrapper of every task."""

import asyncio
import ctypes
import pickle
import threading
import time
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import pyarrow as pa
from distributed import Worker, WorkerPlugin, get_worker

from ..chunked import OutcoreError, OutputError
from ._budget import Budget, Buffers
from ._cache import Cache
from ._exchange import HANDLER, Mailbox, Peers
from ._workspace import Cancelled, Workspace

T = TypeVar("T")
TOPIC = "outcore-progress"
_REPORT_SECONDS = 0.2
_SMALL_BUDGET = 512 << 20  # PyArrow's usual allocator is quicker, but keeps tens of MiB to itself


class Plugin(WorkerPlugin):
    """Holds one workspace at a time, so that jobs that share a worker cannot add up their budgets.

    When another stage or job takes the worker, the workspace is dropped, and the next task that
    needs it builds it again. The cache stays for as long as each stage has room beside it.
    """

    name = "outcore"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        self.lock = threading.Lock()
        self.ended: deque[str] = deque(maxlen=1000)
        self.owner: tuple[str, str, Buffers] | None = None
        self.mailbox = Mailbox()
        self._space: Workspace | None = None
        self._cache: Cache | None = None
        self._arrow_pool: pa.MemoryPool | None = None  # the process's own, while it is set aside
        worker.handlers[HANDLER] = self.mailbox.collect

    @property
    def held(self) -> list[Buffers]:
        """All that a new job could have dropped."""
        stage, cache = self.owner and self.owner[2], getattr(self._cache, "buffers", None)
        return [stage] if stage and stage.kept else [each for each in (stage, cache) if each]

    def check(self, job: str) -> None:
        if job in self.ended:
            raise Cancelled

    def workspace(self, job: str, stage: str, buffers: Buffers, budget: Budget) -> Workspace:
        self.check(job)
        if self._space is None or self.owner != (job, stage, buffers):
            self.drop()
            if self._cache and not buffers.kept:
                self._cache.lend(0)
            if self._cache and not self._cache.may_stay(buffers, budget):
                self._drop_cache()
            if buffers.kept and not self._cache:
                self._cache = Cache(buffers)
            if budget.memory < _SMALL_BUDGET:
                self._arrow_pool = pa.default_memory_pool()
                pa.set_memory_pool(pa.system_memory_pool())
            self._space = Workspace(buffers, partial(self.check, job), buffers.kept and self._cache)
            self.owner = job, stage, buffers
        return self._space

    def drop(self) -> None:
        space, self._space, self.owner = self._space, None, None
        if space:
            space.close()
        if self._arrow_pool is not None:
            pa.set_memory_pool(self._arrow_pool)
            self._arrow_pool = None
        if space:
            _return_freed_memory()
        if self._cache and not (self._cache.lasting and self._cache.filled):
            self._drop_cache()

    def _drop_cache(self) -> None:
        cache, self._cache = self._cache, None
        if cache:
            cache.close()

    def end(self, job: str) -> None:
        """Stop the job's running task, wait for it, and free its memory."""
        self.ended.append(job)
        self.mailbox.posts.pop(job, None)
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
        if not self.owner:
            self._drop_cache()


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


@dataclass(frozen=True)
class Task:
    """`work(workspace)`, alone on its worker."""

    job: str
    stage: str
    unit: int
    buffers: Buffers
    budget: Budget
    work: bytes  # pickled: Dask keeps a task after it has run, and with it all that it has cached
    peers: tuple[str, ...] = ()  # the workers, this one among them, whose tasks run together

    def __call__(self) -> Outcome[Any]:
        worker = get_worker()
        plugin = plugin_of(worker)
        with plugin.lock:
            try:
                return self._run(worker, plugin)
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

    def _run(self, worker: Worker, plugin: Plugin) -> Outcome[Any]:
        space = plugin.workspace(self.job, self.stage, self.buffers, self.budget)
        if self.peers:
            check = partial(plugin.check, self.job)
            space.peers = Peers(worker, plugin.mailbox, self.job, self.peers, check)
        last = time.monotonic()

        def report(fraction: float, note: str) -> None:
            nonlocal last
            if time.monotonic() - last > _REPORT_SECONDS:
                last = time.monotonic()
                worker.log_event(TOPIC, (self.job, self.stage, self.unit, fraction, note))

        space.report = report
        with space.backend.active():
            value = pickle.loads(self.work)(space)
            space.pipeline.drain()
        return Outcome(value, peak=(space.peak, self.buffers.gpu_bytes))


def disk_error(error: OSError) -> OutputError:
    where = f"{error.filename}: " if error.filename else ""
    return OutputError(f"{where}{error.strerror or error}. Check the disk and its permissions.")
