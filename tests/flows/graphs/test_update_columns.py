"""A batch's columns are matched to those that its graph was imported from, or it is refused."""

import pyarrow.csv
import pytest

from outcore import flows
from outcore.chunked import InputError


@pytest.fixture(scope="module")
def payments(one, tmp_path_factory):
    (path := tmp_path_factory.mktemp("payments") / "first.csv").write_text("src,dst,amount\n1,2,3")
    return flows.import_graph(path, weight="amount", **one)


@pytest.mark.parametrize("role", ["insert", "delete"])
@pytest.mark.parametrize(
    "text",
    [
        "txn,from_acct,to_acct,amount\n900,3,4,5.0",
        "txn,from_acct,to_acct,value\n900,3,4,5.0",
        "txn,src,to_acct,amount\n900,3,4,5.0",
        "dst,payer,amount\n4,3,5.0",
        "900,3,4,5.0",
    ],
)
def test_other_names_and_a_column_to_spare(text, role, payments, one, tmp_path):
    (path := tmp_path / "batch.csv").write_text(text)
    before = payments.snapshot
    for batch in [path, pyarrow.csv.read_csv(path)] if text[0] != "9" else [path]:
        with pytest.raises(InputError, match="--source-column"):
            flows.update(payments, **{role: batch}, **one)
    assert payments.snapshot == before


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("txn,amount,dst,src\n900,5.0,4,3", {}),
        ("txn,weight,target,source\n900,5.0,4,3", {}),
        ("payer,payee,value\n3,4,5.0", {}),
        ("to_acct,from_acct,amount\n4,3,5.0", {}),
        ("amount,payer,payee\n5.0,3,4", {}),
        ("txn,a,b,amount\n900,3,4,5.0", {"source_column": "a", "target_column": "b"}),
    ],
)
def test_a_batch_that_has_one_reading(text, options, payments, one, tmp_path):
    (path := tmp_path / "batch.csv").write_text(text)
    before = payments.edges
    flows.update(payments, insert=path, compact_at=float("inf"), **options, **one)
    edges = sorted(tuple(row.values()) for row in payments.to_arrow().to_pylist())
    assert edges == [(1, 2, 3.0), *[(3, 4, 5.0)] * before]
