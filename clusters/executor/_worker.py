"""The plugin that owns a Dask worker's workspace, cache and mailbox."""

import asyncio
import threading
import time
import uuid
from collections import deque
from contextlib import ExitStack
from functools import partial
from typing import Any

from distributed import Worker, WorkerPlugin
from tornado.ioloop import PeriodicCallback

from ..device import Cache, PinnedRings
from ..exchange import HANDLER, Mailbox
from ..memory import NCCL_HOST_BYTES, Budget, Buffers, allocators_for, return_freed_memory
from ._stack_samples import guard_stack_samples
from ._workspace import Cancelled, Workspace

_IDLE_SECONDS = 5  # after which a workspace is taken for that of a job that was killed


class WorkspacePlugin(WorkerPlugin):
    """Holds one workspace at a time, so that jobs that share a worker cannot add up their budgets.

    When another stage or job takes the worker, the workspace is dropped, and the next task that
    needs it builds it again. The cache stays for as long as each stage has room beside it.
    So do a GPU's pinned rings, until the worker has been idle for a few seconds.
    """

    name = "outcore"

    def setup(self, worker: Worker) -> None:
        guard_stack_samples()
        self.lock = threading.Lock()
        self.ended: deque[str] = deque(maxlen=100)
        self.owner: tuple[str, str, Buffers] | None = None
        self.mailbox = Mailbox(worker)
        self.plugin_id = uuid.uuid4().hex  # a worker that is restarted may keep its address
        self.running: Any = None  # Dask's record of the task that has the lock
        self.used = time.monotonic()
        self._space: Workspace | None = None
        self._cache: Cache | None = None
        self._rings = PinnedRings()
        self._allocators = ExitStack()  # puts back the process's own settings
        worker.handlers[HANDLER] = self.mailbox.collect
        self._tidying = PeriodicCallback(self._tidy, 1000 * _IDLE_SECONDS / 2)
        self._tidying.start()

    @property
    def held(self) -> list[Buffers]:
        """The buffers held now, which a new job may count as free."""
        stage, cache = self.owner and self.owner[2], getattr(self._cache, "buffers", None)
        if stage and stage.kept:
            cache = None  # the stage counts it
        spare_rings = Buffers(loose=self._spare_ring_bytes(stage))
        return [each for each in (stage, cache, spare_rings) if each and each != Buffers()]

    def _spare_ring_bytes(self, stage: Buffers | None) -> int:
        used = stage.ring_bytes if stage and stage.device == "gpu" else 0
        return max(0, self._rings.nbytes - used)

    def check(self, job: str) -> None:
        """Raise `Cancelled` if the job has ended, or its running task was cancelled.

        Dask cancels the tasks of a client that has gone, but cannot stop them.
        """
        if job in self.ended or getattr(self.running, "state", None) == "cancelled":
            raise Cancelled

    def workspace(self, job: str, stage: str, buffers: Buffers, budget: Budget) -> Workspace:
        self.check(job)
        if self._space is None or self.owner != (job, stage, buffers):
            self.drop()
            if self._cache and not self._cache.may_stay(buffers, budget):
                self._drop_cache()
            beside = self._cache.buffers.host_bytes if self._cache and not buffers.kept else 0
            beside += NCCL_HOST_BYTES if self.mailbox.communicator and not buffers.nccl else 0
            if self._spare_ring_bytes(buffers) > budget.spare_on_host(buffers) - beside:
                self._rings.close()
            # The rings first, in case that not all can be pinned.
            rings = self._rings.lend(buffers.ring_bytes) if buffers.device == "gpu" else None
            if buffers.kept and not self._cache:
                self._cache = Cache(buffers)
            self._allocators.enter_context(allocators_for(budget))
            cache = self._cache if buffers.kept else None
            self._space = Workspace(buffers, partial(self.check, job), cache, rings)
            self.owner = job, stage, buffers
        return self._space

    def drop(self) -> None:
        space, self._space, self.owner = self._space, None, None
        if space:
            space.close()
        self._allocators.close()
        if space:
            return_freed_memory()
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
                    self._rings.close()
                finally:
                    self.lock.release()

        if (self.owner or self._rings.nbytes) and time.monotonic() - self.used > _IDLE_SECONDS:
            await asyncio.to_thread(drop_if_idle)

    async def teardown(self, worker: Worker) -> None:
        self._tidying.stop()
        if self.owner:
            await asyncio.to_thread(self.end, self.owner[0])
        if not self.owner:
            self._drop_cache()
            self._rings.close()
            self.mailbox.unlink()  # here: as Python exits, no thread can start


async def plugin_of(worker: Worker) -> WorkspacePlugin:
    """The worker's plugin, which is added on first use.

    It is not registered with the scheduler, which would force it on workers that lack outcore.
    """
    if WorkspacePlugin.name not in worker.plugins:
        await worker.plugin_add(WorkspacePlugin(), WorkspacePlugin.name)
    plugin = worker.plugins[WorkspacePlugin.name]
    assert isinstance(plugin, WorkspacePlugin)
    return plugin


async def end_job(job: str, dask_worker: Worker) -> None:
    await asyncio.to_thread((await plugin_of(dask_worker)).end, job)
