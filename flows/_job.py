"""One call of a flow: its input, cluster, plan and output, from the first check to the commit."""

import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ParamSpec, Protocol, Self, TypeVar

from ..chunked import Graph, InputError, Matrix, OutcoreError, StoreError
from ..chunked._entries import Dense, Entries
from ..chunked._files import remove
from ..chunked._open import Dataset, identity, open_dataset
from ..chunked._output import Output
from ..chunked._stream import Stream
from ..chunked._text_options import TextOptions
from ..clusters import Plan
from ..clusters._budget import Budget, fit, parse_size
from ..clusters._connect import client_for
from ..clusters._plan import Stage
from ..clusters._progress import Bar
from ..clusters._record import fingerprint
from ..clusters._team import Team
from ..clusters._worker import disk_error
from ._checking import choice
from ._folders import Folders, Temporary
from ._options import Options, PathLike
from ._report import Report
from ._result import Result
from ._results import result_at
from ._writing import Extent, WritePlan, plan_writing, writing_units
from .inputs._locating import Input, locate
from .inputs._saving import PIECE_BYTES, Saving

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=Result)

_log = logging.getLogger("outcore")
_planning = ContextVar("planning", default=False)


class HasStages(Protocol):
    @property
    def stages(self) -> tuple[Stage, ...]: ...


S = TypeVar("S", bound=HasStages)


@dataclass(frozen=True)
class OneStage:
    """A plan that has nothing to say beyond its stage."""

    stage: Stage

    @property
    def stages(self) -> tuple[Stage, ...]:
        return (self.stage,)


class _Planned(Exception):
    """Ends a flow that is only being planned, at the point where work would start."""


def plan(flow: Callable[P, Any], *arguments: P.args, **keywords: P.kwargs) -> Plan:
    """What `flow(*arguments, **keywords)` would do. Nothing is computed, and no output made."""
    token = _planning.set(True)
    try:
        flow(*arguments, **keywords)
    except _Planned as planned:
        return planned.args[0]
    finally:
        _planning.reset(token)
    raise InputError(f"{flow.__name__} is not a flow with a plan.")


class Job:
    """The cluster starts when `budget` is first needed, and `OUT.partial` when `folders` is."""

    def __init__(
        self,
        flow: str,
        data: object,
        out: PathLike | None,
        options: Options,
        matrix: bool = False,
        peeks: bool = False,
    ) -> None:
        """With `matrix`, the flow wants the input's numbers, and a sparse matrix's zeros too.

        One that `peeks` reads some of the values to make its plan.
        """
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{flow.replace('-', '_')}() has no option {min(unknown)!r}")
        self._started, self.planning = time.perf_counter(), _planning.get()
        self._flow, self.options = flow, options
        self._recipe: Callable[[], Any] | None = None
        self._limits = {
            name: size if (size := options.get(name)) is None else parse_size(size, flag)
            for name, flag in (("memory", "--memory"), ("gpu_memory", "--gpu-memory"))
        }
        self._stack = ExitStack()
        self._stages: list[Stage] = []
        self._writing: WritePlan | None = None
        self._notices: list[str] = []
        self._seconds: dict[tuple[Path, str], str | None] = {}  # other inputs' identities
        self.remarks: list[str] = []  # for the plan
        self.units_resumed = 0
        self.text = TextOptions.parse(options)
        self.reader = choice(options.get("reader", "arrow"), "--reader", "arrow", "cudf")
        self._temporary = Temporary(options.get("scratch")) if out is None else None
        name = os.fspath(self._temporary.path / "result.zarr" if self._temporary else out or "")
        replace = self.planning or options.get("overwrite", False)
        try:
            self.output = Output(name, replace, options.get("durable", False))
            self._folders = Folders(self.output, options)
            self._open(data, matrix, self.planning and not peeks)
        except BaseException as error:
            self._stack.close()
            if self._temporary:
                self._temporary.remove()
            if isinstance(error, OSError):
                raise disk_error(error) from None
            raise

    def _open(self, data: object, matrix: bool, describing: bool) -> None:
        found = self._locate(data, matrix, describing)
        self.path, self.name, self.saved = found.path, found.name, found.saved
        self._identity = identity(self.path)
        pinned = data.snapshot if isinstance(data, Graph) else None
        snapshot = self.options.get("snapshot", pinned)
        self.input = self._noted(found.open(self.text, snapshot))
        if matrix and isinstance(self.input, Entries):
            if not self.input.network.shape or not all(self.input.network.shape):
                raise InputError(f"{self.name} is a graph or is empty, and this needs a matrix.")
            self.input = Matrix(Dense(self.input, self.input.network))
        self._folders.check_apart(self.path)

    def _locate(self, data: object, matrix: bool = False, describing: bool = False) -> Input:
        piece = min((self._limits["memory"] or 1 << 30) // 32, PIECE_BYTES)
        saving = Saving(lambda: self.team.client, max(piece, 1 << 16), matrix, describing)
        self._stack.callback((found := locate(data, self.options.get("scratch"), saving)).release)
        return found

    def _noted(self, data: Dataset) -> Dataset:
        for notice in data.notices if isinstance(data, Stream) else ():
            self.notice(notice)
        return data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._stack.close()  # the workers stop before their files are removed
        finally:
            if self._folders.begun and error and self._worth_keeping(error):
                self.output.release()
                error.add_note(
                    f"{self.output.partial} keeps the finished work. To resume, run this again."
                )
            elif self._folders.begun:
                self._folders.remove()
            if error and self._temporary:
                self._temporary.remove()
        if isinstance(error, OSError | StoreError) and isinstance(self.input, Graph):
            self.input._refuse_pruned()
        if isinstance(error, OSError):
            raise disk_error(error) from None

    def _worth_keeping(self, error: BaseException) -> bool:
        if self._recipe is None or self._temporary or isinstance(error, InputError):
            return False
        return not isinstance(error, OutcoreError) or any(self._folders.record.entries("unit"))

    @cached_property
    def team(self) -> Team:
        options = self.options
        device, workers = options.get("device", "auto"), options.get("workers")
        client = self._stack.enter_context(client_for(options.get("cluster"), device, workers))
        subscriber = options.get("progress")
        if subscriber is True or (subscriber is None and sys.stderr and sys.stderr.isatty()):
            subscriber = Bar(sys.stderr)
            self._stack.callback(subscriber.erase)
        team = Team(
            client,
            self._flow,
            device=device,
            workers=workers,
            **self._limits,
            notice=self.notice,
            subscriber=subscriber or None,
        )
        self._stack.callback(team.close)
        return team

    @property
    def budget(self) -> Budget:
        return self.team.budget

    @property
    def folders(self) -> Folders:
        if not self._folders.begun and not self.planning:
            _ = self.team  # a cluster that fails to start must not cost an earlier run its work
            self._fingerprint = self._current_fingerprint()
            self._folders.begin(self._fingerprint, resume=self._recipe is not None)
        return self._folders

    def resume_by(self, recipe: Callable[[], Any]) -> None:
        """Let the job resume. `recipe()` is all that decides its result, besides its input."""
        self._recipe = recipe

    def _current_fingerprint(self) -> str:
        recipe = self._recipe and self._recipe()
        return fingerprint(self._flow, recipe, self._identity, repr(self.text))

    def temporary(self) -> Path:
        """A folder that lasts as long as the job, even one that is only being planned."""
        folder = Temporary(self.options.get("scratch"))
        self._stack.callback(folder.remove)
        return folder.path

    def discard(self, path: Path) -> None:
        """Remove some scratch while the job goes on."""
        os.rename(path, path := path.with_name(uuid.uuid4().hex))
        (removal := threading.Thread(target=remove, args=[path])).start()
        self._stack.callback(removal.join)

    def open_second(self, data: object, text: TextOptions | None = None) -> tuple[Dataset, str]:
        """Another input, and its name in messages. By default, only the encoding applies to it."""
        found = self._locate(data)
        self._seconds.setdefault((found.path, found.name), identity(found.path))
        return self._noted(found.open(text or TextOptions(self.text.encoding))), found.name

    def check_second_inputs(self) -> None:
        for (path, name), before in self._seconds.items():
            if identity(path) != before:
                raise InputError(f"{name} changed while it was being read. Run this again.")

    def reading(self, data: Dataset, name: str) -> Self:
        """This same job, for code that reads `input`, with another input in its place."""
        _ = self.team, self.folders
        other = copy(self)
        other.input, other.name = data, name
        return other

    def notice(self, message: str) -> None:
        if message not in self._notices:
            self._notices.append(message)
            _log.warning("outcore: %s", message)

    def admit(self, planner: Callable[[Budget], S | None], result: Extent | None = None) -> S:
        """Plan the next stages, or refuse. The last ones give the extent of their `result`."""

        def both(budget: Budget) -> tuple[S, WritePlan | None] | None:
            own = planner(budget)
            if own is None or result is None or self.output.format == ".zarr":
                return None if own is None else (own, None)
            writing = plan_writing(budget, self.output.format, result)
            return writing and (own, writing)

        own, writing = fit(both, self.budget, f"{self._flow} of {self.name}")
        self._stages += [*own.stages, *(writing.stages if writing else ())]
        self._writing = writing or self._writing
        return own

    def admit_result(self, result: Extent) -> None:
        """Plan to write a result that exists already in a format that is not Zarr, or refuse."""
        planner = partial(plan_writing, format=self.output.format, extent=result)
        self._writing = self.admit(planner)

    def check_space(self, scratch: int, result: int) -> None:
        """Refuse a job whose scratch and result will surely not fit on their disks."""
        if not self.planning:
            # The store and the file are there together. Only .npy is sure to be as large.
            self.folders.check_space(scratch, result, result * (self.output.format == ".npy"))

    def start(self) -> None:
        """Work is about to begin."""
        if self.planning:
            raise _Planned(self._plan)
        _ = self.folders

    def run(self, stage: Stage, units: Sequence[Callable[..., T]]) -> list[T]:
        self.start()
        return self.team.run(stage, units)

    def finish(self, kind: type[R], facts: Mapping[str, Any], source: Any = None) -> R:
        """Commit the finished store, or `source`, in the format that was asked for."""
        self.start()
        built, escaped = self.folders.store, False
        source = source or open_dataset(built)
        if self._writing:
            built, raw_text = self.folders.file, self.options.get("raw_text", False)
            units = writing_units(self._writing, source, built, raw_text)
            if escaped := any(self.run(self._writing.stages[0], units)):
                self.notice(
                    "text that a spreadsheet would run as a formula has a ' in front in the CSV. "
                    "--raw-text writes it as it is."
                )
        if identity(self.path) != self._identity:
            raise InputError(f"{self.name} changed while it was being read. Run this again.")
        self.check_second_inputs()
        if self._current_fingerprint() != self._fingerprint:
            raise InputError("a second input changed while it was being read. Run this again.")
        result = result_at(kind, self.output.path, source, self._temporary, escaped)
        self.output.commit(built)
        return result(self.report(facts))

    def report(self, facts: Mapping[str, Any]) -> Report:
        plan, (peak, gpu_peak) = self._plan, self.team.peak
        return Report(
            flow=self._flow,
            seconds=time.perf_counter() - self._started,
            device=plan.device,
            workers=plan.workers,
            planned_bytes=plan.planned_bytes,
            peak_bytes=peak,
            planned_gpu_bytes=plan.planned_gpu_bytes,
            peak_gpu_bytes=gpu_peak,
            units=self.team.units + self.units_resumed,
            units_resumed=self.units_resumed,
            notices=tuple(self._notices),
            facts=facts,
        )

    @property
    def _plan(self) -> Plan:
        return Plan(self._flow, self.budget, tuple(self._stages), tuple(self.remarks))
