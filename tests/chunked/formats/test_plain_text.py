"""Which text is plain, and that cuDF parses just that, as PyArrow does."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from outcore import flows
from outcore.chunked.formats import open_dataset, parsed_on_card
from outcore.chunked.formats.text import Dialect, plain_rows
from outcore.chunked.formats.text._block_scan import count_plain

HEAD = b"id,word,note\n" + b"12,a b,NA\n-3,,50%\n" * 9000
PLAIN = [b"", b"4,\xc3\xa9,it's", b"0,#x,y\n"]
ODD = [
    *(b'4,"x",y\n', b"4,'=x,y\n", b"4, x,y\n", b"4,x,y \n", b"#4,x,y\n", b"id,word,note\n"),
    *(b"\n4,x,y\n", b"4,x,y\r\n", b"4,x,\n", b",,\n", b"4,x\n", b"4,x,y,z\n", b"4,\xff,y\n"),
    b"\xef\xbb\xbf4,x,y\n",
]
FOR_THE_CARD = [b"4,x\n5,x,y,z\n", b"007,x,y\n", b"9223372036854775808,x,y\n", b"x,x,y\n"]


def carried(folder, tail):
    """As a sort into CSV reads it."""
    (path := folder / "t.csv").write_bytes(HEAD + tail)
    schema = pa.schema({"id": pa.int64(), "word": pa.string(), "note": pa.string()})
    return replace(open_dataset(path), schema=schema, plain=frozenset(["id"]))


def test_a_plain_block_is_tidy_and_its_counts_are_right():
    random, plain = np.random.default_rng(0), 0
    letters = np.frombuffer(b"\"'#% \t\xef\r\n,,,\n" + b"abcdefgh" * 4, np.uint8)
    for _ in range(5000):
        block = random.choice(letters, random.integers(1, 14)).tobytes() + b"\n"
        if found := count_plain(block, ",", "#%", b"ab"):
            plain += 1
            assert Dialect().scan(block, b"ab") == (len(block), True, False), block
            assert found[:2] == (block.count(b"\n"), block.count(b","))
    assert plain > 1000
    assert count_plain(b"a,b\n" * 999, ",", "", b"") == (999, 999, False)


@pytest.mark.parametrize("tail", PLAIN + ODD)
def test_which_rows_are_plain(tail, tmp_path):
    file = carried(tmp_path, tail)
    assert parsed_on_card(file)
    found = plain_rows(file, 1 << 20)
    assert (found and found.rows) == (18_000 + bool(tail) if tail in PLAIN else None)
    assert plain_rows(file, 1000) is None


@pytest.mark.parametrize(
    ("delimiter", "late"), [(",", "5, 1"), (",", "5,1\t"), (",", " 5,1"), ("\t", "5\t1 ")]
)
def test_a_late_integer_keeps_its_spaces(delimiter, late, one, tmp_path):
    rows = f"a{delimiter}b\n" + f"1{delimiter}2\n" * 20_000 + f"{late}\n"
    (path := tmp_path / "t.txt").write_text(rows)
    result = flows.sort(path, tmp_path / "o.csv", by="a", **one)
    last = result.path.read_text().splitlines()[-1]
    assert last.replace('"', "") == late.replace(delimiter, ",")


@pytest.mark.gpu
@pytest.mark.parametrize("tail", PLAIN + FOR_THE_CARD)
def test_cudf_parses_what_pyarrow_would_or_nothing(tail, tmp_path):
    pytest.importorskip("pylibcudf")
    from outcore.chunked.formats.cudf_reader import Card

    file = carried(tmp_path, tail)
    with Card(256 << 20) as card:
        table = card.parsed(file, 1 << 20)
        assert (table is not None) == (tail in PLAIN)
        if tail in PLAIN:
            found = card.to_arrow(table, file.schema, np.empty(1 << 16, "uint8"))
            assert pa.table(found) == pa.Table.from_batches(file.batches(1 << 20))
