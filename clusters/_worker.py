"""What runs on a Dask worker: the plugin that owns its workspace, and the wrapper of every task."""

import asyncio
import ctypes
import pickle
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import pyarrow as pa
from distributed import Worker, WorkerPlugin, get_worker
from tornado.ioloop import PeriodicCallback

from ..chunked import OutcoreError
from ..chunked._errors import MemoryTaken, disk_error, first_line
from ._budget import Budget, Buffers
from ._cache import Cache
from ._exchange import HANDLER, Lost, Mailbox, Meeting, Peers
from ._progress import TOPIC, Heading
from ._workspace import Cancelled, Workspace

T = TypeVar("T")
_REPORT_SECONDS = 0.2
_IDLE_SECONDS = 5  # after which a workspace is taken for that of a job that was killed
_SMALL_BUDGET = 512 << 20  # PyArrow's usual allocator is quicker, but keeps tens of MiB to itself


class Plugin(WorkerPlugin):
    """Holds one workspace at a time, so that jobs that share a worker cannot add up their budgets.

    When another stage or job takes the worker, the workspace is dropped, and the next task that
    needs it builds it again. The cache stays for as long as each stage has room beside it.
    """

    name = "outcore"

    def setup(self, worker: Worker) -> None:
        self.lock = threading.Lock()
        self.ended: deque[str] = deque(maxlen=100)
        self.owner: tuple[str, str, Buffers] | None = None
        self.mailbox = Mailbox(worker)
        self.life = uuid.uuid4().hex  # a worker that is restarted may keep its address
        self.running: Any = None  # Dask's record of the task that has the lock
        self.used = time.monotonic()
        self._space: Workspace | None = None
        self._cache: Cache | None = None
        self._arrow_pool: pa.MemoryPool | None = None  # the process's own, while it is set aside
        worker.handlers[HANDLER] = self.mailbox.collect
        self._tidying = PeriodicCallback(self._tidy, 1000 * _IDLE_SECONDS / 2)
        self._tidying.start()

    @property
    def held(self) -> list[Buffers]:
        """All that a new job could have dropped."""
        stage, cache = self.owner and self.owner[2], getattr(self._cache, "buffers", None)
        return [stage] if stage and stage.kept else [each for each in (stage, cache) if each]

    def check(self, job: str) -> None:
        """Dask cancels the tasks of a client that has gone, but cannot stop them."""
        if job in self.ended or getattr(self.running, "state", None) == "cancelled":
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
        while not self.lock.acquire(timeout=0.05):
            if (owner := self.owner) and owner[0] != job:
                return
        try:
            if self.owner and self.owner[0] == job:
                self.drop()
        finally:
            self.lock.release()

    async def _tidy(self) -> None:
        def drop_if_idle() -> None:
            if self.lock.acquire(blocking=False):
                try:
                    self.drop()
                finally:
                    self.lock.release()

        if self.owner and time.monotonic() - self.used > _IDLE_SECONDS:
            await asyncio.to_thread(drop_if_idle)

    async def teardown(self, worker: Worker) -> None:
        self._tidying.stop()
        if self.owner:
            await asyncio.to_thread(self.end, self.owner[0])
        if not self.owner:
            self._drop_cache()
            self.mailbox.unlink()  # here: as Python exits, no thread can start


def _return_freed_memory() -> None:
    """Allocators keep what one stage freed, and it would count against the next stage's budget."""
    pa.default_memory_pool().release_unused()
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    except OSError:  # only glibc has it, or needs it
        return


async def plugin_of(worker: Worker) -> Plugin:
    """Not registered with the scheduler, which would force it on workers that lack outcore."""
    if Plugin.name not in worker.plugins:
        await worker.plugin_add(Plugin(), Plugin.name)
    plugin = worker.plugins[Plugin.name]
    assert isinstance(plugin, Plugin)
    return plugin


async def end_job(job: str, dask_worker: Worker) -> None:
    await asyncio.to_thread((await plugin_of(dask_worker)).end, job)


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A task's value, or a user's error: if that were raised, Dask would log a traceback."""

    value: T | None = None
    error: Exception | None = None
    peak: tuple[int, int] = 0, 0  # bytes held on the host and on the GPU
    received: tuple[int, int] = 0, 0  # bytes from its peers: in all, and by NCCL

    def unwrap(self) -> T:
        if self.error:
            raise self.error
        return self.value  # pyright: ignore[reportReturnType]


@dataclass(frozen=True)
class Task:
    """`work(workspace)`, alone on its worker."""

    heading: Heading
    unit: int
    buffers: Buffers
    budget: Budget
    life: str  # of the plugin that it is meant for
    reports: bool  # whether anybody would read them
    meeting: Meeting | None = None

    def __call__(self, work: bytes) -> Outcome[Any]:
        worker = get_worker()
        plugin = worker.plugins.get(Plugin.name)
        if not isinstance(plugin, Plugin) or plugin.life != self.life:
            return Outcome(error=Lost(worker.address, "it was restarted", False))
        with plugin.lock:
            plugin.running = worker.state.tasks.get(worker.get_current_task())
            try:
                return self._run(worker, plugin, work)
            except (OutcoreError, Lost) as error:
                failure = error.with_traceback(None)
            except Cancelled:  # if anybody is still waiting for it
                failure = Lost(worker.address, "it is closing")
            except OSError as error:
                failure = disk_error(error)
            except MemoryError as error:  # CuPy's too
                failure = MemoryTaken(
                    f"the worker at {worker.address} ran out of memory ({first_line(error)}). "
                    "Another process may have taken it: stop that, or lower the budget."
                )
            except BaseException:
                self._abandon(plugin)
                raise
            finally:
                plugin.used = time.monotonic()
            self._abandon(plugin)
            failure.__context__ = None
            return Outcome(error=failure)

    def _abandon(self, plugin: Plugin) -> None:
        if self.meeting:
            plugin.mailbox.unlink()  # first, or the device would never finish its queue
            plugin.mailbox.posts.clear()
        plugin.drop()  # its threads may still be at work

    def _run(self, worker: Worker, plugin: Plugin, work: bytes) -> Outcome[Any]:
        job, began = self.heading.job, time.monotonic()
        space = plugin.workspace(job, self.heading.stage, self.buffers, self.budget)
        space.gauges.restart()
        check, last = partial(plugin.check, job), began
        space.peers = self.meeting and Peers(
            worker, plugin.mailbox, self.meeting, check, space.gauges
        )

        def report(fraction: float, note: str, final: bool = False) -> None:
            nonlocal last
            if self.reports and (final or time.monotonic() - last > _REPORT_SECONDS):
                last, fraction = time.monotonic(), 1.0 if final else min(float(fraction), 0.999)
                own = {
                    "unit": self.unit,
                    "fraction": fraction,
                    "note": note,
                    "seconds": last - began,
                }
                own |= self._tiers(space) | space.gauges.reading(space.backend.link_rate)
                worker.log_event(TOPIC, {**vars(self.heading), **own, "worker": worker.address})

        space.report = report
        with space.backend.active():
            value = pickle.loads(work)(space)
            space.pipeline.drain()
        report(1, "", final=True)
        received = (peers.received, peers.received_by_nccl) if (peers := space.peers) else (0, 0)
        return Outcome(value, None, (space.peak, self.buffers.gpu_bytes), received)

    def _tiers(self, space: Workspace) -> dict[str, tuple[int, int, int]]:
        """On the GPU and on the host: the bytes that stay, the other bytes, and the budget."""
        kept, gpu_bytes = self.buffers.kept, self.buffers.gpu_bytes
        on_gpu = kept.device if kept and gpu_bytes else 0
        on_host = kept.device + kept.pinned - on_gpu if kept else 0
        return {
            "gpu": (on_gpu, gpu_bytes - on_gpu, self.budget.gpu_memory or 0),
            "host": (on_host, space.peak - on_host, self.budget.memory),
        }
