import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import InputError, OutputError
from outcore.clusters.memory._plan import _UNIT_BYTES
from tests.flows.sorting.test_kernels import DTYPES, awkward, sortable
from tests.support import plain_zarr, sized, within

NAN = float("nan")


@pytest.mark.parametrize(
    ("keys", "descending", "permutation"),
    [
        ([0.0, NAN, -0.0, -np.inf, -NAN, 2, np.inf], False, [3, 0, 2, 5, 6, 1, 4]),
        ([7, 7, 7, 7, 7, 7, 2, 7], False, [6, 0, 1, 2, 3, 4, 5, 7]),
        ([5, 9, 5, 9, 1], True, [1, 3, 0, 2, 4]),
        ([NAN, NAN, 8, 3], False, [3, 2, 0, 1]),
        (np.uint64(2**63) + np.array([3, 1, 2, 0], "uint64"), False, [3, 1, 2, 0]),
        ([], False, []),
    ],
)
def test_cases_that_others_get_wrong(keys, descending, permutation, one, tmp_path):
    path = plain_zarr(tmp_path / "keys", keys, (2,), config={"write_empty_chunks": True})
    found = flows.sort(path, descending=descending, argsort=True, **one).to_numpy()
    assert (found.tolist(), found.dtype) == (permutation, "int64")
    found = flows.sort(path, descending=descending, **one).to_numpy()
    assert found.tobytes() == np.array(keys)[permutation].tobytes()


def test_skew_stays_within_the_budget(anywhere):
    each = sized(anywhere, 1 << 21, 1 << 22)
    result = flows.sort(np.tile([1, 0], each), **within("16MiB", anywhere))
    np.testing.assert_array_equal(result.to_numpy(), np.repeat([0, 1], each))
    assert result.report.facts["runs"] > 4
    assert max(result.report.peak_bytes, result.report.peak_gpu_bytes) <= 16 << 20


@settings(max_examples=30)
@given(
    st.sampled_from(DTYPES),
    st.sampled_from([1, 1000, 70_001, 300_000]),
    st.sampled_from(["random", "sorted", "reversed", "equal"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["1MiB", "3MiB", "64MiB"]),
    st.integers(1, 3),
)
def test_no_budget_or_worker_count_changes_it(
    three, dtype, rows, pattern, descending, argsort, budget, workers
):
    keys = awkward(dtype, rows)
    in_order = keys[np.argsort(keys, kind="stable")]
    keys = {"random": keys, "sorted": in_order, "reversed": in_order[::-1]}.get(
        pattern, keys[[0] * rows]
    )
    options = within(budget, three) | {"workers": workers}
    found = flows.sort(keys, descending=descending, argsort=argsort, **options).to_numpy()
    expected = np.argsort(sortable(keys, descending), kind="stable")
    assert found.tobytes() == (expected if argsort else keys[expected]).tobytes()


def test_each_key_may_have_its_own_direction(one):
    result = flows.sort([[1, 1], [0, 1], [1, 2]], by=[0, 1], descending=[False, True], **one)
    assert result.to_numpy().tolist() == [[0, 1], [1, 2], [1, 1]]


def test_the_rows_of_a_matrix(one):
    values = np.random.default_rng(0).integers(0, 9, (500, 3))
    expected = values[np.lexsort([values[:, 0], values[:, 2]])]
    np.testing.assert_array_equal(flows.sort(values, by=[2, 0], **one).to_numpy(), expected)


@pytest.mark.parametrize("late", [0.5, -0.5, 2**63 + 1])
def test_a_text_column_that_widens_far_down(late, one, tmp_path):
    values = [*range(30_000), late]
    (tmp_path / "t.csv").write_text("\n".join(map(str, ["x", *values])))
    assert flows.sort(tmp_path / "t.csv", **one).to_numpy().tolist() == sorted(values)


def test_input_that_fits_makes_one_trip_and_scratch_is_left_empty(one, tmp_path):
    keys = np.arange(500_000)[::-1]
    for budget, passes in [("64MiB", 1), ("2MiB", 2)]:
        options = within(budget, one) | {"scratch": tmp_path / "s", "overwrite": True}
        assert flows.plan(flows.sort, keys, **options).read_bytes == passes * keys.nbytes
        flows.sort(keys, tmp_path / "out.zarr", **options)
        assert list((tmp_path / "s").iterdir()) == []


@pytest.mark.parametrize("unique", [False, True])
def test_more_runs_than_one_merge_can_take(unique, one):
    rows = sized(one, 120_000, 250_000) if unique else sized(one, 600_000, 2_000_000)
    keys = np.random.default_rng(0).integers(0, 10**6, rows)
    result = flows.sort(keys, unique=unique, **within("1MiB" if unique else "600KiB", one))
    assert result.report.facts["merges"] > 1
    expected = np.c_[np.unique(keys, return_counts=True)] if unique else np.sort(keys)
    np.testing.assert_array_equal(result.to_numpy(), expected)


def test_too_little_disk_is_refused_before_the_work(one, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=6_000_000))
    events, keys = [], np.arange(500_000)
    with pytest.raises(OutputError, match=r"needs 7\.6MiB .* 5\.7MiB is free.*--scratch"):
        flows.sort(keys, tmp_path / "o.zarr", progress=events.append, **within("2MiB", one))
    assert (events, list(tmp_path.iterdir())) == ([], [])
    assert len(flows.sort(keys, tmp_path / "o.zarr", **one)) == len(keys)


def test_a_merge_of_many_units_needs_little_more_disk_than_a_copy(one, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=6_000_000))
    monkeypatch.setitem(_UNIT_BYTES, "cpu", 1 << 20)
    result = flows.sort(np.arange(500_000)[::-1], tmp_path / "o.zarr", **within("2MiB", one))
    np.testing.assert_array_equal(result.to_numpy(), np.arange(500_000))


def test_compressed_keys_open_in_plain_zarr(anywhere, tmp_path):
    keys = np.random.default_rng(0).integers(
        0, 1 << 24, 1 << 20, "uint32"
    )  # 2^28 in 2^32 are as dense
    result = flows.sort(keys, tmp_path / "o.zarr", compress=True, **within("8MiB", anywhere))
    assert flows.info(result)["bytes"] < keys.nbytes / 3
    np.testing.assert_array_equal(zarr.open_group(result.path)["0/values"][:], np.sort(keys))
    assert result.searchsorted(1 << 23) == (keys < 1 << 23).sum()
    again = flows.sort(result, descending=True, **within("8MiB", anywhere))
    np.testing.assert_array_equal(again.to_numpy(), np.sort(keys)[::-1])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "Name the key with --by"),
        ({"by": "y"}, "no column 'y'. It has 'x', 'name'"),
        ({"by": "x:down"}, "no column 'x:down'"),
        ({"by": "x,x:desc"}, "each named once"),
        ({"by": "x", "descending": [True, False]}, "2 values for 1 keys"),
        ({"by": "x", "unique": True, "argsort": True}, "one of them"),
        ({"by": "x", "compress": True, "out": "o.csv"}, "for a .zarr output"),
        ({"by": "x", "out": "o.npy"}, "'name' is not numbers"),
    ],
)
def test_what_cannot_be_sorted(keywords, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("x,name\n2,a\n1,b\n")
    with pytest.raises(InputError, match=message):
        flows.sort("t.csv", **keywords)
