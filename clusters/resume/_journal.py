"""Resuming by replay.

Plans are pure functions of shapes and a budget. So a driver that is given the earlier run's budgets
and its units' values makes the same stages again, and only the units with no value need to run.
Stages that had not begun are planned for the cluster that is there now.

The journal keeps work at three grains: the value of a finished unit, the `Checkpoints` of a long
one, and the `Pieces` of a result that any plan can go on from.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...chunked import InputError
from ...chunked.fs import names_in, remove
from ..memory import Budget, Stage
from ._checkpoints import Checkpoints
from ._pieces import Pieces
from ._record import Record, fingerprint


@dataclass(frozen=True)
class Pinned:
    """The budgets that plans were made for, and the most that their unfinished stages hold."""

    budgets: dict[str, Budget]
    host_bytes: int
    gpu_bytes: int

    def fits(self, budget: Budget) -> bool:
        on_gpu = budget.device_room if budget.device == "gpu" else 0
        same = all(each.device == budget.device for each in self.budgets.values())
        return same and self.host_bytes <= budget.host_room and self.gpu_bytes <= on_gpu


class Journal:
    """All that a job records, in its `work` and `scratch` folders, for the run that comes after it.

    Until `begin`, it records nothing and resumes nothing.
    """

    def __init__(self, work: Path, scratch: Path) -> None:
        self._entries, self._checkpoints = Record(work / "journal"), scratch / "checkpoints"
        self.pieces = Pieces(work / "state")
        self._record: Record | None = None  # the entries, once they are to be kept
        self._written: Pinned | None = None
        self._budgets: dict[str, Budget] = {}
        self._names: set[str] = set()
        self._unfinished: list[Stage] = []
        self._scope, self._counts = "", Counter[str]()
        self.resumed, self.units_resumed = False, 0
        self.outgrown = False  # whether the data has shown a plan to be too small

    def pinned(self) -> Pinned | None:
        """What an earlier run planned for. Without this, none of its units' values is used."""
        return self._entries.get("pinned")

    def begin(self, earlier: Pinned | None) -> None:
        """Record from now on, and replay the run that pinned `earlier`."""
        self._record = self._entries
        if earlier:
            self._written, self._budgets = earlier, dict(earlier.budgets)
            self._names, self.resumed = set(self._entries.names("")), True

    def has_plans(self) -> bool:
        """Whether a run, of any version, got as far as starting a stage."""
        return (self._entries.folder / "pinned").is_file()

    def has_work(self) -> bool:
        """Whether a later run would find anything to take over."""
        saved = (self._checkpoints / name / "latest" for name in names_in(self._checkpoints))
        units = set(self._entries.names("")) - {"pinned"}
        return bool(units) or self.pieces.exist() or any(each.is_file() for each in saved)

    def revoke(self) -> None:
        """Vouch for no unit, in one step. Do this before removing what the units wrote."""
        remove(self._entries.folder / "pinned")

    def clear(self) -> None:
        """Remove the plans and the units' values. The pieces do not rest on those, and stay."""
        self.revoke()
        remove(self._entries.folder)

    def checkpoints(self, name: str) -> Checkpoints:
        """Those of one unit. If an earlier run left any, the unit counts as resumed."""
        checkpoints = Checkpoints(self._checkpoints / name)
        if self.resumed and checkpoints.latest() is not None:
            self.units_resumed += 1
        return checkpoints

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """For stages that a later run may have no need of."""
        outer, self._scope = self._scope, f"{self._scope}{name}."
        try:
            yield
        finally:
            self._scope = outer

    def next_name(self, kind: str) -> str:
        self._counts[self._scope + kind] += 1
        return f"{self._scope}{kind}{self._counts[self._scope + kind]}"

    def budget(self, present: Budget) -> Budget:
        """The one for the next plan."""
        name = f"{self._scope}plan{self._counts[self._scope + 'plan'] + 1}"
        return self._budgets.get(name, present)

    def pin(self, budget: Budget, stages: Sequence[Stage]) -> None:
        self._budgets[self.next_name("plan")] = budget
        self._unfinished += stages

    def enter(self, stage: Stage, name: str, signature: str, count: int) -> dict[int, Any]:
        """The values of those of a stage's units that an earlier run finished."""
        found, digest = {}, fingerprint(signature)
        for unit in range(count if self._names else 0):
            if self._record and f"{name}-{unit}" in self._names:
                theirs, *value = self._record.get(f"{name}-{unit}", [digest])
                if theirs != digest:
                    raise InputError("an earlier run's work was not this job's. Run this again.")
                found |= {unit: value[0]} if value else {}
        if len(found) < count:
            self._write_pins()  # before anything is made that rests on them
        if stage in self._unfinished:
            self._unfinished.remove(stage)
        self.units_resumed += len(found)
        return found

    def _write_pins(self) -> None:
        held = [stage.buffers for stage in self._unfinished]
        pinned = Pinned(
            dict(self._budgets),
            max((each.host_bytes for each in held), default=0),
            max((each.gpu_bytes for each in held), default=0),
        )
        if self._record and pinned != self._written:
            self._record.put("pinned", pinned)
            self._written = pinned

    def put(self, name: str, signature: str, unit: int, value: Any) -> None:
        if self._record:
            self._record.put(f"{name}-{unit}", [fingerprint(signature), value])
