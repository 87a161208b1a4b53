"""What a cell of text stands for: nothing, a number, or itself."""

import re
from collections.abc import Iterable
from itertools import islice

import pyarrow as pa

NULLS = ("", "NA", "N/A", "#N/A", "#NV", "n/a", "NULL", "null")
NUMBER_TYPES = (pa.int64(), pa.uint64(), pa.float64())

_NUMERAL = re.compile(r"[-+]?((\d++(\.\d*+)?|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
_CODE = re.compile(r"-?(0\d+|\d{21,})|\+\d{7,}|\d+[eE]\d{3,}")  # digits that a number would alter
_GROUPED = re.compile(r"[-+]?\d{1,3}((,\d{3})+(\.\d+)?|([. '\xa0\u202f]\d{3})+,\d+)")
_SWAP_MARKS = str.maketrans(".,", ",.")


def is_numeral(cell: str, decimal: str = ".") -> bool:
    return bool(_NUMERAL.fullmatch(cell if decimal == "." else cell.translate(_SWAP_MARKS)))


def is_figure(cell: str) -> bool:
    """Whether it is a number as someone writes them, with any marks for decimals or thousands."""
    with_comma = is_numeral(cell, ",") and not cell.endswith(",")
    return is_numeral(cell) or with_comma or bool(_GROUPED.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell not in NULLS and not is_figure(cell)


def is_garbled(cell: str, decimal: str) -> bool:
    """Whether a cell among numbers is one that cannot be read, such as `(3.5)`, and not a label."""
    return not is_numeral(cell, decimal) and not re.search(r"^[^#]*[^\W\d]", cell)


def mostly_figures(cells: Iterable[str]) -> bool:
    filled = list(islice((cell for cell in cells if cell not in NULLS), 200))
    return 2 * sum(map(is_figure, filled)) > len(filled)


def type_of(cells: Iterable[str], decimal: str) -> pa.DataType:
    """The narrowest type that holds every cell. PyArrow's own guess rounds large integers."""
    values = {cell.strip() for cell in cells}.difference(NULLS)
    if not all(is_numeral(value, decimal) for value in values) or any(map(_CODE.fullmatch, values)):
        return pa.string()
    if all(value.removeprefix("-").isdecimal() for value in values):
        numbers = list(map(int, values))
        for kind, start in ((pa.int64(), -(1 << 63)), (pa.uint64(), 0)):
            if all(start <= number < start + (1 << 64) for number in numbers):
                return kind
    return pa.float64()
