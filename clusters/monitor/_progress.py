"""Progress events: adding them up from the workers' reports."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from distributed import Client

TOPIC = "outcore-progress"

# A client has one handler for a topic, so its jobs share it.
_meters: WeakKeyDictionary[Client, WeakValueDictionary[str, "Meter"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Progress:
    """How far one stage of a flow has come: the event that a `progress=` function receives.

    Attributes
    ----------
    flow, stage : str
        Their names.
    fraction : float
        From 0 to 1. A stage's last event has 1.
    units_done, units : int
        The stage's finished tasks, and all of them.
    seconds : float
        The time since the stage began.
    seconds_left : float or None
        An estimate for this stage, once there is enough to go by.
    note : str
        What a task last said of itself, such as its iteration.
    rate : float
        Bytes a second, over all workers, lately.

    Examples
    --------
    >>> from outcore import flows
    >>> events = []
    >>> result = flows.sort([3, 1, 2], progress=events.append)
    >>> events[-1].flow, events[-1].fraction
    ('sort', 1.0)
    """

    flow: str
    stage: str
    fraction: float
    units_done: int
    units: int
    seconds: float
    note: str = ""
    rate: float = 0.0  # bytes a second, over all workers, lately

    @property
    def seconds_left(self) -> float | None:
        """In this stage. None until there is enough to go by."""
        if self.fraction < 0.02:
            return None
        return self.seconds * (1 - self.fraction) / self.fraction


@dataclass(frozen=True)
class StageLabel:
    """Identifies the job and the stage in every report of a stage's tasks."""

    job: str
    stage: str
    serial: int  # stages that a job has run before this one
    units: int
    resumed: int


class Meter:
    """Adds up a stage's reports, which arrive late and out of order.

    They come in the client's thread, and `deliver` must bring each to `receive` in the job's own.
    So a subscriber needs no lock, and in a notebook its output goes to the cell that is running.
    """

    def __init__(
        self,
        client: Client,
        job: str,
        flow: str,
        subscriber: Callable[[Progress], None] | None,
        deliver: Callable[[dict[str, Any]], None],
    ) -> None:
        self._flow, self._subscriber, self.deliver = flow, subscriber, deliver
        if subscriber:
            if client not in _meters:
                _meters[client] = WeakValueDictionary()
                client.subscribe_topic(TOPIC, partial(_on_event, _meters[client]))
            _meters[client][job] = self

    def begin(self, label: StageLabel, done: Iterable[int]) -> None:
        self._label, self._started, self._done = label, time.monotonic(), set(done)
        self._running, self._rates = dict[int, float](), dict[str, float]()
        self._publish("")

    def receive(self, report: dict[str, Any]) -> None:
        """Take in a worker's report. A unit counts as done only when `finish` is called."""
        if report.get("serial") == self._label.serial:
            rates, unit = report["rates"], report["unit"]
            self._rates[report["worker"]] = max(rates["read"], rates["compute"], rates["write"])
            if unit not in self._done and report["fraction"] < 1:
                self._running[unit] = max(report["fraction"], self._running.get(unit, 0))
                self._publish(report["note"])

    def finish(self, unit: int) -> None:
        self._done.add(unit)
        self._running.pop(unit, None)
        self._publish("")

    def _publish(self, note: str) -> None:
        if self._subscriber and (units := self._label.units):
            done, seconds = len(self._done), time.monotonic() - self._started
            whole, rate = (done + sum(self._running.values())) / units, sum(self._rates.values())
            stage = self._label.stage
            self._subscriber(Progress(self._flow, stage, whole, done, units, seconds, note, rate))


class _SubscriberFailed(Exception):
    """Carries the exception of a user's progress function out of the job.

    As itself, an `OSError` would be taken for the disk's, and an `InputError` for a refusal, after
    which no work is kept.
    """

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error

    def add_note(self, note: str) -> None:
        self.error.add_note(note)


def carrying_errors(subscriber: Callable[[Progress], None]) -> Callable[[Progress], None]:
    """Wrap a user's progress function. The job must end with `raise_subscriber_error`."""

    def tell(event: Progress) -> None:
        try:
            subscriber(event)
        except Exception as error:
            raise _SubscriberFailed(error) from error

    return tell


def own_error(error: Exception) -> Exception:
    """The error that the user will see."""
    return error.error if isinstance(error, _SubscriberFailed) else error


def raise_subscriber_error(kind: object, failure: BaseException | None, traceback: object) -> None:
    """For `ExitStack.push`: raise what the user's progress function raised, as it was raised."""
    if isinstance(failure, _SubscriberFailed):
        context = failure.error.__context__
        try:
            raise failure.error
        finally:
            failure.error.__context__ = context  # `raise` has put the carrier there


def _on_event(meters: WeakValueDictionary[str, Meter], event: tuple[float, Any]) -> None:
    if meter := meters.get(event[1]["job"]):
        meter.deliver(event[1])
