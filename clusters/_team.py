"""The client's side of a job: its workers, their budget, and the dealing out of its tasks."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import cloudpickle
from distributed import CancelledError, Client, Future, KilledWorker, Lock, as_completed

from ..chunked import InputError, OutcoreError
from ..chunked._errors import first_line
from ._exchange import lost_worker
from ._plan import Stage
from ._progress import Progress
from ._survey import budget_for, survey
from ._worker import TOPIC, Plugin, Task, end_job

T = TypeVar("T")
_WAIT_FOR_WORKERS = 60  # seconds

# A client has one handler for a topic, so its jobs share it.
_teams: WeakKeyDictionary[Client, WeakValueDictionary[str, "Team"]] = WeakKeyDictionary()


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
        self.client, self._flow, self._subscriber = client, flow, subscriber
        self._job, self._serial = uuid.uuid4().hex[:12], count()
        self._futures: WeakValueDictionary[str, Future] = WeakValueDictionary()
        self._meter: _Meter | None = None
        self.peak = 0, 0  # the most that a worker has held on its host and on its GPU
        self.units = 0

        if not client.nthreads():
            notice("waiting for the cluster's first worker.")
            try:
                client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
            except TimeoutError:
                raise InputError("the cluster has no workers. Start some, then retry.") from None
        client.register_plugin(Plugin())
        surveys: Any = client.run(survey, device != "cpu")
        if workers and workers > len(surveys):
            notice(f"--workers {workers} is more than the cluster has; using {len(surveys)}.")
        self._workers = sorted(surveys)[:workers]
        chosen = [surveys[address] for address in self._workers]
        self.budget = budget_for(chosen, device, memory, gpu_memory, notice)
        if subscriber:
            if client not in _teams:
                _teams[client] = WeakValueDictionary()
                client.subscribe_topic(TOPIC, partial(_on_event, _teams[client]))
            _teams[client][self._job] = self

    def run(self, stage: Stage, units: Sequence[Callable[..., T]]) -> list[T]:
        """Run `unit(workspace)` for each unit. A worker gets its next unit as it finishes one."""
        results: dict[int, T] = {}
        waiting = iter(enumerate(units))
        running: dict[Future, tuple[int, int]] = {}
        finished = as_completed(loop=self.client.loop)

        def deal(worker: int) -> None:
            if turn := next(waiting, None):
                future = self._submit(stage, turn[1], turn[0], worker)
                running[future] = turn[0], worker
                finished.add(future)

        with self._tracking(stage, len(units)) as progress:
            for worker in range(len(self._workers)):
                deal(worker)
            for future in finished:
                assert isinstance(future, Future)
                unit, worker = running.pop(future)
                results[unit] = self._value(future)
                deal(worker)
                progress(unit, 1.0, "")
        return [results[unit] for unit in range(len(units))]

    def run_together(self, stage: Stage, units: Sequence[Callable[..., T]]) -> list[T]:
        """Run all the units at once, each on a worker of its own, with `workspace.peers` set."""
        if len(units) == 1:
            return self.run(stage, units)
        peers = tuple(self._workers[: len(units)])
        with self._lease(), self._tracking(stage, len(units)) as progress:
            futures = [self._submit(stage, work, n, n, peers) for n, work in enumerate(units)]
            finished: SimpleQueue[Future] = SimpleQueue()
            for future in futures:
                future.add_done_callback(finished.put)
            waiting = len(futures)
            while waiting:
                try:
                    self._value(finished.get(timeout=1))  # an error must not wait for the others
                    waiting -= 1
                except Empty:  # a task that is tied to a lost worker would wait for ever
                    alive: Any = self.client.nthreads()
                    if lost := set(peers).difference(alive):
                        raise lost_worker(lost.pop(), "it left the cluster") from None
            results = [self._value(future) for future in futures]
            for unit in range(len(units)):
                progress(unit, 1.0, "")
        return results

    @contextmanager
    def _lease(self) -> Iterator[None]:
        """Two jobs that each held some of the workers would wait on one another for ever."""
        lock = Lock("outcore-together", self.client.scheduler, self.client.loop)
        try:
            while not lock.acquire(timeout=1):
                pass
            try:
                yield
            finally:
                with suppress(OSError):  # the scheduler is gone
                    lock.release()
        finally:
            loop: Any = self.client.loop
            loop.add_callback(lock.refresh_callback.stop)

    def _submit(
        self,
        stage: Stage,
        work: Callable[..., Any],
        unit: int,
        worker: int,
        peers: tuple[str, ...] = (),
    ) -> Future:
        """If the worker is lost, another does the work, unless it has peers."""
        self.units += 1
        pickled = cloudpickle.dumps(work)  # it may hold the user's lambdas
        future = self.client.submit(
            Task(self._job, stage.name, unit, stage.buffers, self.budget, pickled, peers),
            key=self._key(stage.name),
            workers=[self._workers[worker]],
            allow_other_workers=not peers,
        )
        self._futures[str(future.key)] = future
        return future

    def _value(self, future: Future) -> Any:
        try:
            outcome: Any = future.result()
        except (KilledWorker, CancelledError) as error:
            raise OutcoreError(
                f"the cluster lost a task ({first_line(error)}). See the workers' logs."
            ) from None
        self.peak = max(self.peak[0], outcome.peak[0]), max(self.peak[1], outcome.peak[1])
        return outcome.unwrap()

    @contextmanager
    def _tracking(self, stage: Stage, units: int) -> Iterator[Callable[[int, float, str], None]]:
        """Yield `progress(unit, fraction, note)`; the stage's running tasks report there too."""
        meter = self._meter = _Meter(self._flow, stage.name, units, self._subscriber)
        try:
            meter.update(0, 0.0, "")
            yield meter.update
        finally:
            self._meter = None

    def close(self) -> None:
        """Stop the job's tasks and free its memory. Nothing writes after this returns."""
        if self.client.status == "running":
            with suppress(OSError):  # the scheduler is gone
                self.client.run(end_job, self._job, on_error="ignore")
                if unfinished := [f for f in self._futures.values() if not f.done()]:
                    self.client.cancel(unfinished)

    def _key(self, name: str) -> str:
        # The dashboard groups tasks by the words before the first number.
        return f"{name.replace(' ', '-')}-{next(self._serial)}-{self._job}"


def _on_event(teams: WeakValueDictionary[str, Team], event: tuple[float, Any]) -> None:
    job, stage, *report = event[1]
    meter = team._meter if (team := teams.get(job)) else None
    if meter and meter.stage == stage:
        unit, fraction, note = report
        meter.update(unit, min(fraction, 0.999), note)  # only its result finishes a unit


class _Meter:
    """Adds up one stage's reports, which arrive late, out of order and from two threads."""

    def __init__(
        self, flow: str, stage: str, units: int, subscriber: Callable[[Progress], None] | None
    ) -> None:
        self.stage = stage
        self._flow, self._units, self._subscriber = flow, units, subscriber
        self._running: dict[int, float] = {}
        self._done: set[int] = set()
        self._started, self._lock = time.monotonic(), threading.Lock()

    def update(self, unit: int, fraction: float, note: str) -> None:
        with self._lock:
            if not self._subscriber or not self._units or unit in self._done:
                return
            self._running[unit] = max(fraction, self._running.get(unit, 0))
            if fraction >= 1:
                self._done.add(unit)
                del self._running[unit]
            done, seconds = len(self._done), time.monotonic() - self._started
            whole = (done + sum(self._running.values())) / self._units
            self._subscriber(
                Progress(self._flow, self.stage, whole, done, self._units, seconds, note)
            )
