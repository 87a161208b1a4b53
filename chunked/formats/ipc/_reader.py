"""Arrow IPC files and streams. Local ones are mapped, so that only compressed ones are decoded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...arrays import spans
from ...columns import index_columns, only_count_rows, range_index, with_index_column
from ...errors import InputError, first_line, is_outage
from ...fs import is_remote, open_native
from .._packed_list import PackedList
from .._part_schemas import drift_notice, reconciled, with_folder_columns
from .._parts import Keys
from .._segments import Segment, SegmentedFiles

_SEGMENT_BYTES = 4 << 20
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True, kw_only=True)
class ArrowFiles(SegmentedFiles):
    """A segment's place is some record batches and their rows, or None for a whole stream."""

    held: int  # the most that reading a record batch keeps in memory, however little is wanted

    @classmethod
    def open(cls, paths: Sequence[Path], keys: Sequence[Keys]) -> "ArrowFiles":
        schema, held, named = None, 0, Counter[str]()
        segments, ranges = PackedList[Segment](), PackedList[Any]()
        for path, own in zip(paths, keys, strict=True):
            with _opened(path) as (reader, mapped):
                found, is_file = reader.schema, hasattr(reader, "get_batch")
                sizes = [_measured(batch, mapped) for batch in _batches(reader, None)]
            total = sum(rows for rows, _, _ in sizes)
            if total or (schema is None and path == paths[-1]):
                ranges.append(range_index(found, total))
                schema = reconciled(schema, paths[0], found, path)
                named.update(found.names)
            own = {name: value for name, value in own.items() if name not in found.names}
            labels = ranges[-1].labels if total and ranges[-1] else None
            for place, rows, nbytes in _places(sizes, is_file):
                segments.append(Segment(path, own, place, rows, nbytes, labels))
                labels = labels and labels[rows:]
            held = max([held, *(size for _, size, shared in sizes if not (shared and is_file))])
        assert schema is not None
        schema = with_folder_columns(schema, keys)
        if None not in ranges and not only_count_rows(ranges):
            schema = with_index_column(schema, ranges[0].name)
        else:
            segments = PackedList(segment._replace(labels=None) for segment in segments)
        return cls(
            paths=PackedList(paths),
            schema=schema,
            rows=sum(segment.rows for segment in segments),
            index=index_columns(schema),
            notices=drift_notice([name for name, count in named.items() if count < len(ranges)]),
            segments=segments,
            width=len(schema),
            held=held,
        )

    @property
    def overhead(self) -> int:
        return 2 * self.held + min(_SEGMENT_BYTES, self.indivisible_bytes)

    def _decoded(self, segment: Segment, nbytes: int) -> Iterator[pa.RecordBatch]:
        numbers, rows = segment.place or (None, slice(None))
        row_bytes = max(segment.nbytes // segment.rows, 8 * len(self.stored))
        # Mapped pages count as memory until the file is closed, and a stream is one long segment.
        with _opened(segment.path, mapping=segment.place is not None) as (reader, _):
            names = [name for name in self.stored.names if name in set(reader.schema.names)]
            for whole in _batches(reader, numbers):
                batch = whole.select(names)[rows]
                for start, stop in spans(0, len(batch), max(1, nbytes // row_bytes)):
                    batch[start:stop].validate(full=True)
                    yield batch[start:stop]


@contextmanager
def _opened(path: Path, mapping: bool = True) -> Iterator[tuple[Any, range]]:
    """A reader of the file or the stream, and the addresses at which it is mapped."""
    try:
        mapping = mapping and not is_remote(path)
        with pa.memory_map(str(path)) if mapping else open_native(path) as source:
            first = source.read_buffer(6)
            source.seek(0)
            opener = pa.ipc.open_file if first.to_pybytes() == b"ARROW1" else pa.ipc.open_stream
            mapped = (
                range(first.address, first.address + source.size() + 1) if mapping else range(0)
            )
            yield opener(source, options=_OPTIONS), mapped
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if is_outage(error):
            raise
        raise InputError(f"{path} cannot be read as Arrow IPC: {first_line(error)}") from None


def _batches(reader: Any, numbers: range | None) -> Iterator[pa.RecordBatch]:
    if not hasattr(reader, "get_batch"):
        return iter(reader)
    return map(reader.get_batch, numbers or range(reader.num_record_batches))


def _measured(batch: pa.RecordBatch, mapped: range) -> tuple[int, int, bool]:
    """Its rows, its bytes, and whether those are the file's own."""
    buffers = (buffer for column in batch.columns for buffer in column.buffers() if buffer)
    shared = all(buffer.address in mapped for buffer in buffers)
    return len(batch), batch.get_total_buffer_size(), shared


def _places(sizes: list[tuple[int, int, bool]], is_file: bool) -> Iterator[tuple[Any, int, int]]:
    """Small batches together, and large ones in slices if they are mapped; each with its size."""
    first = rows = nbytes = 0
    for number, (own_rows, size, shared) in enumerate(sizes):
        if is_file and shared and size > _SEGMENT_BYTES:
            if rows:
                yield (range(first, number), slice(None)), rows, nbytes
            for start, stop in spans(0, own_rows, max(1, own_rows * _SEGMENT_BYTES // size)):
                place = range(number, number + 1), slice(start, stop)
                yield place, stop - start, size * (stop - start) // own_rows
            first, rows, nbytes = number + 1, 0, 0
            continue
        rows, nbytes = rows + own_rows, nbytes + size
        if rows and ((is_file and nbytes >= _SEGMENT_BYTES // 2) or number == len(sizes) - 1):
            yield (range(first, number + 1), slice(None)) if is_file else None, rows, nbytes
            first, rows, nbytes = number + 1, 0, 0
