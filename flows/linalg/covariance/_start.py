"""An earlier result, as one more part of the rows."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import read_all
from ....chunked.formats import open_dataset
from ....chunked.stores import Name, matrix_grids, matrix_source, matrix_statistics
from ...io.inputs import on_disk
from ._measures import Measure
from ._moments import Moments
from ._pair_moments import COUNT, DOWN_MEAN, DOWN_SQUARES, FIELDS, MEAN_WEIGHT, WEIGHT
from ._pair_store import read_pairs
from ._request import CovRequest
from ._samples import Samples
from ._views import rearranged
from ._weights import WeightSum

_TIME = re.compile(
    r"(?P<seconds>([-\d]+ )?\d\d:\d\d:\d\d)(\.(?P<decimals>\d+))?(?P<zone>Z|[-+]\d+)?"
)


@dataclass(frozen=True)
class EarlierCovariance:
    """Its methods take the new result's classes and variables. A variable that it lacks is 0."""

    name: str
    matrix: Matrix
    counts: tuple[int, ...]  # the rows, by its own classes
    sums: tuple[WeightSum, ...]  # likewise
    places: tuple[int | None, ...] = (0,)  # where it has each class of the new result
    factors: tuple[float, ...] = ()  # by its own classes: from its weights to the new ones
    others: int = 0  # how many of the new variables are those of `against`

    @classmethod
    def open(cls, start: object) -> "EarlierCovariance":
        found = on_disk(start)
        name, matrix = (found.name, open_dataset(found.path)) if found else ("", None)
        facts = getattr(matrix, "facts", {})
        if facts.get("flow") == "cov" and not isinstance(matrix, Matrix):
            raise InputError(f"--start {name} is an edge table, which has lost most of its matrix.")
        if facts.get("flow") != "cov" or not isinstance(matrix, Matrix):
            raise InputError(f"--start {name} is not a result of cov that was saved as .zarr.")
        if facts.get("method") == "spearman":
            raise InputError(f"--start {name} is of ranks, which new rows would change.")
        if facts["missing"] == "pairwise":
            if "pair_counts" not in matrix_statistics(matrix):
                raise InputError(f"--start {name} has not kept each pair's sums. Make it again.")
            counts = facts["class_rows"]
        else:
            counts = read_all(matrix_statistics(matrix)["counts"])
            counts = counts.reshape(-1, matrix.shape[-1])[:, 0].tolist()
        weights = facts.get("weights", [(0, count, 1.0) for count in counts])
        earlier = cls(name, matrix, tuple(counts), tuple(WeightSum(*each[1:]) for each in weights))
        earlier._check_sums()
        return earlier

    def _check_sums(self) -> None:
        """Refuse a result whose sums do not follow from its values."""
        matrix, facts, start = self.matrix, self.matrix.facts, f"--start {self.name}"
        if "pair_products" in matrix_statistics(matrix):
            return
        lossless = int(facts.get("center", True))  # rows whose sums are surely zero
        for count, weight in zip(self.counts, self.sums, strict=True):
            if count > lossless and weight.total and not weight.freedom(facts["ddof"]):
                raise InputError(
                    f"{start} has a class too small for its ddof, whose sums are lost."
                )
        if np.max(facts.get("shrinkage", 0)) == 1:
            raise InputError(f"{start} was shrunk to its diagonal, so its sums are lost.")
        for name in matrix_statistics(matrix).keys() & {"variances", "row_variances"}:
            variances, limits = read_all(matrix_statistics(matrix)[name]), np.finfo(matrix.dtype)
            small = (variances > 0) & (variances < float(limits.tiny / limits.eps))
            large = np.isfinite(variances) & (variances > float(limits.max))
            if not facts["corr"] and (small | large).any():
                raise InputError(
                    f"{start} has values beyond the range of {matrix.dtype}. Make it again "
                    "with --dtype float64."
                )

    @property
    def weighted(self) -> bool:
        return "weights" in self.matrix.facts

    def check(self, request: CovRequest, samples: Samples) -> None:
        matrix, facts, start = self.matrix, self.matrix.facts, f"--start {self.name}"
        if (matrix.dtype.kind == "c") != (samples.source.dtype.kind == "c"):
            raise InputError(f"{start} and the input must be both real or both complex.")
        halflife = facts.get("halflife")
        for flag, theirs, ours in [
            ("--by", bool(matrix.classes), samples.labels is not None),
            ("--pooled", facts["pooled"], request.pooled),
            ("--missing pairwise", facts["missing"] == "pairwise", request.pairwise),
            ("--no-center", not facts.get("center", True), not request.center),
            ("--against", "against" in facts, bool(samples.others)),
            (f"--halflife {halflife:g}" if halflife else "--halflife", halflife, request.halflife),
        ]:
            if theirs != ours:
                how = "with" if theirs else "without"
                raise InputError(f"{start} was made {how} {flag}. Do the same again.")
        self._check_grids(samples)
        if request.pairwise and request.corr and not facts["corr"]:
            raise InputError(
                f"{start} has not kept the sums that pairwise correlations need. Make it again "
                "with --corr."
            )
        if self.weighted and isinstance(request.shrinkage, str):
            raise InputError(f"{start} has weights, so --shrinkage must be a number from 0 to 1.")

    def _check_grids(self, samples: Samples) -> None:
        """A field's variables have no names to be matched by, but they have places."""
        row_grid, column_grid = matrix_grids(self.matrix)
        names = self.matrix.names
        row_names = self.matrix.row_names if samples.others else names
        for theirs, ours, named, whose in [
            (row_grid, samples.grid, row_names and samples.names, "the input"),
            (
                column_grid,
                samples.other_grid,
                names and samples.other_names,
                "--against",
            ),
        ]:
            if theirs and ours and not named and ours.differs_from(theirs):
                raise InputError(
                    f"{whose} is on another grid than --start {self.name}. Give its dimensions "
                    "the same order and the same coordinates."
                )

    def aligned(self, samples: Samples, pairwise: bool) -> Samples:
        """The samples with this result's variables in its order, and then any that are new."""
        matrix, others, width = self.matrix, samples.others, samples.source.shape[1]
        theirs = matrix.row_names if others else matrix.names
        names, places = self._match(
            theirs, matrix.shape[-2], samples.names, width - others, pairwise
        )
        if others:
            ours = samples.other_names, others
            other_names, before = self._match(matrix.names, matrix.shape[-1], *ours, pairwise)
            places = [*before, *(None if place is None else others + place for place in places)]
            samples = replace(samples, others=len(before), other_names=other_names)
        source = rearranged(samples.source, places)
        if source is not samples.source:
            samples = replace(samples, grid=None, other_grid=None)
        return replace(samples, source=source, names=names)

    def _match(
        self,
        theirs: tuple[Name, ...] | None,
        their_count: int,
        ours: tuple[Name, ...] | None,
        our_count: int,
        pairwise: bool,
    ) -> tuple[tuple[Name, ...] | None, list[int | None]]:
        """The new result's names, and where the input has each."""
        start = f"--start {self.name}"
        if not theirs and not ours and their_count != our_count:
            raise InputError(f"{start} has {their_count:,} variables, and the input {our_count:,}.")
        old, new = theirs or range(their_count), ours or range(our_count)
        place_of, known = {str(name): place for place, name in enumerate(new)}, set(map(str, old))
        if list(map(str, old)) == list(map(str, new)):
            return ours, list(range(our_count))
        absent = [name for name in old if str(name) not in place_of]
        added = [name for name in new if str(name) not in known]
        if absent and (not pairwise or len(absent) == their_count):
            raise InputError(f"{start} has the variable {absent[0]!r}, which the input lacks.")
        if added and not pairwise:
            raise InputError(
                f"{start} lacks the input's variable {added[0]!r}. Leave it out with --columns."
            )
        names = (*old, *added)
        if len(set(map(type, names))) > 1:
            names = tuple(map(str, names))
        return names, [place_of.get(str(name)) for name in names]

    def classes_as_in(self, labels: Collection[Any]) -> list[Any]:
        """Its classes. A time that `labels` has in another unit is spelled as it is there."""
        own = self.matrix.classes or ()
        old = {_without_unit(label): label for label in sorted({*own} - {*labels})}
        new = {_without_unit(label): label for label in sorted({*labels} - {*own})}
        respelled = {old[time]: new[time] for time in old.keys() & new.keys()}
        return [respelled.get(label, label) for label in own]

    def among(self, classes: Sequence[Any] | None, others: int) -> "EarlierCovariance":
        own = {label: place for place, label in enumerate(self.classes_as_in(classes or ()))}
        return replace(
            self, places=tuple(map(own.get, classes)) if classes else (0,), others=others
        )

    def exponent(self, index: int, age: float) -> float:
        """The logarithm of a class's unit of weight, once `age` half-lives have passed."""
        place, facts = self.places[index], self.matrix.facts
        if place is None or not self.sums[place].total:
            return -math.inf
        return (facts["weights"][place][0] if self.weighted else 0) - age

    def in_units(self, exponents: Sequence[float], age: float) -> "EarlierCovariance":
        """With its weights in units of 2 to each class's exponent."""
        factors = [0.0] * len(self.counts)
        for index, place in enumerate(self.places):
            if place is not None:
                factors[place] = 2 ** (self.exponent(index, age) - exponents[index])
        return replace(self, factors=tuple(factors))

    def count(self, index: int) -> int:
        place = self.places[index]
        return 0 if place is None else self.counts[place]

    def weight(self, index: int) -> WeightSum:
        place = self.places[index]
        return WeightSum(0) if place is None else self.sums[place].times(self._factor(place))

    def moments(self, index: int, columns: range, measure: Measure) -> Moments:
        """A class's, for these expanded columns. Pooled squares go with the largest class."""
        place, at = self.places[index] or 0, measure.variables_of(columns)
        means, errors = (
            self._read(name, place, at).view("f8") for name in ("means", "mean_errors")
        )
        squares = np.zeros(len(columns))
        if not self.matrix.facts["pooled"] or place == self._largest:
            squares[:: measure.expansion] = self._squares(place, at)
        return Moments(self.weight(index).total, means, errors, squares)

    def tile(self, matrix: int, rows: range, columns: range, measure: Measure) -> np.ndarray | int:
        """Its co-moments, for these expanded rows and columns. The diagonal is not among them."""
        facts = self.matrix.facts
        place = self._largest if facts["pooled"] else self.places[matrix]
        if place is None or not (freedom := self._freedom(place)):
            return 0
        rows, columns = measure.variables_of(rows), measure.variables_of(columns)
        values = np.empty((len(rows), len(columns)), np.result_type(self.matrix.dtype, "f8"))
        self._read_tile(place, rows, columns, "values", values, False)
        if shrinkage := facts.get("shrinkage"):
            values /= 1 - (shrinkage[place] if isinstance(shrinkage, list) else shrinkage)
        if not facts["corr"]:
            return measure.unfold(values * freedom)
        spreads = np.outer(*(np.sqrt(self._squares(place, each)) for each in (rows, columns)))
        return measure.unfold(np.where(spreads == 0, 0, values * spreads))

    def pairs(self, index: int, rows: range, columns: range) -> np.ndarray:
        """A pairwise result's moments, for a class that it has and the pairs of these variables."""
        place, facts = self.places[index] or 0, self.matrix.facts
        read = partial(self._read_tile, place, rows, columns)
        pairs = read_pairs(read, (len(rows), len(columns)), facts["corr"], facts["ddof"])
        return self._reweighted(pairs, place)

    def singles(self, index: int, at: range) -> np.ndarray:
        """Likewise for each variable alone, as a column of pairs."""
        place, singles = self.places[index] or 0, np.zeros((FIELDS, len(at), 1))
        names = {COUNT: "counts", DOWN_MEAN: "offsets", DOWN_SQUARES: "squares"}
        names |= {WEIGHT: "weights", MEAN_WEIGHT: "mean_weights"}
        for field, name in names.items():
            singles[field, :, 0] = self._read(name, place, at)
        return self._reweighted(singles, place)

    def centres(self, index: int, at: range) -> np.ndarray:
        """What a pairwise result's means are relative to."""
        place = self.places[index]
        return np.zeros(len(at)) if place is None else self._read("centres", place, at)

    def _reweighted(self, pairs: np.ndarray, place: int) -> np.ndarray:
        pairs[WEIGHT : MEAN_WEIGHT + 1] *= self._factor(place)
        pairs[DOWN_SQUARES:] *= self._factor(place)
        return pairs

    @cached_property
    def _largest(self) -> int:
        return int(np.argmax([each.total for each in self.sums]))

    def _factor(self, place: int) -> float:
        return self.factors[place] if self.factors else 1

    def _freedom(self, place: int) -> float:
        """What turns its values into co-moments, or 0 if those are all zero."""
        sums = self.sums if self.matrix.facts["pooled"] else [self.sums[place]]
        return self._factor(place) * sum(each.freedom(self.matrix.facts["ddof"]) for each in sums)

    def _squares(self, place: int, at: range) -> np.ndarray | int:
        freedom = self._freedom(place)
        return self._read("variances", place, at) * freedom if freedom else 0

    def _read(self, name: str, place: int, at: range) -> np.ndarray:
        """A statistic of some variables, which are all the input's or all those of `against`."""
        first = at.start
        if self.others and first >= self.others:
            name, first = f"row_{name}", first - self.others
        source = matrix_statistics(self.matrix)[name]
        values = np.zeros(len(at), source.dtype)
        if len(known := values[: max(0, source.shape[-1] - first)]):
            if len(source.shape) == 1:
                source.read(known, first)
            else:
                source.read(known[None], place, first)
        return values

    def _read_tile(
        self, place: int, rows: range, columns: range, name: str, out: np.ndarray, mirrored: bool
    ) -> bool:
        """Fill `out` as far as the array reaches. False if there is no such array."""
        matrix = self.matrix
        source = matrix_source(matrix) if name == "values" else matrix_statistics(matrix).get(name)
        if source is None:
            return False
        row, column = rows.start - self.others, columns.start
        if mirrored:
            out, row, column = out.T, column, row
        height, width = matrix.shape[-2:]
        if (known := out[: max(0, height - row), : max(0, width - column)]).size:
            source.read(known, place * height + row if len(matrix.shape) == 3 else row, column)
        return True


def _without_unit(label: Any) -> Any:
    """A time's text has as many decimals as its unit. This has none that are trailing zeros."""
    if not isinstance(label, str) or not (time := _TIME.fullmatch(label)):
        return label
    return time["seconds"], (time["decimals"] or "").rstrip("0"), time["zone"]
