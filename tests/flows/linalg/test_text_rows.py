"""Which rows of a text file are observations."""

import gzip

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError

RETURNS = "0.01,0.02\n0.03,0.01\n0.02,0.03\n"


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        ("7203,6758", RETURNS),
        ("400.5,401.5", RETURNS),
        ("2019,2020", "2500,1800\n1700,2400\n"),
        ("10,20", "12.5,18.1\n9.7,22.3\n"),
        ("0,1", "5,6\n2,7\n1,1\n"),
        ("0,1,2,3", "5,1,1,2\n2,7,0,4\n"),
    ],
)
def test_numbers_as_names_need_the_option(names, rows, one, tmp_path):
    (path := tmp_path / "t.csv").write_text(f"{names}\n{rows}")
    with pytest.raises(InputError, match="--header"):
        flows.cov(path, **one)
    expected = np.cov(np.loadtxt(path, delimiter=",", skiprows=1).T)
    np.testing.assert_allclose(flows.cov(path, header=True, **one), expected, atol=1e-15)


@pytest.mark.parametrize(
    "rows", ["1,2,3\n4,5,6\n7,8,10\n", "0,0\n0.5,1.5\n2.5,2\n,\n1,1\n", "1,2\n2,4\n3,6\n"]
)
def test_plain_rows_need_none(rows, one, tmp_path):
    (path := tmp_path / "t.csv").write_text(rows)
    values = [list(map(float, row.split(","))) for row in rows.split() if row != ","]
    np.testing.assert_allclose(flows.cov(path, **one), np.cov(np.transpose(values)))


@pytest.mark.parametrize(
    ("label", "count"), [("Total", 2), ("grand total", 20_000), ("", 2), ("Yhteensä", 20_000)]
)
def test_a_last_row_of_totals_is_an_error(label, count, one, tmp_path):
    values = np.random.default_rng(0).integers(1, 99, (count, 2))
    rows = [*(f"r,{a},{b}" for a, b in values), "{},{},{}".format(label, *values.sum(axis=0))]
    (path := tmp_path / "t.csv.gz").write_bytes(
        gzip.compress("\n".join(["who,a,b", *rows]).encode())
    )
    with pytest.raises(InputError, match="--skip-footer"):
        flows.cov(path, **one)
    np.testing.assert_allclose(flows.cov(path, skip_footer=1, **one), np.cov(values.T))
    assert flows.cov(path, skip_footer=0, **one).facts["observations"] == count + 1


def test_na_values_replace_the_usual_spellings(one, tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1,2\n2,-999.0\n3,7\n.,1\n4,9\n5,\n")
    assert flows.cov(path, na_values=[-999, "."], missing="drop", **one)[1, 1] == pytest.approx(13)
    path.write_text("a,b\n1,2\n2,NA\n3,7\n")
    with pytest.raises(InputError, match="'NA' in column 'b'"):
        flows.cov(path, na_values=[], **one)


def test_a_class_called_na(one, tmp_path):
    (path := tmp_path / "t.csv").write_text("continent,x\nNA,1\nNA,3\nEU,2\nEU,8\n")
    with pytest.raises(InputError, match="--na-values"):
        flows.cov(path, by="continent", **one)
    assert flows.cov(path, by="continent", na_values="", **one).to_numpy().ravel().tolist() == [
        18,
        2,
    ]
