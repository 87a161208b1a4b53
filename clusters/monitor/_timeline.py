"""A job's stages, one after another: how long each took, what it held, and what limited it."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from typing import Any

from ._gauges import Step


@dataclass(frozen=True)
class Usage:
    """What one task used, or several: the most memory of any, and the time of all."""

    peak_bytes: int = 0
    peak_gpu_bytes: int = 0
    resident_bytes: int = 0  # of the worker's whole process
    seconds: Counter[Step] = field(default_factory=Counter)  # by the step that they are charged to

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            max(self.peak_bytes, other.peak_bytes),
            max(self.peak_gpu_bytes, other.peak_gpu_bytes),
            max(self.resident_bytes, other.resident_bytes),
            self.seconds + other.seconds,
        )


@dataclass(frozen=True)
class StageReport:
    """One stage of a run. The fields are described with `flows.Report`."""

    name: str
    began: float
    seconds: float = 0.0
    peak_bytes: int = 0
    peak_gpu_bytes: int = 0
    resident_bytes: int = 0
    limit: Step | None = None


class Timeline:
    """Records the stages as they run. A stage that runs again at once counts as one."""

    def __init__(self) -> None:
        self.job = uuid.uuid4().hex[:12]
        self.stages: list[StageReport] = []
        self.total = Usage()
        self.complete = False  # whether all of the job's stages have been expected
        self.on_change: Callable[[], None] = lambda: None
        self._started, self._usage = time.perf_counter(), Usage()
        self._ahead: list[str] = []

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def expect(self, names: Iterable[str]) -> None:
        """These stages are planned."""
        self._ahead += names

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time the block. Its tasks' usage is given to `add`."""
        if name in self._ahead:
            self._ahead.remove(name)
        if not self.stages or self.stages[-1].name != name:
            self.stages.append(StageReport(name, self.seconds))
            self._usage = Usage()
            self.on_change()
        try:
            yield
        finally:
            stage, usage = self.stages[-1], self._usage
            self.stages[-1] = replace(
                stage,
                seconds=self.seconds - stage.began,
                peak_bytes=usage.peak_bytes,
                peak_gpu_bytes=usage.peak_gpu_bytes,
                resident_bytes=usage.resident_bytes,
                limit=max(usage.seconds, key=usage.seconds.__getitem__, default=None),
            )

    def add(self, usage: Usage) -> None:
        self._usage += usage
        self.total += usage

    def state(self, last: int) -> dict[str, Any]:
        """For the dashboard: the `last` few stages, and how many there are and will be."""
        running = [stage.name for stage in self.stages[-1:]]
        later = len(list(groupby(running + self._ahead))) - len(running)
        return {
            "stages": [asdict(stage) for stage in self.stages[-last:]],
            "stage_number": len(self.stages),
            "stage_count": len(self.stages) + later,
            "count_is_final": self.complete,
            "elapsed": self.seconds,
        }
