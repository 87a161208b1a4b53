"""The executor: it runs a job's stages as Dask tasks, within each worker's budget.

A task is tied to one worker that has been checked. If that worker is lost, the task is dealt again.
"""

import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future as Fetch
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import cloudpickle
import dask.config
from distributed import CancelledError, Client, Future, KilledWorker

from ...chunked import OutcoreError
from ..exchange import NcclFailed, Rendezvous, WorkerLost
from ..memory import Stage
from ..monitor import Meter, Progress, StageLabel, Timeline, is_wanted
from ._lease import leased
from ._stack_samples import guard_stack_samples
from ._survey import budget_for
from ._task import Task
from ._worker import end_job
from ._worker_pool import POLL_SECONDS, WorkerPool, lost_scheduler

T = TypeVar("T")
Work = Callable[..., T]
MOST_LOSSES = 5  # with no progress between them: by then the work itself must be the killer
_STOPPING_SECONDS = 10


@dataclass(eq=False)
class _RunningTask:
    """A task that has been submitted, and the fetch of its outcome."""

    unit: int
    address: str
    future: Future
    fetch: Fetch[Any]


class Executor:
    """Runs one job's stages on a pool of workers, from the client."""

    def __init__(
        self,
        client: Client,
        flow: str,
        timeline: Timeline,
        *,
        device: str,
        workers: int | None,
        memory: int | None,
        gpu_memory: int | None,
        notice: Callable[[str], None],
        subscriber: Callable[[Progress], None] | None,
    ) -> None:
        guard_stack_samples()  # this process may hold the scheduler
        self.client, self.job, self._serial = client, timeline.job, count()
        self._timeline = timeline
        self._reports, self._stages = subscriber is not None or is_wanted(), count()
        self._in_flight: set[_RunningTask] = set()
        self._finished: list[Future] = []  # that Dask has yet to be told to forget
        self._events: SimpleQueue[_RunningTask | dict[str, Any]] = SimpleQueue()  # or a report
        self._meter = Meter(client, self.job, flow, subscriber, self._events.put)
        self._polled = time.monotonic()
        self.units = self.exchanged = self.exchanged_by_nccl = 0
        self._notice, self._nccl_failures = notice, dict[tuple[str, ...], str]()

        self.pool = WorkerPool(client, device != "cpu", workers, notice)
        surveys = list(self.pool.members.values())
        if workers and workers > len(surveys):
            notice(f"--workers {workers} is more than the cluster has; using {len(surveys)}.")
        self.budget = self.pool.budget = budget_for(surveys, device, memory, gpu_memory, notice)

    def run(
        self,
        stage: Stage,
        units: Sequence[Work[T]],
        done: Mapping[int, T] | None = None,
        record: Callable[[int, T], None] = lambda unit, value: None,
    ) -> list[T]:
        """Run each unit that is not `done`, and return all the units' values in order.

        A unit is called with the workspace. Each worker has one unit at a time, and `record` is
        called as each finishes.
        """
        results, losses = dict(done or {}), Counter[int]()
        waiting = deque(unit for unit in range(len(units)) if unit not in results)

        def deal() -> None:
            if waiting and not self.pool.members:
                self.pool.wait_for_worker()
            busy = {running.address for running in self._in_flight}
            for address in [each for each in self.pool.members if each not in busy]:
                if waiting:
                    self._launch(stage, units[waiting[0]], waiting.popleft(), address)

        with self._running(stage, len(units), results):
            deal()
            while self._in_flight:
                running = self._next(add_new=bool(waiting))
                if running is None:
                    deal()
                    continue
                try:
                    value = results[running.unit] = self._value(running)
                except WorkerLost:
                    losses[running.unit] += 1
                    check_losses(stage, losses[running.unit])
                    waiting.appendleft(running.unit)
                    deal()
                    continue
                deal()
                record(running.unit, value)
                self._meter.finish(running.unit)
        return [results[unit] for unit in range(len(units))]

    def run_together(self, stage: Stage, work: Work[T]) -> T:
        """Run `work` at once on `stage.units` workers, with `workspace.peers` set.

        Returns the first one's value. Raises `WorkerLost` if any is lost.
        """
        if len(self.pool.members) < stage.units:
            raise WorkerLost
        addresses, values = tuple(self.pool.members)[: stage.units], {}
        failure = self._nccl_failures.get(addresses)
        nccl = not failure and bool(dask.config.get("outcore.nccl", True))
        rendezvous = Rendezvous(uuid.uuid4().hex, addresses, nccl) if len(addresses) > 1 else None
        lease = leased(self.client, self.job, addresses) if rendezvous else nullcontext()
        with lease, self._running(stage, len(addresses), ()):
            for unit, address in enumerate(addresses):
                self._launch(stage, work, unit, address, rendezvous)
            while self._in_flight:
                if running := self._next(add_new=False):
                    try:
                        values[running.unit] = self._value(running)
                    except NcclFailed as error:
                        self._nccl_failures[addresses] = str(error)
                        raise
            for unit in values:
                self._meter.finish(unit)
        if failure:  # only now is it clear that no lost worker was the cause
            self._notice(f"NCCL failed ({failure}), so the vectors went by Dask.")
        return values[0]

    def end(self, job: str) -> None:
        """Stop a job's tasks and free its memory: this one's, or a dead one's."""
        self._forget_finished()
        with suppress(OutcoreError):  # the scheduler is gone
            if self.client.status == "running":
                members = list(self.pool.members)
                self.pool.ask(members, end_job, job, patience=_STOPPING_SECONDS)

    @contextmanager
    def _running(self, stage: Stage, units: int, done: Collection[int]) -> Iterator[None]:
        self._label = StageLabel(self.job, stage.name, next(self._stages), units, len(done))
        try:
            with self._timeline.stage(stage.name):
                self._meter.begin(self._label, done)
                yield
        finally:
            for running in list(self._in_flight):
                self._release(running)

    def _launch(
        self,
        stage: Stage,
        work: Work[Any],
        unit: int,
        address: str,
        rendezvous: Rendezvous | None = None,
    ) -> None:
        plugin_id = self.pool.members[address].plugin_id
        task = Task(
            self._label, unit, stage.buffers, self.budget, plugin_id, self._reports, rendezvous
        )
        # As bytes, so that the scheduler needs no outcore, and Dask keeps nothing that it caches.
        pickled = cloudpickle.dumps(task), cloudpickle.dumps(work)  # it may hold the user's lambdas
        # The dashboard groups tasks by the words before the first number.
        key = f"{stage.name.replace(' ', '-')}-{next(self._serial)}-{self.job}"
        if self.client.status != "running":
            raise lost_scheduler()
        future = self.client.submit(
            lambda: pickle.loads(pickled[0])(pickled[1]), key=key, workers=[address]
        )
        self._forget_finished()
        running = _RunningTask(unit, address, future, self.pool.submit(_fetch(future)))
        self._in_flight.add(running)
        running.fetch.add_done_callback(lambda _: self._events.put(running))

    def _next(self, add_new: bool) -> _RunningTask | None:
        """Wait briefly for a task that has ended or lost its worker. None if there is none yet."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            self.pool.refresh(add_new)
            self._polled = time.monotonic()
        for running in self._in_flight:
            if running.address not in self.pool.members:
                return running
        with suppress(Empty):
            if isinstance(event := self._events.get(timeout=POLL_SECONDS), dict):
                self._meter.receive(event)
            elif event in self._in_flight:
                return event
        return None

    def _value(self, running: _RunningTask) -> Any:
        """The task's value. Raises its error, or `WorkerLost` if it must be run again."""
        try:
            if not running.fetch.done():
                raise WorkerLost(running.address, "it left the cluster")
            outcome = running.fetch.result()
            self._timeline.add(outcome.usage)
            value = outcome.unwrap()
        except KilledWorker:
            self.pool.remove(running.address, "it died")
            raise WorkerLost from None
        except CancelledError:
            raise lost_scheduler() from None
        except WorkerLost as lost:
            if not isinstance(lost, NcclFailed):
                self.pool.remove(*lost.args)
            raise
        finally:
            self._release(running)
        self.units += 1
        self.exchanged += outcome.received[0]
        self.exchanged_by_nccl += outcome.received[1]
        return value

    def _release(self, running: _RunningTask) -> None:
        """Have Dask forget the task. One that is still running stops when it sees that."""
        self._in_flight.discard(running)
        if running.fetch.done():
            self._finished.append(running.future)
        else:
            running.future.release()

    def _forget_finished(self) -> None:
        """Dask pauses for 10 ms after each message, so these go behind the next task's."""
        while self._finished:
            self._finished.pop().release()


async def _fetch(future: Future) -> Any:
    return await future


def check_losses(stage: Stage, losses: int) -> None:
    """Raise if a unit has lost so many workers that it must be what kills them."""
    if losses >= MOST_LOSSES:
        raise OutcoreError(
            f"{losses} workers were lost in turn during one unit of {stage.name}. See their logs; "
            "if they ran out of memory, lower --memory."
        )
