"""Tables on the GPU, by cuDF's lower layer. Importing this imports `pylibcudf`.

Row groups are decoded on the card where that gives just what PyArrow gives, and so is plain text.
All else is decoded by PyArrow and uploaded: a part of other types, text with quotes, and any that
cuDF fails on or that is damaged. So the rows, and the errors, do not depend on who decodes.
"""

import io
import threading
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..arrays import ceil_div, spans
from ..columns import leaves_of
from ..errors import BudgetError, InputError, first_line
from ._card_types import decoded_on_card, parsed_on_card
from ._stream import Stream, gathered
from .parquet import ParquetFiles, ParquetFormat, ParquetPart, opened, pages_are_sound
from .text import TextFile, plain_rows

try:
    plc: Any = import_module("pylibcudf")
    rmm: Any = import_module("rmm")
    _Stream: Any = import_module("rmm.pylibrmm.stream").Stream
    _copy_to_host: Any = import_module("rmm.pylibrmm.device_buffer").copy_ptr_to_host
except Exception as error:  # a mismatch of its many libraries may raise anything
    raise InputError(
        f"cuDF did not load ({first_line(error)}). Install outcore's cudf extra on every worker, "
        "or pass --reader arrow."
    ) from None

_GROUP_ROWS, _PAGE_ROWS = 1 << 20, 1 << 17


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

    def tables(self, piece: Stream, nbytes: int) -> Iterator[Any]:
        """A stream's rows in order, about `nbytes` at a time. Its types must be `exact_on_card`."""
        if isinstance(piece, TextFile) and (table := self.parsed(piece, 2 * nbytes)) is not None:
            yield table
            return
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

    def parsed(self, piece: TextFile, most: int) -> Any:
        """Its rows as one table, if they are plain and have at most so many bytes. Or else None."""
        if not parsed_on_card(piece) or not (plain := plain_rows(piece, most)):
            return None
        builder = plc.io.csv.CsvReaderOptions.builder(plc.io.SourceInfo([plain.text]))
        builder = builder.compression(plc.io.types.CompressionType.NONE)
        options = builder.keep_default_na(False).build()
        options.set_header(-1)
        options.set_names([str(place) for place in range(len(piece.names))])
        options.set_delimiter(piece.dialect.delimiter)
        options.set_dtypes([plc.DataType(plc.TypeId.STRING)] * len(piece.names))
        options.set_na_values([""])
        try:
            cells = plc.io.csv.read_csv(options, self.stream, self.memory).tbl.columns()
        except (RuntimeError, ValueError, OverflowError):
            return None
        self.stream.synchronize()
        # cuDF says nothing of a ragged row, but the cells of a long one then do not add up.
        nbytes = sum(column.data().size if column.data() else 0 for column in cells)
        if nbytes + plain.rows * len(cells) != len(plain.text) or cells[0].size() != plain.rows:
            return None
        by_name = dict(zip(piece.names, cells, strict=True))
        columns = [
            self._plain_integers(by_name[name]) if name in piece.plain else by_name[name]
            for name in piece.schema.names
        ]
        return None if any(column is None for column in columns) else plc.Table(columns)

    def _plain_integers(self, cells: Any) -> Any:
        """None unless each would be written back as it is."""
        convert, where = plc.strings.convert.convert_integers, (self.stream, self.memory)
        numbers = convert.to_integers(cells, plc.DataType(plc.TypeId.INT64), *where)
        both = plc.Table([cells]), plc.Table([convert.from_integers(numbers, *where)])
        same = plc.table_equality.tables_equal(*both, stream=self.stream)
        self.stream.synchronize()
        return numbers if same else None

    def _decoded(self, part: ParquetPart, files: ParquetFiles, nbytes: int) -> Iterator[Any]:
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

    def to_arrow(self, table: Any, schema: pa.Schema, staging: np.ndarray) -> pa.RecordBatch:
        """A table that is no slice of another, by way of `staging`, which should be pinned.

        cuDF's own method copies to pageable memory, which takes longer than PyArrow decodes.
        """
        own = zip(table.columns(), schema.types, strict=True)
        return pa.record_batch([self._array(*each, staging) for each in own], schema=schema)

    def _array(self, column: Any, kind: pa.DataType, staging: np.ndarray) -> pa.Array:
        def fetched(span: Any, nbytes: int) -> pa.Buffer:
            values = np.frombuffer(buffer := pa.allocate_buffer(nbytes), np.uint8)
            for start, stop in spans(0, nbytes, len(staging)):
                _copy_to_host(span.ptr + start, staging[: stop - start], self.stream)
                self.stream.synchronize()
                values[start:stop] = staging[: stop - start]
            return buffer

        rows, children = column.size(), None
        if not rows:
            return pa.nulls(0, kind)
        assert not column.offset()
        buffers = [fetched(column.null_mask(), ceil_div(rows, 8)) if column.null_count() else None]
        if pa.types.is_struct(kind):
            members = zip(column.children(), kind, strict=True)
            children = [self._array(member, field.type, staging) for member, field in members]
        elif kind == pa.bool_():
            flags = np.frombuffer(fetched(column.data(), rows), np.uint8)
            buffers.append(pa.py_buffer(np.packbits(flags, bitorder="little")))
        elif pa.types.is_primitive(kind):
            buffers.append(fetched(column.data(), rows * kind.byte_width))
        else:
            width = 8 if column.child(0).type().id() == plc.TypeId.INT64 else 4
            offsets = np.frombuffer(
                fetched(column.child(0).data(), (rows + 1) * width), f"i{width}"
            )
            is_large = pa.types.is_large_list(kind) or pa.types.is_large_string(kind)
            if not is_large and offsets[-1] >= 1 << 31:
                raise MemoryError("one column of a batch has more than 2 GiB of text")
            buffers.append(pa.py_buffer(offsets.astype("i8" if is_large else "i4", copy=False)))
            if kind.num_fields:
                children = [self._array(column.child(1), kind.value_type, staging)]
            else:
                buffers.append(fetched(column.data(), int(offsets[-1])))
        return pa.Array.from_buffers(kind, rows, buffers, children=children)

    def to_parquet(self, table: Any, format: ParquetFormat, sample: pa.Table) -> pa.Buffer:
        """A file in the host's memory, whose row groups fit among those that PyArrow writes.

        Its encodings are those that the format would choose for the `sample`.
        """
        kinds, (coded, codecs) = plc.io.types, format.choices(sample)
        described = kinds.TableInputMetadata(table)
        for column, field in zip(described.column_metadata, format.schema, strict=True):
            _describe(column, field)
            column.set_skip_compression(codecs.get(field.name) == "none")
            if not field.type.num_fields and field.name not in coded:
                column.set_encoding(kinds.ColumnEncoding.PLAIN)
        sink = _Sink(sum(column.device_buffer_size() for column in table.columns()))
        builder = plc.io.parquet.ParquetWriterOptions.builder(plc.io.SinkInfo([sink]), table)
        builder = builder.metadata(described).compression(kinds.CompressionType.SNAPPY)
        options = builder.stats_level(kinds.StatisticsFreq.STATISTICS_ROWGROUP).build()
        options.set_row_group_size_rows(_GROUP_ROWS)
        options.set_max_page_size_rows(_PAGE_ROWS)
        plc.io.parquet.write_parquet(options, self.stream)
        return format.completed(sink.written)


class _Sink(io.RawIOBase):
    """A file in memory. Unlike `BytesIO`, it lets other threads run while it copies."""

    def __init__(self, likely_bytes: int) -> None:
        self._room = np.frombuffer(pa.allocate_buffer(likely_bytes), np.uint8)
        self.written = self._room[:0]

    def write(self, data: Any) -> int:
        start, stop = len(self.written), len(self.written) + len(data)
        if stop > len(self._room):
            self._room = np.frombuffer(pa.allocate_buffer(stop + stop // 4), np.uint8)
            self._room[:start] = self.written
        self.written = self._room[:stop]
        self.written[start:] = np.frombuffer(data, np.uint8)
        return len(data)

    def tell(self) -> int:
        return len(self.written)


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


def _describe(column: Any, field: pa.Field) -> None:
    column.set_name(field.name).set_nullability(field.nullable)
    if pa.types.is_struct(field.type):
        for place, member in enumerate(field.type):
            _describe(column.child(place), member)
    elif field.type.num_fields:
        _describe(column.child(1), field.type.value_field.with_name("element"))
