"""Whether a text file's first row was rightly taken for column names, or for data.

The reader decides by the kinds of the cells. Where those do not tell, as when all are words or all
are numbers, the cells' values must, or else the user.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from ...chunked import InputError
from ...chunked.errors import listing
from ...chunked.formats import is_numeral
from ...chunked.formats.text import TextFile

_NAMING_WORDS = frozenset(
    """account address author callee caller category child city class code color colour column
    comment continent country customer date description dest destination dst email first followee
    follower friend from gene group id item key kind label last left name node note origin parent
    product protein receiver recipient region right sample sender source src state status tag target
    text time title to type url user value version vertex word""".split()  # noqa: SIM905
)
_YEARS = range(1800, 2200)
_FAR = 20  # times the spread of a column's other values


def looks_like_names(data: TextFile) -> bool:
    """Whether a first row of words, above rows of words, is unlike them as a header would be."""
    columns = [(name, [cell for cell in cells if cell]) for name, cells in data.sample.items()]
    if any(name in cells for name, cells in columns):
        return False
    lower_case = len(columns) > 1 and all(name == name.lower() for name in data.names)
    for name, cells in columns:
        if not name or (_words(name) & _NAMING_WORDS) - _words(" ".join(cells)):
            return True
        if cells and not _has_digit(name) and all(map(_has_digit, cells)):
            return True
        if cells and lower_case and all(cell[0].isupper() for cell in cells):
            return True
        letter = len(name) == 1 and (len(columns) > 1 or name not in "aAI")  # no list of words
        if letter and len(cells) > 1 and all(len(cell) > 1 for cell in cells):
            return True
    return False


def check_first_row(data: TextFile, name: str, named: bool, matrix: bool = False) -> None:
    """Refuse a first row that could be either. A user who has `named` a column has settled it."""
    if data.guessed and not named and not looks_like_names(data):
        first = data.names
    elif data.guessed_data and (_could_be_numbered_columns(data) or (matrix and _is_pandas(data))):
        first = [cells[0] for cells in data.sample.values()]
        if data.options.header:
            raise InputError(
                f"{name}: its header could be {listing(first, 3)} or the comment above that. Say "
                "which with --comments or --no-comments."
            )
    else:
        return
    raise InputError(
        f"{name} starts with {listing(first, 3)}, which could be column names or a row of data. "
        "Say which with --header or --no-header."
    )


def _is_pandas(data: TextFile) -> bool:
    """Whether it starts with `0,1` as a frame with no names does. So does many an edge list."""
    firsts, seconds = (
        [cells[row] for cells in data.sample.values() if len(cells) > row] for row in (0, 1)
    )
    counts = len(firsts) > 1 and tuple(firsts) == data.names and data.dialect.delimiter != " "
    return counts and not (_step(seconds) == 1 and int(seconds[0]) in (1, len(firsts)))


def _could_be_numbered_columns(data: TextFile) -> bool:
    """Whether a first row of numbers is unlike the rest, as years, tickers or wavelengths are."""
    decimal, columns = data.dialect.decimal, list(data.sample.values())
    if len(columns) < 2 or not all(len(c) > 1 and is_numeral(c[0], decimal) for c in columns):
        return False
    firsts = [cells[0] for cells in columns]
    if len(set(firsts)) < len(firsts) or set(firsts) & set(data.nulls):
        return False
    belows = [[cell for cell in cells[1:] if is_numeral(cell, decimal)] for cells in columns]
    if all(cell.isdecimal() and len(cell) < 19 for cell in firsts):
        if all(len(below) > 1 and all(decimal in cell for cell in below) for below in belows):
            return True
        if _counts_columns(firsts, [cells[1] for cells in columns]):
            return True
    return sum(map(_is_far, firsts, belows)) > max(1, len(columns) // 2)


def _counts_columns(firsts: Sequence[str], seconds: Sequence[str]) -> bool:
    """Whether a row is years in order, or pandas' 0, 1, 2, and the next is no such row."""
    step, start, count = _step(firsts), int(firsts[0]), len(firsts)
    if not step or step == _step(seconds):
        return False
    if start in _YEARS and int(firsts[-1]) in _YEARS:
        return abs(step) == 1 or count > 2
    return step == 1 and count > (3 if start == 0 else 4)


def _step(cells: Sequence[str]) -> int | None:
    """By how much these count up, if they are whole numbers that do so evenly."""
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return None
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return steps.pop() if len(steps) == 1 else None


def _is_far(first: str, below: Sequence[str]) -> bool:
    value, *others = (float(cell.replace(",", ".")) for cell in (first, *below))
    low, high = min(others, default=0), max(others, default=0)
    return low < high and max(low - value, value - high) > _FAR * (high - low)


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}


def _has_digit(text: str) -> bool:
    return bool(re.search(r"\d", text))
