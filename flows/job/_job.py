"""One call of a flow: its input, cluster, plan and output, from the first check to the commit."""

import logging
import os
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self, TypeVar

import pyarrow as pa

from ...chunked import BudgetError, Graph, InputError, OutcoreError, StoreError
from ...chunked.columns import Categories
from ...chunked.errors import MemoryTaken, disk_error
from ...chunked.formats import Dataset, OutputOptions, TextOptions, open_dataset
from ...chunked.fs import Output, S3Output, as_path, is_remote
from ...chunked.stores import arrays_of
from ...chunked.stores.graph import refuse_pruned, snapshot_chain
from ...clusters.executor import SharedFile, this_version
from ...clusters.memory import Budget, parse_size
from ...clusters.resume import fingerprint
from ..core import Admission, Context, Folders, Input, Report, Resources, Sweeper, Temporary
from ..io import admit_writing, write_output
from ..io.inputs import PIECE_BYTES, Inputs, SaveOptions
from ..results import Result, WrittenTable, result_at
from ..spec import Call, Options, PathLike
from ._recipes import digest_of

R = TypeVar("R", bound=Result)

_log = logging.getLogger("outcore")


class Job:
    """Opens the `input`, holds the `output` and commits. Operations are given its `context`.

    Only a flow's public function sees the job. It resumes an earlier one that had the same inputs,
    and the same options that decide.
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
        self._call = Call.among(options)
        planning = self._call is not None and self._call.planning
        self._flow, self.options, self._writes, self._stack = flow, options, writes, ExitStack()
        self._dependencies: list[object] = []
        self._digest: str | None = None
        self._resources = Resources(flow, options, planning, self._stack, self.notice)
        self._listing = self._resources.listing
        piece = max(1 << 16, min((self._resources.memory or 1 << 30) // 32, PIECE_BYTES))
        saving = SaveOptions(lambda: self.context.executor.client, piece)
        self._inputs = Inputs(options, saving, self._stack, self.notice)
        sweeper = self._stack.enter_context(closing(Sweeper()))
        reader = options.get("reader", "auto")
        self._temporary = Temporary(options.get("scratch")) if out is None else None
        place = self._temporary.path / "result.zarr" if self._temporary else out or ""
        name = os.fspath(place) if isinstance(place, os.PathLike) else str(place)
        replace = planning or options.get("overwrite", False)
        try:
            kind = S3Output if is_remote(as_path(name)) else Output
            self.output = kind(name, replace, options.get("durable", False), in_place)
            self._folders = Folders(self.output, options)
            written = _output_options(name, self.output.format, options)
            self._admission = Admission(flow, written, self._resources, self._inputs)
            self.context = Context(
                self, self._resources, self._admission, sweeper, reader, self.output.durable
            )
            self.input = found = self._inputs.open_main(
                data, matrix, planning and not peeks, in_place
            )
            self._listing.title += f" of {found.name if found.saved else found.path.name}"
            self._folders.check_apart(self.input.path)
            if isinstance(self.input.data, Graph):
                self.depends_on([snapshot_chain(self.input.data)[-1][1].id])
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
        if isinstance(error, OSError | StoreError) and isinstance(self.input.data, Graph):
            refuse_pruned(self.input.data)
        if isinstance(error, OSError):
            raise disk_error(error) from None

    def _worth_keeping(self, error: BaseException) -> bool:
        if self._digest is None or isinstance(error, InputError):
            return False
        if isinstance(error, BudgetError) and not isinstance(error, MemoryTaken):
            return self._folders.inherited and not self._folders.journal.outgrown
        return not isinstance(error, OutcoreError | OSError) or self._folders.has_work()

    def present_budget(self) -> Budget:
        """What each worker has now, whatever an earlier run planned for."""
        budget, folders = self._resources.budget, self.context.folders
        if any(map(is_remote, (self.input.path, folders.store, folders.scratch))):
            # The S3 library has its own copy of each transfer.
            return budget.less(min(budget.memory // 4, (32 << 20) * (budget.threads + 1)))
        return budget

    def begin(self) -> Folders:
        """Make `OUT.partial`, and take over any earlier run's work. The context calls this once."""
        folders = self._folders
        if self._resources.planning:
            return folders
        executor = self._resources.executor  # a cluster that fails must cost no earlier work
        self._digest = None if self._temporary or self.input.saved else self._recipe_digest()
        if predecessor := folders.begin(self._digest or uuid.uuid4().hex, executor.job):
            executor.end(predecessor)
        executor.pool.expect(self._shared_files)
        earlier = folders.journal.pinned() if folders.intact else None
        if earlier and not self._resources.takes_on(earlier):
            folders.forgone, earlier = "more memory, or another device", None
        folders.stale = folders.inherited and earlier is None
        if self._digest:
            folders.journal.begin(earlier)
        return folders

    def _shared_files(self) -> list[SharedFile]:
        marks = self._folders.shared_files(self._temporary is not None) if self._writes else []
        return marks + self._inputs.shared_files()

    def depends_on(self, *data: object) -> None:
        """Before any work: name values or files that decide the result, and that no option does."""
        self._dependencies += data

    def _recipe_digest(self) -> str | None:
        if not (own := self._call and digest_of(self._call, self._dependencies)):
            return None
        common = self._inputs.identity, repr(self.input.text)
        places = str(self.input.path.resolve()), str(self.output.path), repr(self.context.output)
        return fingerprint(this_version(), self._flow, own, *places, *common)

    def temporary(self) -> Path:
        """A folder that lasts as long as the job, even one that is only being planned."""
        folder = Temporary(self.options.get("scratch"))
        self._stack.callback(folder.remove)
        return folder.path

    def open(self, data: object, text: TextOptions | None) -> tuple[Dataset, str]:
        """Another input, and its name in messages. By default, only the encoding applies to it."""
        found, opened = self._inputs.open_second(data, text)
        if self._folders.begun:
            self.context.executor.pool.expect(self._shared_files)
        return opened, found.name

    def open_matrix(self, data: object) -> Input:
        """Another input of numbers, for `as_matrix`. Call this before any work."""
        return self._inputs.open_matrix(data)

    def check_inputs(self) -> None:
        self._inputs.check()
        if self._digest and self._recipe_digest() != self._digest:
            raise InputError("a second input changed while it was being read. Run this again.")

    def notice(self, message: str) -> None:
        if message not in self._listing.notices:
            self._listing.notice(message)
            _log.warning("outcore: %s", message)

    def finish(self, kind: type[R], facts: Mapping[str, Any], source: Any = None) -> R:
        """Commit the context's finished store, or `source`, in the format that was asked for."""
        context, style = self.context, self.input.csv_style
        built, to_store = context.store, self.output.format == ".zarr"
        if to_store:
            self._admission.close()
        if source is None:
            context.start()
            if to_store:  # any other format is written from the store, which checks it
                context.check_built(built, lambda: arrays_of(built))
            source = open_dataset(built)
        if not to_store and not self._admission.writing:
            admit_writing(context, source)
        context.start()
        if plan := self._admission.writing:
            built = write_output(context, plan, source, style)
        return self._commit(kind, facts, built, source)

    def finish_written(
        self,
        kind: type[R],
        facts: Mapping[str, Any],
        built: Path,
        schema: pa.Schema,
        rows: int,
        categories: Mapping[str, Categories | None] | None = None,
    ) -> R:
        """Commit the table that `finish_target` has `built`, with no store behind it."""
        return self._commit(kind, facts, built, WrittenTable(schema, rows, categories or {}))

    def _commit(self, kind: type[R], facts: Mapping[str, Any], built: Path, source: Any) -> R:
        self.check_inputs()
        result = result_at(kind, self.output.path, source, self._temporary, self.input.csv_style)
        self.context.folders.commit(built)
        return result(self.report(facts))

    def report(self, facts: Mapping[str, Any]) -> Report:
        plan, executor = self._admission.plan(), self.context.executor
        resumed, timeline = self.context.journal.units_resumed, self._listing.timeline
        return Report(
            flow=self._flow,
            seconds=timeline.seconds,
            device=plan.device,
            workers=plan.workers,
            planned_bytes=plan.planned_bytes,
            peak_bytes=timeline.total.peak_bytes,
            planned_gpu_bytes=plan.planned_gpu_bytes,
            peak_gpu_bytes=timeline.total.peak_gpu_bytes,
            exchanged_bytes=executor.exchanged,
            nccl_bytes=executor.exchanged_by_nccl,
            units=executor.units + resumed,
            units_resumed=resumed,
            notices=tuple(self._listing.notices),
            stages=tuple(timeline.stages),
            facts=facts,
        )


def _output_options(name: str, format: str, options: Options) -> OutputOptions:
    size, by = options.get("part_size"), options.get("partition_by") or ()
    size = None if size is None else parse_size(size, "--part-size")
    names = map(str, by if isinstance(by, list | tuple) else str(by).split(","))
    return OutputOptions.checked(name, format, options.get("compression"), size, [*names])
