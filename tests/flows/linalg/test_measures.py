"""Ranks, weights, shrinkage, a second input and no centring, alone and together."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from sklearn.covariance import ledoit_wolf, oas
from sklearn.metrics.pairwise import cosine_similarity

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

NAN = np.nan


def related(rows, columns, dtype="float64", missing=0.0):
    random = np.random.default_rng(rows + columns)
    values = random.standard_normal((rows, columns)) + random.standard_normal((rows, 1)) + 3
    if "complex" in dtype:
        values = values + 1j * np.roll(values, 1, axis=1) + 0.5j * np.roll(values, 1, axis=0)
    values[random.random(values.shape) < missing] = NAN
    return values.astype(dtype)


def decay(rows, halflife):
    return 0.5 ** (np.arange(rows)[::-1] / halflife)


def pair_by_pair(left, right, weights=None, corr=False, center=True, least=2):
    """NumPy's weighted covariance of each pair's common rows."""
    weights = np.ones(len(left)) if weights is None else weights
    found = np.full((left.shape[1], right.shape[1]), NAN)
    for i, j in np.ndindex(found.shape):
        both = ~np.isnan(left[:, i] + right[:, j]) & (weights > 0)
        if both.sum() >= least:
            pair, own = np.stack([left[both, i], right[both, j]]), weights[both]
            c = np.cov(pair, aweights=own)
            if not center:
                c = (pair * own) @ pair.T / (own.sum() - own @ own / own.sum())
            found[i, j] = c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]) if corr else c[0, 1]
    return found


def close(found, expected, tolerance=1e-11):
    np.testing.assert_allclose(np.asarray(found), expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("shape", "dtype"), [((400, 300), "float32"), ((40_000, 2), "float64")])
def test_spearman_gives_ties_their_mean_rank(shape, dtype, three):
    values = (related(*shape) - 3).round(1).astype(dtype)  # with both zeros
    values[3, 0], values[: shape[0] // 2, 1] = np.inf, 7
    result = flows.cov(values, method="spearman", **within("2MiB", three))
    expected = np.corrcoef(rankdata(values, axis=0).T)
    close(result, expected, 1e-5 if dtype == "float32" else 1e-12)
    assert result.dtype == dtype and result.facts["corr"]


def test_spearman_by_class_with_missing_values(one):
    frame = pd.DataFrame(related(300, 4).round(1), columns=list("abcd"))
    frame.loc[5, "c"], frame["kind"] = NAN, np.arange(300) % 3
    result = flows.cov(frame, method="spearman", by="kind", missing="drop", **one)
    close(result.to_pandas(), frame.dropna().groupby("kind").corr("spearman"))
    spoiled = flows.cov(frame, method="spearman", columns="a,b,c", **one)
    assert np.isnan(spoiled.sel("c")).all()
    close(spoiled.sel("a", "b"), frame.corr("spearman").loc["a", "b"])


def test_cosine_similarity_and_nearest_neighbours(one):
    values = related(20, 300)
    expected, options = cosine_similarity(values.T), within("1MiB", one)
    close(flows.cov(values, center=False, **options), values.T @ values / 19)
    edges = flows.cov(values.T, variables="rows", corr=True, center=False, top=2, **options)
    np.fill_diagonal(expected, 0)
    assert edges.to_arrow()["target"].to_pylist() == list(np.argsort(-expected)[:, :2].flat)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((300, 200), "float32"), ((30_000, 5), "float64"), ((90, 40), "complex128")],
)
def test_weights_are_numpys(shape, dtype, three):
    values, weights = related(*shape, dtype), np.random.default_rng(0).random(shape[0]) * 1e-90
    weights[: shape[0] // 3], values[0] = 0, 1e30
    result = flows.cov(values, weights=weights, halflife=shape[0] / 4, **within("1MiB", three))
    weights = weights * decay(shape[0], shape[0] / 4)
    close(result, np.cov(values.T, aweights=weights), 1e-5 if dtype == "float32" else 1e-11)
    close(result.means, np.average(values, 0, weights))
    assert result.counts == shape[0]


@pytest.mark.parametrize("pooled", [False, True])
def test_a_column_of_weights_goes_with_its_rows(pooled, one, tmp_path):
    frame = pd.DataFrame(related(500, 3, missing=0.02), columns=list("abc"))
    frame["kind"], frame["w"] = np.where(np.arange(500) % 3, "x", "y"), np.arange(500) % 7
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = {"by": "kind", "weights": "w", "missing": "drop", "pooled": pooled}
    groups = [group for _, group in frame.dropna().groupby("kind")]
    expected = [np.cov(group[list("abc")].T, aweights=group.w) for group in groups]
    if pooled:
        divisors = [g.w.sum() - (g.w**2).sum() / g.w.sum() for g in groups]
        expected = np.average(expected, 0, divisors)
    close(flows.cov(tmp_path / "t.csv", **options, **one), expected)


def test_classes_and_weights_from_a_files_obs(one, tmp_path):
    anndata = pytest.importorskip("anndata")
    values, weights = related(40, 3), np.arange(40.0)
    obs = pd.DataFrame({"kind": pd.Categorical(["x", "y"] * 20), "w": weights}, map(str, range(40)))
    anndata.AnnData(values, obs).write_h5ad(tmp_path / "a.h5ad")
    result = flows.cov(tmp_path / "a.h5ad", tmp_path / "c.zarr", by="kind", weights="w", **one)
    close(result[1], np.cov(values[1::2].T, aweights=weights[1::2]))


def test_a_class_that_ended_long_ago_keeps_its_digits(one):
    values = related(5000, 3)
    result = flows.cov(values, by=np.arange(5000) >= 100, halflife=2, **one)
    close(result[0], np.cov(values[:100].T, aweights=decay(100, 2)))


@pytest.mark.parametrize(("corr", "pooled"), [(False, False), (True, False), (False, True)])
def test_a_halflife_goes_on_from_start(corr, pooled, one):
    values, labels = related(400, 6), np.arange(400) % 2
    options = {"halflife": 50, "corr": corr, "pooled": pooled, "shrinkage": 0.2, **one}
    first = flows.cov(values[:300], by=labels[:300], **options)
    result = flows.cov(values[300:], by=labels[300:], start=first, **options)
    close(result, flows.cov(values, by=labels, **options))
    close(result.means[1], np.average(values[1::2], 0, decay(400, 50)[1::2]))


@pytest.mark.parametrize(
    ("rule", "corr", "center"),
    [("ledoit-wolf", False, True), ("ledoit-wolf", True, False), ("oas", False, True)],
)
def test_shrinkage_is_scikit_learns(rule, corr, center, one):
    values = related(120, 200) * np.linspace(1, 3, 200)
    options = {"shrinkage": rule, "corr": corr, "center": center, "ddof": 0}
    result = flows.cov(np.c_[values, np.full(120, NAN)], **options, **within("2MiB", one))
    scaled = values / np.sqrt((values**2).mean(axis=0)) if corr else values
    expected, weight = (oas if rule == "oas" else ledoit_wolf)(scaled, assume_centered=not center)
    assert result.facts["shrinkage"] == pytest.approx(weight, rel=1e-10)
    close(result[:-1, :-1], expected)


def test_shrinkage_by_class_and_as_edges(one):
    values, labels = related(90, 40), np.arange(90) % 3
    result = flows.cov(values, by=labels, shrinkage="ledoit-wolf", **one)
    close(result[2], ledoit_wolf(values[2::3])[0] * 30 / 29)
    expected = np.triu(oas(values)[0], 1)
    edges = flows.cov(values, shrinkage="oas", ddof=0, threshold=0.9, **one).to_pandas()
    close(edges.weight, expected[np.abs(expected) >= 0.9])


def test_penguins(shared, one):
    columns = "bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g"
    path, options = shared / "tables" / "penguins.csv", {"columns": columns, "missing": "drop"}
    close(flows.cov(path, method="spearman", **options, **one)[0, 1], -0.2217491518, 1e-9)
    for rule, weight in [("ledoit-wolf", 0.0087763661), ("oas", 0.0163969449)]:
        result = flows.cov(path, corr=True, shrinkage=rule, **options, **one)
        close(result.facts["shrinkage"], weight, 1e-9)


@pytest.mark.parametrize(
    ("rows", "own", "others", "dtype", "corr"),
    [
        (200, 310, 150, "float32", True),
        (30_000, 3, 1, "float64", False),
        (50, 9, 70, "complex128", True),
    ],
)
def test_against(rows, own, others, dtype, corr, three):
    values = related(rows, own + others, dtype)
    result = flows.cov(values[:, :own], against=values[:, own:], corr=corr, **within("1MiB", three))
    expected = (np.corrcoef if corr else np.cov)(values.T)[:own, own:]
    close(result, expected, 1e-5 if dtype == "float32" else 1e-11)
    close(result.means, values[:, own:].mean(axis=0), 1e-5)


def test_against_keeps_both_inputs_names(one, tmp_path):
    frame = pd.DataFrame(related(200, 5), [f"r{n}" for n in range(200)], list("abcxy"))
    left, right = frame[list("abc")], frame[list("xy")]
    left.to_csv(tmp_path / "left.csv"), right.to_csv(tmp_path / "right.csv")
    first = flows.cov(left[:50], against=right[:50], **one)
    flows.cov(left[50:][list("cab")], tmp_path / "c.zarr", against=right[50:], start=first, **one)
    expected = frame.cov().loc[list("abc"), list("xy")]
    pd.testing.assert_frame_equal(flows.open(tmp_path / "c.zarr").to_pandas(), expected)
    options = {"against": tmp_path / "right.csv", "method": "spearman", "top": 1}
    edges = flows.cov(tmp_path / "left.csv", **options, **one).to_pandas()
    best = frame.corr("spearman").loc[list("abc"), list("xy")].idxmax(axis=1)
    assert dict(zip(edges.source, edges.target, strict=True)) == best.to_dict()
    with pytest.raises(InputError, match="in another order"):
        flows.cov(left, against=right[::-1], **one)


@pytest.mark.parametrize(
    ("corr", "center", "halflife", "against"),
    [
        (False, True, None, False),
        (True, True, None, True),
        (True, True, 40, False),
        (False, False, 40, True),
    ],
)
def test_pairwise_goes_on_from_start(corr, center, halflife, against, one, tmp_path):
    values = related(150, 24, missing=0.3)
    values[:, 1] += 1e3 * np.isnan(values[:, 0])  # its centre is far from its rows with the first
    values[:100, 2], values[100:, 3], values[8:, 4] = NAN, NAN, NAN
    others, least = (values[:, ::-1][:, :19], 9) if against else (values, 2)
    options = {"missing": "pairwise", "corr": corr, "center": center, "halflife": halflife}
    options |= {"min_periods": least, "overwrite": True, **within("2MiB", one)}
    start, out = None, tmp_path / "c.zarr"
    for rows in (slice(100), slice(100, 150)):
        other = others[rows] if against else None
        start = flows.cov(values[rows], out, against=other, start=start, **options)
    weights = decay(150, halflife or np.inf)
    close(start, pair_by_pair(values, others, weights, corr, center, least), 1e-9)
    close(start.means, np.ma.average(np.ma.masked_invalid(others), 0, weights))
    np.testing.assert_array_equal(start.counts, np.isfinite(others).sum(axis=0))
    assert flows.verify(out, **one).facts["chunks"]


def test_start_matches_names_and_pairwise_lets_variables_come_and_go(one):
    frame = pd.DataFrame(related(60, 5), columns=list("abcde"))
    first = flows.cov(frame[:30], **one)
    result = flows.cov(frame[30:][list("edabc")], start=first, **one)
    pd.testing.assert_frame_equal(result.to_pandas(), frame.cov())
    with pytest.raises(InputError, match="'a', which the input lacks"):
        flows.cov(frame[30:][list("bcde")], start=first, **one)

    frame["c"], labels = 0.1, np.arange(60) % 2
    days = frame[:30][list("abc")], frame[30:][list("dcb")]
    options = {"missing": "pairwise", "corr": True, **one}
    first = flows.cov(days[0], by=labels[:30], **options)
    result = flows.cov(days[1], by=labels[30:], start=first, **options)
    close(result.to_pandas(), pd.concat(days).groupby(labels).corr())
    with pytest.raises(InputError, match="Make it again with --corr"):
        flows.cov(days[1], start=flows.cov(days[0], missing="pairwise", **one), **options)


def test_selecting_by_name(one, tmp_path):
    frame = pd.DataFrame(related(40, 4), columns=list("abcd"))
    labels = np.array(["p", "q"] * 20)
    expected = frame.groupby(labels).cov()
    for name in ("c.zarr", "c.csv"):
        result = flows.cov(frame, tmp_path / name, by=labels, **one)
        close(
            result.sel(["d", "a"], ["c", "b", "c"], label="q"),
            expected.loc["q"].iloc[[3, 0], [2, 1, 2]],
        )
        close(result.sel("a", "b"), expected.xs("a", level=1)["b"])
    with pytest.raises(InputError, match="no column 'z'"):
        result.sel(column="z")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "spearman", "missing": "pairwise"}, "cannot be pairwise"),
        ({"method": "spearman", "start": "c.zarr"}, "new rows change old ranks"),
        ({"method": "spearman", "halflife": 3}, "takes no --weights"),
        ({"method": "spearman", "center": False}, "always centred"),
        ({"min_periods": 3}, "Add --missing pairwise"),
        ({"shrinkage": 1.5}, "ledoit-wolf, oas or a number from 0 to 1"),
        ({"shrinkage": 0.5, "against": [[1], [2], [3]]}, "a diagonal"),
        ({"shrinkage": "oas", "halflife": 3}, "equal weight"),
        ({"shrinkage": "oas", "missing": "pairwise"}, "needs whole rows"),
        ({"shrinkage": "ledoit-wolf", "start": "c.zarr"}, "rows behind --start"),
        ({"halflife": 0}, "above 0"),
        ({"weights": [1, -2, 3]}, "-2 for observation 2"),
        ({"weights": [1, None, 3]}, "no number for observation 2"),
        ({"weights": [0, 0, 0]}, "all 0"),
        ({"weights": [1, 2]}, "2 values for 3 observations"),
        ({"weights": list("abc")}, "must be numbers"),
        ({"against": [[1], [2]]}, "has 2 observations"),
    ],
)
def test_requests_with_no_meaning(keywords, message, one):
    with pytest.raises(InputError, match=message) as error:
        flows.cov(related(3, 2), **keywords, **one)
    assert "\n" not in str(error.value)
