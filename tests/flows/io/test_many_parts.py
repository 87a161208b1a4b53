"""An input of many small files keeps the budget."""

import pickle
import re
import tracemalloc
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outcore import flows
from outcore.chunked import BudgetError
from outcore.chunked.formats._open import open_dataset

PARTS = 500


@pytest.fixture(scope="module", params=["csv", "parquet"])
def folder(request, tmp_path_factory):
    """Each part has one row, which holds its number. One part in the middle has a quote."""
    top = tmp_path_factory.mktemp("parts")
    for number in range(PARTS):
        path = top / f"part-{number}.{request.param}"
        if request.param == "parquet":
            pq.write_table(pa.table({"a": [number]}), path)
        else:
            path.write_text(f'a\n"{number}"\n' if number == 300 else f"a\n{number}\n")
    (top / f"the-latest.{request.param}").symlink_to(path)
    return top


def first_parts(stream, count):
    return stream.only((stream.starts if hasattr(stream, "starts") else stream.parts)[:count])


def numbers(marked):
    return [number for _, batch in marked for number in batch["a"].to_pylist()]


def test_parts_are_read_once_and_in_order_from_any_mark_or_share(folder):
    stream = replace(open_dataset(folder / "*"), threads=2)
    marked = list(stream.marked(1 << 16))
    assert numbers(marked) == list(range(PARTS))
    assert numbers(stream.marked(1 << 16, marked[430][0])) == list(range(430, PARTS))
    pieces = stream.pieces(stream.nbytes // 7)
    assert 6 <= len(pieces) <= 9
    assert numbers(each for piece in pieces for each in piece.marked(1 << 16)) == list(range(PARTS))


def test_an_opened_input_holds_a_few_bytes_for_each_part(folder):
    pickled = pickle.dumps(first_parts(open_dataset(folder), 7 * 64))  # as a worker is sent it
    tracemalloc.start()
    try:
        stream = pickle.loads(pickled)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 64 * len(stream.paths)


def test_the_plan_counts_the_listing_and_names_a_budget_that_holds_it(folder, one, monkeypatch):
    monkeypatch.setattr("outcore.flows.io.inputs._job_inputs._PART_BYTES", 1 << 20)
    ten = folder / "part-1?.*"
    with pytest.raises(BudgetError) as refusal:
        flows.plan(flows.sort, ten, by="a", memory="8MiB", **one)
    enough = re.search(r"at least --memory (\d+)MiB", str(refusal.value))[1]
    plan = flows.plan(flows.sort, ten, by="a", memory=f"{enough}MiB", **one)
    assert 9 << 20 < plan.planned_bytes <= int(enough) << 20 <= 16 << 20
