"""The client's side of a job: its workers, their budget, and the dealing out of its tasks."""

import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from distributed import CancelledError, Client, Future, KilledWorker, as_completed

from ..chunked import InputError, OutcoreError
from ..chunked._errors import first_line
from ._plan import Stage
from ._progress import Progress
from ._survey import budget_for, survey
from ._worker import TOPIC, Outcome, Plugin, Task, end_job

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
        self._client, self._flow, self._subscriber = client, flow, subscriber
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
        finished = as_completed(loop=self._client.loop)

        def deal(worker: int) -> None:
            if turn := next(waiting, None):
                future = self.submit(stage, turn[1], worker, unit=turn[0])
                running[future] = turn[0], worker
                finished.add(future)

        with self.tracking(stage, len(units)) as progress:
            for worker in range(len(self._workers)):
                deal(worker)
            for future in finished:
                assert isinstance(future, Future)
                unit, worker = running.pop(future)
                results[unit] = self.value(future)
                deal(worker)
                progress(unit, 1.0, "")
        return [results[unit] for unit in range(len(units))]

    def submit(
        self, stage: Stage, work: Callable[..., Any], worker: int, *inputs: Future, unit: int = 0
    ) -> Future:
        """Start `work(workspace, *the inputs' values)`. If the worker is lost, another does it."""
        self.units += 1
        future = self._client.submit(
            Task(self._job, stage.name, unit, stage.buffers, pickle.dumps(work)),
            *inputs,
            key=self._key(stage.name),
            workers=[self._workers[worker]],
            allow_other_workers=True,
        )
        self._futures[str(future.key)] = future
        return future

    def value(self, future: Future, part: Callable[[Any], Any] | None = None) -> Any:
        """A task's value or, so that the bulk of it stays on its worker, only `part(value)`."""
        if part:
            future = self._client.submit(partial(_part_of, part), future, key=self._key("report"))
        try:
            outcome: Any = future.result()
        except (KilledWorker, CancelledError) as error:
            raise OutcoreError(
                f"the cluster lost a task ({first_line(error)}). See the workers' logs."
            ) from None
        self.peak = max(self.peak[0], outcome.peak[0]), max(self.peak[1], outcome.peak[1])
        return outcome.unwrap()

    @contextmanager
    def tracking(self, stage: Stage, units: int) -> Iterator[Callable[[int, float, str], None]]:
        """Yield `progress(unit, fraction, note)`; the stage's running tasks report there too."""
        meter = self._meter = _Meter(self._flow, stage.name, units, self._subscriber)
        try:
            meter.update(0, 0.0, "")
            yield meter.update
        finally:
            self._meter = None

    def close(self) -> None:
        """Stop the job's tasks and free its memory. Nothing writes after this returns."""
        if self._client.status == "running":
            with suppress(OSError):  # the scheduler is gone
                self._client.run(end_job, self._job, on_error="ignore")
                if unfinished := [f for f in self._futures.values() if not f.done()]:
                    self._client.cancel(unfinished)

    def _key(self, name: str) -> str:
        # The dashboard groups tasks by the words before the first number.
        return f"{name.replace(' ', '-')}-{next(self._serial)}-{self._job}"


def _part_of(part: Callable[[Any], Any], outcome: Outcome[Any]) -> Outcome[Any]:
    return outcome if outcome.error else Outcome(part(outcome.value), peak=outcome.peak)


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
