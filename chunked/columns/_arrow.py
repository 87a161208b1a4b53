"""Computing on Arrow arrays, without importing pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ._types import storage_of, with_leaves


def to_numpy(array: pa.Array) -> np.ndarray:
    """An array's values, whatever lies under its nulls. PyArrow's own method imports pandas."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type == pa.uuid():
        return np.array(array.to_pylist(), object)
    kind, dtype = storage_of(pa.field("", array.type))
    if kind in (pa.large_string(), pa.large_binary()):
        return array.to_numpy(zero_copy_only=False)
    data = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    if array.type == pa.bool_():
        return np.unpackbits(data, bitorder="little").view(bool)[array.offset :][: len(array)]
    return data[array.offset * dtype.itemsize :][: len(array) * dtype.itemsize].view(dtype)


def text_array(texts: Sequence[str | None]) -> pa.Array:
    """Python's strings as large text. `pa.array` imports pandas."""
    encoded = [(text or "").encode() for text in texts]
    valid = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [pa.py_buffer(each) for each in (valid, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def recast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """The same values as another type. Raises `pa.ArrowInvalid` if that would change one."""
    if values.type == kind:
        return values
    if values.type == pa.null():
        return pa.nulls(len(values), kind)
    if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(values.type):
        values = values.cast(kind.value_type).dictionary_encode()
    try:
        return values.cast(kind)
    except pa.ArrowTypeError:  # one extension type becomes another only by way of its storage
        plain = with_leaves(kind, lambda leaf: getattr(leaf, "storage_type", leaf))
        return values.cast(plain).cast(kind)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def no_rows(schema: pa.Schema) -> pa.Table:
    """`Schema.empty_table` fails for unions, tensors and nested extension types."""
    # `nulls` gives nested runs a bitmap, which they may not have, and which joining drops.
    columns = [pa.concat_arrays([pa.nulls(0, kind)]) for kind in schema.types]
    return pa.Table.from_arrays(columns, schema=schema)


def longest_text(texts: pa.Array) -> int:
    return computed("max", computed("binary_length", texts)).as_py() or 0


def computed(function: str, *arrays: Any, options: str = "", **settings: Any) -> Any:
    """One of PyArrow's compute functions. Their module is slow to import, so that is put off."""
    import pyarrow.compute as compute

    chosen = getattr(compute, options)(**settings) if options else None
    return compute.call_function(function, arrays, chosen)


def places_in(values: pa.Array, known: pa.Array) -> np.ndarray:
    """Each value's place in `known`, or -1."""
    places = computed("index_in", values, options="SetLookupOptions", value_set=known)
    return np.where(to_numpy(places.is_valid()), to_numpy(places), -1)


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Whether each cell of text has the regular expression in it."""
    return computed(
        "match_substring_regex", cells, options="MatchSubstringOptions", pattern=pattern
    )


def matching(cells: pa.Array, pattern: str, wanted: bool = True) -> pa.Array:
    """The cells that have the regular expression in them, or else those that lack it."""
    found = matches(cells, pattern)
    return cells.filter(found if wanted else computed("invert", found))


def replaced(cells: pa.Array, pattern: str, replacement: str, most: int | None = 1) -> pa.Array:
    settings = {"pattern": pattern, "replacement": replacement, "max_replacements": most}
    return computed("replace_substring_regex", cells, options="ReplaceSubstringOptions", **settings)


def null_where(values: pa.Array, missing: pa.Array) -> pa.Array:
    if not missing.true_count:
        return values
    return computed("if_else", missing, pa.nulls(len(values), values.type), values)
