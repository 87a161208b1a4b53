"""Progress events: adding them up from the workers' reports, and drawing them as a bar."""

import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TextIO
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


class Meter:
    """Adds up a stage's reports, which arrive late, out of order and from two threads."""

    def __init__(
        self, client: Client, job: str, flow: str, subscriber: Callable[[Progress], None] | None
    ) -> None:
        self._flow, self._subscriber, self._lock = flow, subscriber, threading.Lock()
        self._stage, self._units, self._started = "", 0, 0.0
        self._running: dict[int, float] = {}
        self._done: set[int] = set()
        if subscriber:
            if client not in _meters:
                _meters[client] = WeakValueDictionary()
                client.subscribe_topic(TOPIC, partial(_on_event, _meters[client]))
            _meters[client][job] = self

    @contextmanager
    def tracking(self, stage: str, units: int, done: Iterable[int]) -> Iterator[None]:
        with self._lock:
            self._stage, self._units, self._started = stage, units, time.monotonic()
            self._running, self._done = {}, set(done)
            self._tell("")
        try:
            yield
        finally:
            self._stage = ""

    def update(self, unit: int, fraction: float, note: str, stage: str | None = None) -> None:
        with self._lock:
            if unit in self._done or stage not in (None, self._stage):
                return
            self._running[unit] = max(fraction, self._running.get(unit, 0))
            if fraction >= 1:
                self._done.add(unit)
                del self._running[unit]
            self._tell(note)

    def _tell(self, note: str) -> None:
        if self._subscriber and self._units:
            done, seconds = len(self._done), time.monotonic() - self._started
            whole = (done + sum(self._running.values())) / self._units
            self._subscriber(
                Progress(self._flow, self._stage, whole, done, self._units, seconds, note)
            )


def _on_event(meters: WeakValueDictionary[str, Meter], event: tuple[float, Any]) -> None:
    job, stage, unit, fraction, note = event[1]
    if meter := meters.get(job):
        meter.update(unit, min(fraction, 0.999), note, stage)  # only its result finishes a unit


class Bar:
    """One line that is redrawn in place, and erased when its stage ends."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._drawn = 0

    def __call__(self, event: Progress) -> None:
        if event.fraction >= 1:
            self.erase()
            return
        filled = int(20 * event.fraction)
        line = f"{event.stage} [{'#' * filled:-<20}] {event.fraction:4.0%}"
        if event.fraction > 0.02:
            left = round(event.seconds * (1 - event.fraction) / event.fraction)
            line += f"  {left // 60}:{left % 60:02} left"
        self._draw(f"{line}  {event.note}".rstrip()[: shutil.get_terminal_size().columns - 1])

    def erase(self) -> None:
        if self._drawn:
            self._draw("")

    def _draw(self, line: str) -> None:
        self._stream.write(f"\r{line:<{self._drawn}}\r")
        self._stream.flush()
        self._drawn = len(line)
