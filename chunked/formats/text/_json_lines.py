"""JSON Lines: an object on each line, whose members are the columns.

A member may first appear, or first be a float, on the last line. So opening reads all the lines, on
all cores, and settles on types that alter none of them. Text stays text, even if it looks like a
time.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json as json

from ...columns import leaves_of, to_numpy, with_leaves
from ...errors import InputError, NoRows, first_line
from .._packed_list import PackedList
from .._part_schemas import wider, with_folder_columns
from .._parts import Keys
from .._segments import Segment, SegmentedFiles
from .._threads import in_order
from ._blocks import TextPosition, blocks

_BLOCK_BYTES = 512 << 10
_SEGMENT_BYTES = 8 << 20
_MOST_THREADS = 16
_EXACT = 2**53  # a float64 holds every integer up to this
_LONG_INTEGER = re.compile(rb"[:,\[]\s*(-?\d{16,})\s*(?=[,}\]])")
# Python and DuckDB write these words, which JSON lacks. They are parsed as numbers that nobody has.
_STAND_INS = {
    b"NaN": b"3.1790458812270631e-307",
    b"Infinity": b"5.8823019467710294e-307",
    b"-Infinity": b"-7.4406128395521187e-307",
}
_CAUSES = {  # by the parser's code
    "BIGINT_ERROR": "an integer has more than 64 bits, so write it as text",
    "NUMBER_ERROR": "a number is misspelled, or too large for a float",
    "STRING_ERROR": "a string has a bad escape, or half of a surrogate pair",
    "UNESCAPED_CHARS": "a string has a tab, a line end or another control character unescaped",
}
_NOT_FINITE = re.compile(rb'"(?>[^"\\\n]++|\\.)*+"|NaN|-?Infinity')


class _Surveyed(NamedTuple):
    """What a block holds."""

    place: TextPosition
    length: int
    schema: pa.Schema
    rows: int
    nbytes: int
    long: set[str]  # columns with integers that a float would round


@dataclass(frozen=True, kw_only=True)
class JsonLines(SegmentedFiles):
    """A segment's place is a range of its file's text."""

    parsed: pa.Schema  # the columns that the lines have

    @classmethod
    def open(cls, paths: Sequence[Path], keys: Sequence[Keys], encoding: str) -> "JsonLines":
        texts = (
            (own, each)
            for path, own in zip(paths, keys, strict=True)
            for each in blocks(TextPosition(path, encoding), _BLOCK_BYTES, None)
        )
        threads = min(_MOST_THREADS, os.cpu_count() or 1)
        kinds, long, segments, last = dict[str, Any](), set[str](), PackedList[Segment](), None
        for own, block in in_order(lambda text: (text[0], _survey(*text[1])), texts, threads):
            long |= block.long
            _join_types(kinds, long, block)
            place = replace(block.place, end=block.place.offset + block.length)
            segment = Segment(place.path, own, place, block.rows, block.nbytes)
            if last and last.path == place.path and not _is_full(last):
                place, rows = replace(last.place, end=place.end), last.rows + block.rows
                segment = Segment(place.path, own, place, rows, last.nbytes + block.nbytes)
            elif last:
                segments.append(last)
            last = segment
        if not last or not kinds:
            raise NoRows(f"{paths[0]} has no rows: it is empty, or its objects are.")
        segments.append(last)
        pa.default_memory_pool().release_unused()  # or it would count against the job's budget
        schema = with_folder_columns(parsed := pa.schema(kinds.items()), keys)
        rows, width = sum(segment.rows for segment in segments), len(schema)
        return cls(
            paths=paths, schema=schema, rows=rows, segments=segments, width=width, parsed=parsed
        )

    @classmethod
    def of_types(cls, path: Path, schema: pa.Schema) -> "JsonLines":
        """A file whose types are known, and so need no pass."""
        whole = Segment(path, {}, TextPosition(path, "utf-8"), 0, path.stat().st_size)
        return cls(paths=[path], schema=schema, segments=[whole], width=len(schema), parsed=schema)

    def _decoded(self, segment: Segment, nbytes: int) -> Iterator[pa.RecordBatch]:
        wanted = set(self.stored.names)
        schema = pa.schema([f for f in self.parsed if f.name in wanted] or [self.parsed.field(0)])
        for place, block in blocks(segment.place, max(1, nbytes // 4), None):
            if block.strip():
                yield from _parsed(place, block, schema, "ignore").to_batches()


def _is_full(segment: Segment) -> bool:
    """A compressed file is one segment, since it can be read only from its start."""
    return segment.place.seekable and segment.place.end - segment.place.offset >= _SEGMENT_BYTES


def _parsed(place: TextPosition, block: bytearray, schema: pa.Schema, others: Any) -> pa.Table:
    try:
        table = _read(block, schema, others)
        table.validate(full=True)
        return table
    except (pa.ArrowException, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
            raise place.not_text() from None
        cause = re.sub(r"\s*in row \d+", "", first_line(error)).rstrip(".")
        if code := re.search("([A-Z]+_[A-Z_]+):", cause):
            cause = _CAUSES.get(code[1], "it is not a JSON object")
        where = place.named(_first_bad_line(block, schema, others))
        if "changed from object to array" in cause and block.lstrip().startswith(b"["):
            raise InputError(
                f"{where} starts a JSON array. Only JSON Lines is read, with an object on each "
                "line: `jq -c '.[]'` writes that."
            ) from None
        raise InputError(
            f"{where} cannot be read: {cause}. JSON Lines has one object on each line, and a "
            "member has one type."
        ) from None


def _first_bad_line(block: bytearray, schema: pa.Schema, others: Any) -> int:
    lines = block.splitlines(keepends=True)

    def fails(last: int) -> bool:
        try:
            _read(b"".join([*lines[: last + 1], b"{}"]), schema, others)
        except pa.ArrowException:
            return True
        return False

    return bisect_left(range(len(lines) - 1), True, key=fails)


def _read(block: bytes | bytearray, schema: pa.Schema, others: Any) -> pa.Table:
    try:
        return json.read_json(
            pa.BufferReader(pa.py_buffer(block)),
            json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
        )
    except pa.ArrowInvalid:
        strict = _NOT_FINITE.sub(lambda found: _STAND_INS.get(found[0], found[0]), block)
        if strict == block:
            raise
    table = _read(strict, schema, others).combine_chunks()
    for leaf in (leaf for column in table.columns for leaf in _leaves(column.chunk(0))):
        values = to_numpy(leaf) if leaf.type == pa.float64() else np.empty(0)
        for word, number in _STAND_INS.items():
            values[values == float(number)] = float(word)
    return table


def _survey(place: TextPosition, block: bytearray) -> _Surveyed:
    table = _parsed(place, block, pa.schema([]), "infer") if block.strip() else pa.table({})
    fields, long = [], set()
    for field, column in zip(table.schema, table.columns, strict=True):
        kind = with_leaves(field.type, lambda k: pa.string() if pa.types.is_timestamp(k) else k)
        large = [_large_among(leaf) for leaf in _leaves(column.combine_chunks())]
        floats = {number for own in large if own.dtype.kind == "f" for number in own.tolist()}
        if floats and any(float(each[1]) in floats for each in _LONG_INTEGER.finditer(block)):
            kind = _exact_type(place, block, field.with_type(kind))
            long.add(field.name)
        elif any(own.dtype.kind == "i" and len(own) for own in large):
            long.add(field.name)
        fields.append(field.with_type(kind))
    return _Surveyed(place, len(block), pa.schema(fields), len(table), table.nbytes, long)


def _leaves(values: pa.Array) -> Iterator[pa.Array]:
    """The arrays that a column nests, shared with it."""
    if pa.types.is_struct(values.type):
        for place in range(values.type.num_fields):
            yield from _leaves(values.field(place))
    else:
        yield from _leaves(values.values) if pa.types.is_list(values.type) else [values]


def _large_among(values: pa.Array) -> np.ndarray:
    """The numbers that are beyond the integers that a float holds."""
    if values.type not in (pa.int64(), pa.float64()):
        return np.empty(0)
    numbers = to_numpy(values.drop_null())
    return numbers[(numbers >= _EXACT) | (numbers <= -_EXACT)]


def _exact_type(place: TextPosition, block: bytearray, field: pa.Field) -> pa.DataType:
    """For integers beyond int64, which PyArrow reads as floats unless it is told otherwise."""
    kind = with_leaves(field.type, lambda leaf: pa.uint64() if leaf == pa.float64() else leaf)
    try:
        return _read(block, pa.schema([field.with_type(kind)]), "ignore").schema.types[0]
    except pa.ArrowException:
        raise _would_round(place, field.name) from None


def _join_types(kinds: dict[str, Any], long: set[str], block: _Surveyed) -> None:
    for field in block.schema:
        before = kinds.get(field.name, pa.null())
        both = {before, field.type}
        if both == {pa.int64(), pa.uint64()}:
            kind = pa.uint64()
        elif (kind := wider(before, field.type)) is None:
            raise InputError(
                f"{block.place.named()} or below: {field.name!r} is {field.type}, and it was "
                f"{before} before. Give a member one type."
            )
        if field.name in long and _exact_leaves(kind) < max(map(_exact_leaves, both)):
            raise _would_round(block.place, field.name)
        kinds[field.name] = kind


def _exact_leaves(kind: pa.DataType) -> int:
    return sum(leaf not in (pa.float64(), pa.null()) for leaf in leaves_of(kind))


def _would_round(place: TextPosition, name: str) -> InputError:
    return InputError(
        f"{place.named()} or below: {name!r} has numbers that only a float holds, and integers "
        "that a float would round. Write them as text."
    )
