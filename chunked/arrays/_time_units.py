"""Arrays of times that are stored as counts of a unit, such as `days since 2000-01-01`."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ._gaps import WithGaps
from ._sources import Source
from ._views import View

NOT_A_TIME = np.int64(-(1 << 63))  # as in NumPy

_SECOND = 10**9
_NANOSECONDS = {
    "nanoseconds?|nsecs?|ns": 1,
    "microseconds?|usecs?|us": 10**3,
    "milliseconds?|msecs?|ms": 10**6,
    "seconds?|secs?|s": _SECOND,
    "minutes?|mins?": 60 * _SECOND,
    "hours?|hrs?|h": 3600 * _SECOND,
    "days?|d": 86400 * _SECOND,
    "weeks?": 7 * 86400 * _SECOND,
}
_SINCE = re.compile(r"(\w+)\s+since\s+(-?\d.*)", re.I)
_MOMENT = re.compile(
    r"(\d{1,4})-(\d\d?)(?:-(\d\d?))?"
    r"(?:(?:T|\s+)(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{1,9})0*)?)?)?)?"
    r"\s*(?:Z|UTC|GMT|([-+]?)(\d\d?)(?::?(\d\d))?)?",
    re.I | re.A,
)
_REFORM = 1582, 10, 15  # the standard calendar is Julian before this day
_CALENDARS = "", "standard", "gregorian", "proleptic_gregorian"


@dataclass(frozen=True)
class Times(View):
    """Counts of `type`'s unit, from 1970 if they are moments, with `NOT_A_TIME` for a gap."""

    name: str  # in messages
    type: pa.DataType
    step: int  # what one stored unit counts for
    start: int

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("int64")

    def overhead(self, nbytes: int) -> int:
        return 6 * nbytes + self.source.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        gaps = self.source if isinstance(self.source, WithGaps) else WithGaps(self.source)
        counts = np.empty(out.shape, gaps.source.dtype)
        missing = gaps.read_stored(counts, row, column)
        missing |= np.isnan(counts) if counts.dtype.kind == "f" else counts == NOT_A_TIME
        counts[missing] = 0
        for extreme in (counts.min(initial=0).item(), counts.max(initial=0).item()):
            if not (abs(extreme) < 1 << 63 and abs(extreme * self.step + self.start) < 1 << 63):
                raise InputError(
                    f"{self.name} has the time {extreme}, which is out of range. If that stands "
                    "for a missing one, give the array a _FillValue."
                )
        times = counts.astype(np.int64) * self.step + self.start
        if counts.dtype.kind == "f":
            times += np.rint(np.modf(counts.astype(np.float64))[0] * self.step).astype(np.int64)
        times[missing] = NOT_A_TIME
        out[...] = times


def as_times(name: str, source: Source, units: str, calendar: str, dtype: str) -> Times | None:
    """The source as times, or None unless its attributes say that it holds times.

    xarray marks durations with `dtype`.
    """
    since = _SINCE.fullmatch(units)
    if source.dtype.kind not in "iuf" or not (since or dtype.startswith("timedelta64")):
        return None
    unit = since[1] if since else units
    step = next((n for names, n in _NANOSECONDS.items() if re.fullmatch(names, unit, re.I)), None)
    start = _moment(since[2], calendar.lower()) if since else 0
    if step is not None and start is not None:
        if step % 1000 == start % 1000 == 0:
            kind = pa.timestamp("us") if since else pa.duration("us")
            return Times(source, name, kind, step // 1000, start // 1000)
        if abs(start) < 1 << 63:
            return Times(
                source, name, pa.timestamp("ns") if since else pa.duration("ns"), step, start
            )
    raise InputError(
        f"{name} counts {units!r} in the {calendar or 'standard'} calendar, which gives no "
        "Gregorian times. For the counts themselves, open it in xarray with decode_times=False "
        "and pass its `data`."
    )


def _moment(text: str, calendar: str) -> int | None:
    """Parse a date and time into nanoseconds since 1970 in UTC, or None if that fails."""
    found = _MOMENT.fullmatch(text)
    if not found or calendar not in _CALENDARS:
        return None
    year, month, day = (int(each or 1) for each in found.groups()[:3])
    try:
        days = int(np.datetime64(f"{year:04}-{month:02}-{day:02}", "D").astype(np.int64))
    except ValueError:
        return None
    if calendar != "proleptic_gregorian" and (year, month, day) < _REFORM:
        from_march = year - 1 if month < 3 else year
        days += from_march // 100 - from_march // 400 - 2  # the leap days that Gregory dropped
    hours, minutes, seconds = (int(each or 0) for each in found.groups()[3:6])
    ahead = 60 * int(found[9] or 0) + int(found[10] or 0)
    minutes += 60 * (24 * days + hours) - (-ahead if found[8] == "-" else ahead)
    return (60 * minutes + seconds) * _SECOND + int((found[7] or "").ljust(9, "0"))
