"""The format of a table output, from its name and the user's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ..columns import Categories, forget_types, is_text, no_rows, value_type
from ..errors import InputError, first_line, listing
from ..fs import PARTS, codec_of
from ._file_format import FileFormat
from .ipc import ArrowFormat
from .parquet import ParquetFormat
from .text import CsvFormat, CsvStyle, JsonFormat

_PARQUET_CODECS = "none", "snappy", "zstd", "lz4", "gzip", "brotli"
_CODECS = {".parquet": _PARQUET_CODECS, PARTS: _PARQUET_CODECS, ".arrow": ("none", "zstd", "lz4")}


@dataclass(frozen=True)
class OutputOptions:
    """How a result that is rows is to be written."""

    format: str  # as `fs.format_of` gives it
    compression: str | None = None
    part_size: int | None = None  # bytes
    partition_by: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls, name: str, format: str, codec: str | None, part_size: int | None, by: Sequence[str]
    ) -> "OutputOptions":
        """Raises `InputError` for an option that the output called `name` has no use for."""
        for option, given in ("--part-size", part_size), ("--partition-by", by):
            if given and format != PARTS:
                raise InputError(
                    f"{option} is for a folder of parts. End the output's name with /."
                )
        if format in (".csv", ".jsonl"):
            if codec not in (None, codec_of(name) or "none"):
                raise InputError(
                    f"--compression {codec} does not fit {name}. Text is compressed as its name "
                    "says: end that with .gz or .zst."
                )
            codec = codec_of(name)
        elif codec and format not in _CODECS:
            raise InputError(f"--compression is for Parquet, Arrow and text, and not for {format}.")
        elif codec and codec not in _CODECS[format]:
            choices = ", ".join(_CODECS[format])
            raise InputError(f"--compression {codec} does not fit {name}. Choose from {choices}.")
        return cls(format, codec, part_size, tuple(dict.fromkeys(by)))

    def check_names(self, names: Sequence[str]) -> None:
        """Raise unless a result with these columns can be partitioned as asked."""
        for name in self.partition_by:
            if name not in names:
                raise InputError(
                    f"--partition-by: the result has no column {name!r}. It has {listing(names)}."
                )
        if self.partition_by and len(set(self.partition_by)) == len(names):
            raise InputError("--partition-by must leave a column for the files to hold.")

    def file_format(
        self,
        schema: pa.Schema,
        style: CsvStyle,
        sorted_by: Sequence[tuple[str, bool]] = (),
        categories: Mapping[str, Categories | None] | None = None,
    ) -> FileFormat:
        """The format of each file. Raises `InputError` if that cannot hold these columns."""
        self.check_names(schema.names)
        for name in self.partition_by:
            _check_key(schema.field(name))
        own = schema
        if self.partition_by:
            kept = [field for field in schema if field.name not in self.partition_by]
            own = forget_types(pa.schema(kept, schema.metadata), self.partition_by)
        if self.format == ".csv":
            format = CsvFormat(own, self.compression, style)
        elif self.format == ".jsonl":
            format = JsonFormat(own, self.compression)
        elif self.format == ".arrow":
            format = ArrowFormat(own, self.compression, dict(categories or {}))
        else:
            keys = tuple((name, down) for name, down in sorted_by if name in own.names)
            format = ParquetFormat(own, self.compression, keys)
        try:
            format.encode(no_rows(own))
        except pa.ArrowException as error:
            raise InputError(
                f"this output cannot hold the type of a column ({first_line(error)}). Use .arrow "
                "or .zarr, or leave the column out."
            ) from None
        return format


def _check_key(field: pa.Field) -> None:
    kind = value_type(field.type)
    others = pa.bool_(), pa.date32(), pa.date64()
    if not (pa.types.is_integer(kind) or is_text(kind) or kind in others):
        raise InputError(
            f"--partition-by: {field.name!r} holds {field.type}. Folders are named by integers, "
            "text, booleans or dates."
        )
