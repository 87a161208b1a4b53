"""Sizes, names and a few rows, as text for people."""

from collections.abc import Sequence
from typing import Any

_HEAD, _TAIL = 10, 20  # of long text: URLs and paths differ at the end


def grid(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join([title, *("  ".join(map(str.rjust, line, widths)) for line in lines)])


def show_size(nbytes: int) -> str:
    for power, unit in ((50, "PiB"), (40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if nbytes >= 1 << power:
            return f"{nbytes / (1 << power):.1f}".removesuffix(".0") + unit
    return f"{nbytes}B"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.8g}"
    text = "" if value is None else printable(str(value))
    long = isinstance(value, str) and len(text) > _HEAD + 3 + _TAIL
    return f"{text[:_HEAD]}...{text[-_TAIL:]}" if long else text


def rows_of(head: Any) -> list[tuple[Any, ...]]:
    """A few Arrow rows as tuples. A time that Python cannot hold becomes its count of units."""

    def plain(value: Any) -> Any:
        try:
            return value.as_py()
        except (OverflowError, ValueError):
            return value.value

    return list(zip(*(map(plain, column) for column in head.columns), strict=True))
