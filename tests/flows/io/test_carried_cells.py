"""Text that a flow only passes on. The oracle is Python's `csv` module."""

import csv
import gzip
import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

AWKWARD = {
    "long": ["12345678901234567.89", "2.5"],
    "price": ["1.50", "2.00"],
    "exponent": ["12E3", "1e-7"],
    "phone": ["+493012", "+15"],
    "continent": ["NA", "NA"],
    "gaps": ["NA", "7"],
    "padded": ["007", "-0"],
    "spaces": ["a ", " b"],
    "huge": ["1e999", "123456789012345678901234567890"],
    "flag": ["TRUE", "nan"],
}


def written(path, content):
    path.write_text(content, "utf-8", newline="")
    return path


def rows_of(path):
    return list(csv.reader(io.StringIO(path.read_text("utf-8"), newline="")))


@pytest.mark.parametrize("before", [0, 3000])
def test_text_to_text_changes_no_cell(before, anywhere, tmp_path):
    rows = [[str(n + 3), *["5"] * len(AWKWARD)] for n in range(before)]
    rows += [list(row) for row in zip(["2", "1"], *AWKWARD.values(), strict=True)]
    lines = [["key", *AWKWARD], *rows]
    path = written(tmp_path / "t.csv", "".join(",".join(line) + "\n" for line in lines))
    flows.sort(path, tmp_path / "s.csv", by="key", **anywhere)
    assert rows_of(tmp_path / "s.csv")[1:] == sorted(rows, key=lambda row: int(row[0]))
    flows.export(path, tmp_path / "e.csv", **anywhere)
    assert rows_of(tmp_path / "e.csv") == lines


def test_numbers_stay_bare_and_typed_and_text_stays_quoted(one, tmp_path):
    path = written(tmp_path / "t.csv", 'k,x,v,s\n2,1.50,"1.10",""\n1,NA,"2.0",a\n')
    result = flows.sort(path, tmp_path / "s.csv", by="k", **one)
    assert result.path.read_text() == '"k","x","v","s"\n1,NA,"2.0","a"\n2,1.50,"1.10",""\n'
    columns = {"k": [1, 2], "x": [None, 1.5], "v": ["2.0", "1.10"], "s": ["a", ""]}
    assert result.to_arrow().to_pydict() == columns
    assert flows.sort(path, by="k", **one).to_arrow().to_pydict() == columns


@pytest.mark.parametrize("before", [0, 20_000])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("12345678901234567.89", None),
        ("1767225600.1234567", 1767225600.1234567),
        ("1767225600.1234568", None),
        ("1e-400", None),
        ("+493012", None),
        ("1.000000000000000056e-01", 0.1),
        ("0.10000000000000001", 0.1),
        ("5.684341886080802e-14", 2**-44),
    ],
)
def test_a_typed_column_is_numbers_only_if_no_digit_is_lost(cell, value, before, one, tmp_path):
    path = written(tmp_path / "t.csv", "x\n" + "0.5\n" * before + f"2.5\n{cell}\n")
    found = flows.export(path, tmp_path / "t.parquet", **one).to_arrow()["x"][-1].as_py()
    assert found == (cell if value is None else value)


def test_na_is_text_only_in_a_column_with_no_number(one, tmp_path):
    path = written(tmp_path / "t.csv", "a,b,c\n" + "1,NA,NA\n" * 10_000 + "2,NA,4\n")
    table = flows.export(path, tmp_path / "t.parquet", **one).to_arrow()
    assert table[-2:].to_pydict() == {"a": [1, 2], "b": ["NA", "NA"], "c": [None, 4]}


def test_a_decimal_comma_is_the_dialects_and_the_digits_are_the_cells(one, tmp_path):
    path = written(tmp_path / "t.csv", "x;s\n10,50;a,b\n9,5;c\n")
    flows.sort(path, tmp_path / "s.csv", by="x", **one)
    assert rows_of(tmp_path / "s.csv")[1:] == [["9.5", "c"], ["10.50", "a,b"]]


def test_the_escape_spares_numbers_and_never_piles_up(one, tmp_path):
    cells = ["-5", "+4915123", "-1.5e3", "=1+1", "+49 30", "@ann", "'=x", "'-5", "'tis"]
    pq.write_table(pa.table({"=n": cells, "k": range(9)}), path := tmp_path / "t.parquet")
    for number in range(3):
        path = flows.export(path, tmp_path / f"{number}.csv", **one).path
        assert [row[0] for row in rows_of(path)] == [
            "'=n",
            *cells[:3],
            *(f"'{cell}" for cell in cells[3:8]),
            "'tis",
        ]
    assert (
        flows.export(path, tmp_path / "back.parquet", **one).to_arrow()["=n"].to_pylist() == cells
    )
    raw = flows.export(path, tmp_path / "raw.parquet", raw_text=True, **one)
    assert raw.to_arrow()["'=n"][3].as_py() == "'=1+1"


def test_an_exported_edge_list_deletes_its_edges(one, tmp_path):
    graph = flows.import_graph([("@a", "-b"), ("=c", "+49")], tmp_path / "g.zarr", **one)
    flows.export(graph, tmp_path / "e.csv", **one)
    assert flows.update(graph.path, delete=tmp_path / "e.csv", **one).edges == 0


@pytest.mark.parametrize(
    ("content", "order"),
    [
        ("a,b\n3,1\n,\n1,2\n", [2, 0, 1]),
        ("a,b\n3,1\n,\n1,2\n,\n,\n", [2, 0, 1]),
        ("a;b\r\n;\r\nz;1\r\n\r\ny;2\r\n;\r\n", [2, 1, 0]),
        ("a,b\n3,1\n" + ",\n" * 50_000 + "1,2\n" + ",\n" * 50_000, [50_001, *range(50_001)]),
    ],
    ids=range(4),
)
def test_bare_delimiters_are_a_row_unless_they_end_the_file(content, order, one, tmp_path):
    path = written(tmp_path / "t.csv", content)
    result = flows.sort(path, by="a", argsort=True, **within("4MiB", one))
    assert result.to_numpy().tolist() == order


@pytest.mark.parametrize(
    "columns",
    [
        {"a": [None, 1, None, None], "b": [None, 2.5, None, None]},
        {"name": ["x", "", None], "city": ["y", "", None]},
        {"name": ["x", ""], "city": ["y", ""]},
        {"a": [1, None, None]},
    ],
)
def test_our_own_last_rows_of_nulls_come_back(columns, one, tmp_path):
    result = flows.export(pa.table(columns), tmp_path / "t.csv", **one)
    again = flows.export(tmp_path / "t.csv", tmp_path / "t.parquet", **one)
    assert result.to_arrow().to_pydict() == again.to_arrow().to_pydict() == columns
    assert len(pd.read_csv(result.path)) == result.rows


@pytest.mark.parametrize("before", [1, 20_000])
@pytest.mark.parametrize("line", ["#1001,6", "% 1001,6"])
def test_a_row_that_starts_as_a_comment_does_is_never_dropped(line, before, one, tmp_path):
    path = written(tmp_path / "t.csv", "order,amt\n" + "1002,5\n" * before + f"{line}\n1003,7\n")
    with pytest.raises(InputError, match=f"line {before + 2} .*--no-comments"):
        flows.sort(path, by="amt", **one)
    assert flows.sort(path, by="amt", comments=False, **one).rows == before + 2
    assert flows.sort(path, by="amt", comments=True, **one).rows == before + 1


def test_remarks_among_numbers_are_still_comments(one, tmp_path):
    path = written(tmp_path / "t.csv", "# from, to\n1,2\n# more of them, by Ann\n#end\n5,3\n")
    assert flows.export(path, tmp_path / "t.npy", **one).to_numpy().tolist() == [[1, 2], [5, 3]]


def test_a_header_that_starts_as_a_comment_does(one, tmp_path):
    path = written(tmp_path / "t.csv", "% share,name\n0.7,ann\n0.3,bob\n")
    found = flows.sort(path, by="% share", header=True, **one).to_arrow()
    assert found.to_pydict() == {"% share": [0.3, 0.7], "name": ["bob", "ann"]}
    written(path, "#a,b\nshare,name\n0.7,ann\n")
    assert flows.sort(path, by="share", header=True, **one).rows == 1


def test_a_first_row_of_words_is_names_only_on_evidence(one, tmp_path):
    path = written(tmp_path / "t.csv", "pear\napple\nfig\n")
    with pytest.raises(InputError, match="--no-header"):
        flows.sort(path, **one)
    assert flows.sort(path, header=False, **one).rows == 3
    assert flows.sort(path, by="pear", **one).rows == 2
    assert flows.sort(written(path, "word\nfig\napple\n"), **one).rows == 2


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_footer_is_cut_from_each_part(name, three, tmp_path):
    content = b"a,b\n" + b"1,2\n" * 30_000 + b'3,4\n\nSource: "ONS\n(c) 2026, by us, all\n\n'
    for part in "12":
        (tmp_path / part).mkdir()
        (tmp_path / part / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    found = flows.sort(tmp_path / "*" / name, by="a", skip_footer=2, **three)
    assert (found.rows, found.to_numpy()[-1].tolist()) == (60_002, [3, 4])


def test_types_and_na_values_settle_a_column(one, tmp_path):
    path = written(tmp_path / "t.csv", "zip,n,day,ok,s\n123,007,25/12/2023,true,?\n4,-9.0,?,0,NA\n")
    types = ["zip=string", "N=float32", "day=date32:%d/%m/%Y", "ok=bool"]
    found = flows.export(path, tmp_path / "t.zarr", types=types, na_values="?,-9", **one).to_arrow()
    assert found.to_pydict() == {
        "zip": ["123", "4"],
        "n": [7, None],
        "day": [pd.Timestamp("2023-12-25").date(), None],
        "ok": [True, False],
        "s": [None, "NA"],
    }
    for types, message in [
        ({"day": "int64"}, "line 2: '25/12/2023' in column 'day' is not a plain int64"),
        ({"town": "string"}, "no column 'town'"),
        ("zip=word", "Arrow's name"),
        ("zip", "COL=TYPE"),
    ]:
        with pytest.raises(InputError, match=message):
            flows.export(path, tmp_path / "t.parquet", types=types, **one)
