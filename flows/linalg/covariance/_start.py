"""An earlier result, as one more part of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import read_all
from ....chunked.formats import open_dataset
from ....chunked.stores import Name, matrix_source, matrix_statistics
from ...io.inputs import on_disk
from ._measures import Measure
from ._moments import Moments


@dataclass(frozen=True)
class EarlierResult:
    name: str
    matrix: Matrix
    counts: tuple[int, ...]  # by its own classes
    places: tuple[int | None, ...] = (0,)  # where it has each class of the new result

    @classmethod
    def open(cls, start: object) -> "EarlierResult":
        found = on_disk(start)
        name, matrix = (found.name, open_dataset(found.path)) if found else ("", None)
        facts = getattr(matrix, "facts", {})
        if facts.get("flow") == "cov" and not isinstance(matrix, Matrix):
            raise InputError(f"--start {name} is an edge table, which has lost most of its matrix.")
        if facts.get("flow") != "cov" or not isinstance(matrix, Matrix):
            raise InputError(f"--start {name} is not a result of cov that was saved as .zarr.")
        if facts["missing"] == "pairwise":
            raise InputError(f"--start {name} is pairwise, and does not keep each pair's sums.")
        counts = read_all(matrix_statistics(matrix)["counts"]).reshape(-1, matrix.shape[-1])[:, 0]
        if ((counts > 1) & (counts <= facts["ddof"])).any():
            raise InputError(
                f"--start {name} has a class too small for its ddof, whose sums are lost."
            )
        if not facts["corr"]:
            variances = read_all(matrix_statistics(matrix)["variances"])
            limits = np.finfo(matrix.dtype)
            small = (variances > 0) & (variances < float(limits.tiny / limits.eps))
            if (small | (np.isfinite(variances) & (variances > float(limits.max)))).any():
                raise InputError(
                    f"--start {name} has values beyond the range of {matrix.dtype}. Make it again "
                    "with --dtype float64."
                )
        return cls(name, matrix, tuple(counts.tolist()))

    def check(self, names: Sequence[Name], dtype: np.dtype, classed: bool, pooled: bool) -> None:
        matrix, start = self.matrix, f"--start {self.name}"
        theirs = matrix.names or range(matrix.shape[-1])
        if len(theirs) != len(names):
            raise InputError(
                f"{start} has {len(theirs):,} variables, and the input {len(names):,}."
            )
        for old, new in zip(theirs, names, strict=True):
            if str(old) != str(new):
                raise InputError(f"{start} has {old!r} where the input has {new!r}. Use --columns.")
        if (matrix.dtype.kind == "c") != (dtype.kind == "c"):
            raise InputError(f"{start} and the input must be both real or both complex.")
        if (bool(matrix.classes), matrix.facts["pooled"]) != (classed, pooled):
            flags = "--by" if matrix.classes else "no --by"
            if matrix.facts["pooled"]:
                flags = "--by --pooled"
            raise InputError(f"{start} was made with {flags}. Do the same again.")

    def among(self, classes: Sequence[Any]) -> "EarlierResult":
        own = {label: place for place, label in enumerate(self.matrix.classes or ())}
        return replace(self, places=tuple(map(own.get, classes)))

    def count(self, index: int) -> int:
        place = self.places[index]
        return 0 if place is None else self.counts[place]

    def moments(self, index: int, columns: range, measure: Measure) -> Moments:
        """A class's, for these expanded columns. Pooled squares go with the largest class."""
        place, at = self.places[index] or 0, _variables(columns, measure)
        means, errors = (
            self._read(name, place, at).view("f8") for name in ("means", "mean_errors")
        )
        squares = np.zeros(len(columns))
        if not self.matrix.facts["pooled"] or place == self._largest:
            squares[:: measure.expansion] = self._squares(place, at)
        return Moments(self.count(index), means, errors, squares)

    def tile(self, matrix: int, rows: range, columns: range, measure: Measure) -> np.ndarray | int:
        """Its co-moments, for these expanded rows and columns."""
        place = 0 if self.matrix.facts["pooled"] else self.places[matrix]
        if place is None or not (freedom := self._freedom(place)):
            return 0
        rows, columns = _variables(rows, measure), _variables(columns, measure)
        values = np.empty((len(rows), len(columns)), np.result_type(self.matrix.dtype, "f8"))
        matrix_source(self.matrix).read(
            values, place * self.matrix.shape[-1] + rows.start, columns.start
        )
        if not self.matrix.facts["corr"]:
            return measure.unfold(values * freedom)
        spreads = np.outer(*(np.sqrt(self._squares(place, each)) for each in (rows, columns)))
        return measure.unfold(np.where(spreads == 0, 0, values * spreads))

    @cached_property
    def _largest(self) -> int:
        return int(np.argmax(self.counts))

    def _freedom(self, place: int) -> float:
        """What its co-moments were divided by, or 0 if they are all zero."""
        counts = self.counts if self.matrix.facts["pooled"] else [self.counts[place]]
        return sum(max(0, count - self.matrix.facts["ddof"]) for count in counts)

    def _squares(self, place: int, at: range) -> np.ndarray | int:
        freedom = self._freedom(place)
        return self._read("variances", place, at) * freedom if freedom else 0

    def _read(self, name: str, place: int, at: range) -> np.ndarray:
        source = matrix_statistics(self.matrix)[name]
        values = np.empty(len(at), source.dtype)
        if len(source.shape) == 1:
            source.read(values, at.start)
        else:
            source.read(values[None], place, at.start)
        return values


def _variables(columns: range, measure: Measure) -> range:
    return range(columns.start // measure.expansion, columns.stop // measure.expansion)
