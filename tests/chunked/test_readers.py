import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore.chunked import InputError
from outcore.chunked._npy import NpyArray
from outcore.chunked._open import open_dataset
from outcore.chunked._text import MAX_LINE


def read(path, nbytes=64, **keywords):
    data = open_dataset(path, **keywords)
    return pa.Table.from_batches(data.batches(nbytes), data.schema).to_pydict()


def text(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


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
    ],
)
@pytest.mark.parametrize("name", ["t.txt", "t.txt.GZ"])
def test_ways_to_save_two_rows(content, name, tmp_path):
    content = gzip.compress(content.encode()) if name.endswith("GZ") else content
    assert read(text(tmp_path, content, name)) == {"0": [1, 30], "1": [2, 4]}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("1,2020-01-01\n2,2020-01-02\n", {"0": [1, 2], "1": ["2020-01-01", "2020-01-02"]}),
        ("zip\n01234\n", {"zip": ["01234"]}),
        ("tag\ta\nx\t1\n#y\t2\n", {"tag": ["x", "#y"], "a": [1, 2]}),
        ("1 2 {}\n2 3 {}\n", {"0": [1, 2], "1": [2, 3], "2": ["{}", "{}"]}),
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
def test_names_types_and_missing_cells(content, columns, tmp_path):
    assert read(text(tmp_path, content), nbytes=8) == columns


def test_a_first_row_that_could_be_either_needs_the_option(tmp_path):
    path = text(tmp_path, "gene,2019\nbrca,7\n")
    with pytest.raises(InputError, match="--header or --no-header"):
        read(path)
    assert read(path, header=True) == {"gene": ["brca"], "2019": [7]}
    assert read(path, header=False) == {"0": ["gene", "brca"], "1": [2019, 7]}


def test_repeated_text_in_parquet_comes_in_batches_of_its_real_size(tmp_path):
    pq.write_table(pa.table({"a": ["x" * 1000] * 5000}), tmp_path / "a.parquet")
    assert max(b.nbytes for b in open_dataset(tmp_path / "a.parquet").batches(50_000)) < 51_000


def test_another_encoding_is_read_when_named_and_never_guessed(tmp_path):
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
        ("a,b\n\n1,2\n3\n", "line 4 has 1 fields"),
        (LONG + "1,2,3\n", "line 60002 has 3 fields"),
        (LONG + "1,x\n", "line 60002: 'x' in column '1' is not a number"),
        ("1" * (MAX_LINE + 70_000), "more than"),
    ],
    ids=range(7),
)
def test_bad_text_is_named_with_its_line(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text(tmp_path, content), nbytes=4096)


def test_a_truncated_archive(tmp_path):
    rows = "\n".join(f"{n},{n * n}" for n in range(50_000))
    with pytest.raises(InputError, match=r"t\.gz cannot be read"):
        read(text(tmp_path, gzip.compress(rows.encode())[:-1000], "t.gz"), nbytes=1 << 16)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">i8"])
def test_npy_in_either_order_and_byte_order(order, dtype, tmp_path):
    values = np.arange(6000).reshape(200, 30).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", values)
    out = np.empty((150, 7))
    NpyArray.open(tmp_path / "a.npy").read(out, 50, 20)
    np.testing.assert_array_equal(out, values[50:, 20:27])


def test_npy_records_are_a_table(tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1, 0.5), (2, 4)], [("n", ">i2"), ("x", "f8")]))
    assert read(tmp_path / "a.npy") == {"n": [1, 2], "x": [0.5, 4]}


@pytest.mark.parametrize(
    "values", [np.zeros((2, 2, 2)), np.float64(1), np.array(["a"]), np.array([{}], object)]
)
def test_npy_that_is_not_a_matrix_of_numbers(values, tmp_path):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=r"a\.npy"):
        open_dataset(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.parquet"])
@pytest.mark.parametrize("keep", [0, 5, 200])
def test_truncated_binary_files(name, keep, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(100))
    pq.write_table(pa.table({"a": range(100)}), tmp_path / "a.parquet")
    path = text(tmp_path, (tmp_path / name).read_bytes()[:keep], name)
    with pytest.raises(InputError, match=name):
        open_dataset(path)


def test_parquet_streams_in_batches(tmp_path):
    table = pa.table({"a": range(1000), "b": [None, "x"] * 500})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=300)
    assert read(tmp_path / "a.parquet") == table.to_pydict()
    assert max(map(len, open_dataset(tmp_path / "a.parquet").batches(1600))) <= 100


def test_parts_are_read_in_natural_order(tmp_path):
    for part in range(12):
        pq.write_table(pa.table({"a": [part]}), tmp_path / f"part.{part}.parquet")
    assert read(tmp_path) == {"a": list(range(12))}


def test_a_format_that_would_half_parse_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.mtx files are not read"):
        open_dataset(text(tmp_path, "%%MatrixMarket\n2 2 1\n1 2 1\n", "a.mtx"))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_repeated_text_after_short_text_comes_in_small_batches(kind, tmp_path):
    table = pa.table({"text": pa.array(["", None] * 50 + ["x" * 2000] * 5000, kind)})
    pq.write_table(table, tmp_path / "t.parquet")
    batches = list(open_dataset(tmp_path / "t.parquet").batches(100_000))
    assert pa.Table.from_batches(batches) == table
    assert max(batch.nbytes for batch in batches) < 110_000
