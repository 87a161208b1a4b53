"""A covariance by class, as a Gaussian for each class; and the classes' priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....chunked import InputError, Matrix
from ....chunked.arrays import BATCH_BYTES, Source, View
from ....chunked.errors import listing
from ....chunked.stores import bands, matrix_statistics
from ..cholesky import Definite


@dataclass(frozen=True)
class Gaussians:
    covariance: Definite  # one for each class, or the pooled one
    classes: tuple[Any, ...]
    centre: np.ndarray  # the mean of the classes' means. Rows are taken about it, to save digits
    means: Source  # a row for each class, less the centre
    log_priors: np.ndarray

    @property
    def pooled(self) -> bool:
        return len(self.covariance.matrix.shape) == 2


@dataclass(frozen=True)
class _About(View):
    """A class that has no rows has no mean, and is put at the centre."""

    centre: np.ndarray

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out, row, column)
        out -= self.centre[column : column + out.shape[1]]
        np.nan_to_num(out, copy=False)


def gaussians_of(matrix: Matrix, name: str, priors: Any) -> Gaussians:
    facts, given = matrix.facts, Definite(f"--model {name}", matrix)
    for unfit, reason in [
        (not matrix.classes, "has no classes. Make it with --by"),
        (facts["corr"], "holds correlations. Make it without --corr"),
        (not facts.get("center", True), "is not centred. Make it without --no-center"),
        ("against" in facts, "is not symmetric. Make it without --against"),
        (matrix.dtype.kind == "c", "is complex, and classify needs real numbers"),
    ]:
        if unfit:
            raise InputError(f"--model {name} {reason}.")
    classes, statistics = matrix.classes or (), matrix_statistics(matrix)
    counts = np.concatenate([band.max(axis=1) for band in bands(statistics["counts"], BATCH_BYTES)])
    if facts["pooled"]:
        given.check_rank(0, int(counts.sum()), int((counts > 0).sum()))
    elif facts["missing"] != "pairwise":
        for layer, rows in enumerate(counts.tolist()):
            given.check_rank(layer, rows, 1)

    shares = counts.astype("float64")
    if "weights" in facts:
        exponents, totals, _ = np.array(facts["weights"]).T
        shares = totals * np.exp2(exponents - exponents[totals > 0].max())
    if priors is not None:
        shares = _given_priors(priors, classes) * (shares > 0)
    if not shares.any():
        raise InputError("--priors are 0 for every class that has rows.")
    means = statistics["means"]
    centre = sum(np.nansum(band, axis=0) for band in bands(means, BATCH_BYTES)) / (counts > 0).sum()
    with np.errstate(divide="ignore"):
        return Gaussians(
            given, classes, centre, _About(means, centre), np.log(shares / shares.sum())
        )


def _given_priors(priors: Any, classes: tuple[Any, ...]) -> np.ndarray:
    """From numbers in the classes' order, or by class: `0.2,0.8`, `a=0.2,b=0.8`, or a mapping."""
    names = list(map(str, classes))
    priors = priors.split(",") if isinstance(priors, str) else priors
    if not hasattr(priors, "items"):
        priors = list(np.atleast_1d(priors))
        if all(isinstance(each, str) and "=" in each for each in priors):
            priors = dict(each.rsplit("=", 1) for each in priors)
    if hasattr(priors, "items"):
        by_name: Mapping[str, Any] = {str(label).strip(): prior for label, prior in priors.items()}
        priors = [by_name[name] for name in names] if by_name.keys() == set(names) else []
    try:
        found = np.array([float(each) for each in priors])
    except (TypeError, ValueError):
        found = np.empty(0)
    if len(found) != len(names) or not ((found >= 0) & (found < np.inf)).all():
        raise InputError(
            f"--priors needs a number from 0 up for each of the classes {listing(names)}."
        )
    return found
