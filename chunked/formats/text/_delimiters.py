"""Which marks a text file has between its fields, and in its numbers."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from ...errors import InputError
from .._cells import is_figure, mostly_figures
from .._options import TextOptions
from ._dialect import ANY_DELIMITER, Dialect
from ._head import Head

_MARKS = ANY_DELIMITER.strip(" ")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def dialect_of(head: Head, options: TextOptions) -> Dialect:
    loose = Dialect(ANY_DELIMITER, marks=options.marks, quotes=options.quotes)
    skeleton = loose.hide_quotes(head.text(None))[0].decode(errors="replace")
    lines = [line for line in re.split(r"[\r\n]+", skeleton) if line.strip()][:100]
    if lines and all(re.fullmatch(r"\S++ \S++ \{.*\}", line) for line in lines):
        return Dialect(" ", marks=options.marks, braces=True, quotes=False)
    delimiter = options.delimiter or _delimiter(head.place.path, lines or [""], options)
    return Dialect(delimiter, marks=options.marks, quotes=options.quotes)


def _delimiter(path: Path, lines: Sequence[str], options: TextOptions) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = [mark for mark in _MARKS if mark != options.decimal]

    def sniff(some: Sequence[str]) -> str | None:
        """Sniffer is given the marks alone: it would take an apostrophe for a quote."""
        marks = "\n".join("x" + re.sub(f"[^{_MARKS}]+", "", line) for line in some)
        try:
            return sniffer.sniff(marks, "".join(sniffer.preferred)).delimiter
        except csv.Error:
            return None

    words = [re.sub(r" ?([;,|]) ?", r"\1", " ".join(line.split())).split() for line in lines]
    several = [each for each in words if len(each) > 1]
    spaced = options.spaces and 2 * len(several) >= len(words)
    figures = spaced and 2 * sum(any(map(is_figure, each)) for each in several) > len(several)
    if not (mark := sniff(lines[:10])) and len(lines) > 1:
        # Below a title, neighbouring rows agree where the first rows together do not.
        mark = Counter(map(sniff, pairwise(lines))).most_common(1)[0][0]
    if mark == "\t" and spaced and len(set(map(len, words))) == 1:
        return mark if all(mark in line for line in lines) else " "
    if mark == ",":
        _refuse_other_commas(path, lines, words)
    if not mark and not figures:
        mark = sniff(lines[:1])
    if mark:
        return mark
    if figures or (spaced and len(words[0]) > 1):
        return " "
    return ";" if options.decimal == "," else ","  # one column


def _refuse_other_commas(path: Path, lines: Sequence[str], words: Sequence[list[str]]) -> None:
    below, named = words[1:] or words, len(lines) > 1 and "," not in lines[0]
    if all(each and (named or len(each) > 1) and all(map(is_figure, each)) for each in below):
        raise InputError(
            f"{path}: its commas could mark decimals or part fields. Say which with --decimal , or "
            "with --delimiter , and, for any title, --skip-rows."
        )
    if all(re.match(r"[^,]*?[([{][^)\]},]*+,", line) for line in lines[1:] or lines):
        raise InputError(
            f"{path}: its commas are inside brackets. Put such fields in quotes, or name the "
            "--delimiter."
        )


def decimal_of(
    path: Path, columns: Mapping[str, Sequence[str]], delimiter: str
) -> tuple[str, dict[str, str]]:
    """The decimal mark, and why any columns are in doubt."""
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    marked: dict[str, dict[str, list[str]]] = {".": {}, ",": {}}  # by column, the cells with it
    for name, cells in columns.items():
        for cell in cells if delimiter != "," and mostly_figures(cells) else ():
            if (mark := max(".,", key=cell.rfind)) in cell and is_figure(cell):
                marked[mark].setdefault(name, []).append(cell)

    def sure(cells: Sequence[str]) -> int:
        return sum(not _THOUSANDS.fullmatch(cell) for cell in cells)

    votes = {mark: sum(map(sure, own.values())) for mark, own in marked.items()}
    decimal = other if votes[other] > votes[usual] else usual
    unsure = {}
    for name, cells in marked[other].items() if not votes[usual] else ():
        if not sure(cells) and (not votes[other] or any(map(str.isdecimal, columns[name]))):
            unsure[name] = (
                f"{path}: {cells[0]!r} in column {name!r} has a mark for decimals or thousands. "
                "Name the decimal mark with --decimal."
            )
    return decimal, unsure
