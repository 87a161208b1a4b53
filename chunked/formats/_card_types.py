"""Which tables cuDF holds, decodes and encodes exactly as PyArrow does. This imports no cuDF."""

import pyarrow as pa

from ..fs import is_remote
from ._stream import Stream
from .parquet import ParquetFiles
from .text import TextFile, may_be_plain

_SCALARS = pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.large_string(), pa.date32()


def exact_on_card(schema: pa.Schema) -> bool:
    """Whether these columns go to the card, and from there to Arrow or Parquet, unchanged."""
    return all(map(_is_exact, schema.types))


def _is_exact(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_struct(kind):
        members = list(map(kind.field, range(kind.num_fields)))
        # cuDF makes the members of a null null, which Parquet refuses where they may not be.
        return bool(members) and all(each.nullable and _is_exact(each.type) for each in members)
    if pa.types.is_timestamp(kind):
        return kind.unit != "s"  # which Parquet lacks
    return pa.types.is_integer(kind) or kind in _SCALARS


def decoded_on_card(stream: Stream) -> bool:
    """Whether a stream is its Parquet files' own columns, with nothing to be done to them after.

    cuDF reads INT96 times as nanoseconds, which wrap around outside the years 1677 to 2262.
    """
    if not isinstance(stream, ParquetFiles) or stream.where or stream.conversion:
        return False
    names = set(stream.schema.names)
    if stream.int96 or not exact_on_card(stream.schema):
        return False
    added = (part.keys.keys() & names or part.labels is not None for part in stream.parts)
    return not any(added) and not any(map(is_remote, stream.paths))


def parsed_on_card(stream: Stream) -> bool:
    """Whether a stream is text that is carried as it is, and whose pieces may prove plain."""
    return isinstance(stream, TextFile) and may_be_plain(stream)
