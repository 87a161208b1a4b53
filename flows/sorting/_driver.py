"""Sorting records into chunked arrays, in one pass if they fit on a device and otherwise in two."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...chunked._files import replacing
from ...chunked._sources import spans
from ...chunked._zarr import ChunkedArray
from ...clusters._plan import shares
from ...clusters._workspace import Workspace
from .._job import Job
from . import _cpu
from ._batches import Batch, emit_pieces, sort_batches
from ._cuts import merge_batches
from ._plan import SortPlan, work_bytes
from ._records import Records

T = TypeVar("T")


def sort_into(
    job: Job, records: Records, plan: SortPlan, paths: Mapping[int, Path]
) -> dict[int, ChunkedArray]:
    """Write each array that has a path, in the records' order."""
    outputs = {index: _array(records, plan, index, path) for index, path in paths.items()}
    sort_through(job, records, plan, partial(_write_batches, outputs, plan.piece))
    for array in outputs.values():
        array.write_metadata()
    return outputs


def sort_through(
    job: Job,
    records: Records,
    plan: SortPlan,
    finish: Callable[[Records, Sequence[Batch], Workspace], T],
) -> list[T]:
    """Run all but the last stage, and have `finish` sort each of that one's shares of batches."""
    job.start()
    batches = [Batch.in_place(*span) for span in spans(0, plan.rows, plan.run_rows)]
    folder = job.folders.scratch / "runs"
    *earlier, last = plan.stages
    if earlier:
        making, cutting = earlier
        runs = tuple(
            _array(records, plan, index, folder / str(index))
            for index in range(len(records.arrays))
        )
        units = shares(batches, making.units)
        fences = job.run(making, [partial(_make_runs, records, plan, runs, each) for each in units])
        records = replace(records, arrays=runs)
        (batches,) = job.run(cutting, [partial(_cut, records, plan, fences)])

    results = job.run(
        last, [partial(finish, records, each) for each in shares(batches, last.units)]
    )
    shutil.rmtree(folder, ignore_errors=True)
    return results


def _write_batches(
    outputs: Mapping[int, ChunkedArray],
    piece: int,
    records: Records,
    batches: Sequence[Batch],
    space: Workspace,
) -> None:
    deliver = {index: array.write for index, array in outputs.items()}
    sort_batches(records, batches, piece, partial(emit_pieces, deliver, piece, space), space)


def _array(records: Records, plan: SortPlan, index: int, path: Path) -> ChunkedArray:
    return ChunkedArray.new(path, (plan.rows,), (plan.piece,), records.arrays[index].dtype)


def _make_runs(
    records: Records,
    plan: SortPlan,
    runs: Sequence[ChunkedArray],
    batches: Sequence[Batch],
    space: Workspace,
) -> dict[int, Path]:
    """Returns the file of each key's fences."""
    step, first, last = plan.fence_step, batches[0].output.start, batches[-1].output.stop
    fences = {
        key.array: np.empty((last - first) // step, runs[key.array].dtype) for key in records.keys
    }

    def write(index: int, values: np.ndarray, row: int) -> None:
        runs[index].write(values, row)
        if index in fences:
            found = values[step - 1 :: step]
            fences[index][(row - first) // step :][: len(found)] = found

    deliver = {index: partial(write, index) for index in range(len(runs))}
    emit = partial(emit_pieces, deliver, plan.piece, space)
    sort_batches(records, batches, plan.piece, emit, space)
    paths = {index: runs[index].path / f"fences-{first}.npy" for index in fences}
    for index, path in paths.items():
        with replacing(path) as draft, draft.open("wb") as file:
            np.save(file, fences[index])
    return paths


def _cut(
    records: Records, plan: SortPlan, fences: Sequence[Mapping[int, Path]], space: Workspace
) -> list[Batch]:
    keys = [
        (np.concatenate([np.load(paths[key.array]) for paths in fences]), key.descending)
        for key in records.keys
    ]
    work = np.empty(work_bytes("cpu", len(keys[0][0]), alone=False), np.uint8)
    space.progress(0, holding=work.nbytes + sum(values.nbytes for values, _ in keys))
    return merge_batches(plan, _cpu.order(keys, work))
