"""Keys that are ordered categories. They sort by that order, and not by their spelling."""

from collections.abc import Sequence

from ...chunked import InputError
from ...chunked.columns import Column
from ...chunked.formats.parquet import ParquetFiles
from ..core import Input
from ._layout import RecordLayout


def keyed_layout(input: Input, columns: Sequence[Column], keys: Sequence[int]) -> RecordLayout:
    """The layout for sorting by the columns at these places."""
    lost = input.data.lost_orders if isinstance(input.data, ParquetFiles) else ()
    for column in (columns[place] for place in keys):
        if column.name in lost or (column.categories and not column.categories.settled):
            plain = "string" if column.offsets else column.type
            raise InputError(
                f"--by: {column.name!r} is an ordered category, and {input.name} does not record "
                "one order for all of its values. Save every part with the whole list of "
                f"categories, as text, or sort by value with --types {column.name}={plain}."
            )
    return RecordLayout(tuple(columns), tuple(place for place in keys if columns[place].ranks))
