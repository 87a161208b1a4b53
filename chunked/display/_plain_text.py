"""Sizes, names and a few rows, as text for people."""

from collections.abc import Sequence
from typing import Any

_HEAD, _TAIL = 10, 20  # of long text: URLs and paths differ at the end
_BESIDE = 4  # characters that are kept on each side of a difference


def grid(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = lines_of(header, rows)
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


def lines_of(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[Sequence[str]]:
    """A table's cells as text, with the header first."""
    return [cells(header), *zip(*map(cells, zip(*rows, strict=True)), strict=True)]


def cells(values: Sequence[Any]) -> list[str]:
    """Values that are seen together. Long text is cut, but not so that two become alike."""
    shown = [_cell(value) for value in values]
    for label in set(shown):
        places = [n for n, each in enumerate(shown) if each == label and isinstance(values[n], str)]
        if len(texts := {printable(values[place]) for place in places}) > 1:
            start = _shared_start(texts) - _BESIDE
            tail = _shared_start({text[::-1] for text in texts}) - _BESIDE
            for place in places:
                shown[place] = _around(printable(values[place]), start, tail)
    return shown


def _shared_start(texts: set[str]) -> int:
    """How many characters they all begin with."""
    pairs = enumerate(zip(min(texts), max(texts), strict=False))
    return next((place for place, (one, other) in pairs if one != other), len(min(texts)))


def _around(text: str, start: int, tail: int) -> str:
    """Keep the head, the end, and all from `start` up to the last `tail` characters."""
    if tail > _HEAD + 3:
        text = f"{text[:-tail]}...{text[-_HEAD:]}"
    return f"{text[:_HEAD]}...{text[start:]}" if start > _HEAD + 3 else text


def figure(value: float, digits: int) -> str:
    """So many significant digits, but never fewer than reach a large number's hundredths."""
    if 10 ** (digits - 3) <= abs(value) < 1e15:
        return f"{value:.2f}".rstrip("0").removesuffix(".")
    return f"{value:.{digits}g}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return figure(value, 8)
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
