"""What an operation may use: a budget, folders, and the means to plan and run its stages.

An operation is a function of a `Context`. It opens no output and commits nothing, so one can call
another, and their stages share one plan, one progress bar and one journal.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property, partial, reduce
from operator import truediv
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ...chunked import BudgetError
from ...chunked.errors import lost_work
from ...chunked.formats import Dataset, TextOptions
from ...clusters.executor import Executor
from ...clusters.memory import Budget, Stage
from ...clusters.resume import Checkpoints, Journal
from ._admission import Admission
from ._audit import Checked, plan_audit
from ._folders import Folders
from ._planning import HasStages, PlanningDone, SeveralPlans
from ._resources import Resources
from ._sweeper import Sweeper
from ._write_plan import Extent, plan_writing

T = TypeVar("T")
S = TypeVar("S", bound=HasStages)


class Owner(Protocol):
    """What a context leaves to the job that made it."""

    def begin(self) -> Folders: ...
    def present_budget(self) -> Budget: ...
    def open(self, data: object, text: TextOptions | None) -> tuple[Dataset, str]: ...
    def temporary(self) -> Path: ...
    def notice(self, message: str) -> None: ...


class Context:
    """The cluster starts, and the folders are made, when either is first needed."""

    def __init__(
        self,
        owner: Owner,
        resources: Resources,
        admission: Admission,
        sweeper: Sweeper,
        reader: str,
        durable: bool,
    ) -> None:
        self._owner, self._resources, self._admission = owner, resources, admission
        self.planning = resources.planning  # if so, no stage runs and no folder is made
        self.format = admission.format  # the output's, such as ".csv"
        self.output = admission.output  # how it is compressed and parted
        self.durable = durable  # whether the output is to be flushed to the disk
        self.reader = reader  # as `--reader` has it
        self.sweeper = sweeper
        self._own: tuple[str, ...] = ()  # its folder within the job's scratch

    # Where work is kept

    @cached_property
    def folders(self) -> Folders:
        return self._owner.begin()

    @property
    def journal(self) -> Journal:
        return self.folders.journal

    @property
    def scratch(self) -> Path:
        """A folder that lasts until the job has finished, across any restarts."""
        return reduce(truediv, self._own, self.folders.scratch)  # an S3 path has no `joinpath`

    def apart(self, name: str) -> "Context":
        """This context with a scratch folder of its own, to call an operation a second time."""
        other = copy(self)
        other.folders, other._own = self.folders, (*self._own, name)
        return other

    @property
    def store(self) -> Path:
        """Where the result is built, as a Zarr store, whatever the output's format."""
        return self.folders.store

    def temporary(self) -> Path:
        """A new folder that lasts as long as this run, even one that is only being planned."""
        return self._owner.temporary()

    def checkpoints(self, name: str) -> Checkpoints:
        """Where a long unit saves its state, for whichever task comes after it."""
        return self.journal.checkpoints(name)

    def open(self, data: object, text: TextOptions | None = None) -> tuple[Dataset, str]:
        """Another input, and its name in messages. By default, only the encoding applies to it."""
        return self._owner.open(data, text)

    # Planning

    @property
    def budget(self) -> Budget:
        """The one that the next plan is made for."""
        return self.journal.budget(self._owner.present_budget())

    def admit(
        self,
        planner: Callable[[Budget], S | None],
        result: Extent | None = None,
        pin: bool = True,
        last: bool = False,
    ) -> S:
        """Plan the next stages, or refuse.

        The job's last stages give the extent of their `result` or, if there is none to convert, say
        that they are `last`. Until then, a plan says that it is partial. A resumed run makes the
        same plan, unless the stages have no need of a `pin`.
        """
        journal = self.journal
        budget = self.budget if pin else self._owner.present_budget()
        own, stages = self._admission.admit(planner, result, budget)
        if last or result is not None:
            self._admission.close()
        if pin:
            journal.pin(budget, stages)
        return own

    def admit_all(
        self, *planners: Callable[[Budget], HasStages | None] | None, result: Extent | None = None
    ) -> tuple[Any, ...]:
        """`admit` for several planners at once, so that a refusal names a budget for them all."""
        return self.admit(partial(SeveralPlans.of, planners), result).plans

    def admit_result(self, result: Extent) -> None:
        """Plan to write a result that exists already in a format that is not Zarr, or refuse."""
        planner = partial(plan_writing, format=self.format, extent=result)
        self._admission.writing = self.admit(planner, last=True)

    def check_space(self, scratch: int, result: int, together: int = 0) -> None:
        """Refuse a job whose scratch and result will surely not fit on their disks.

        `together` is what they take on one disk, if that is less than their sum.
        """
        if not self.planning and not self.journal.resumed:
            self.start()
            # The store and the file are there together. Only .npy is sure to be as large.
            kept = 2 * result if self.format == ".npy" else result
            self.folders.check_space(scratch, kept, together or scratch + result)

    def remark(self, message: str) -> None:
        """Add a sentence to the plan."""
        self._admission.remarks.append(message)

    def describe_later_stages(self, message: str) -> None:
        """Have the plan say why it shows no stages after those that are admitted."""
        self._admission.later_stages = message

    def notice(self, message: str) -> None:
        """Tell the user, once, of something that leaves the answer right."""
        self._owner.notice(message)

    # Running

    @property
    def executor(self) -> Executor:
        """For stages whose units have no values in the journal. Call `start` before using it."""
        return self._resources.executor

    def start(self) -> None:
        """Work is about to begin. Until now, a refusal has cost an earlier run nothing."""
        if self.planning:
            raise PlanningDone(self._admission.plan())
        folders = self.folders
        self.executor.pool.check_shared_storage()
        folders.clear_if_stale()
        if difference := folders.forgone:
            self.notice(f"starting again: the unfinished run had {difference}.")

    def run(
        self,
        stage: Stage,
        units: Sequence[Callable[..., T]],
        name: str = "",
        after: Callable[[Sequence[int]], None] = lambda units: None,
    ) -> list[T]:
        """A stage whose plan is not pinned needs a `name` that tells its units from any others.

        `after` is told of units once they are in the journal, and so will not run again.
        """
        self.start()
        signature = "" if name else repr((stage, len(units)))
        name = name or self.journal.next_name("stage")
        done = self.journal.enter(stage, name, signature, len(units))

        def record(unit: int, value: T) -> None:
            self.journal.put(name, signature, unit, value)
            after([unit])

        try:
            after(list(done))
            return self.executor.run(stage, units, done, record)
        except BudgetError:
            self.journal.outgrown = True
            raise

    @property
    def disturbed(self) -> bool:
        """Work in progress is not flushed, so a machine that went down may have lost some."""
        return self.folders.inherited or self.executor.pool.losses > 0

    def check_built(self, folder: Path, arrays: Callable[[], Iterable[Checked]]) -> None:
        """Before a commit: if any of it was taken over from another run or worker, read it all."""
        if self.disturbed:
            audit = self.admit(partial(plan_audit, list(arrays())), pin=False)
            units = self.executor.units
            if any(self.executor.run(audit.stages[0], audit.units)):
                raise lost_work(folder)
            self.executor.units = units  # a report counts the job's own work, resumed or not
