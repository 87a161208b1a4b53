"""A number that means "missing" is never taken as a value in a later input."""

import numpy as np
import pyarrow as pa
import pytest

from outcore import flows
from outcore.chunked import InputError

DOSAGES = np.random.default_rng(0).integers(-1, 3, (60, 4)).astype("int8")
WITH_NAN = np.where(DOSAGES < 0, np.nan, DOSAGES)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_markers_inside_lists(dtype, one):
    table = pa.table({"calls": list(DOSAGES.astype(dtype))})
    np.testing.assert_array_equal(flows.import_matrix(table, na_values=-1, **one), WITH_NAN)


def test_a_model_asks_for_its_markers(one):
    model = flows.pca(DOSAGES, components=2, missing="mean", na_values=-1, **one)
    with pytest.raises(InputError, match="--na-values -1"):
        flows.transform(DOSAGES, model=model, **one)
    filled = np.nan_to_num(WITH_NAN - np.nanmean(WITH_NAN, axis=0))
    for data, markers in ((DOSAGES, -1), (WITH_NAN, "")):
        scores = flows.transform(data, model=model, na_values=markers, **one)
        np.testing.assert_allclose(scores, filled @ model.components.T, atol=1e-4)


def test_so_do_a_covariance_and_what_is_made_of_it(one):
    classes = np.arange(60) % 2
    first = flows.cov(DOSAGES, missing="drop", na_values=-1, **one)
    pooled = flows.cov(DOSAGES, by=classes, pooled=True, missing="drop", na_values=-1, **one)
    for later in (
        lambda: flows.cov(DOSAGES[::-1], start=first, missing="drop", **one),
        lambda: flows.classify(DOSAGES, model=pooled, **one),
        lambda: flows.transform(DOSAGES, model=flows.pca(first, components=1, **one), **one),
    ):
        with pytest.raises(InputError, match="--na-values -1"):
            later()


def test_a_second_input_that_has_the_marker_is_refused(one):
    options = {"missing": "pairwise", **one}
    with pytest.raises(InputError, match="import-matrix"):
        flows.cov(DOSAGES, against=DOSAGES, na_values=-1, **options)
    other = flows.import_matrix(DOSAGES, na_values=-1, **one)
    crossed = flows.cov(DOSAGES, against=other, na_values=-1, **options)
    np.testing.assert_allclose(np.diag(crossed), np.nanvar(WITH_NAN, axis=0, ddof=1))
