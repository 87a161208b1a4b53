import numpy as np
import pytest

from outcore import flows
from tests.flows.linalg.hard import KINDS, hard_samples
from tests.flows.linalg.test_cov import assert_close, samples
from tests.support import sized, within

LIMITS = {"float32": 1e-5, "float64": 1e-12}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "tensor"), [("float32", True), ("float32", False), ("float64", True)]
)
def test_hard_data(kind, dtype, tensor, one):
    shape = sized(one, (70_001 if tensor else 9001, 24), (70_001, 96))  # a CPU ignores `tensor`
    values = hard_samples(np, kind, *shape, dtype)
    assert_close(flows.cov(values, tensor_cores=tensor, **one).to_numpy(), values, LIMITS[dtype])


@pytest.mark.parametrize(
    ("dtype", "tensor"), [("float32", True), ("float32", False), ("float64", True)]
)
def test_tiles_too_large_to_batch(dtype, tensor, one):
    values = hard_samples(np, "genotypes", *sized(one, (300, 1100), (1300, 4500)), dtype)
    assert_close(flows.cov(values, tensor_cores=tensor, **one).to_numpy(), values, LIMITS[dtype])


@pytest.mark.parametrize("dtype", LIMITS)
def test_millions_of_rows(dtype, one):
    values = hard_samples(np, "drift", sized(one, 2_000_000, 10_000_000), 2, dtype)
    assert_close(flows.cov(values, **one).to_numpy(), values, LIMITS[dtype])


def test_a_scale_that_changes_as_the_rows_arrive(one):
    values = samples(6000, 80, "float32")
    values[:2000, :40] = 0
    values[5000:, 20:60] *= 1e5
    assert_close(flows.cov(values, **within("1MiB", one)).to_numpy(), values, 1e-5)


def test_float32_near_both_ends_of_its_range(one):
    values = np.random.default_rng(0).standard_normal((5000, 1)) + np.zeros(64)
    found = flows.cov((1e18 * values).astype("float32"), **one).to_numpy()
    np.testing.assert_allclose(found, 1e36 * values.var(ddof=1), rtol=1e-3)
    found = flows.cov((1e-30 * values).astype("float32"), corr=True, **one).to_numpy()
    np.testing.assert_allclose(found, 1, rtol=1e-5)
