"""Dates and times from text."""

import pyarrow as pa

from ..columns import computed, matches, null_where, replaced

_FRACTION = r"(:\d\d)[.,](\d{1,9})"


def parse_times(cells: pa.Array, kind: pa.DataType, format: str | None) -> pa.Array:
    """Parse times by a `strptime` format, or else as ISO 8601.

    Raises `pa.ArrowInvalid` for any other cell.
    """
    if not format and pa.types.is_time(kind):
        cells = replaced(cells, "^", "1970-01-01T")
    if format:
        times = formatted_times(cells, format)
        if times.null_count > cells.null_count:
            raise pa.ArrowInvalid(f"a cell is not {format}")
    else:
        times = _iso_times(cells, getattr(kind, "unit", "us"))
    if getattr(kind, "tz", None) and not times.type.tz:
        times = computed(
            "assume_timezone", times, options="AssumeTimezoneOptions", timezone=kind.tz
        )
    values = times.cast(kind)
    if pa.types.is_date(kind) and not values.cast(times.type).equals(times):
        raise pa.ArrowInvalid("a date has a time of day")
    return values


def formatted_times(cells: pa.Array, format: str) -> pa.Array:
    """Timestamps, which are null where a cell is not in the format."""
    whole = replaced(cells, _FRACTION, r"\1") if "%f" in format else cells
    settings = {"format": format.replace(".%f", "").replace(",%f", ""), "error_is_null": True}
    times = computed("strptime", whole, options="StrptimeOptions", unit="us", **settings)
    if "%Y" in format:  # PyArrow reads 3/5/24 as in the year 24, and `Jan 2024` as `Jan 20 24`
        short = computed("less", computed("year", times), pa.scalar(100))
        times = null_where(times, computed("and_not", short, matches(cells, r"(^|[^+\d])00\d\d")))
    if "%f" not in format:
        return times
    # PyArrow's strptime knows no fractions of a second, and its ISO parser does.
    fractions = replaced(cells, f"^.*?{_FRACTION}.*$|^.*$", r"1970-01-01T00:00:00.\2")
    since = replaced(fractions, r"\.$", "").cast(pa.timestamp("ns")).view(pa.duration("ns"))
    return computed("add_checked", times, since)


def _iso_times(cells: pa.Array, unit: str) -> pa.Array:
    """Parse ISO 8601 times. Either all have a zone, and become UTC, or none has."""
    for zone in None, "UTC":
        try:
            return cells.cast(pa.timestamp(unit, zone))
        except pa.ArrowInvalid:
            continue
    cells = replaced(replaced(cells, " ?(UTC|GMT)$", "Z"), r" ([-+]\d\d:?\d\d)$", r"\1")
    return cells.cast(pa.timestamp(unit, "UTC"))
