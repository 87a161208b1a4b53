"""What all results share. Each is a small frozen handle that reads its output only when asked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, Unpack

import pyarrow as pa

from ...chunked import InputError
from ...chunked.arrays import BATCH_BYTES
from ...chunked.columns import recast
from ...chunked.display import Preview, card, plain_facts
from ...chunked.formats import Stream, TextOptions, open_dataset, parse_times
from ...chunked.formats.text import (
    CsvStyle,
    Dialect,
    JsonLines,
    TextFile,
    TextPosition,
    blocks,
    json_type,
    suffix_of,
)
from ..core import Report, Temporary
from ..spec import Options, PathLike


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The base of all results: a handle that reads its output only when asked.

    A result is also a path, and any flow's input.

    Attributes
    ----------
    path : Path
        The output or, without `out=`, scratch that goes when the result does.
    facts : mapping
        The flow's own figures. Of the output formats, only Zarr keeps them.
    report : Report or None
        What the run did. None for a result of `flows.open`.

    Examples
    --------
    >>> from outcore import flows
    >>> result = flows.sort([3, 1, 2])
    >>> result.save("sorted.csv").path.name
    'sorted.csv'
    """

    path: Path
    facts: Mapping[str, Any]
    report: Report | None = None  # None for a result that was opened
    _owner: object = None
    _style: CsvStyle = field(default_factory=CsvStyle)  # how any CSV was written

    def __fspath__(self) -> str:
        return str(self.path)

    def save(self, out: PathLike, **options: Unpack[Options]) -> "Result":
        """Write the result in the format that `out` names: `flows.export(self, out)`."""
        from ..datasets import export

        return export(self, out, **options)

    def _repr_html_(self) -> str:
        facts, tiling, rows = self._preview()
        own, report = plain_facts(self.facts), self.report
        flow = own.pop("flow", report.flow if report else type(self).__name__)
        title = (
            f"{flow}, in scratch"
            if isinstance(self._owner, Temporary)
            else f"{flow} {self.path.name}"
        )
        if report:
            facts["took"] = f"{report.seconds:.2f} s on the {report.device.upper()}"
        return card(title, facts | own, tiling, rows, report.notices if report else ())

    def _preview(self) -> Preview:
        """It reads only the start of the output."""
        raise NotImplementedError

    @classmethod
    def _describe(cls, data: Any) -> dict[str, Any]:
        """The fields to keep, because not every output format can give them back."""
        raise NotImplementedError

    def _csv(self, schema: pa.Schema) -> TextFile:
        """Its own CSV file, whose columns have these types."""
        dialect = Dialect(marks="", padded=False, null_row=b"," * (len(schema) - 1))
        top, first = next(blocks(TextPosition(self.path, "utf-8"), 1 << 16, dialect))
        header, style = dialect.row.match(first), self._style
        return TextFile(
            paths=(self.path,),
            schema=schema,
            starts=(top.after(header.end() if header else 0),),
            dialect=dialect,
            names=tuple(schema.names),
            options=TextOptions(skip_footer=0, raw_text=style.raw_text, na_values=style.na_values),
            may_widen=False,
        )

    def _read(self, schema: pa.Schema, nbytes: int = BATCH_BYTES) -> Iterator[pa.RecordBatch]:
        wide = pa.schema(each.with_type(_parsed_as(each.type)) for each in schema)
        if self._text_format == ".csv":
            return (batch.cast(schema) for batch in self._csv(wide).batches(nbytes))
        if self._text_format:
            spelled = pa.schema((each.name, json_type(each.type)) for each in schema)
            batches = JsonLines.of_types(self.path, spelled).batches(nbytes)
            columns = (map(_from_json, batch.columns, schema.types) for batch in batches)
            return (pa.record_batch(list(each), schema=schema) for each in columns)
        data = open_dataset(self.path)
        if isinstance(data, Stream) and data.rows == 0:
            return iter(())
        if isinstance(data, Stream) and set(data.schema.names) >= set(schema.names):
            data = data.select(schema.names)  # those that name folders would come last
        return (batch.rename_columns(schema.names) for batch in data.batches(nbytes))

    @cached_property
    def _text_format(self) -> str | None:
        """That of its file, if that is CSV or JSON Lines, whether compressed or not."""
        is_text = suffix_of(self.path) in (".csv", ".jsonl", ".ndjson") and self.path.is_file()
        return suffix_of(self.path) if is_text else None


def _from_json(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == pa.string() and pa.types.is_temporal(kind):
        return parse_times(values, kind, None)
    return recast(values, kind)


def cudf_frame() -> Any:
    try:
        return import_module("cudf").DataFrame
    except ImportError:
        raise InputError("to_cudf needs cuDF. Install outcore's cudf extra.") from None


def _parsed_as(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return kind.value_type
    return pa.float32() if kind == pa.float16() else kind


R = TypeVar("R", bound=Result)


def result_at(
    kind: type[R], path: Path, data: Any, owner: object, style: CsvStyle | None = None
) -> Callable[[Report | None], R]:
    """Describe `data` now; make the result once it has moved to `path`."""
    fields = kind._describe(data)
    facts = dict(getattr(data, "facts", {}))
    return lambda report: kind(path, facts, report, owner, style or CsvStyle(), **fields)
