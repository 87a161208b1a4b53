"""A job's plan: its stages, what they move, and the most that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

from ...chunked.display import PreviewRows, Tiling, card, chunk_tiling, show_size
from ._budget import Budget, Buffers

T = TypeVar("T")
_UNIT_BYTES = {"cpu": 2 << 30, "gpu": 16 << 30}


def unit_count(nbytes: int, budget: Budget) -> int:
    """How many units to cut `nbytes` of work into.

    Each worker gets the same number, and enough that a kill loses no more than about 30 seconds.
    """
    return -(-max(1, nbytes) // (_UNIT_BYTES[budget.device] * budget.workers)) * budget.workers


def shares(items: Sequence[T], count: int) -> list[Sequence[T]]:
    """Split the items into `count` consecutive slices of nearly equal length."""
    cuts = (len(items) * share // max(1, count) for share in range(count + 1))
    return [items[start:stop] for start, stop in pairwise(cuts)]


@dataclass(frozen=True)
class Stage:
    """Units of work that share one set of buffers and may run in any order."""

    name: str
    units: int
    buffers: Buffers
    read: int = 0  # bytes, over all units
    written: int = 0
    exchanged: int = 0  # between workers


@dataclass(frozen=True, repr=False)
class Plan:
    """What a flow would do. `flows.plan` makes one; printing it gives a table of the stages.

    Attributes
    ----------
    flow : str
        The flow's name.
    device : {"cpu", "gpu"}
        Where it would run.
    workers, units : int
        The number of workers, and of the tasks that they would share.
    planned_bytes, planned_gpu_bytes : int
        The most that one worker would hold, in RAM and on its GPU.
    read_bytes, written_bytes : int
        What all the stages would read and write, scratch included.
    exchanged_bytes : int
        What workers would send one another. For an iterative stage, in one pass.
    remarks : tuple of str
        What the figures do not show.

    Examples
    --------
    >>> import numpy as np
    >>> from outcore import flows
    >>> plan = flows.plan(flows.cov, np.ones((1000, 50)), memory="64MiB")
    >>> plan.flow, plan.planned_bytes <= 64 * 2**20
    ('cov', True)
    """

    flow: str
    _budget: Budget
    _stages: tuple[Stage, ...]
    remarks: tuple[str, ...] = ()
    _tiling: Tiling | None = field(default=None, compare=False)

    @property
    def device(self) -> str:
        return self._budget.device

    @property
    def workers(self) -> int:
        return self._budget.workers

    @property
    def units(self) -> int:
        return sum(stage.units for stage in self._stages)

    @property
    def planned_bytes(self) -> int:
        """The most host memory that one worker holds."""
        return max((stage.buffers.host_bytes for stage in self._stages), default=0)

    @property
    def planned_gpu_bytes(self) -> int:
        return max((stage.buffers.gpu_bytes for stage in self._stages), default=0)

    @property
    def read_bytes(self) -> int:
        return sum(stage.read for stage in self._stages)

    @property
    def written_bytes(self) -> int:
        """Result and scratch together, and so a bound on the disk space that the job takes."""
        return sum(stage.written for stage in self._stages)

    @property
    def exchanged_bytes(self) -> int:
        """Between workers, and not by way of storage. For an iterative stage, in one pass."""
        return sum(stage.exchanged for stage in self._stages)

    def to_dict(self) -> dict[str, Any]:
        """The figures, the `remarks`, and each stage's figures under `stages`."""
        names = "read_bytes", "written_bytes", "exchanged_bytes"
        names += "planned_bytes", "planned_gpu_bytes"
        return {
            **{
                name: getattr(self, name) for name in ("flow", "device", "workers", "units", *names)
            },
            "stages": [
                dict(zip(("name", "units", *names), _figures(stage), strict=True))
                for stage in self._stages
            ],
            "remarks": list(self.remarks),
        }

    def __repr__(self) -> str:
        row = "  {:<20}{:>7}{:>11}{:>11}{:>11}{:>11}{:>12}".format
        return "\n".join([self._title, *(row(*each) for each in self._rows), *self.remarks])

    def _repr_html_(self) -> str:
        header, *rows = self._rows
        tiling, most = self._tiling, max(self._stages, key=lambda stage: stage.units, default=None)
        if most and not tiling:
            tiling = chunk_tiling((1, most.units), (1, 1), f"the units of {most.name}")
        return card(self._title, {}, tiling, PreviewRows(header, rows), self.remarks)

    @property
    def _title(self) -> str:
        budget = self._budget
        limits = f"{show_size(budget.memory)} of memory"
        if budget.gpu_memory is not None:
            limits += f" and {show_size(budget.gpu_memory)} of GPU memory"
        workers = "1 worker" if self.workers == 1 else f"{self.workers} workers, each"
        return f"{self.flow} on the {self.device.upper()}: {workers} with {limits}"

    @property
    def _rows(self) -> list[Sequence[str]]:
        rows = (
            (name, f"{units:,}", *(show_size(n) if n else "-" for n in sizes))
            for name, units, *sizes in map(_figures, self._stages)
        )
        return [("stage", "units", "reads", "writes", "exchanges", "memory", "GPU memory"), *rows]


def _figures(stage: Stage) -> tuple[str, int, int, int, int, int, int]:
    held = stage.buffers.host_bytes, stage.buffers.gpu_bytes
    return stage.name, stage.units, stage.read, stage.written, stage.exchanged, *held
