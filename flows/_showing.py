"""A few rows as aligned text."""

from collections.abc import Sequence
from typing import Any

_WIDEST = 24


def grid(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join([title, *("  ".join(map(str.rjust, line, widths)) for line in lines)])


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.8g}"
    text = "" if value is None else printable(str(value))
    return text if len(text) <= _WIDEST or not isinstance(value, str) else text[:_WIDEST] + "..."
