"""Pairwise sums of small integers, such as genotypes, which are themselves sums of int8 products.

One pass finds each variable's range. Less its middle, a value is then an int8; and so is its
square, which a correlation needs, if the range is at most 22.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numba
import numpy as np

from ....chunked.arrays import Coding, Source, View, coding_of, pooled, spans
from ....clusters.device import view
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage, shares, unit_count
from ...core import Context, OneStage
from ..panels import plan_pieces

_MISSING = 1 << 14  # in a table of the codes' values


def whole_centres(
    context: Context, sources: Sequence[Source], corr: bool, center: bool
) -> np.ndarray | None:
    """For each class and variable, a centre that makes all its columns int8; or None.

    It is NaN where a variable has no values.
    """
    if (table := _table_of(sources[0])) is None:
        return None
    codes, shape = [_coding(each).codes for each in sources], (len(sources), sources[0].shape[1])
    nbytes = sum(each.shape[0] for each in codes) * shape[1]

    def planner(budget: Budget) -> OneStage | None:
        pieces = plan_pieces(codes[0], budget.on_cpu(), max(each.shape[0] for each in codes))
        held = 24 * shape[0] * shape[1] + 8 * shape[1] * pieces.inbound.slots
        buffers = Buffers(inbound=pieces.inbound, loose=pieces.loose + held)
        stage = Stage("find ranges", unit_count(nbytes // 8, budget.on_cpu()), buffers, nbytes)
        return OneStage(stage) if budget.holds(buffers) else None

    stage = context.admit(planner).stage
    if context.planning:
        return np.zeros(shape)
    units = [partial(_find_ranges, codes, table, unit, stage.units) for unit in range(stage.units)]
    found = np.array(context.run(stage, units), "float64")
    least, most = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
    centres = np.ceil((least + most) / 2) if center else np.zeros(shape)
    lowest, highest = (-11, 11) if corr else (-128, 127)
    present = least <= most
    if ((least - centres < lowest) | (most - centres > highest))[present].any():
        return None
    return np.where(present | (not center), centres, np.nan)


def _coding(source: Source) -> Coding:
    return coding_of(source) or Coding(source, lambda codes: codes)


def _table_of(source: Source) -> np.ndarray | None:
    """The value of each code, if the source has 8-bit codes for small whole numbers."""
    if (coding := _coding(source)).size != 256:
        return None
    values = coding.table(np.dtype("float64"))
    present = np.isfinite(values)
    if (values[present] % 1).any() or (np.abs(values[present]) >= _MISSING).any():
        return None
    return np.where(present, values, _MISSING).astype("int16")


def _find_ranges(
    sources: Sequence[Source], table: np.ndarray, unit: int, units: int, space: Workspace
) -> np.ndarray:
    """The least and the greatest values in a share of each class's rows."""
    columns, room = sources[0].shape[1], space.buffers.inbound.size
    found = np.empty((2, len(sources), columns), "int16")
    found[0], found[1] = _MISSING, -_MISSING
    grain = sources[0].grain
    width = min(columns, room, max(grain[1], room // grain[0] // grain[1] * grain[1]))
    height = max(1, room // width // grain[0] * grain[0] or room // width)

    def look(block: tuple[int, range, range], slot: np.ndarray) -> np.ndarray:
        index, rows, own = block
        codes = view(slot, (len(rows), len(own)), sources[index].dtype)
        sources[index].read(codes, rows.start, own.start)
        ranges = np.repeat(np.array([[_MISSING], [-_MISSING]], "int16"), len(own), axis=1)
        _widen_ranges(codes.view(np.uint8), table, ranges[0], ranges[1])
        return ranges

    blocks = [
        (index, range(*rows), range(*own))
        for index, source in enumerate(sources)
        for rows in shares(list(spans(0, source.shape[0], height)), units)[unit]
        for own in spans(0, columns, width)
    ]
    for done, ranges in enumerate(space.pipeline.map(look, blocks)):
        index, _, own = blocks[done]
        least, most = found[:, index, own.start : own.stop]
        np.minimum(least, ranges[0], out=least)
        np.maximum(most, ranges[1], out=most)
        space.progress(done / len(blocks))
    return found


@numba.njit(nogil=True, cache=True)
def _widen_ranges(
    codes: np.ndarray, table: np.ndarray, least: np.ndarray, most: np.ndarray
) -> None:
    for row in range(codes.shape[0]):
        for column in range(codes.shape[1]):
            value = table[codes[row, column]]
            least[column] = min(least[column], value)
            most[column] = max(most[column], value if value != _MISSING else -_MISSING)


def masked_integers(source: Source, centres: np.ndarray, corr: bool) -> Source:
    """`Pairwise`'s columns, as int8."""
    table = _table_of(source)
    assert table is not None
    whole = np.nan_to_num(centres).astype("int16")
    return _MaskedIntegers(_coding(source).codes, 2 + corr, whole, table)


@dataclass(frozen=True)
class _MaskedIntegers(View):
    """Reads start and end at a variable's first column, into contiguous memory."""

    expansion: int
    centres: np.ndarray
    table: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.source.shape[1] * self.expansion

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("int8")

    @property
    def grain(self) -> tuple[int, int]:
        return self.source.grain[0], self.source.grain[1] * self.expansion

    def overhead(self, nbytes: int) -> int:
        return nbytes // self.expansion + self.source.overhead(nbytes // self.expansion)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        codes = pooled((len(out), out.shape[1] // self.expansion), self.source.dtype)
        self.source.read(codes, row, column // self.expansion)
        centres = self.centres[column // self.expansion :]
        _expand(codes.view(np.uint8), self.table, centres, self.expansion, out)


@numba.njit(nogil=True, cache=True)
def _expand(
    codes: np.ndarray, table: np.ndarray, centres: np.ndarray, step: int, out: np.ndarray
) -> None:
    for row in range(codes.shape[0]):
        given, into = codes[row], out[row]
        for column in range(len(given)):
            value = table[given[column]]
            present = value != _MISSING
            value = (value - centres[column]) * present
            place = np.uint64(step * column)
            into[place], into[place + np.uint64(1)] = value, present
            if step == 3:
                into[place + np.uint64(2)] = value * value
