"""Reading a text file whose rows are passed on, as `sort`, `take` and `export` do.

Every row counts, and no cell is changed. Into a typed output, a column is numbers only if that
loses no digit. Into CSV, it is text unless it is plainly written integers, which come back as they
were.
"""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from ...chunked.columns import is_number
from ...chunked.formats.text import UNFILLED, CsvStyle, TextFile
from ..core import Input
from ._first_row import check_first_row


def carry(
    input: Input, format: str, keys: Sequence[str] = (), named: bool = False, unique: bool = False
) -> Input:
    """The input, read so for an output in `format`.

    `named` says that the user has named one of its columns.
    """
    if not isinstance(data := input.data, TextFile):
        return input
    check_first_row(data, input.name, named or bool(data.given))
    data = _with_every_row(data)
    # Quotes mark a column as text, unless every cell has them. Even then "3.10" is not "3.1".
    quoted = data.quoted - data.given.keys()
    if data.all_quoted and not unique:
        quoted = frozenset()
    texts = {name for name in quoted if data.schema.field(name).type != pa.int64()}
    kinds = {
        field.name: pa.string() if field.name in texts else field.type for field in data.schema
    }
    if format != ".csv":
        unfilled = _unfilled(data) - quoted
        schema = pa.schema((kinds | dict.fromkeys(unfilled, UNFILLED)).items())
        return replace(input, data=replace(data, schema=schema, plain=quoted, unfilled=unfilled))

    unsure = {name: why for name, why in data.unsure.items() if name in keys}
    numerals = [n for n, kind in kinds.items() if is_number(kind) or pa.types.is_decimal(kind)]
    numerals = [name for name in numerals if name not in quoted and name not in data.unsure]
    if data.options.na_values:  # a key's missing values are found among its text
        kinds |= dict.fromkeys(keys, pa.string())
    plain = frozenset(name for name, kind in kinds.items() if kind == pa.int64())
    style = CsvStyle(data.options.raw_text, tuple(numerals), data.options.na_values)
    data = replace(
        data,
        schema=pa.schema((name, pa.int64() if name in plain else pa.string()) for name in kinds),
        options=replace(data.options, na_values=None),
        unsure=unsure,
        plain=plain,
        pointed=frozenset(numerals),
    )
    return replace(input, data=data, csv_style=style)


def _with_every_row(data: TextFile) -> TextFile:
    """Bare delimiters are a row of nulls. Spaces are a cell's own, unless the header has them."""
    delimiter = data.dialect.delimiter
    null_row = b"" if delimiter == " " else delimiter.encode() * (len(data.names) - 1)
    padded = data.padded or delimiter == " " or data.dialect.mixed
    return replace(data, dialect=replace(data.dialect, null_row=null_row, padded=padded))


def _unfilled(data: TextFile) -> frozenset[str]:
    """Columns whose first cells only spell out a missing value, such as `NA` for a continent.

    They are text unless reading finds another value in them.
    """
    if data.options.na_values is not None:
        return frozenset()
    spelled = (n for n, cells in data.sample.items() if any(cells) and {*cells} <= {*data.nulls})
    return frozenset(spelled) - data.given.keys()
