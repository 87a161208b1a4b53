"""The wrapper of every task: its workspace, its reports, and its errors as values."""

import pickle
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from distributed import Worker, get_worker

from ...chunked import OutcoreError
from ...chunked.errors import MemoryTaken, disk_error, first_line
from ..exchange import Peers, Rendezvous, WorkerLost
from ..memory import Budget, Buffers
from ..monitor import TOPIC, StageLabel, Usage
from ._worker import WorkspacePlugin
from ._workspace import Cancelled, Workspace

T = TypeVar("T")
_REPORT_SECONDS = 0.2


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A task's value or its expected error, with what the task used.

    The error is returned because Dask would log a traceback if it were raised.
    """

    value: T | None = None
    error: Exception | None = None
    usage: Usage = field(default_factory=Usage)
    received: tuple[int, int] = 0, 0  # bytes from its peers: in all, and by NCCL

    def unwrap(self) -> T:
        if self.error:
            raise self.error
        return self.value  # pyright: ignore[reportReturnType]


@dataclass(frozen=True)
class Task:
    """Runs one unit: it calls `work(workspace)` while it holds the worker's lock."""

    label: StageLabel
    unit: int
    buffers: Buffers
    budget: Budget
    plugin_id: str  # a restarted worker has another, and refuses the task
    reports: bool  # whether anybody would read them
    rendezvous: Rendezvous | None = None

    def __call__(self, work: bytes) -> Outcome[Any]:
        worker = get_worker()
        plugin = worker.plugins.get(WorkspacePlugin.name)
        if not isinstance(plugin, WorkspacePlugin) or plugin.plugin_id != self.plugin_id:
            return Outcome(error=WorkerLost(worker.address, "it was restarted", False))
        with plugin.lock:
            plugin.running = worker.state.tasks.get(worker.get_current_task())
            try:
                return self._run(worker, plugin, work)
            except (OutcoreError, WorkerLost) as error:
                failure = error.with_traceback(None)
            except Cancelled:  # if anybody is still waiting for it
                failure = WorkerLost(worker.address, "it is closing")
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

    def _abandon(self, plugin: WorkspacePlugin) -> None:
        if self.rendezvous:
            plugin.mailbox.unlink()  # first, or the device would never finish its queue
            plugin.mailbox.posts.clear()
        plugin.drop()  # its threads may still be at work

    def _run(self, worker: Worker, plugin: WorkspacePlugin, work: bytes) -> Outcome[Any]:
        job, last = self.label.job, time.monotonic()
        if plugin.mailbox.communicator and not self._has_room_for_nccl(plugin):
            plugin.mailbox.unlink()
        space = plugin.workspace(job, self.label.stage, self.buffers, self.budget)
        space.gauges.restart()
        check = partial(plugin.check, job)
        space.peers = self.rendezvous and Peers(
            worker, plugin.mailbox, self.rendezvous, check, space.gauges
        )

        def report(fraction: float, note: str, final: bool = False) -> None:
            nonlocal last
            if self.reports and (final or time.monotonic() - last > _REPORT_SECONDS):
                last = time.monotonic()
                fraction = 1.0 if final else min(float(fraction), 0.999)
                own = {"unit": self.unit, "fraction": fraction, "note": note}
                own |= self._tiers(space) | space.gauges.reading(space.backend.link_rate)
                worker.log_event(TOPIC, {**vars(self.label), **own, "worker": worker.address})

        space.report = report
        with space.backend.active():
            value = pickle.loads(work)(space)
            space.pipeline.drain()
        usage = space.usage()
        report(1, "", final=True)
        peers = space.peers
        received = (peers.received, peers.received_by_nccl) if peers else (0, 0)
        return Outcome(value, None, usage, received)

    def _has_room_for_nccl(self, plugin: WorkspacePlugin) -> bool:
        """Whether an earlier stage's communicator fits beside this stage and any cache."""
        if self.buffers.nccl:
            return True
        held = [self.buffers, Buffers("gpu", nccl=True)]
        if not self.buffers.kept:
            held += [Buffers(each.device, kept=each.kept) for each in plugin.held]
        fits_host = sum(each.host_bytes for each in held) <= self.budget.host_room
        fits_gpu = sum(each.gpu_bytes for each in held) <= self.budget.device_room
        return fits_host and (fits_gpu or self.budget.device == "cpu")

    def _tiers(self, space: Workspace) -> dict[str, tuple[int, int, int]]:
        """On the GPU and on the host: the bytes that stay, the other bytes, and the budget."""
        kept, gpu_bytes = self.buffers.kept, self.buffers.gpu_bytes
        on_gpu = kept.on_device if kept and gpu_bytes else 0
        on_host = kept.on_device + kept.pinned - on_gpu if kept else 0
        return {
            "gpu": (on_gpu, gpu_bytes - on_gpu, self.budget.gpu_memory or 0),
            "host": (on_host, space.peak - on_host, self.budget.memory),
        }
