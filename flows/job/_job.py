"""One call of a flow: its input, cluster, plan and output, from the first check to the commit."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

from ...chunked import BudgetError, Graph, InputError, OutcoreError, StoreError
from ...chunked.errors import MemoryTaken, disk_error, lost_work
from ...chunked.formats import Dataset, TextOptions, open_dataset
from ...chunked.formats.text import CsvStyle
from ...chunked.fs import Output, S3Output, as_path, is_remote
from ...chunked.stores import arrays_of
from ...clusters import Plan
from ...clusters.executor import Executor, SharedFile, this_version
from ...clusters.memory import Budget, Stage
from ...clusters.resume import Checkpoints, fingerprint
from ..core._admission import Admission
from ..core._folders import Folders, Temporary
from ..core._journal import Journal
from ..core._planning import HasStages, Planned, only_planning
from ..core._recipes import digest_of
from ..core._report import Report
from ..core._sweeper import Sweeper
from ..io._auditing import Checked, plan_audit
from ..io._writing import Extent, notices_of, plan_writing, writing_units
from ..io.inputs._opening import Inputs
from ..io.inputs._saving import PIECE_BYTES, SaveOptions
from ..results._opening import result_at
from ..results._result import Result
from ..spec import Call, Options, PathLike
from ._resources import Resources

T = TypeVar("T")
R = TypeVar("R", bound=Result)
S = TypeVar("S", bound=HasStages)

_log = logging.getLogger("outcore")


class Job:
    """The cluster starts, and `OUT.partial` is made, when either is first needed.

    A job resumes an earlier one that had the same inputs, and the same options that decide.
    """

    def __init__(
        self,
        flow: str,
        data: object,
        out: PathLike | None,
        options: Options,
        matrix: bool = False,
        peeks: bool = False,
        in_place: bool = False,
        writes: bool = True,
    ) -> None:
        """A flow wants a `matrix` or rows. One that `peeks` reads some values to make its plan."""
        self._started, self.planning = time.perf_counter(), only_planning.get()
        self._flow, self.options, self._writes, self._stack = flow, options, writes, ExitStack()
        self._call = Call.among(options)
        self._dependencies: list[object] = []
        self._digest: str | None = None
        self._resources = Resources(flow, options, self.planning, self._stack, self.notice)
        self._notices: list[str] = []
        piece = max(1 << 16, min((self._resources.memory or 1 << 30) // 32, PIECE_BYTES))
        saving = SaveOptions(lambda: self.executor.client, piece)
        self._inputs = Inputs(options, saving, self._stack, self.notice)
        self.remarks: list[str] = []  # for the plan
        self.sweeper = Sweeper()
        self._stack.callback(self.sweeper.close)
        self.text = self._inputs.text
        self.csv_style = CsvStyle(self.text.raw_text)
        self.reader = options.get("reader", "arrow")
        self._temporary = Temporary(options.get("scratch")) if out is None else None
        place = self._temporary.path / "result.zarr" if self._temporary else out or ""
        name = os.fspath(place) if isinstance(place, os.PathLike) else str(place)
        replace = self.planning or options.get("overwrite", False)
        try:
            kind = S3Output if is_remote(as_path(name)) else Output
            self.output = kind(name, replace, options.get("durable", False), in_place)
            self._folders = Folders(self.output, options)
            self._admission = Admission(flow, self.output.format)
            found, self.input = self._inputs.open_main(data, matrix, self.planning and not peeks)
            self.path, self.name, self.saved = found.path, found.name, found.saved
            self._resources.title += f" of {found.name if found.saved else found.path.name}"
            self._folders.check_apart(self.path)
            if isinstance(self.input, Graph):
                self.depends_on([self.input._chain[-1][1].id])
        except BaseException as error:
            self._stack.__exit__(type(error), error, None)
            if self._temporary:
                self._temporary.remove()
            if isinstance(error, OSError):
                raise disk_error(error) from None
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            self._stack.__exit__(kind, error, traceback)  # workers stop before their files go
        finally:
            if self._folders.begun and error and self._worth_keeping(error):
                self.output.release()
                error.add_note(f"To resume from {self.output.partial}, run this again.")
            elif self._folders.begun:
                self._folders.remove()
            if error and self._temporary:
                self._temporary.remove()
        if isinstance(error, OSError | StoreError) and isinstance(self.input, Graph):
            self.input._refuse_pruned()
        if isinstance(error, OSError):
            raise disk_error(error) from None

    def _worth_keeping(self, error: BaseException) -> bool:
        if self._digest is None or isinstance(error, InputError):
            return False
        if isinstance(error, BudgetError) and not isinstance(error, MemoryTaken):
            return self._folders.inherited and not self.journal.outgrown
        return not isinstance(error, OutcoreError | OSError) or self._folders.has_work()

    @property
    def executor(self) -> Executor:
        return self._resources.executor

    @property
    def budget(self) -> Budget:
        """The one that the next plan is made for."""
        return self.journal.budget(self._present_budget)

    @cached_property
    def _present_budget(self) -> Budget:
        budget, places = (
            self._resources.budget,
            (self.path, self.folders.store, self.folders.scratch),
        )
        if any(map(is_remote, places)):  # the S3 library has its own copy of each transfer
            return budget.less(min(budget.memory // 4, (32 << 20) * (budget.threads + 1)))
        return budget

    @property
    def folders(self) -> Folders:
        _ = self.journal
        return self._folders

    @cached_property
    def journal(self) -> Journal:
        if self.planning:
            return Journal()
        executor, folders = (
            self.executor,
            self._folders,
        )  # a cluster that fails must cost no earlier work
        self._digest = None if self._temporary or self.saved else self._recipe_digest()
        if predecessor := folders.begin(self._digest or uuid.uuid4().hex, executor.job):
            executor.end(predecessor)
        executor.pool.expect(self._shared_files)
        earlier = folders.journal.get("pinned") if folders.intact else None
        if earlier and not self._resources.takes_on(earlier):
            folders.forgone, earlier = "more memory, or another device", None
        folders.stale = folders.inherited and earlier is None
        return Journal(folders.journal if self._digest else None, earlier)

    def _shared_files(self) -> list[SharedFile]:
        marks = self._folders.shared_files(self._temporary is not None) if self._writes else []
        return marks + self._inputs.shared_files()

    def depends_on(self, *data: object) -> None:
        """Before any work: name values or files that decide the result, and that no option does."""
        self._dependencies += data

    def _recipe_digest(self) -> str | None:
        if not (own := self._call and digest_of(self._call, self._dependencies)):
            return None
        common = self._inputs.identity, repr(self.text)
        places = str(self.path.resolve()), str(self.output.path), self.output.format
        return fingerprint(this_version(), self._flow, own, *places, *common)

    def temporary(self) -> Path:
        """A folder that lasts as long as the job, even one that is only being planned."""
        folder = Temporary(self.options.get("scratch"))
        self._stack.callback(folder.remove)
        return folder.path

    def checkpoints(self, name: str) -> Checkpoints:
        return Checkpoints(self.folders.checkpoints / name)

    def open_second(self, data: object, text: TextOptions | None = None) -> tuple[Dataset, str]:
        """Another input, and its name in messages. By default, only the encoding applies to it."""
        found, opened = self._inputs.open_second(data, text)
        if self._folders.begun:
            self.executor.pool.expect(self._shared_files)
        return opened, found.name

    def check_inputs(self) -> None:
        self._inputs.check()
        if self._digest and self._recipe_digest() != self._digest:
            raise InputError("a second input changed while it was being read. Run this again.")

    def reading(self, data: Dataset, name: str) -> Self:
        """This same job, for code that reads `input`, with another input in its place."""
        _ = self.budget
        other = copy(self)
        other.input, other.name = data, name
        return other

    def notice(self, message: str) -> None:
        if message not in self._notices:
            self._notices.append(message)
            _log.warning("outcore: %s", message)

    def admit(
        self, planner: Callable[[Budget], S | None], result: Extent | None = None, pin: bool = True
    ) -> S:
        """Plan the next stages, or refuse. The last ones give the extent of their `result`.

        A resumed run makes the same plan, unless the stages have no need of a `pin`.
        """
        budget = self.budget if pin else self._present_budget
        held = self._inputs.listing_bytes
        own, stages = self._admission.admit(planner, result, budget, self.name, held)
        if pin:
            self.journal.pin(budget, stages)
        return own

    def admit_result(self, result: Extent) -> None:
        """Plan to write a result that exists already in a format that is not Zarr, or refuse."""
        planner = partial(plan_writing, format=self.output.format, extent=result)
        self._admission.writing = self.admit(planner)

    def check_space(self, scratch: int, result: int, together: int = 0) -> None:
        """Refuse a job whose scratch and result will surely not fit on their disks.

        `together` is what they take on one disk, if that is less than their sum.
        """
        if not self.planning and not self.journal.resumed:
            self.start()
            # The store and the file are there together. Only .npy is sure to be as large.
            kept = result * (1 + (self.output.format == ".npy"))
            self.folders.check_space(scratch, kept, together or scratch + result)

    def start(self) -> None:
        """Work is about to begin. Until now, a refusal has cost an earlier run nothing."""
        if self.planning:
            raise Planned(self._plan)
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

    def finish(self, kind: type[R], facts: Mapping[str, Any], source: Any = None) -> R:
        """Commit the finished store, or `source`, in the format that was asked for."""
        self.start()
        built, plan = self.folders.store, self._admission.writing
        if source is None and not plan:  # writing reads it, and so checks it
            self.check_built(built, lambda: arrays_of(built))
        source = source or open_dataset(built)
        if plan:
            name = f"write-{plan.part_rows}-{plan.threads}"
            built = self.folders.files / name / f"output{plan.format.strip('/')}"
            units = writing_units(plan, source, built, self.csv_style)
            files = [file for unit in self.run(plan.stages[0], units, name) for file in unit]
            self.check_built(built, lambda: files)
            escaped = any(file.escaped for file in files)
            for message in notices_of(source, plan.format, escaped):
                self.notice(message)
        self.check_inputs()
        result = result_at(kind, self.output.path, source, self._temporary, self.csv_style)
        self.folders.commit(built)
        return result(self.report(facts))

    def report(self, facts: Mapping[str, Any]) -> Report:
        plan, (peak, gpu_peak) = self._plan, self.executor.peak
        return Report(
            flow=self._flow,
            seconds=time.perf_counter() - self._started,
            device=plan.device,
            workers=plan.workers,
            planned_bytes=plan.planned_bytes,
            peak_bytes=peak,
            planned_gpu_bytes=plan.planned_gpu_bytes,
            peak_gpu_bytes=gpu_peak,
            exchanged_bytes=self.executor.exchanged,
            nccl_bytes=self.executor.exchanged_by_nccl,
            units=self.executor.units + self.journal.units_resumed,
            units_resumed=self.journal.units_resumed,
            notices=tuple(self._notices),
            facts=facts,
        )

    @property
    def _plan(self) -> Plan:
        supposed = ["These workers are not there: each is taken to be like this machine."]
        remarks = *self.remarks, *supposed * self._resources.supposed
        return self._admission.plan(self._resources.budget, remarks, self._inputs.saved_bytes)
