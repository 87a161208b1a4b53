"""Solving and classifying, against NumPy, scikit-learn and NIST."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.covariance import ledoit_wolf
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from outcore import flows
from outcore.chunked import InputError
from tests.flows.linalg.test_measures import related
from tests.support import within


@pytest.mark.parametrize(
    ("dtype", "sides", "anywhere"),
    [("float64", 70, "three"), ("float32", 2, "one")],
    indirect=["anywhere"],
)
def test_a_matrix_larger_than_the_budgets(dtype, sides, anywhere):
    matrix = np.cov(related(500, 330).T).astype(dtype)
    rhs = np.random.default_rng(0).standard_normal((330, sides)).astype(dtype)
    result = flows.solve(matrix, rhs=rhs, **within("768KiB", anywhere))
    wide = matrix.astype("float64")
    np.testing.assert_allclose(result, np.linalg.solve(wide, rhs), atol=1e-9)
    assert result.facts["log_determinant"] == pytest.approx(np.linalg.slogdet(wide)[1], rel=1e-12)


@pytest.mark.parametrize(("sides", "budget"), [(3, "4MiB"), (3, "512KiB"), (150, "512KiB")])
def test_the_last_block_of_the_factor_is_never_written(sides, budget, one):
    matrix, rhs = np.cov(related(500, 330).T), np.random.default_rng(0).random((330, sides))
    stages = flows.plan(flows.solve, matrix, rhs=rhs, **within(budget, one)).to_dict()["stages"]
    (read,) = (stage["read_bytes"] for stage in stages if stage["name"] == "substitute")
    assert (read == rhs.nbytes) == (budget == "4MiB")
    result = flows.solve(matrix, rhs=rhs, **within(budget, one))
    np.testing.assert_allclose(result, np.linalg.solve(matrix, rhs), atol=1e-9)


def test_right_hand_sides_are_matched_by_name(one, tmp_path):
    frame = pd.DataFrame(related(50, 3), columns=list("abc"))
    covariance, means = flows.cov(frame, **one), frame.mean().rename("mean")
    expected = np.linalg.solve(frame.cov(), means)
    np.testing.assert_allclose(
        flows.solve(covariance, rhs=means.to_numpy(), **one).to_numpy(), expected
    )
    means[::-1].to_csv(tmp_path / "b.csv")
    for rhs in (means[::-1], tmp_path / "b.csv"):
        found = flows.solve(covariance, rhs=rhs, **one).to_pandas()["mean"]
        assert found.to_dict() == pytest.approx(dict(zip("abc", expected, strict=True)))
    with pytest.raises(InputError, match="no row for the variables 'a'"):
        flows.solve(covariance, rhs=means.rename({"a": "z"}), **one)


def test_unnamed_right_hand_sides_and_variables_are_matched_too(one):
    values, order = related(50, 3), [2, 0, 1]
    expected = np.linalg.solve(np.cov(values.T), values[0])
    numbered, named = pd.DataFrame(values), pd.DataFrame(values, columns=list("abc"))
    for frame, rhs in [
        (numbered, numbered.iloc[0, order].rename(None)),
        (named, named.iloc[0, order].rename(None).to_xarray()),
    ]:
        found = flows.solve(flows.cov(frame, **one), rhs=rhs, **one).to_pandas()
        assert list(found.index) == list(frame.columns)
        np.testing.assert_allclose(found.iloc[:, 0], expected)


def test_longley(shared, one):
    lines = (shared / "nist" / "Longley.dat").read_text().splitlines()
    certified = [
        float(line.split()[1])
        for line in lines
        if line.split()[:1] in ([f"B{n}"] for n in range(1, 7))
    ]
    values = np.loadtxt(lines[60:76])
    crossed = flows.cov(values[:, 1:], against=values[:, :1], **one)
    slopes = flows.solve(flows.cov(values[:, 1:], **one), rhs=crossed, **one)
    np.testing.assert_allclose(slopes[:, 0], certified, rtol=1e-9)


@pytest.mark.parametrize(
    ("matrix", "rhs", "message"),
    [
        ([[1.0, 2], [2, 1]], [1, 1], "indefinite, from the variable 1 on.*--shrinkage"),
        ([[0.1, 0.3], [0.3, 0.9 + 1e-15]], [1, 1], "singular"),
        ([[2.0, 1], [0, 2]], [1, 1], r"not symmetric: its entries \(0, 1\)"),
        ([[1.0, 0], [0, np.nan]], [1, 1], "nan for the variable 1"),
        ([[1.0, 2]], [1], "1 x 2"),
        (np.eye(2), [1, 2, 3], "a row for each of the 2 variables"),
        (np.eye(2), [1, np.nan], "missing or infinite"),
    ],
)
def test_what_cannot_be_solved(matrix, rhs, message, one):
    with pytest.raises(InputError, match=message):
        flows.solve(matrix, rhs=rhs, **one)


def log_densities(values, means, covariances):
    pairs = zip(means, covariances, strict=True)
    return np.stack([multivariate_normal(*pair).logpdf(values) for pair in pairs], axis=1)


def test_digits_need_shrinkage(one):
    values, digits = load_digits(return_X_y=True)
    known, labels, new = values[:500], digits[:500], values[500:900]
    with pytest.raises(InputError, match=r"class 0 of .* is singular.*--shrinkage"):
        flows.classify(new, model=flows.cov(known, by=labels, **one), **one)
    model = flows.cov(known, by=labels, shrinkage="ledoit-wolf", ddof=0, **one)
    options = {"model": model, "probabilities": True, **within("2MiB", one)}
    found = flows.classify(scipy.sparse.csr_array(new), **options).to_pandas()
    groups = [known[labels == digit] for digit in range(10)]
    densities = log_densities(
        new, [g.mean(axis=0) for g in groups], [ledoit_wolf(g)[0] for g in groups]
    )
    expected = softmax(densities + np.log(np.bincount(labels)), axis=1)
    np.testing.assert_allclose(found[list("0123456789")], expected, atol=1e-9)
    np.testing.assert_array_equal(found["class"], expected.argmax(axis=1))


def test_factors_that_do_not_fit_are_streamed(one):
    values, labels = related(600, 300), np.arange(600) % 2
    model = flows.cov(values, by=labels, shrinkage=0.9, **one)
    options = {"priors": "1=3,0=1", "probabilities": True, **within("1MiB", one)}
    found = flows.classify(values[:150], model=model, **options).to_pandas()
    expected = softmax(log_densities(values[:150], model.means, model[:]) + np.log([1, 3]), axis=1)
    np.testing.assert_allclose(found[["0", "1"]], expected, atol=1e-9)


def test_a_pooled_model_gives_lda(three):
    labels = np.array(["x", "y", "y", "z", "z", "z"] * 150)
    frame = pd.DataFrame(related(900, 5) + 0.4 * (labels == "y")[:, None], columns=list("abcde"))
    frame.index = pd.date_range("2020", periods=900, name="day")
    model = flows.cov(frame, by=labels, pooled=True, ddof=0, **three)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(frame, labels)
    new = frame[list("edcba")].copy()
    new.iloc[0, 0] = np.nan
    found = flows.classify(new, model=model, probabilities=True, **three).to_pandas()
    np.testing.assert_allclose(
        found[list("xyz")][1:], expected.predict_proba(frame)[1:], atol=1e-10
    )
    assert list(found["class"][1:]) == list(expected.predict(frame)[1:])
    assert found.iloc[0].isna().all() and (found.index == frame.index).all()


def test_penguins(shared, one):
    path = shared / "tables" / "penguins.csv"
    columns = "bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g"
    model = flows.cov(path, by="species", columns=columns, missing="drop", **one)
    found = flows.classify(path, model=model, **one).to_arrow()["class"].to_pylist()
    assert (pd.read_csv(path).species == found).sum() == 338


@pytest.mark.parametrize(
    ("made", "keywords", "message"),
    [
        ({"by": None}, {}, "Make it with --by"),
        ({"corr": True}, {}, "without --corr"),
        ({}, {"priors": [1, 2, 3]}, "for each of the classes '0', '1'"),
        ({}, {"priors": {"0": 1, "2": 1}}, "for each of the classes"),
    ],
)
def test_models_that_cannot_classify(made, keywords, message, one):
    model = flows.cov(related(20, 2), **{"by": np.arange(20) % 2} | made, **one)
    with pytest.raises(InputError, match=message):
        flows.classify(related(3, 2), model=model, **keywords, **one)


@pytest.mark.parametrize("place", [(1, 0), (200, 17), (329, 328)])
def test_a_missing_pair_is_named(place, one):
    matrix = np.cov(related(500, 330).T)
    matrix[place] = matrix[place[::-1]] = np.nan
    with pytest.raises(InputError, match="has nan for the variable {} with {}\\.".format(*place)):
        flows.solve(matrix, rhs=np.ones(330), **within("768KiB", one))


def test_an_infinity_above_the_diagonal_is_seen(one):
    with pytest.raises(InputError, match="not symmetric"):
        flows.solve(np.array([[2, np.inf], [1, 2]]), rhs=[1.0, 1.0], **one)
