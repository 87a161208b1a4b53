import numpy as np
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.flows.sorting.tables import events, plain
from tests.support import sized, within


@pytest.mark.parametrize(
    ("budget", "anywhere"), [("4MiB", "three"), ("64MiB", "one")], indirect=["anywhere"]
)
def test_taking_an_argsort_sorts_and_its_inverse_undoes_that(budget, anywhere, tmp_path):
    table, options = events(sized(anywhere, 14_000, 30_000)), within(budget, anywhere)
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=3000)
    order = flows.sort(path, tmp_path / "order.npy", by="url", argsort=True, **options)
    inverse = flows.invert(order, **options)
    np.testing.assert_array_equal(inverse.to_numpy(), np.argsort(order.to_numpy()))
    ordered = flows.take(path, order, **options)
    assert budget == "64MiB" or ordered.report.facts["runs"] > 1
    assert plain(ordered.to_arrow()) == plain(table.sort_by("url"))
    assert plain(flows.take(ordered, inverse, **options).to_arrow()) == plain(table)


@pytest.mark.parametrize("rows", [0, 1, 300_000])
def test_arrays_match_numpy(rows, one):
    order = np.random.default_rng(0).permutation(rows).astype("uint32")
    values = np.random.default_rng(1).random((rows, 2))
    np.testing.assert_array_equal(
        flows.take(values, order, **within("2MiB", one)).to_numpy(), values[order]
    )


@pytest.mark.parametrize(
    ("permutation", "message"),
    [
        ([0, 1, 1], "each of 0 to 2 once"),
        ([1, 2, 3], "each of 0 to 2 once"),
        ([-1, 0, 1], "each of 0 to 2 once"),
        ([0, 1], "3 rows, and the permutation 2"),
        ([0.0, 1.0, 2.0], "not row numbers"),
        ([[0, 1]] * 3, "a permutation has one"),
    ],
)
def test_what_is_not_a_permutation(permutation, message, one, tmp_path):
    with pytest.raises(InputError, match=message):
        flows.take([5, 6, 7], permutation, tmp_path / "o.zarr", **one)
    assert list(tmp_path.iterdir()) == []
