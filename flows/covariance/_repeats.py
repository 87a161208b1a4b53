"""Keeping a running covariance from counting the same rows twice.

A result in Zarr keeps a digest of each input that went into it. An input that is added to an
earlier result is read once more, to be compared with those. Any other has only its first values
read, so that its digest costs next to nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ...chunked import InputError
from ...chunked._sources import Source, spans, whole_grains
from ...chunked._store import attributes_of, intact, write_group
from ...clusters._budget import Budget, Buffers
from ...clusters._plan import Stage
from ...clusters._workspace import Workspace
from .._job import Job
from .._matrix_result import MatrixResult
from .._planning import OneStage
from .._result import Result
from .._row_digests import Overlap, RowDigest, compare, mix
from ._start import Earlier

R = TypeVar("R", bound=Result)

_GROUP = "inputs"
_FIRST_VALUES, _FIRST_ROWS = 1 << 20, 16  # the least that a digest covers, of an input so large
_VALUE_BYTES = 64  # a value, its hash, and the temporaries of both
_BLOCKS = [1 << power for power in range(19, 9, -1)]  # values at a time


class CountingJob(Job):
    """It checks and records its rows before the commit, once every other check has passed."""

    def count_once(self, source: Source, earlier: Earlier | None, allow_repeats: bool) -> None:
        self._source, self._earlier, self._allow_repeats = source, earlier, allow_repeats
        self._counted = _digests_of(earlier) if earlier else []

    def finish(self, kind: type[R], facts: Mapping[str, Any], source: Any = None) -> R:
        keeps_digests = kind is MatrixResult and self.output.format == ".zarr"
        compared = [] if self._allow_repeats else self._counted
        if keeps_digests or compared:
            own, overlaps = self._compare(compared)
            if self._earlier and any(map(partial(_repeats, own), compared, overlaps)):
                raise InputError(
                    f"{self.name} has rows that --start {self._earlier.name} has counted already. "
                    "Leave them out or, to count them again, pass --allow-repeats."
                )
            if keeps_digests:
                digests = [each.encode() for each in (*self._counted, own)]
                write_group(self.folders.store / _GROUP, {"digests": digests})
        return super().finish(kind, facts, source)

    def _compare(self, compared: Sequence[RowDigest]) -> tuple[RowDigest, list[Overlap]]:
        source = self._source
        rows, columns = source.shape
        if not self._earlier:
            rows = min(rows, max(_FIRST_ROWS, _FIRST_VALUES // columns))
        plan = self.admit(partial(_plan, source, rows), pin=False)
        return self.team.run(plan.stage, [partial(_compare, source, rows, compared)])[0]


def _digests_of(earlier: Earlier) -> list[RowDigest]:
    if not earlier.matrix.path or not (group := earlier.matrix.path / _GROUP).is_dir():
        return []
    with intact(group):
        return [RowDigest.decode(each) for each in attributes_of(group)["digests"]]


def _repeats(own: RowDigest, other: RowDigest, overlap: Overlap) -> bool:
    """Rows that have few possible values, such as a survey's, recur without being repeats."""
    unlikely = own.distinct and other.distinct and overlap.shared > 1
    return overlap.leading or (unlikely and overlap.share >= 0.5)


def _plan(source: Source, rows: int, budget: Budget) -> OneStage | None:
    """Blocks are small, unless the source's are larger."""
    values = rows * source.shape[1]
    enough = max(1 << 14, min(values, source.grain[0] * source.grain[1]))
    for block in (each for each in _BLOCKS if each < 2 * enough):
        buffers = Buffers(loose=_VALUE_BYTES * block + source.overhead(_value_bytes(source) * block))
        if budget.holds(buffers):
            return OneStage(Stage("digest rows", 1, buffers, values * source.dtype.itemsize))
    return None
