"""A matrix for each class, the pooled matrix, and adding rows to an earlier result."""

import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

from outcore import flows
from outcore.chunked import InputError
from tests.flows.linalg.test_cov import assert_close, samples
from tests.support import within


def labelled(rows, columns, classes, dtype="float64"):
    labels = np.random.default_rng(2).integers(0, classes, rows) * 10 - 20
    values = samples(rows, columns, "float64")
    return (values + 1000 * labels[:, None] * values.std(axis=0)).astype(dtype), labels


def within_classes(values, labels):
    """Rows whose covariance with a ddof of the number of classes is the pooled one."""
    groups = [values[labels == label].astype("float64") for label in np.unique(labels)]
    return np.concatenate([(g - g[0]) - (g - g[0]).mean(axis=0) for g in groups])


@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(500, 200, 3), (60_000, 5, 2), (3000, 4, 40)]
)
def test_each_class_and_the_pool(rows, columns, classes, anywhere):
    values, labels = labelled(rows, columns, classes)
    options, (names, counts) = within("2MiB", anywhere), np.unique(labels, return_counts=True)
    each = flows.cov(values, by=labels, **options)
    pooled = flows.cov(values, by=labels, pooled=True, **options)
    for index, name in enumerate(names):
        assert_close(each[index], values[labels == name], 1e-12)
    assert_close(pooled.to_numpy(), within_classes(values, labels), 1e-12, ddof=classes)
    means = [values[labels == name].mean(axis=0) for name in names]
    for result in (each, pooled):
        assert (result.classes, result.counts.tolist()) == (tuple(names), counts.tolist())
        np.testing.assert_allclose(result.means, means, rtol=1e-11)
    np.testing.assert_array_equal(pooled.variances, np.diag(pooled[:]))
    np.testing.assert_array_equal(zarr.open_group(each.path, mode="r")["values"][:], each[:])


def test_the_input_is_not_read_once_for_each_class():
    values = samples(20_000, 8, "float64")
    few, many = (flows.plan(flows.cov, values, by=np.arange(20_000) % n) for n in (2, 500))
    assert few.read_bytes == many.read_bytes == 2 * values.nbytes
    assert many.units < 20


def test_scikit_learns_discriminants_on_wine(one):
    values, labels = load_wine(return_X_y=True)
    table = np.c_[values[:, :4], labels, values[:, 4:]][np.random.default_rng(0).permutation(178)]
    result = flows.cov(table, by=4, **one)
    qda = QuadraticDiscriminantAnalysis(store_covariance=True).fit(values, labels)
    # scikit-learn has divided by both n - 1 and n, in different releases.
    ddof = round(59 - 58 * result[0, 0, 0] / qda.covariance_[0][0, 0])
    result = flows.cov(table, by=4, ddof=ddof, **one)
    assert ddof in (0, 1)
    np.testing.assert_allclose(result.to_numpy(), qda.covariance_, rtol=1e-8)
    scores = []
    for matrix, mean, count in zip(result.to_numpy(), result.means, result.counts, strict=True):
        distances = ((values - mean) * np.linalg.solve(matrix, (values - mean).T).T).sum(axis=1)
        scores.append(np.log(count / 178) - (distances + np.linalg.slogdet(matrix)[1]) / 2)
    np.testing.assert_allclose(np.transpose(scores), qda.decision_function(values), rtol=1e-8)
    lda = LinearDiscriminantAnalysis(store_covariance=True).fit(values, labels)
    np.testing.assert_allclose(flows.cov(table, by=4, pooled=True, ddof=0, **one), lda.covariance_)


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 4, 9, 3, 5, np.nan], "y": [2.0, 1, 7, 1, 1, 8, 0]})
    frame["kind"] = ["b", "a", "b", "lone", "a", None, "void"]
    frame.to_parquet(tmp_path / "t.parquet")
    return frame, tmp_path / "t.parquet"


@pytest.mark.parametrize("name", ["out.zarr", "out.npy", "out.csv", "out.parquet"])
def test_small_classes_and_rows_with_none_in_every_format(name, table, one, tmp_path):
    result = flows.cov(table[1], tmp_path / name, by="kind", missing="drop", **one)
    assert (result.classes, result.counts.tolist()) == (("a", "b", "lone", "void"), [2, 2, 1, 0])
    expected = [[[0.5, 0], [0, 0]], [[4.5, 7.5], [7.5, 12.5]], *np.full((2, 2, 2), np.nan)]
    np.testing.assert_allclose(result.to_numpy(), expected)
    np.testing.assert_allclose(result.to_dask()[1, :, 1:].compute(), [[7.5], [12.5]])
    assert result.means[2].tolist() == [9, 1]
    assert "1 rows that have no class" in result.report.notices[0]
    assert "'lone', 'void'" in result.report.notices[-1]
    assert "class 'a'" in repr(result)


def test_labels_keep_their_type_and_their_gaps(one, tmp_path):
    values = samples(5, 2, "float64")
    wide = pd.Series([None, 2**53, 2**53 + 1, 2**53, 2**53 + 1], dtype="Int64")
    assert flows.cov(values, by=wide, **one).classes == (2**53, 2**53 + 1)
    masked = np.ma.array([1, 1, 2, 2, 3], mask=[0, 0, 0, 0, 1])
    assert flows.cov(values, by=masked, **one).classes == (1, 2)
    (tmp_path / "t.csv").write_text("x,sex\n1,f\n2,f\n3,NA\n4,\n")
    assert flows.cov(tmp_path / "t.csv", by="sex", **one).classes == ("f",)


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_a_float32_result_that_lost_its_values_cannot_be_added_to(scale):
    values = (scale * np.random.default_rng(0).standard_normal((20, 3))).astype("float32")
    with pytest.raises(InputError, match="beyond the range"):
        flows.cov(values, start=flows.cov(values))


def test_labels_from_a_file(one, tmp_path):
    values, labels = labelled(50, 3, 2)
    np.save(tmp_path / "labels.npy", labels)
    result = flows.cov(values.T, variables="rows", by=str(tmp_path / "labels.npy"), **one)
    assert_close(result[0], values[labels == -20], 1e-12)


@pytest.mark.parametrize(
    ("dtype", "earlier", "anywhere"),
    [
        ("float32", {}, "one"),
        ("float32", {"corr": True, "ddof": 0}, "three"),
        ("float64", {}, "three"),
        ("float64", {"corr": True, "ddof": 0}, "one"),
        ("complex128", {}, "one"),
        ("complex128", {"corr": True, "ddof": 0}, "three"),
    ],
    indirect=["anywhere"],
)
def test_adding_rows(dtype, earlier, anywhere):
    values = samples(900, 150, "float64") + 1e6 * samples(900, 150, "float64").std(axis=0)
    values = (values * (1 + 2j) + np.roll(values, 1, 0) if "x" in dtype else values).astype(dtype)
    values[:400, 3] = values[0, 3]
    options = within("2MiB", anywhere)
    result = flows.cov(values[:400], **earlier, **options)
    for rows in (values[400:401], values[401:401], values[401:]):
        result = flows.cov(rows, start=result, **options)
    assert (result.dtype, result.facts["observations"]) == (dtype, 900)
    assert_close(result.to_numpy(), values, 1e-5 if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("pooled", [False, True])
def test_adding_rows_of_old_and_new_classes_in_place(pooled, one, tmp_path):
    values, labels = labelled(600, 20, 4)
    old = (labels == -20) | (labels == -10) & (np.arange(600) < 300)
    old[np.argmax(labels == 0)] = True  # a class of one row, whose matrix is NaN
    out, options = tmp_path / "c.zarr", {"pooled": pooled, "overwrite": True, **one}
    flows.cov(values[old], out, by=labels[old], **options)
    result = flows.cov(values[~old], out, by=labels[~old], start=out, **options)
    whole = flows.cov(values, by=labels, **options)
    assert (result.classes, result.counts.tolist()) == (whole.classes, whole.counts.tolist())
    np.testing.assert_allclose(result.to_numpy(), whole.to_numpy(), rtol=1e-11)
    np.testing.assert_allclose(result.means, whole.means, rtol=1e-14)


@pytest.mark.parametrize(
    ("earlier", "message"),
    [
        ({"missing": "pairwise"}, "was made with --missing pairwise"),
        ({"top": 1}, "is an edge table"),
        ({"center": False}, "was made with --no-center"),
        ({"halflife": 5}, "was made with --halflife 5"),
        ({"method": "spearman"}, "is of ranks"),
        ({"shrinkage": 1}, "its sums are lost"),
        ({"columns": "y"}, "lacks the input's variable 'x'"),
        ({"by": "kind"}, "was made with --by"),
    ],
)
def test_results_that_cannot_be_added_to(earlier, message, table):
    with pytest.raises(InputError, match=message):
        flows.cov(table[1], start=flows.cov(table[1], **earlier))


def test_a_run_by_class_resumes(one, tmp_path):
    values, labels = labelled(500, 300, 2)
    np.save(tmp_path / "x.npy", values)
    paths, options = (tmp_path / "x.npy", tmp_path / "c.zarr"), within("1MiB", one)

    def interrupt(event):
        if event.stage == "cov tiles" and event.units_done >= 2:
            raise KeyboardInterrupt

    for changed, resumed in [(labels, True), (labels[::-1], False)]:
        with pytest.raises(KeyboardInterrupt):
            flows.cov(*paths, by=labels, progress=interrupt, overwrite=True, **options)
        result = flows.cov(*paths, by=changed, overwrite=True, **options)
        assert (result.report.units_resumed > 0) == resumed
        assert_close(result[1], values[changed == -10], 1e-12)


def test_a_time_is_the_same_class_in_any_unit(one, tmp_path):
    values = np.random.default_rng(0).normal(size=(24, 2))
    times = (np.arange(24) % 2 * 10).astype("datetime64[s]")
    flows.cov(values[:12], tmp_path / "c.zarr", by=times[:12].astype("datetime64[ms]"), **one)
    result = flows.cov(values[12:], by=times[12:], start=tmp_path / "c.zarr", **one)
    assert result.classes == ("1970-01-01 00:00:00", "1970-01-01 00:00:10")
    np.testing.assert_allclose(result.to_numpy(), [np.cov(values[n::2].T) for n in range(2)])
