"""Keys of text that stand for values. Each list is in its right order."""

import csv
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

IN_ORDER = [
    ["2024-10-27T02:30:00+02:00", "2024-10-27T02:10:00+01:00", "2024-10-27T02:00:00Z"],
    ["2024-01-01T09:00:00Z", "2024-01-01T09:00:00.000000001Z", "2024-01-01T09:00:00.5Z"],
    ["0001-01-01", "2024-01-01 09:00", "2024-01-01T10:00:00", "9999-12-31"],
    ["2024-1-9", "2024-1-10", "2024-10-1"],
    ["12/25/2023", "1/13/2024", "3/5/2024", "NA"],
    ["25/12/2023 23:00", "13/1/2024", "13/1/2024 9:05:01"],
    ["1/13/2024 9:05 AM", "1/13/2024 12:00 PM", "1/13/2024 1:00:00.25 PM"],
    ["02.01.2024", "01.02.2024"],
    ["Dec 25, 2023", "April 1, 2024", "Aug 2, 2024"],
    ["10/Oct/2000:13:55:36 +0200", "10/Oct/2000:13:00:00 -0700", "01/Nov/2000:00:00:00 +0000"],
    ["Fri, 05 Jan 2024 10:00:00 GMT", "Mon, 08 Jan 2024 09:00:00 +0100"],
    ["9:05", "10:30:15", "23:00"],
    ["($9.50)", "-$8", "$-7", "$99", "$1,250", "$1,250.01"],
    ["9,50 €", "10 €", "1.250,00 €"],
    ["-1%", "9%", "10.5%"],
    ["999", "1,200", "1,200.50"],
    [
        "-1767225600.123456789",
        "-1767225600.123456701",
        "1767225600.123456701",
        "1767225600.1234568",
    ],
    ["-5", "9", "18446744073709551616", "18446744073709551617"],
    ["007", "9", "10"],
    ["1.50", "2", "1e1", ""],
]


def saved(path, keys):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("key", "n"), *((key, n) for n, key in enumerate(keys))])
    return path


def keys_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [row[0].removeprefix("'") for row in csv.reader(file)][1:]


@pytest.mark.parametrize("keys", IN_ORDER, ids=lambda keys: keys[0])
def test_keys_sort_by_value_and_keep_their_spelling(keys, one, tmp_path):
    flows.sort(saved(tmp_path / "t.csv", keys[::-1]), tmp_path / "s.csv", by="key", **one)
    assert keys_in(tmp_path / "s.csv") == keys


def test_many_keys_in_a_small_budget(anywhere, tmp_path):
    draw = random.Random(0)
    keys = [f"{draw.randint(-3, 3)}767225600.{draw.randrange(10**9):09}" for _ in range(12_000)]
    keys = [key.lstrip("0") for key in keys]
    path, options = saved(tmp_path / "t.csv", keys), within("4MiB", anywhere)
    result = flows.sort(path, by="key:desc", **options)
    assert result.to_arrow()["key"].to_pylist() == sorted(keys, key=Decimal, reverse=True)
    assert flows.sort(path, by="key", unique=True, **options).rows == len(set(keys))


@pytest.mark.parametrize(
    ("keys", "option", "expected"),
    [
        (["2/1/2024", "1/3/2024"], {"types": {"key": "date32:%d/%m/%Y"}}, [0, 1]),
        (["1/13/24", "12/25/23"], {"types": "key=timestamp[s]:%m/%d/%y"}, [1, 0]),
        (["13/1/2024", "1/13/2024"], {"types": {"key": "string"}}, [1, 0]),
        (["2024-01-01T09:00Z", "2024-01-01T08:00"], {"types": {"key": "string"}}, [1, 0]),
        (["9", "10", "X"], {"types": {"key": "string"}}, [1, 0, 2]),
        (["9", "?", "10"], {"na_values": "?"}, [0, 2, 1]),
        (["$5", "€3"], {"types": {"key": "string"}}, [0, 1]),
        (["1,200", "9"], {"decimal": "."}, [1, 0]),
    ],
)
@pytest.mark.parametrize("out", ["s.csv", "s.parquet"])
def test_no_one_reading_is_an_error_that_an_option_settles(
    keys, option, expected, out, one, tmp_path
):
    path = saved(tmp_path / "t.csv", keys)
    with pytest.raises(InputError, match="--types"):
        flows.sort(path, tmp_path / out, by="key", **one)
    result = flows.sort(path, tmp_path / out, by="key", **option, **one)
    assert result.to_arrow()["n"].to_pylist() == expected


def test_a_late_cell_decides_between_day_and_month(one, tmp_path):
    path = saved(tmp_path / "t.csv", ["2/1/2024", "1/3/2024"] * 5000 + ["13/1/2024"])
    found = flows.sort(path, by="key", unique=True, **one).to_arrow().to_pydict()
    assert found == {"key": ["2/1/2024", "13/1/2024", "1/3/2024"], "count": [5000, 1, 5000]}


@pytest.mark.parametrize("out", ["u.csv", "u.zarr"])
@pytest.mark.parametrize(
    ("content", "counts"),
    [
        ('v\n"3.10"\n"3.1"\n"3.10"\n', [1, 2]),
        ('"v"\n"3.10"\n"3.1"\n"3.10"\n', [1, 2]),
        ("v\n007\n7\n007\n", [2, 1]),
        ("v\n3.10\n3.1\n3.10\n", [3]),
    ],
)
def test_unique_keeps_apart_what_was_written_as_text(content, counts, out, one, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    result = flows.sort(tmp_path / "t.csv", tmp_path / out, unique=True, **one)
    assert result.to_arrow()["count"].to_pylist() == counts


def test_a_store_is_searched_only_by_an_order_that_it_has(one, tmp_path):
    iso = flows.sort(saved(tmp_path / "t.csv", ["2024-03-01", "2024-01-13"]), by="key", **one)
    assert iso.between("2024-02")["n"].to_pylist() == [0]
    path = saved(tmp_path / "t.csv", ["3/1/2024", "12/13/2023"])
    with pytest.raises(InputError, match="records no order"):
        flows.sort(path, by="key", **one).searchsorted("2/1/2024")
    typed = flows.sort(path, by="key", types="key=date32:%m/%d/%Y", **one)
    assert typed.searchsorted("2024-02-01") == 1


def test_decimals_are_keys(one):
    values = [Decimal("10.00"), None, Decimal("-2.50"), Decimal("9.99")]
    result = flows.sort(pa.table({"price": values}), **one)
    assert result.to_arrow()["price"].to_pylist() == [values[n] for n in (2, 3, 0, 1)]
