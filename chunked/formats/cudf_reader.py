"""Tables on the GPU, by cuDF's lower layer. Importing this imports `pylibcudf`.

Row groups are decoded on the card where that gives just what PyArrow gives. All else is decoded by
PyArrow and uploaded: text, a part of other types, and any that cuDF fails on or that is damaged. So
the rows, and the errors, do not depend on who decodes.
"""

import io
import threading
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, Self

import pyarrow as pa

from ..columns import leaves_of
from ..errors import BudgetError, InputError, first_line
from ._card_types import decoded_on_card
from ._stream import Stream, gathered
from .parquet import ParquetFiles, Part, opened, pages_are_sound

try:
    plc: Any = import_module("pylibcudf")
    rmm: Any = import_module("rmm")
    _Stream: Any = import_module("rmm.pylibrmm.stream").Stream
except Exception as error:  # a mismatch of its many libraries may raise anything
    raise InputError(
        f"cuDF did not load ({first_line(error)}). Install outcore's cudf extra on every worker, "
        "or pass --reader arrow."
    ) from None

_GROUP_ROWS = 1 << 20


class Card:
    """cuDF with one pool of `nbytes` on the GPU, for as long as a `with` block lasts.

    Pass `stream` and `memory` to each call of cuDF's. Its temporaries come from the pool too.
    Several threads may use a card at once. What its methods return is ready for any stream.
    """

    def __init__(self, nbytes: int) -> None:
        self._nbytes, self._local, self._streams = nbytes - nbytes % 256, threading.local(), []

    def __enter__(self) -> Self:
        self.memory = rmm.mr.PoolMemoryResource(
            rmm.mr.CudaMemoryResource(), self._nbytes, self._nbytes
        )
        self._before = rmm.mr.get_current_device_resource()
        rmm.mr.set_current_device_resource(self.memory)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        for stream in self._streams:
            stream.synchronize()
        rmm.mr.set_current_device_resource(self._before)
        self.memory = None
        if isinstance(error, MemoryError) and not isinstance(error, pa.ArrowException):
            raise BudgetError(
                f"cuDF needs more memory ({first_line(error)}). Raise --gpu-memory, or pass "
                "--reader arrow."
            ) from None

    @property
    def stream(self) -> Any:
        """The calling thread's own."""
        if not hasattr(self._local, "stream"):
            self._local.stream = _Stream()
            self._streams.append(self._local.stream)
        return self._local.stream

    decodes = staticmethod(decoded_on_card)

    def tables(self, piece: Stream, nbytes: int) -> Iterator[Any]:
        """A stream's rows in order, about `nbytes` at a time. Its types must be `exact_on_card`."""
        if not (isinstance(piece, ParquetFiles) and decoded_on_card(piece)):
            yield from map(self.from_arrow, filter(len, piece.batches(nbytes)))
            return
        for part in piece.parts:
            with opened(part.path) as file:
                footer, leaves = file.metadata, _leaves_in(file.schema_arrow, piece.schema)
            filled = (group for group in part.groups if part.group_rows[group])
            for groups in gathered(filled, part.group_rows.__getitem__, nbytes // piece.row_bytes):
                own, done = part._replace(groups=groups), 0
                if leaves and pages_are_sound(part.path, footer, groups, leaves):
                    for table in self._decoded(own, piece, nbytes):
                        done += table.num_rows()
                        yield table
                        del table
                if done < own.rows:
                    mark = 0, sum(part.group_rows[: groups[0]]) + done
                    yield from (
                        self.from_arrow(b) for _, b in piece.only([own]).marked(nbytes, mark)
                    )

    def _decoded(self, part: Part, files: ParquetFiles, nbytes: int) -> Iterator[Any]:
        """The part's rows, or as many of them as cuDF can give."""
        parquet, names = plc.io.parquet, files.schema.names
        builder = parquet.ParquetReaderOptions.builder(plc.io.SourceInfo([str(part.path)]))
        builder = builder.use_pandas_metadata(False).use_arrow_schema(False)
        options = builder.ignore_missing_columns(False).build()
        options.set_column_names(names)
        options.set_row_groups([list(part.groups)])
        wanted = [_type_on_card(kind) for kind in files.schema.types]
        try:
            for decoded in self._chunks(options, nbytes, 2 * nbytes < part.rows * files.row_bytes):
                own = dict(zip(decoded.column_names(False), decoded.tbl.columns(), strict=True))
                table = plc.Table([own[name] for name in names])
                if [column.type().id() for column in table.columns()] != wanted:
                    return
                self.stream.synchronize()
                del decoded, own
                yield table
                del table
        except (RuntimeError, ValueError, KeyError, TypeError, IndexError, OverflowError):
            return

    def _chunks(self, options: Any, nbytes: int, is_large: bool) -> Iterator[Any]:
        if not is_large:
            yield plc.io.parquet.read_parquet(options, self.stream, self.memory)
            return
        limits = {"chunk_read_limit": nbytes, "pass_read_limit": nbytes}
        reader = plc.io.parquet.ChunkedParquetReader(options, self.stream, self.memory, **limits)
        while reader.has_next():
            yield reader.read_chunk()

    def from_arrow(self, rows: pa.RecordBatch | pa.Table) -> Any:
        table = plc.Table.from_arrow(pa.table(rows), stream=self.stream, mr=self.memory)
        self.stream.synchronize()
        return table

    def to_arrow(self, table: Any, schema: pa.Schema) -> pa.Table:
        return table.to_arrow(list(map(_arrow_names, schema)), stream=self.stream).cast(schema)

    def to_parquet(self, table: Any, schema: pa.Schema) -> pa.Buffer:
        """A file in the host's memory, whose row groups fit among those that PyArrow writes."""
        described, sink = plc.io.types.TableInputMetadata(table), io.BytesIO()
        for column, field in zip(described.column_metadata, schema, strict=True):
            _describe(column, field)
        builder = plc.io.parquet.ParquetWriterOptions.builder(plc.io.SinkInfo([sink]), table)
        builder = builder.metadata(described).compression(plc.io.types.CompressionType.SNAPPY)
        builder = builder.stats_level(plc.io.types.StatisticsFreq.STATISTICS_ROWGROUP)
        plc.io.parquet.write_parquet(builder.row_group_size_rows(_GROUP_ROWS).build(), self.stream)
        return pa.py_buffer(sink.getbuffer())


def _leaves_in(stored: pa.Schema, wanted: pa.Schema) -> Sequence[int]:
    """The places of these columns among a file's leaves. None, unless it has just these types."""
    kinds, places, first = dict(zip(wanted.names, wanted.types, strict=True)), [], 0
    for field in stored:
        count = len(leaves_of(field.type))
        if field.name in kinds and kinds[field.name] == field.type:
            places += range(first, first + count)
            del kinds[field.name]
        first += count
    return () if kinds else places


def _type_on_card(kind: pa.DataType) -> Any:
    if kind.num_fields:
        return plc.TypeId.STRUCT if pa.types.is_struct(kind) else plc.TypeId.LIST
    kind = pa.timestamp(kind.unit) if pa.types.is_timestamp(kind) else kind
    return plc.DataType.from_arrow(pa.string() if kind == pa.large_string() else kind).id()


def _arrow_names(field: pa.Field) -> Any:
    """To cuDF, a list's members are its second child, after its offsets."""
    members = [_arrow_names(field.type.field(place)) for place in range(field.type.num_fields)]
    if members and not pa.types.is_struct(field.type):
        members.insert(0, plc.interop.ColumnMetadata("offsets"))
    return plc.interop.ColumnMetadata(field.name, children_meta=members)


def _describe(column: Any, field: pa.Field) -> None:
    column.set_name(field.name).set_nullability(field.nullable)
    if pa.types.is_struct(field.type):
        for place, member in enumerate(field.type):
            _describe(column.child(place), member)
    elif field.type.num_fields:
        _describe(column.child(1), field.type.value_field.with_name("element"))
