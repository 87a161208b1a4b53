"""Matrix Market files and DIMACS graphs: a few lines that declare a size, and then entries."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..columns import to_numpy
from ..errors import InputError
from ._entries import Entries, check_count, declared
from .text import Dialect, TextFile, TextPosition, lines_from

_FORMS = r"matrix (coordinate|array) (real|double|integer|pattern) (general|(?:skew-)?symmetric)"
_PROBLEMS = b"sp|edges?|col|max|min|asn|mat|cnf|tw|td|tdp|ds|hs|cep"  # of DIMACS and PACE
_MOST_COMMENTS = 10_000  # lines


@dataclass(frozen=True, kw_only=True)
class _CoordinateFile(Entries):
    """A text file that declares a size, and then lists `count` entries."""

    text: TextFile  # all that follows the size
    count: int  # of the entries, as declared

    @property
    def most_entries(self) -> int:
        return 2 * self.count  # it may list one triangle

    def _listed(self, nbytes: int, ends: slice | None) -> Iterator[list[np.ndarray]]:
        """The text's columns. Those at `ends` must lie within the declared size."""
        text = replace(self.text, threads=self.threads)
        for table, place, block in text.tables(nbytes):
            columns = [column.combine_chunks() for column in table.columns]
            for column in (column for column in columns if column.null_count):
                row = column.is_null().index(True).as_py()
                raise InputError(f"{text.line_of(row, place, block)} has an empty field or NA.")
            arrays = list(map(to_numpy, columns))
            if ends and (outside := self._first_outside(*arrays[ends])):
                raise InputError(f"{text.line_of(outside[0], place, block)}: {outside[1]}")
            yield arrays


@dataclass(frozen=True, kw_only=True)
class MatrixMarket(_CoordinateFile):
    symmetry: str
    dense: bool

    @classmethod
    def open(cls, path: Path, encoding: str) -> "MatrixMarket":
        lines = lines_from(TextPosition(path, encoding))
        banner = " ".join(next(lines, (None, b""))[1].decode(errors="replace").lower().split())
        form = re.fullmatch(f"%%?matrixmarket {_FORMS}", banner)
        if not form or (form[2] == "pattern" and (form[1] == "array" or "skew" in form[3])):
            raise InputError(
                f"{path} starts with {banner[:60]!r}. Matrix Market is read if it is real, integer "
                "or pattern, as in `%%MatrixMarket matrix coordinate real general`."
            )
        dense, field, symmetry = form[1] == "array", form[2], form[3]
        start, sizes = _size_line(
            path, lines, "%", r"(\d+) (\d+)" if dense else r"(\d+) (\d+) (\d+)"
        )
        height, width, *listed = sizes
        if symmetry != "general" and height != width:
            raise InputError(f"{path} is {symmetry}, but declares {height:,} x {width:,}.")
        triangle = height * (height + (1 if symmetry == "symmetric" else -1)) // 2
        dense_count = height * width if symmetry == "general" else triangle
        count = listed[0] if listed else dense_count
        values = {"integer": "int64", "pattern": None}.get(field, "float64")
        types = {} if dense else {"row": "int64", "column": "int64"}
        text = _text(start, "%", types | ({"value": values} if values else {}), count)
        described = declared(path, (height, width), 1, values, symmetry == "symmetric", True)
        return cls(
            paths=(path,), text=text, count=count, symmetry=symmetry, dense=dense, **described
        )

    @property
    def most_entries(self) -> int:
        return self.count if self.symmetry == "general" else super().most_entries

    @property
    def overhead(self) -> int:
        return 24 * len(self.network.vertices) if self.dense and self.symmetry != "general" else 0

    def _arrays(self, nbytes: int) -> Iterator[Sequence[np.ndarray]]:
        found, above, below = 0, False, False
        for arrays in self._listed(nbytes // 3, None if self.dense else slice(2)):
            start, found = found, found + len(arrays[0])
            if found > self.count:
                break
            if self.dense:
                filled = np.flatnonzero(arrays[0])
                arrays = [*self._places(start + filled), arrays[0][filled]]
            rows, columns, *values = arrays
            above, below = above or (rows < columns).any(), below or (rows > columns).any()
            if self.symmetry != "general" and above and below and values:
                raise InputError(
                    f"{self.paths[0]} is {self.symmetry}, but has entries on both sides of the "
                    "diagonal. Keep one side, or declare it general."
                )
            yield arrays
            if self.symmetry == "skew-symmetric":
                if values[0][rows == columns].any():
                    raise InputError(f"{self.paths[0]} is skew-symmetric, but has a diagonal.")
                yield columns, rows, *(-each for each in values)
        check_count(self.paths[0], self.count, found, "entries")

    def _places(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of a dense matrix's entries, from their positions in the file.

        A dense matrix is listed by columns: whole, or from the diagonal down.
        """
        height, _ = self.network.shape or (0, 0)
        if self.symmetry == "general":
            return numbers % height + 1, numbers // height + 1
        ends = np.cumsum(np.arange(height, 0, -1) - (self.symmetry != "symmetric"))
        columns = np.searchsorted(ends, numbers, "right")
        return height + 1 + numbers - ends[columns], columns + 1


@dataclass(frozen=True, kw_only=True)
class Dimacs(_CoordinateFile):
    """A graph to color, whose lines are `e 1 2`, or one for shortest paths, with `a 1 2 7`."""

    @classmethod
    def open(cls, path: Path, encoding: str) -> "Dimacs":
        problem = dimacs_problem(path, encoding)
        if problem not in (None, "sp", "edge", "edges", "col"):
            raise InputError(
                f"{path} is a DIMACS file of the kind `p {problem}`, and only `p sp` and `p edge` "
                "are read. Save it as an edge list."
            )
        lines = lines_from(TextPosition(path, encoding))
        start, (vertices, count) = _size_line(path, lines, "c", r"p (?:sp|edges?|col) (\d+) (\d+)")
        types = {"kind": "string", "source": "int64", "target": "int64"}
        values = "float64" if problem == "sp" else None
        # `n` lines weigh a vertex, which no flow uses.
        text = _text(start, "cn", types | ({"value": values} if values else {}), count // 2)
        described = declared(path, (vertices, vertices), 1, values, problem != "sp", False)
        return cls(paths=(path,), text=text, count=count, **described)

    def _arrays(self, nbytes: int) -> Iterator[Sequence[np.ndarray]]:
        found, mark = 0, "e" if self.network.undirected else "a"
        for kinds, *arrays in self._listed(nbytes // 4, slice(1, 3)):
            if len(odd := kinds[kinds != mark]):
                raise InputError(
                    f"{self.paths[0]} has a line that starts with {odd[0]!r}, not {mark}."
                )
            found += len(kinds)
            yield arrays
        # Published files count an undirected edge once or twice, and list it once or twice.
        if not self.network.undirected or found * 2 != self.count != found / 2:
            check_count(self.paths[0], self.count, found, "edges")


def dimacs_problem(path: Path, encoding: str) -> str | None:
    """The kind that a DIMACS file declares below its comments, such as `sp`; or else None."""
    for _, line in islice(lines_from(TextPosition(path, encoding)), _MOST_COMMENTS):
        if line.strip() and not line.startswith(b"c"):
            found = re.fullmatch(rb"p\s+(%b)\s+\d+\s+\d+\s*" % _PROBLEMS, line)
            return found[1].decode() if found else None
    return None


def is_matrix_market(path: Path, encoding: str) -> bool:
    _, first = next(lines_from(TextPosition(path, encoding)), (None, b""))
    return first.lower().startswith(b"%%matrixmarket")


def _size_line(
    path: Path, lines: Iterator[tuple[TextPosition, bytes]], mark: str, pattern: str
) -> tuple[TextPosition, list[int]]:
    """The place below the first line that is no comment, and that line's numbers."""
    for place, line in lines:
        text = " ".join(line.decode(errors="replace").split())
        if found := re.fullmatch(pattern.replace("+", "{1,30}"), text, re.A):
            return place.after(len(line)), list(map(int, found.groups()))
        if text and not text.startswith(mark):
            raise InputError(f"{place.named()} should declare the size, but is {text[:40]!r}.")
    raise InputError(f"{path} ends before it declares its size.")


def _text(start: TextPosition, marks: str, types: dict[str, str], least: int) -> TextFile:
    most = start.path.stat().st_size // 2 + 1
    if least > most * (1 if start.seekable else 1 << 20):
        raise InputError(
            f"{start.path} declares more entries than a file of its size can hold. Copy it again "
            "from its source, or mend its header."
        )
    return TextFile(
        paths=(start.path,),
        schema=pa.schema(types.items()),
        starts=(start,),
        dialect=Dialect(" ", marks=marks),
        names=tuple(types),
        may_widen=False,
    )
