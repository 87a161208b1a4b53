"""Signs, in a table's first rows, that its edges are not where they seem to be."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import pyarrow as pa

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked.columns import is_number
from ....chunked.errors import listing
from ....chunked.formats import Dataset, is_numeral
from ....chunked.formats.text import TextFile
from ....chunked.stores import table_columns
from ...core import Context, Input
from ._ends import NAME_THE_ENDS, Pair, describes_edges, is_measure, side_of, words_of

_ROWS = 100
_WIDEST = 16  # columns of numbers, beyond which a table is taken for a matrix
_ENOUGH_TO_COUNT = 5  # rows: fewer count up by chance
_ROW_ID_WORDS = {"id", "index", "idx", "edge", "pair", "link"}

Cells = Sequence[str]


def doubt_ends(context: Context, input: Input, columns: Sequence[str], named: str | None) -> None:
    """Refuse to take ends from the start of `columns` if others could be meant.

    `named` is the one end that the user has named, if any.
    """
    data = input.data
    assert not isinstance(data, Graph)
    if not named and len(columns) > 1 and side_of(columns[0]) == "target":
        raise InputError(
            f"{input.name} has {columns[0]!r} first, where the source would be. {NAME_THE_ENDS}"
        )
    if len(columns) < 3 or (
        context.planning and input.saved
    ):  # an object's values are not there yet
        return
    cells = _first_cells(data, columns[: _WIDEST + 1])
    first, second, third = (cells[name] for name in columns[:3])
    taken = [name for name in columns if name != named][: 1 if named else 2]
    if not first:
        return
    if not named and _is_matrix(data, columns, cells):
        raise InputError(
            f"{input.name} looks like an adjacency matrix, and an edge list has a row for each "
            "edge. "
            "In Python, pass it as a SciPy sparse matrix; or if it is an edge list, name its "
            "--source-column and --target-column."
        )
    if measures := [name for name in taken if is_measure(name)]:
        doubt = f"its column {measures[0]!r} stands where an end would"
    elif all(map(describes_edges, columns[2:])):
        return  # no other column could be an end
    elif columns[0] in taken and _labels_rows(columns[0], first, second, third):
        doubt = f"its first column, {columns[0]!r}, may only number the rows"
    elif columns[1] in taken and _is_relation(first, second, third):
        doubt = f"its second column, with {second[0][:40]!r}, may only say how the next is related"
    elif columns[1] in taken and describes_edges(columns[1]) and _kind(first) == _kind(third):
        doubt = f"its column {columns[1]!r} may only say how the next is related"
    elif not named and _later_two_match(columns, first, second, third):
        doubt = f"its edges could be between {columns[1]!r} and {columns[2]!r}"
    else:
        return
    raise InputError(f"{input.name} has {listing(columns)}, and {doubt}. {NAME_THE_ENDS}")


def _names_rows(name: str) -> bool:
    words = words_of(name)
    return bool(words) and _ROW_ID_WORDS.issuperset(words)


def _later_two_match(columns: Sequence[str], first: Cells, second: Cells, third: Cells) -> bool:
    """Whether the second column is more like the third than like the first, by name or by cells."""
    if _kind(second) is None or _kind(second) != _kind(third):
        return False
    stems = [re.sub(r"(\d|[ _][ab])$", "", name.lower()) for name in columns[:3]]
    if stems[0] != stems[1] == stems[2] or all(map(_is_time, first)):
        return True
    meet = set(second).isdisjoint(first) and not set(second).isdisjoint(third)
    return meet and _kind(second) == "text"  # small numbers meet by chance


def _first_cells(data: Dataset, names: Sequence[str]) -> Mapping[str, Cells]:
    """As text, whatever the input's format."""
    assert not isinstance(data, Graph)
    if isinstance(data, TextFile):
        return {name: list(data.sample.get(name, ()))[:_ROWS] for name in names}
    if isinstance(data, Table):
        data = Table(tuple(column for column in table_columns(data) if column.name in names))
    elif not isinstance(data, Matrix):
        data = data.select(names)
    cells: dict[str, list[str]] = {name: [] for name in names}
    for batch in data.batches(1 << 16):
        for name in names:
            cells[name] += _as_text(batch[name][: _ROWS - len(cells[name])], data)
        if len(cells[names[0]]) == _ROWS:
            break
    return cells


def _as_text(values: pa.Array, data: Dataset) -> list[str]:
    try:
        cells = [cell or "" for cell in values.cast(pa.string()).to_pylist()]
    except pa.ArrowException:  # lists, bytes and the like
        return [""] * len(values)
    if pa.types.is_floating(values.type) and not isinstance(data, Matrix):
        return [f"{cell}.0" if _is_integer(cell) else cell for cell in cells]
    return cells


def _is_matrix(data: Dataset, columns: Sequence[str], cells: Mapping[str, Cells]) -> bool:
    """Whether it has its columns' names as row labels, or is very wide, or is a square of links."""
    names, labels = columns, cells[columns[0]]
    if isinstance(data, TextFile):
        names, labels = data.names, data.sample[data.names[0]]
    one_for_each = len(labels) == min(_ROWS, len(names) - 1)
    if names[0] != "0" and one_for_each and list(labels[:3]) == list(names[1:4]):
        return True
    if not all(is_number(data.schema.field(name).type) for name in columns[1:]):
        return False
    if len(columns) > _WIDEST:
        return True
    square = [cells[name] for name in columns]
    if len(square[0]) != len(columns):
        return False
    no_loops = all(column[place] == "0" for place, column in enumerate(square))
    return no_loops or all(set(column) <= {"0", "1"} for column in square)


def _labels_rows(name: str, first: Cells, second: Cells, third: Cells) -> bool:
    """Whether the first column may be the edges' own ids, before two columns of vertices' ids."""
    kinds = _kind(second), _kind(third)
    if None in kinds or kinds == ("integer", "text") or len(set(first)) < len(first):
        return False
    if _names_rows(name):
        return True
    if _kind(first) != "integer" or any(int(b) != int(a) + 1 for a, b in pairwise(first)):
        return False
    is_path = second[:-1] == first[1:]
    is_star = len(set(second)) == 1 and len(set(third)) < len(third)
    if is_path or is_star:
        return False
    if len(first) >= _ENOUGH_TO_COUNT or kinds == ("text", "text"):
        return True
    return set(second).isdisjoint(first) and not set(second).isdisjoint(third)


def _is_relation(first: Cells, second: Cells, third: Cells) -> bool:
    """Whether the rows are like `A binds B`: a word between two columns of ids."""
    if _kind(second) != "text" or _kind(first) is None or _kind(first) != _kind(third):
        return False
    if len(second) > 1 and len(set(second)) == 1:
        return True
    return set(second).isdisjoint({*first, *third}) and not set(first).isdisjoint(third)


def _kind(cells: Cells) -> str | None:
    """Of ids: `integer` or `text`. None for measurements, times and blanks."""
    if all(map(_is_integer, cells)):
        return "integer"
    if all(not cell or is_numeral(cell) or _is_time(cell) for cell in cells):
        return None
    return "text"


def doubt_pair(context: Context, input: Input, pair: Pair, columns: Sequence[str]) -> None:
    """Refuse named ends that are not the first two `columns`, if the names may mean other things.

    `from` and `to` may be the dates between which a row holds, and in `drug,target,source` the last
    is where the row came from.
    """
    if pair.is_in(columns[:2]) or (context.planning and input.saved):
        return
    ends = [pair.source, pair.target]
    cells = _first_cells(input.data, ends)
    if any(_is_time(cell) for name in ends for cell in cells[name]):
        raise InputError(f"{input.name} has dates in {listing(ends)}. {NAME_THE_ENDS}")
    if pair.source.lower() != "source" or not pair.is_in(columns[1:]):
        return
    first, sources = columns[0], cells[pair.source]
    comes_later = columns.index(pair.source) > columns.index(pair.target)
    apart = _kind(sources) == "text" and set(sources).isdisjoint(cells[pair.target])
    if comes_later and apart and not (describes_edges(first) or _names_rows(first)):
        raise InputError(
            f"{input.name}: its edges could start at {first!r} or at {pair.source!r}. "
            f"{NAME_THE_ENDS}"
        )


def _is_time(cell: str) -> bool:
    return bool(re.match(r"(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})($|[ T])", cell))


def _is_integer(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,20}", cell, re.A))
