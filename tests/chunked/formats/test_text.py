"""Delimited text. With `read`, these are the conformance suite of every reader."""

import csv
import gzip
import io
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcore.chunked import InputError
from outcore.chunked.formats._open import open_dataset
from outcore.chunked.formats.text._blocks import MAX_ROW
from outcore.chunked.formats.text._text_parser import NeedsWiderType
from tests.chunked.reading import text


@pytest.mark.parametrize(
    "content",
    [
        "1,2\n30,4\n",
        "1,2\n30,4",
        '# a title, with a comma and a "\r\n# From\tTo\r\n1\t2\r\n30\t4\r\n',
        "1\t2\n# between rows\n\n30\t4\n\n",
        "\ufeff1,2\n30,4\n",
        "\ufeff# a comment\n1;2\n30;4\n",
        " 1   2\n30   4 \n",
        "1, 2\n30, 4\n",
        "1\t2\n30 4\n",
        "1 2\n30\t4\n",
        '"1","2"\n"30","4"\n',
        '"0","1"\n1,2\n30,4\n',
        "1,2\r30,4\r",
        "% KONECT\n% 2 3 3\n1 2 \n  % more\n30 4 \n",
        "1|2\n30|4\n",
        ',\n1,2\n,\n \t \n30,4\n"",""\n',
        ' "1" , "2" \n "30" , "4"\n',
        "1 ;\t2\r\n30;4\n",
    ],
)
@pytest.mark.parametrize("name", ["t.txt", "t.txt.GZ"])
def test_ways_to_save_two_rows(read, content, name, tmp_path):
    content = gzip.compress(content.encode()) if name.endswith("GZ") else content
    assert read(text(tmp_path, content, name)) == {"0": [1, 30], "1": [2, 4]}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a;b\n1,5;2\n-3,25e1;4\n", {"a": [1.5, -32.5], "b": [2, 4]}),
        ("1,5;2,5\n3,5;4\n", {"0": [1.5, 3.5], "1": [2.5, 4]}),
        ("a;b\n1,234;x, y\n", {"a": [1.234], "b": ["x, y"]}),
        ("a;b\n1.234;0.5\n", {"a": [1.234], "b": [0.5]}),
        ("a\tb\n1,5\t2\n3\t4,25\n", {"a": [1.5, 3], "b": [2, 4.25]}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": [1, 2], "tags": ["a;b", "c;d"]}),
        ("n,who\n1,'t Hooft\n2,O'Neil\n", {"n": [1, 2], "who": ["'t Hooft", "O'Neil"]}),
        ("name\nAnn Lee\nBo Chan\nCy Yu\n", {"name": ["Ann Lee", "Bo Chan", "Cy Yu"]}),
        ('a b\n"x  y"   1\n"\t#z" 2\n', {"a": ["x  y", "\t#z"], "b": [1, 2]}),
        ('a , b\n x , " y "\n', {"a": ["x"], "b": [" y "]}),
        ('a,b\n"x\r\n# y\n,\n",1\n', {"a": ["x\r\n# y\n,\n"], "b": [1]}),
        ('"a" "b"\n"r1" 3 4\n"r2" 5 6\n', {"": ["r1", "r2"], "a": [3, 5], "b": [4, 6]}),
        ("a,b\n1,2,\n3,4,\n", {"a": [1, 3], "b": [2, 4]}),
        (",a,\n0,2,\n", {"": [0], "a": [2]}),
        ("#,a\n1,x\n2,y\n", {"#": [1, 2], "a": ["x", "y"]}),
        ("a,b\nx,1\n# a note\n%y,2\n", {"a": ["x", "%y"], "b": [1, 2]}),
        ("a,b\n1,2\na,b\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("tel\n+441632960001\n", {"tel": ["+441632960001"]}),
        ("a,b\n", {"a": [], "b": []}),
        ("1,2020-01-01\n2,2020-01-02\n", {"0": [1, 2], "1": ["2020-01-01", "2020-01-02"]}),
        ("zip\n01234\n", {"zip": ["01234"]}),
        ("tag\ta\nx\t1\n#y\t2\n", {"tag": ["x", "#y"], "a": [1, 2]}),
        ("1 2 {'a': 1, 'b': \"it's\"}\n2 3 {}\n", {"0": [1, 2], "1": [2, 3]}),
        (",2019,2020\n0,5,6\n1,7,8\n", {"": [0, 1], "2019": [5, 7], "2020": [6, 8]}),
        ("a;b\n1,5;2\n#NV;3\n", {"a": [1.5, None], "b": [2, 3]}),
        ('a,b\n1,"x\na,b\ny"\n', {"a": [1], "b": ["x\na,b\ny"]}),
        ("\ufeffa,b\n1,x\n\ufeffa,b\n5,y\n", {"a": [1, 5], "b": ["x", "y"]}),
        ("from,to\na,b\nfrom,to\nc,a\n", {"from": ["a", "c"], "to": ["b", "a"]}),
        ('a,b\n1,"x\n\ufeffy"\n', {"a": [1], "b": ["x\n\ufeffy"]}),
        ('"0"\n"a"\n"b"\n', {"0": ["a", "b"]}),
        ('"a","2020"\n"x",1\n', {"a": ["x"], "2020": [1]}),
        ('a,b\nTV 55 ",3\nsay "hi,4\n', {"a": ['TV 55 "', 'say "hi'], "b": [3, 4]}),
        ("color,name\n#f00,red\n", {"color": ["#f00"], "name": ["red"]}),
        ("id,code\n1,12e345\n", {"id": [1], "code": ["12e345"]}),
        ("id,2019\n1,2\n", {"id": [1], "2019": [2]}),
        (",2019\nx,2\n", {"": ["x"], "2019": [2]}),
        ('a,b\n1,12" pipe\n2,x\n3,"y\nz"\n', {"a": [1, 2, 3], "b": ['12" pipe', "x", "y\nz"]}),
        ("0,1\n1,2\n", {"0": [0, 1], "1": [1, 2]}),
        ("0,1\n1.5,2\n", {"0": [1.5], "1": [2]}),
        ("a,b\n1,NA\n,2.5\n", {"a": [1, None], "b": [None, 2.5]}),
        ("a\n9223372036854775811\n", {"a": [2**63 + 3]}),
        ("a,b\nNA,1\n#ff0000,2\nred,3\n", {"a": ["NA", "#ff0000", "red"], "b": [1, 2, 3]}),
        ("a,b\n#N/A,1\n2,3\n", {"a": [None, 2], "b": [1, 3]}),
        ('a,b\n"two\nlines, ""quoted""",1\n', {"a": ['two\nlines, "quoted"'], "b": [1]}),
    ],
)
def test_names_types_and_missing_cells(read, content, columns, tmp_path):
    assert read(text(tmp_path, content), nbytes=8) == columns


def test_a_first_row_that_could_be_either_needs_the_option(read, tmp_path):
    path = text(tmp_path, "gene,2019\nbrca,7\n")
    with pytest.raises(InputError, match="--header or --no-header"):
        read(path)
    assert read(path, header=True) == {"gene": ["brca"], "2019": [7]}
    assert read(path, header=False) == {"0": ["gene", "brca"], "1": [2019, 7]}


def test_another_encoding_is_read_when_named_and_never_guessed(read, tmp_path):
    path = text(tmp_path, "größe\n1\n".encode("cp1252"))
    assert read(path, encoding="cp1252") == {"größe": [1]}
    with pytest.raises(InputError, match="--encoding"):
        read(path)


LONG = "# c\n" + "1,2\n\n" * 30_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("# only this\n", "has no rows"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,b\n\n1,2\n3\n", "line 4 has 1 field,"),
        (LONG + "1,2,3\n", "line 60002 has 3 fields"),
        (LONG + "1,x\n", "line 60002: 'x' in column '1' is not a number"),
        ('a,b\n"x\ny",1\n"z,2\n3,4\n', "line 4: this row has an unclosed quote"),
        ('a,b\n"x\ny",1\n\nz,2,3\nw,4\n', "line 5 has 3 fields"),
        (LONG.encode() + b"1,\xe9\n", "line 60002 is not utf-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "is not utf-8 text"),
        ("a,\n" + "1,\n" * 30_000 + "2,x\n", "line 30002 has 'x' in a column with no name"),
        (gzip.compress(b"1,2\n"), r"End its name with \.gz"),
        (LONG.replace("\n", "\r\n") + "5\r\n", "line 60002 has 1 field"),
        ("1" * (MAX_ROW + 70_000), "line 1: .* limit of 16 MiB"),
    ],
    ids=range(14),
)
def test_bad_text_is_named_with_its_line(read, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text(tmp_path, content), nbytes=4096)


def test_a_truncated_archive(read, tmp_path):
    rows = "\n".join(f"{n},{n * n}" for n in range(50_000))
    with pytest.raises(InputError, match=r"t\.gz cannot be read"):
        read(text(tmp_path, gzip.compress(rows.encode())[:-1000], "t.gz"), nbytes=1 << 16)


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("BZ2", "bz2"), ("zst", "zstd")])
def test_archives_of_several_members_and_their_truncation(read, suffix, codec, tmp_path):
    def packed(rows):
        with pa.CompressedOutputStream(str(tmp_path / "member"), codec) as stream:
            stream.write("".join(f"{n},{n * n}\n" for n in rows).encode())
        return (tmp_path / "member").read_bytes()

    whole = packed(range(5, 900)) + packed(range(900, 2000))
    assert read(text(tmp_path, whole, f"t.csv.{suffix}"), 4096)["0"] == list(range(5, 2000))
    with pytest.raises(InputError, match="cannot be read to its end"):
        read(text(tmp_path, whole[:-9], f"t.csv.{suffix}"), 4096)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_named_encodings(read, encoding, tmp_path):
    path = text(tmp_path, ("é;b\r\n" + "ü;1,5\r\n" * 50).encode(encoding))
    assert read(path, encoding=encoding) == {"é": ["ü"] * 50, "b": [1.5] * 50}


@pytest.mark.parametrize(
    "title",
    [
        "Sales\n",
        "Sales, by region, 2024\n\n",
        "Sales,\n,\n",
        "sep=,\n",
        "Exported by,Ann\nDate,1 May\n\n",
        'The 12" pipes\n# a comment\n',
    ],
)
@pytest.mark.parametrize("rows", [[1, 2], ["x", "y"]])
def test_a_title_above_the_header_is_skipped_with_a_notice(read, title, rows, tmp_path):
    path = text(tmp_path, f"{title}from,to\n" + "{},{}\n".format(*rows) * 3)
    assert read(path) == {"from": rows[:1] * 3, "to": rows[1:] * 3}
    assert "--skip-rows" in open_dataset(path).notices[0]


@pytest.mark.parametrize(
    ("content", "message", "options", "columns"),
    [
        ("My data\n1,2\n3,4\n", "--skip-rows 1", {"skip_rows": 1}, {"0": [1, 3], "1": [2, 4]}),
        ("3\n1 2\n3 4\n", "--skip-rows 1", {"skip_rows": 1}, {"0": [1, 3], "1": [2, 4]}),
        ('"Odd\n1,2\n', "unclosed quote", {"skip_rows": 1}, {"0": [1], "1": [2]}),
        ("?,1,3\n1,2,4\n", "--header", {"header": True}, {"?": [1], "1": [2], "3": [4]}),
        ('a\tb\n"Al" Y\t1\n', "--no-quotes", {"quotes": False}, {"a": ['"Al" Y'], "b": [1]}),
        (
            "(0, 1) (1, 1)\n",
            "--delimiter",
            {"delimiter": ";", "header": False},
            {"0": ["(0, 1) (1, 1)"]},
        ),
        (
            "d;a\n1.12;900\n2.12;1.200\n",
            "--decimal",
            {"decimal": "."},
            {"d": [1.12, 2.12], "a": [900, 1.2]},
        ),
        ("x\n1,5\n2,25\n", "--decimal", {"decimal": ","}, {"x": [1.5, 2.25]}),
        ("a;b\n1.200;3\n", "--decimal", {"decimal": "."}, {"a": [1.2], "b": [3]}),
        ("a\tb\n1,200\t3\n", "--decimal", {"decimal": ","}, {"a": [1.2], "b": [3]}),
        ("1,5 2,5\n3,5 4,5\n", "--decimal", {"decimal": ","}, {"0": [1.5, 3.5], "1": [2.5, 4.5]}),
        ("at\nGate 1\nGate 2\n", "--delimiter", {"delimiter": "tab"}, {"at": ["Gate 1", "Gate 2"]}),
        (
            "a,b\n7,2,3\n9,5,6\n",
            "--header",
            {"header": True},
            {"": [7, 9], "a": [2, 5], "b": [3, 6]},
        ),
        (
            "Sales,,\nx,2019,2020\ny,1,2\n",
            "--skip-rows 1",
            {"skip_rows": 1, "header": True},
            {"x": ["y"], "2019": [1], "2020": [2]},
        ),
    ],
)
def test_what_is_ambiguous_names_its_option(read, content, message, options, columns, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text(tmp_path, content))
    assert read(tmp_path / "t.csv", **options) == columns


@pytest.mark.parametrize(
    ("first", "late", "kind"),
    [
        ("5", "2.5", pa.float64()),
        ("5", "9223372036854775811", pa.uint64()),
        ("5", "007", pa.string()),
        ("5", "0x1F", pa.string()),
        ("5", "SW1A", pa.string()),
        ("0.5", "007", pa.string()),
        ("0.5", "+9007199254740993", pa.string()),
        ("0.5", "1234567890123456789", pa.string()),
    ],
)
def test_a_late_cell_that_needs_a_wider_type_is_named(read, first, late, kind, tmp_path):
    path = text(tmp_path, "a,b\n" + f"{first},1\n" * 30_000 + f"{late},1\n")
    with pytest.raises(
        NeedsWiderType, match=re.escape(f"line 30002: '{late}' in column 'a'")
    ) as raised:
        read(path, 1 << 16)
    assert raised.value.file.schema.types[0] == kind


@pytest.mark.parametrize("late", ["007", "-0", "+7", "NA", "0x7", "7.5", "9223372036854775808"])
def test_ids_are_never_altered(read, late, tmp_path):
    data = open_dataset(text(tmp_path, "7,-9223372036854775808\n" * 9000 + f"0,{late}\n"))
    with pytest.raises(NeedsWiderType, match="line 9001") as raised:
        read(data.select_typed([], ["0", "1"]), 1 << 16)
    assert read(raised.value.file, 1 << 16)["1"][-2:] == ["-9223372036854775808", late]


def test_line_ends_inside_late_quotes_never_start_a_block(read, tmp_path):
    late = "\n".join(f"{n},x" for n in range(900))
    path = text(tmp_path, "a,b\n" + "1,y\n" * 20_000 + f'2,"{late}"\n3,z')
    assert read(path, 4096)["b"][19_999:] == ["y", late, "z"]


def test_all_the_columns_that_a_block_widens_cost_one_pass(read, tmp_path):
    with pytest.raises(NeedsWiderType) as raised:
        read(text(tmp_path, "5,5,5\n" * 20_000 + "1.5,5,2.5\n"), 1 << 16)
    assert raised.value.file.schema.types == [pa.float64(), pa.int64(), pa.float64()]


def test_late_thousands_and_short_rows_never_pass_for_numbers(read, tmp_path):
    with pytest.raises(InputError, match=r"line 20002: '1\.200'"):
        read(text(tmp_path, "a;b\n" + "900;2\n" * 20_000 + "1.200;3\n"), 1 << 16)
    with pytest.raises(InputError, match="line 4 has 2 fields"):
        read(open_dataset(text(tmp_path, "4 5 6\n" * 3 + "1 2 \n")).select_typed([], ["0", "1"]))


def test_later_parts_keep_their_first_rows_and_their_names(read, tmp_path):
    text(tmp_path, "k,2020,2021\nred,1,2\n", "0.csv")
    text(tmp_path, "#f00,3,4\nblue,5,6\n", "1.csv")
    (tmp_path / "latest.csv").symlink_to("1.csv")
    assert read(tmp_path, header=True)["k"] == ["red", "#f00", "blue"]
    text(tmp_path, "k,2021,2020\nx,7,8\n", "2.csv")
    assert read(tmp_path, header=True)["2020"] == [1, 3, 5, 8]


def test_a_space_may_stand_for_a_tab_among_numbers(read, tmp_path):
    path = text(tmp_path, "1\t2\n" * 20_000 + "3  4\n5\t\n")
    assert read(path, 1 << 16)["1"][-3:] == [2, 4, None]


def test_a_folder_or_a_glob_of_text_is_one_table(read, tmp_path):
    folder = tmp_path / "parts [1]"
    folder.mkdir()
    parts = {"0": "", "2": "a,b\n1,x\n", "10": "# note\na,b\n2,y", "11": "3,z\n", "12": "a,b\n"}
    for name, content in parts.items():
        text(folder, content, f"part-{name}.csv")
    for aside in "_SUCCESS", ".part-2.csv.crc", "README.md":
        text(folder, "words", aside)
    assert read(folder) == read(folder / "part-*.csv") == {"a": [1, 2, 3], "b": ["x", "y", "z"]}
    text(folder, "b,a\nw,4\n", "part-13.csv")
    text(folder, "a,c,b\n5,0.5,v\n", "part-14.csv")
    drifted = {"a": [1, 2, 3, 4, 5], "b": list("xyzwv"), "c": [None] * 4 + [0.5]}
    assert read(folder) == drifted
    assert "lack 'c'" in open_dataset(folder).notices[0]
    text(folder, "p,q\n6,u\n", "part-15.csv")
    with pytest.raises(InputError, match=r"part-15\.csv starts with 'p,q'"):
        read(folder)
    text(folder, "words", "notes.txt")
    with pytest.raises(InputError, match="several kinds"):
        read(folder)
    with pytest.raises(InputError, match="matches no file"):
        read(folder / "*.tsv")


WORDS = st.text(st.sampled_from(list("ab ,;\t\"'#%\n\r|é🙂")), max_size=6).map(lambda s: f"x{s}y")
ROWS = st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(-1e15, 1e15), WORDS)


@given(
    rows=st.lists(ROWS, min_size=1, max_size=30),
    delimiter=st.sampled_from(",;\t |"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.sampled_from(["", "\ufeff"]),
    nbytes=st.sampled_from([8, 200, 1 << 16]),
    order=st.permutations(range(3)),
)
def test_any_table_comes_back(read, tmp_path, rows, delimiter, ending, bom, nbytes, order):
    file = io.StringIO(newline="")
    writer = csv.writer(
        file, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writerows([row[n] for n in order] for row in [("n", "x", "s"), *rows])
    found = read(text(tmp_path, bom + file.getvalue()), nbytes, decimal=".")
    assert list(zip(found["n"], found["x"], found["s"], strict=True)) == rows
