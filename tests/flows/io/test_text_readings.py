"""Rows, keys and types in text files that have more than one reading."""

import csv
import datetime

import numpy as np
import pandas as pd
import pytest

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.cli._parser import build_parser


@pytest.fixture
def file(tmp_path):
    def write(content):
        (path := tmp_path / "t.csv").write_text(content, "utf-8")
        return path

    return write


def first_column(result):
    with result.path.open(encoding="utf-8", newline="") as text:
        return [row[0] for row in csv.reader(text)][1:]


@pytest.mark.parametrize(
    ("mark", "row"),
    [
        (",", "% done,1e-3"),
        (",", "% done,"),
        (",", '% done,"5"'),
        (";", "% done;5,5"),
        (" ", "# 5"),
    ],
)
def test_a_marked_line_with_a_value_is_a_row(mark, row, file, one):
    path = file(f"what{mark}n\nb{mark}2\n{row}\n# a remark{mark} in words\nc{mark}3\n")
    assert flows.export(path, path.with_suffix(".parquet"), **one).rows == 3


@pytest.mark.parametrize(("mark", "header"), [(" ", "x y"), (",", "x, y")])
def test_the_header_that_numpy_saves(mark, header, one, tmp_path):
    values = np.random.default_rng(0).normal(size=(9, 2))
    np.savetxt(path := tmp_path / "t.txt", values, delimiter=mark, header=header)
    np.testing.assert_allclose(flows.cov(path, header=True, **one), np.cov(values.T))


def test_years_as_names(file, one):
    rows = "2010,2015,2020\n500,600,700\n8000,1000,2000\n40,40,90\n"
    with pytest.raises(InputError, match="--header"):
        flows.cov(file(rows), **one)
    path = file("# Source: UN, 2021, revised\n" + rows)
    with pytest.raises(InputError, match="--comments"):
        flows.cov(path, header=True, **one)
    assert flows.cov(path, header=True, comments=True, **one).facts["observations"] == 3


def test_a_missing_value_makes_no_header(file, one):
    result = flows.cov(file("gap,1\n2,2\n3,6\n"), na_values="gap", missing="pairwise", **one)
    assert result[1, 1] == pytest.approx(7)


ROWS = "id,a,share\n1,20,0.5\n2,30,0.1\n3,25,0.3\n4,15,0.2\n5,10,0.4\n"


@pytest.mark.parametrize(
    ("footer", "lines"), [(",100,1.5\n", 1), ("0,100,0.3\n", 1), (",100,\n\n# the end\n", 3)]
)
def test_the_advice_for_totals_works(footer, lines, file, one):
    with pytest.raises(InputError, match=f"--skip-footer {lines} "):
        flows.cov(path := file(ROWS + footer), **one)
    assert flows.cov(path, skip_footer=lines, **one)[1, 1] == pytest.approx(62.5)


@pytest.mark.parametrize(
    "content",
    [
        "a,b,kind\n1,2,AML\n3,5,ALL\n4,4,AML\n7,1,ALL\n",
        "a,b,kind\n1,2,good\n3,5,poor\n4,4,good\n7,1,average\n",
        "a,b\n" + "".join(f"{2**n},{n % 3}\n" for n in range(14)),
    ],
)
def test_a_last_row_that_is_no_total(content, file, one):
    expected = pd.read_csv(path := file(content))[["a", "b"]].cov()
    np.testing.assert_allclose(flows.cov(path, **one), expected)


@pytest.mark.parametrize(
    ("keys", "missing"),
    [
        (["Feb 2023", "Jan 2024"], None),
        (["Mon Jan  1 10:00:00 2024", "Fri Jan  5 09:00:00 2024"], None),
        (["Fri Jan 05 10:00:00 +0200 2024", "Fri Jan 05 09:00:00 +0000 2024"], None),
        (["9:30:00", "1 day, 0:00:00", "36:00:00", "9 days 01:00:00.5", "10 days"], None),
        (["March 5th, 2024", "April 1st, 2024"], None),
        (["13JAN2024", "02FEB2024"], None),
        (["2024/9", "2024/10"], None),
        (["2024-01-01T10:00:00+01:00[Europe/Paris]", "2024-01-01T09:30:00Z[UTC]"], None),
        (["99", "1\xa0250", "12\xa0000"], None),
        (["a", "b", "?"], "?"),
        ([], "?"),
        (["2.5", "10", "-999.0"], -999),
    ],
)
def test_keys_in_order(keys, missing, file, one, tmp_path):
    path = file("key,n\n" + "".join(f'"{key}",1\n' for key in reversed(keys)))
    result = flows.sort(path, tmp_path / "s.csv", by="key", na_values=missing, **one)
    assert first_column(result) == keys


def test_dates_with_no_century_need_their_format(file, one, tmp_path):
    path, out = file("day,n\n13.01.24,1\n25.12.23,2\n02.02.24,3\n"), tmp_path / "s.csv"
    with pytest.raises(InputError, match="--types"):
        flows.sort(path, out, by="day", **one)
    result = flows.sort(path, out, by="day", types="day=date32:%d.%m.%y", **one)
    assert first_column(result) == ["25.12.23", "13.01.24", "02.02.24"]


def test_negative_missing_values_on_the_command_line():
    assert build_parser().parse_args(["cov", "t.csv", "--na-values", "-1,-9"]).na_values == "-1,-9"


def test_given_types(file, one, tmp_path):
    path = file("n,day\n7.0,01/01/0001\n,03/05/2024\n")
    types = {"n": "int64", "day": "date32:%d/%m/%Y"}
    assert flows.export(path, tmp_path / "t.zarr", types=types, **one).to_arrow().to_pydict() == {
        "n": [7, None],
        "day": [datetime.date(1, 1, 1), datetime.date(2024, 5, 3)],
    }


@pytest.mark.parametrize(
    ("cell", "kind"),
    [("3/5/24", "date32:%d/%m/%Y"), ("2024-01-01 10:30", "date32"), ("7.000", "int64")],
)
def test_a_cell_that_its_type_would_change(cell, kind, file, one, tmp_path):
    with pytest.raises(InputError, match="line 2"):
        flows.export(file(f"k,n\n{cell},1\n"), tmp_path / "t.zarr", types={"k": kind}, **one)
