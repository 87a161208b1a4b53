"""The client's side of a job: its workers' budget, and the dealing out of its tasks.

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
from ..exchange import Lost, Meeting, NcclFailed
from ..memory import Stage
from ..monitor import Heading, Meter, Progress, is_wanted
from ._lease import leased
from ._survey import budget_for
from ._task import Task
from ._worker import end_job
from ._worker_pool import POLL_SECONDS, Roster, lost_scheduler

T = TypeVar("T")
Work = Callable[..., T]
MOST_LOSSES = 5  # with no progress between them: by then the work itself must be the killer
_STOPPING_SECONDS = 10


@dataclass(eq=False)
class _Flight:
    unit: int
    address: str
    future: Future
    fetch: Fetch[Any]


class Team:
    def __init__(
        self,
        client: Client,
        flow: str,
        *,
        device: str,
        workers: int | None,
        memory: int | None,
        gpu_memory: int | None,
        notice: Callable[[str], None],
        subscriber: Callable[[Progress], None] | None,
    ) -> None:
        self.client, self.job, self._serial = client, uuid.uuid4().hex[:12], count()
        self._reports, self._stages = subscriber is not None or is_wanted(), count()
        self._flying: set[_Flight] = set()
        self._landed: SimpleQueue[_Flight | dict[str, Any]] = SimpleQueue()  # or a report
        self._meter = Meter(client, self.job, flow, subscriber, self._landed.put)
        self._polled = time.monotonic()
        self.peak = 0, 0  # the most that a worker has held on its host and on its GPU
        self.units = self.exchanged = self.exchanged_by_nccl = 0
        self._notice, self._nccl_failures = notice, dict[tuple[str, ...], str]()

        self.roster = Roster(client, device != "cpu", workers, notice)
        surveys = list(self.roster.members.values())
        if workers and workers > len(surveys):
            notice(f"--workers {workers} is more than the cluster has; using {len(surveys)}.")
        self.budget = self.roster.budget = budget_for(surveys, device, memory, gpu_memory, notice)

    def run(
        self,
        stage: Stage,
        units: Sequence[Work[T]],
        done: Mapping[int, T] | None = None,
        record: Callable[[int, T], None] = lambda unit, value: None,
    ) -> list[T]:
        """`unit(workspace)` for each that is not `done`. A worker gets one as it finishes one."""
        results, losses = dict(done or {}), Counter[int]()
        waiting = deque(unit for unit in range(len(units)) if unit not in results)

        def deal() -> None:
            if waiting and not self.roster.members:
                self.roster.await_one()
            busy = {flight.address for flight in self._flying}
            for address in [each for each in self.roster.members if each not in busy]:
                if waiting:
                    self._launch(stage, units[waiting[0]], waiting.popleft(), address)

        with self._running(stage, len(units), results):
            deal()
            while self._flying:
                flight = self._next(recruit=bool(waiting))
                if flight is None:
                    deal()
                    continue
                try:
                    value = results[flight.unit] = self._value(flight)
                except Lost:
                    losses[flight.unit] += 1
                    refuse_killer(stage, losses[flight.unit])
                    waiting.appendleft(flight.unit)
                    deal()
                    continue
                deal()
                record(flight.unit, value)
                self._meter.finish(flight.unit)
        return [results[unit] for unit in range(len(units))]

    def run_together(self, stage: Stage, work: Work[T]) -> T:
        """Run `work` at once on `stage.units` workers, with `workspace.peers` set.

        Returns the first one's value. Raises `Lost` if any is lost.
        """
        if len(self.roster.members) < stage.units:
            raise Lost
        addresses, values = tuple(self.roster.members)[: stage.units], {}
        failure = self._nccl_failures.get(addresses)
        nccl = not failure and bool(dask.config.get("outcore.nccl", True))
        meeting = Meeting(uuid.uuid4().hex, addresses, nccl) if len(addresses) > 1 else None
        lease = leased(self.client, self.job, addresses) if meeting else nullcontext()
        with lease, self._running(stage, len(addresses), ()):
            for unit, address in enumerate(addresses):
                self._launch(stage, work, unit, address, meeting)
            while self._flying:
                if flight := self._next(recruit=False):
                    try:
                        values[flight.unit] = self._value(flight)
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
        with suppress(OutcoreError):  # the scheduler is gone
            if self.client.status == "running":
                members = list(self.roster.members)
                self.roster.ask(members, end_job, job, patience=_STOPPING_SECONDS)

    @contextmanager
    def _running(self, stage: Stage, units: int, done: Collection[int]) -> Iterator[None]:
        self._heading = Heading(self.job, stage.name, next(self._stages), units, len(done))
        try:
            self._meter.begin(self._heading, done)
            yield
        finally:
            for flight in list(self._flying):
                self._ground(flight)

    def _launch(
        self, stage: Stage, work: Work[Any], unit: int, address: str, meeting: Meeting | None = None
    ) -> None:
        life = self.roster.members[address].life
        task = Task(self._heading, unit, stage.buffers, self.budget, life, self._reports, meeting)
        # As bytes, so that the scheduler needs no outcore, and Dask keeps nothing that it caches.
        pickled = cloudpickle.dumps(task), cloudpickle.dumps(work)  # it may hold the user's lambdas
        # The dashboard groups tasks by the words before the first number.
        key = f"{stage.name.replace(' ', '-')}-{next(self._serial)}-{self.job}"
        if self.client.status != "running":
            raise lost_scheduler()
        future = self.client.submit(
            lambda: pickle.loads(pickled[0])(pickled[1]), key=key, workers=[address]
        )
        self._flying.add(flight := _Flight(unit, address, future, self.roster.soon(_fetch(future))))
        flight.fetch.add_done_callback(lambda _: self._landed.put(flight))

    def _next(self, recruit: bool) -> _Flight | None:
        """A task that has ended, or whose worker has gone; or soon, None."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            self.roster.refresh(recruit)
            self._polled = time.monotonic()
        for flight in self._flying:
            if flight.address not in self.roster.members:
                return flight
        with suppress(Empty):
            if isinstance(news := self._landed.get(timeout=POLL_SECONDS), dict):
                self._meter.hear(news)
            elif news in self._flying:
                return news
        return None

    def _value(self, flight: _Flight) -> Any:
        try:
            if not flight.fetch.done():
                raise Lost(flight.address, "it left the cluster")
            outcome = flight.fetch.result()
            self.peak = max(self.peak[0], outcome.peak[0]), max(self.peak[1], outcome.peak[1])
            value = outcome.unwrap()
        except KilledWorker:
            self.roster.strike(flight.address, "it died")
            raise Lost from None
        except CancelledError:
            raise lost_scheduler() from None
        except Lost as lost:
            if not isinstance(lost, NcclFailed):
                self.roster.strike(*lost.args)
            raise
        finally:
            self._ground(flight)
        self.units, self.exchanged = self.units + 1, self.exchanged + outcome.received[0]
        self.exchanged_by_nccl += outcome.received[1]
        return value

    def _ground(self, flight: _Flight) -> None:
        """Dask then forgets the task, and one that is still running stops when it sees that."""
        self._flying.discard(flight)
        flight.future.release()


async def _fetch(future: Future) -> Any:
    return await future


def refuse_killer(stage: Stage, losses: int) -> None:
    if losses >= MOST_LOSSES:
        raise OutcoreError(
            f"{losses} workers were lost in turn during one unit of {stage.name}. See their logs; "
            "if they ran out of memory, lower --memory."
        )
