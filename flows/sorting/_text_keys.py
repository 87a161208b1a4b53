"""Keys that are stored as text and sort by value. The text is carried, and the values go beside it.

These are decimals, and a text file's numbers, amounts, dates and times.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...chunked import InputError, Table
from ...chunked.columns import Column, ColumnWriter, computed, is_text, matches, value_type
from ...chunked.formats import Dataset, GivenType, as_given, first_refused, without
from ...chunked.formats.text import TextFile
from ...chunked.fs import remove
from ...clusters.executor import Workspace
from ...clusters.memory import Budget, Buffers, Stage
from ..core import Context, Input, OneStage
from ._readings import Reading, exact_order, mostly_times, readings_of, shape_in_order

_COPIES = 24  # of a batch
_HEAD = 200  # cells, which say whether a column is more than text


class KeyValues(NamedTuple):
    column: Column
    loses_spelling: bool


@dataclass(frozen=True)
class _TextKey:
    """A column of text, and what its file and the user say of it."""

    owner: str  # the input's name
    column: Column
    nulls: tuple[str, ...] = ()
    decimal: str = "."
    settled: bool = True  # whether the user has named the decimal mark
    given: GivenType | None = None
    missing: tuple[str, ...] = ()  # cells that `--na-values` lists, and CSV is to have as they are


class _BadCell(NamedTuple):
    row: int
    cell: str


def values_of(
    context: Context, input: Input, source: Dataset, column: Column, number: int
) -> KeyValues | None:
    """What to sort by in place of a key's text, if anything. `source` is the input, as opened."""
    if not (key := _key_of(input, source, column)):
        return None

    def planner(budget: Budget) -> OneStage | None:
        reading = max(array.overhead(0) for array in column.arrays.values())
        buffers = Buffers(loose=max(reading + (128 << 10), min(budget.host_room, 96 << 20)))
        stage = Stage("read keys", 1, buffers, 16 * column.rows, 8 * column.rows)
        return OneStage(stage) if budget.holds(buffers) else None

    stage, folder = context.admit(planner).stage, context.scratch / f"key-{number}"
    return None if context.planning else context.run(stage, [partial(_find, key, folder)])[0]


def _key_of(input: Input, source: Dataset, column: Column) -> _TextKey | None:
    if pa.types.is_decimal(kind := value_type(column.declared or column.type)):
        return _TextKey(input.name, column, given=GivenType(column.name, kind, None))
    if not isinstance(source, TextFile) or column.offsets is None:
        return None
    given, missing = source.given.get(column.name), input.csv_style.na_values or ()
    head = [cell for cell in source.sample[column.name] if cell not in source.nulls]
    # A column that was read as text has had its decimal commas, if any, made points.
    pointed = column.name in input.csv_style.numerals
    decimal = "." if pointed else source.dialect.decimal
    settled = pointed or source.options.decimal is not None
    if given:
        plain = is_text(given.kind)
    else:
        plain = head and not readings_of(head, source.dialect.decimal, settled)
    if plain and not missing:
        return None
    return _TextKey(input.name, column, source.nulls, decimal, settled, given, missing)


def _find(key: _TextKey, folder: Path, space: Workspace) -> KeyValues | None:
    nbytes = max(1 << 10, space.buffers.loose // (2 * _COPIES))
    cells = partial(_cells, key, nbytes, space)
    filled = (batch.drop_null()[:_HEAD].to_pylist() for batch in cells())
    head = list(islice(chain.from_iterable(filled), _HEAD))
    texts = (batch[0] for batch in Table((key.column,)).batches(nbytes))
    if not (rivals := _rivals(key, head)):
        if not (head and key.missing):
            return None
        written = _write(lambda text: text, texts, folder, key.missing)
        return KeyValues(written, False) if isinstance(written, Column) else None
    shape = None if key.given else shape_in_order(head[0])
    if shape and any(re.match(shape, cell) for cell in key.missing):
        shape = None
    if shape and not any(matches(text, shape).false_count for text in texts):
        return None

    found, refusals = [], []
    for number, ways in enumerate(rivals):
        for reading in ways:
            written = _write(reading.values, cells(), folder / str(number), key.missing)
            if isinstance(written, Column):
                found.append(KeyValues(written, reading.loses_spelling))
                break
            refusals.append(written)
        if found and not found[0].loses_spelling:  # plain numbers have no rival
            break
    name = key.column.name
    if not found:
        row, cell = max(refusals)
        wanted = key.given.kind if key.given else "read as the others are"
        dated = f", or name the format, as in --types {name}=timestamp:%d/%m/%y"
        raise InputError(
            f"{key.owner} has {cell[:40]!r} in row {row + 1:,} of the key {name!r}, which is not "
            f"{wanted}. Mend it or list it in --na-values{dated if mostly_times(head) else ''}. "
            f"--types {name}=string sorts it as text."
        )
    others = (_first_difference(found[0].column, other.column, nbytes) for other in found[1:])
    row = next((row for row in others if row is not None), None)
    if row is not None:
        cell = key.column.read(row, row + 1)[0].as_py()
        raise InputError(
            f"{key.owner}: {cell[:40]!r} in the key {name!r} can be read in two ways. For "
            f"dates, name the format, as in --types {name}=date32:%d/%m/%Y; for numbers, name the "
            f"mark with --decimal. --types {name}=string sorts it as text."
        )
    return found[0]


def _rivals(key: _TextKey, head: Sequence[str]) -> list[list[Reading]]:
    if not head or (key.given and is_text(key.given.kind)):
        return []
    if not key.given:
        return readings_of(head, key.decimal, key.settled)
    typed = partial(as_given, kind=key.given.kind, decimal=key.decimal, format=key.given.format)
    if pa.types.is_decimal(key.given.kind):
        return [[Reading(lambda cells: exact_order(typed(cells)), False)]]
    return [[Reading(typed, False)]]


def _cells(key: _TextKey, nbytes: int, space: Workspace) -> Iterator[pa.Array]:
    """Without padding, and null where they are missing."""
    done, column = 0, replace(key.column, declared=None)
    for batch in Table((column,)).batches(nbytes):
        space.progress((done := done + len(batch)) / column.rows, holding=batch.nbytes)
        yield without(computed("ascii_trim_whitespace", batch[0]), key.nulls)


def _write(
    read: Callable[[pa.Array], pa.Array],
    batches: Iterator[pa.Array],
    path: Path,
    missing: Sequence[str],
) -> Column | _BadCell:
    """The values, or the first cell that has none."""
    remove(path)
    writer, kind, done, first = None, None, 0, None
    for cells in batches:
        # Each batch is read with the column's first cell, so that all have a zone or none has.
        first = first or cells.drop_null()[:1]
        cells = pa.concat_arrays([first, cells])
        try:
            values = without(read(cells)[len(first) :], missing)
        except pa.ArrowInvalid:
            place = first_refused(read, cells)
            return _BadCell(done + max(0, place - len(first)), cells[place].as_py())
        writer = writer or ColumnWriter(path, pa.field("", kind := values.type))
        writer.append(values.cast(kind))
        done += len(values)
    assert writer
    return writer.close()


def _first_difference(one: Column, other: Column, nbytes: int) -> int | None:
    """The first row at which two readings differ."""
    done = 0
    for batch in Table((one, replace(other, name="other"))).batches(nbytes):
        differ = (
            computed("not_equal", *batch.columns) if one.type == other.type else batch[0].is_valid()
        )
        if differ.true_count:
            return done + differ.index(True).as_py()
        done += len(batch)
    return None
