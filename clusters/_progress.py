"""Progress events: adding them up from the workers' reports."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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
    """How far one stage of a flow has come. A stage's last event has a `fraction` of 1."""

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
class Heading:
    """What every report of one stage's tasks says."""

    job: str
    title: str
    client: str
    stage: str
    serial: int  # stages that a job has run before this one
    units: int
    resumed: int


class Meter:
    """Adds up a stage's reports, which arrive late, out of order and from two threads."""

    def __init__(
        self, client: Client, job: str, flow: str, subscriber: Callable[[Progress], None] | None
    ) -> None:
        self._flow, self._subscriber, self._lock = flow, subscriber, threading.Lock()
        self._heading: Heading | None = None
        if subscriber:
            if client not in _meters:
                _meters[client] = WeakValueDictionary()
                client.subscribe_topic(TOPIC, partial(_on_event, _meters[client]))
            _meters[client][job] = self

    @contextmanager
    def tracking(self, heading: Heading, done: Iterable[int]) -> Iterator[None]:
        with self._lock:
            self._heading, self._started, self._done = heading, time.monotonic(), set(done)
            self._running, self._rates = dict[int, float](), dict[str, float]()
            self._tell("")
        try:
            yield
        finally:
            with self._lock:
                self._heading = None

    def hear(self, report: dict[str, Any]) -> None:
        """Only its result finishes a unit."""
        with self._lock:
            if self._heading and report.get("serial") == self._heading.serial:
                rates, unit = report["rates"], report["unit"]
                self._rates[report["worker"]] = max(rates["compute"], rates["write"])
                if unit not in self._done and report["fraction"] < 1:
                    self._running[unit] = max(report["fraction"], self._running.get(unit, 0))
                    self._tell(report["note"])

    def finish(self, unit: int) -> None:
        with self._lock:
            self._done.add(unit)
            self._running.pop(unit, None)
            self._tell("")

    def _tell(self, note: str) -> None:
        if self._subscriber and (heading := self._heading) and heading.units:
            done, seconds = len(self._done), time.monotonic() - self._started
            whole = (done + sum(self._running.values())) / heading.units
            counts, rate = (done, heading.units), sum(self._rates.values())
            self._subscriber(
                Progress(self._flow, heading.stage, whole, *counts, seconds, note, rate)
            )


def _on_event(meters: WeakValueDictionary[str, Meter], event: tuple[float, Any]) -> None:
    if meter := meters.get(event[1]["job"]):
        meter.hear(event[1])
