"""Pairs whose common rows lie far from their variables' medians."""

import numpy as np
import pytest

from outcore import flows
from outcore.flows.linalg.covariance import _pairs
from tests.support import within

NAN = np.nan


def far_apart(rows, columns, distance, dtype="float64"):
    """Each variable has some rows to itself near 0. All share a few, in which most are far off."""
    random = np.random.default_rng(0)
    values = np.full((rows, columns), NAN)
    shared = max(3, rows // columns // 5)
    own = np.arange(rows - shared)
    values[own, own % columns] = random.standard_normal(len(own))
    common = random.standard_normal((shared, columns)) + random.standard_normal((shared, 1))
    values[-shared:] = common + distance * (np.arange(columns) % 3 < 2)
    return random.permutation(values).astype(dtype)


def check(found, values, corr=False, ddof=1, tolerance=1e-12):
    """Against two passes over each pair's rows, relative to the spreads in those rows."""
    present = np.isfinite(values)
    expected, scales = np.full(found.shape, NAN), np.ones(found.shape)
    for i, j in zip(*np.tril_indices(len(found)), strict=True):
        pair = values[present[:, i] & present[:, j]][:, [i, j]].astype(float)
        if len(pair) > ddof:
            matrix = np.cov((pair - pair[0]).T, ddof=ddof)
            scale = np.sqrt(matrix[0, 0]) * np.sqrt(matrix[1, 1])
            value = (matrix[0, 1] / scale if scale else NAN) if corr else matrix[0, 1]
            expected[i, j] = expected[j, i] = value
            scales[i, j] = scales[j, i] = 1 if corr else scale or 1e-300
    np.testing.assert_allclose(found / scales, expected / scales, rtol=0, atol=tolerance)
    np.testing.assert_array_equal(found, found.T)


@pytest.mark.parametrize("corr", [False, True])
@pytest.mark.parametrize("distance", [20, 1e3, 1e7, 1e9, 1e14])
def test_any_distance_from_the_median(distance, corr, one):
    values = far_apart(3000, 4, distance)
    check(flows.cov(values, missing="pairwise", corr=corr, **one)[:], values, corr)


@pytest.mark.parametrize("corr", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(40_000, 3), (600, 70)])
def test_parts_of_the_rows_and_many_tiles(rows, columns, corr, three):
    values = far_apart(rows, columns, 1e9)
    result = flows.cov(values, missing="pairwise", corr=corr, ddof=2, **within("2MiB", three))
    check(result[:], values, corr, ddof=2)


@pytest.mark.parametrize("corr", [False, True])
def test_float32(corr, one):
    values = far_apart(2000, 3, 4e6, "float32")
    result = flows.cov(values, missing="pairwise", corr=corr, **one)
    assert result.dtype == "float32"
    check(result[:], values, corr, tolerance=2e-7)


@pytest.mark.parametrize("corr", [False, True])
def test_common_rows_that_are_narrow_constant_or_single(corr, one):
    random = np.random.default_rng(1)
    values = random.standard_normal((1000, 5))
    values[50:, 0], values[1:, 4] = NAN, NAN
    values[:50, 1] = 0.3 + 1e-10 * values[:50, 1]  # well inside the variable's own spread
    values[:50, 2] = 0.1
    values[-1, 3] = 1e100  # whose fourth power overflows
    check(flows.cov(values, missing="pairwise", corr=corr, ddof=0, **one)[:], values, corr, ddof=0)


def test_each_class_reads_its_own_rows(one):
    values = np.stack([far_apart(900, 3, 1e9), 2 * far_apart(900, 3, -1e11)], axis=1)
    result = flows.cov(values.reshape(-1, 3), by=[0, 1] * 900, missing="pairwise", **one)
    for index in (0, 1):
        check(result[index], values[:, index])


@pytest.mark.parametrize("rule", [{"threshold": 0.1}, {"top": 1}])
def test_edges_have_the_right_weights(rule, one):
    values = far_apart(2000, 2, 1e9)
    common = values[np.isfinite(values).all(axis=1)] - 1e9
    edges = flows.cov(values, missing="pairwise", corr=True, **rule, **one).to_numpy()
    assert edges["weight"][0] == pytest.approx(np.corrcoef(common.T)[0, 1], rel=1e-12)


def test_a_resumed_run_is_as_right(one, tmp_path):
    np.save(tmp_path / "x.npy", values := far_apart(600, 100, 1e9))
    paths = tmp_path / "x.npy", tmp_path / "c.zarr"
    options = within("1MiB", one) | {"missing": "pairwise"}

    def interrupt(event):
        if event.stage == "cov tiles" and event.units_done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        flows.cov(*paths, progress=interrupt, **options)
    result = flows.cov(*paths, **options)
    assert result.report.units_resumed > 1
    check(result[:], values)


@pytest.mark.parametrize("corr", [False, True])
def test_ordinary_data_is_hardly_read_again(corr, monkeypatch):
    random = np.random.default_rng(0)
    values = random.lognormal(size=(4000, 60))
    values[random.random(values.shape) < 0.1] = NAN
    read, reached = _pairs._read_turned, [0]

    def counted(source, row, height, column, width):
        reached.append(row + height)
        return read(source, row, height, column, width)

    monkeypatch.setattr(_pairs, "_read_turned", counted)
    flows.cov(values, missing="pairwise", corr=corr, device="cpu", workers=1)
    assert max(reached) == 0 if corr else 0 < max(reached) < 400
