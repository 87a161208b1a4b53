"""Tables that list vertices, with their ids first: those of `--vertices`, seeds and attributes."""

from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked.columns import computed, is_text, to_numpy, value_type
from ....chunked.formats import Stream, TextOptions
from ....chunked.formats.text import TextFile, open_text
from ...core import Context
from ...io import ROW_NUMBERS, column_names, data_columns
from ..ids import as_ids, describe_ids, stored_type
from ._header import has_header, names_ids


class Listing(NamedTuple):
    data: Stream | Table | Matrix
    name: str
    key: str  # the column of ids
    others: list[str]


def open_listing(
    context: Context, given: object, option: str, text: TextOptions, spaces: bool
) -> Listing:
    """`text` is how the main input is read. `spaces` says that they may part this one's fields."""
    options = TextOptions(text.encoding, spaces=spaces, raw_text=text.raw_text)
    data, name = context.open(given, options)
    if isinstance(data, Graph):
        raise InputError(f"{option}: {name} is a graph. Give a table whose first column is ids.")
    if isinstance(data, TextFile) and data.guessed:
        data = open_text(data.paths, replace(options, header=has_header(data, f"{option}: {name}")))
    key, *others = data_columns(data) or column_names(data)
    return Listing(data, name, key, others)


def keyed_by_index(listing: Listing, option: str) -> Listing:
    """A frame's index comes before its columns. One of integers and no name may only count rows."""
    data, name, key, others = listing
    labels = [each for each in column_names(data) if each not in (key, *others)]
    if len(labels) != 1:
        return listing
    (index,) = labels
    if ROW_NUMBERS.fullmatch(index) and not is_text(data.schema.field(index).type):
        if names_ids(key):
            return listing
        raise InputError(
            f"{option}: the ids in {name} could be its row labels, which have no name, or {key!r}. "
            "Name the one that they are `id`."
        )
    return Listing(data, name, index, [key, *others])


def as_spelled(data: TextFile) -> TextFile:
    """With its ids read as text, since `0012` may be hexadecimal."""
    fields = [
        each.with_type(pa.string()) if each.name in data.ids else each for each in data.schema
    ]
    return replace(data, schema=pa.schema(fields))


def listed_ids(name: str, values: pa.Array, kind: pa.DataType) -> pa.Array:
    """As ids of a graph's type, as they are stored. One that cannot be such an id is an error."""
    if is_text(values.type) and not is_text(kind):
        values = computed("ascii_trim_whitespace", values.cast(pa.large_string()))
    ids = as_ids(values, kind)
    # An integer that is out of range is only no vertex.
    integers = pa.types.is_integer(value_type(values.type)) and pa.types.is_integer(kind)
    if ids.null_count > values.null_count and not integers:
        odd = values[int((to_numpy(ids.is_null()) & to_numpy(values.is_valid())).argmax())].as_py()
        raise InputError(
            f"{name} has the id {odd!r:.60}, and this graph's ids are {describe_ids(kind)}."
        )
    return ids.cast(stored_type(kind))
