"""Rows count once, an import keeps its increments, and a backfill sees only its own day."""

import datetime
import json
import os
import shutil
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from outcore import flows
from tests.support import by_vertex

FORMAT_1 = Path(__file__).parents[2] / "promises" / "format-1" / "flow"
BASE = [(0, 1, 1.0), (1, 2, 1.0), (2, 0, 1.0)]
ROWS = [(row, row + 1, 1.0) for row in range(10, 1010)]
DAYS = "2026-01-01", "2026-01-02", "2026-01-03"
FLOW = """
[defaults]
compact-at = inf
[steps.graph]
run = "import-graph"
input = "base.csv"
out = "g.zarr"
weight = "w"
[steps.change]
run = "update"
input = "g.zarr"
insert = "added/*"
delete = "removed/*"
"""
DAILY = FLOW.replace("/*", "/{date}*")
RANKED = '[steps.rank]\nrun = "pagerank"\ninput = "g.zarr"\nout = "ranks/{date}.zarr"\n'


class Home:
    """A flow's folder, with the edges `BASE` in it."""

    def __init__(self, folder, options):
        self.folder, self.options = folder, options
        self.write("base.csv", BASE)

    def write(self, name, rows, header="from,to,w"):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))

    def run(self, text, date=None, **options):
        (self.folder / "flow.toml").write_text(text)
        return flows.run(self.folder / "flow.toml", date=date, **options, **self.options)

    def statuses(self, text, date=None):
        report = self.run(text, date)
        assert report.ok, report
        return " ".join(report.steps.values())

    def edges(self, snapshot=None):
        graph = flows.open(self.folder / "g.zarr") if snapshot is None else snapshot
        return sorted(tuple(row.values()) for b in graph.batches() for row in b.to_pylist())

    def ranks(self, day):
        return by_vertex(flows.open(self.folder / "ranks" / f"{day}.zarr"))


@pytest.fixture
def at(tmp_path, one):
    if one["device"] == "gpu":
        pytest.skip("no kernel decides what a step does")
    return Home(tmp_path, one)


def ranks_of(edges):
    (graph := networkx.MultiDiGraph()).add_weighted_edges_from(edges)
    return pytest.approx(networkx.pagerank(graph, tol=1e-12, max_iter=1000), abs=1e-6)


def test_a_file_that_is_renamed_or_grows_counts_once(at):
    rows = [(3, 4, 2.5), (3, 4, 2.5), (4, 0, 1.5), (4, 1, 7.0)]
    at.write("added/part-a.csv", rows[:1])
    assert at.statuses(FLOW) == "ran ran"
    at.write("added/part-a.csv", rows[:3])
    assert at.statuses(FLOW) == "skipped ran" and at.edges() == sorted(BASE + rows[:3])

    os.rename(at.folder / "added/part-a.csv", at.folder / "added/part-b.csv")
    assert at.statuses(FLOW) == "skipped skipped"
    at.write("added/part-b.csv", rows)
    assert at.statuses(FLOW) == "skipped ran" and at.edges() == sorted(BASE + rows)

    (at.folder / "added/part-b.csv").unlink()  # a retry, in another format
    table = pa.table(list(zip(*rows, strict=True)), names=["from", "to", "w"])
    pyarrow.parquet.write_table(table, at.folder / "added/part-c.parquet")
    assert at.statuses(FLOW) == "skipped skipped"
    at.write("base.csv", BASE[:2])
    assert at.statuses(FLOW) == "ran ran" and at.edges() == sorted(BASE[:2] + rows)


def test_rows_that_may_be_redelivered_stop_the_step(at):
    def timed(times):
        return [(time % 3, time % 2, 1.0, time) for time in times]

    header = "from,to,w,time"
    at.write("added/1.csv", timed(range(200)), header)
    for quiet in "added/2.csv", "added/3.csv":
        at.write(quiet, [], header)
    assert at.run(FLOW).ok
    for name, times in [
        ("4.csv", range(200)),  # a copy
        ("4.csv", range(100, 200)),  # a retry that cuts its parts anew
        ("4.csv", range(300, -1, -1)),  # all so far
        ("1.csv", range(150, 350)),  # a window that slides
    ]:
        (at.folder / "added/4.csv").unlink(missing_ok=True)
        at.write(f"added/{name}", timed(times), header)
        assert "allow-repeats = true" in at.run(FLOW).errors["change"]
    assert len(at.edges()) == len(BASE) + 200

    at.write("added/1.csv", timed(range(600, 800)), header)  # the same edges, at other times
    assert at.run(FLOW).ok
    shutil.copy(at.folder / "added/1.csv", at.folder / "added/5.csv")
    assert at.run(FLOW + "allow-repeats = true").ok and len(at.edges()) == len(BASE) + 600


def test_a_retry_that_orders_its_rows_or_columns_anew(at):
    frame = pd.DataFrame(ROWS[:3], columns=["from", "to", "w"])
    (at.folder / "added").mkdir()
    frame.to_parquet(first := at.folder / "added/a.parquet")
    assert at.run(FLOW).ok
    first.unlink()
    frame.iloc[[2, 0, 1]].to_parquet(second := at.folder / "added/b.parquet")
    assert at.statuses(FLOW) == "skipped skipped"
    second.unlink()
    frame[["w", "to", "from"]].to_csv(at.folder / "added/c.csv", index=False)
    assert at.statuses(FLOW) == "skipped skipped" and at.edges() == BASE + ROWS[:3]


def test_parts_too_small_to_judge_alone(at):
    at.write("added/whole.csv", ROWS)
    assert at.run(FLOW).ok
    (at.folder / "added/whole.csv").unlink()
    for start in range(0, 1000, 25):
        at.write(f"added/part-{start}.csv", ROWS[start : start + 25])
    assert "allow-repeats = true" in at.run(FLOW).errors["change"]
    assert at.edges() == BASE + ROWS


def test_new_parts_may_repeat_an_edge_or_two(at):
    at.write("added/1.csv", ROWS[:10])
    assert at.run(FLOW).ok
    at.write("added/2.csv", second := [ROWS[3], *ROWS[10:20]])
    at.write("added/3.csv", third := [*ROWS[20:30], ROWS[5]])
    assert at.run(FLOW).ok and at.edges() == sorted(BASE + ROWS[:10] + second + third)


def test_rows_with_few_values_are_known_by_their_order(at):
    rows = [(*ends, 1.0) for ends in np.random.default_rng(0).integers(0, 5, (600, 2)).tolist()]
    at.write("added/1.csv", rows[:300])
    at.write("added/2.csv", rows[300:])
    assert at.run(FLOW).ok
    at.write("added/1.csv", rows[100:250])
    assert "allow-repeats = true" in at.run(FLOW).errors["change"]
    assert at.edges() == sorted(BASE + rows)


def test_a_new_base_that_has_the_increments(at):
    for day, row in zip(DAYS[:2], ROWS, strict=False):
        at.write(f"added/{day}.csv", [row])
        assert at.run(DAILY, day).ok
    at.write("base.csv", everything := BASE + ROWS[:3])
    assert "forget-updates = true" in at.run(DAILY, DAYS[2]).errors["graph"]
    assert at.edges() == BASE + ROWS[:2]
    forgetting = DAILY.replace('weight = "w"', 'weight = "w"\nforget-updates = true')
    assert at.run(forgetting, DAYS[2]).ok and at.edges() == everything


def test_an_old_file_does_not_undo_later_ones(at):
    merged = FLOW.replace('weight = "w"', "")
    at.write("removed/1.csv", [(0, 1, 1)])
    at.write("added/2.csv", [(0, 1, 1)])
    assert at.run(merged).ok
    at.write("removed/1.csv", [(0, 1, 1), (1, 2, 1)])
    assert at.run(merged).ok and at.edges() == [(0, 1), (2, 0)]
    at.write("added/3.csv", [(1, 2, 1)])
    assert at.run(merged).ok
    os.rename(at.folder / "removed/1.csv", at.folder / "removed/4.csv")
    assert "may be removed/1.csv under a new name" in at.run(merged).errors["change"]


def test_a_new_import_gets_every_increment_or_stops(at):
    at.write(f"added/{DAYS[0]}.csv", [(3, 0, 2.0), (3, 1, 2.0)])
    at.write(f"removed/{DAYS[1]}.csv", [(3, 0, 2.0)])
    assert all(at.run(DAILY, day).ok for day in DAYS[:2])
    os.utime(at.folder / "base.csv", (1, 1))
    assert at.statuses(DAILY, DAYS[2]) == "skipped skipped"

    at.write("base.csv", BASE[:1])
    broken = DAILY + 'source-column = "absent"'  # the increments stay owed until they are applied
    assert list(at.run(broken, DAYS[2]).steps.values()) == ["ran", "failed"]
    assert at.statuses(DAILY, DAYS[2]) == "skipped ran" and at.edges() == [BASE[0], (3, 1, 2.0)]
    shutil.rmtree(at.folder / "g.zarr")
    assert at.statuses(DAILY, DAYS[2]) == "ran ran" and at.edges() == [BASE[0], (3, 1, 2.0)]

    at.write("base.csv", BASE)
    os.rename(at.folder / "removed", at.folder / "archive")
    assert f"loses removed/{DAYS[1]}.csv" in at.run(DAILY, DAYS[2]).errors["graph"]
    os.rename(at.folder / "archive", at.folder / "removed")
    flows.update(at.folder / "g.zarr", insert=[(7, 8, 9.0)], **at.options)
    assert "snapshot 3, which was no step's" in at.run(DAILY, DAYS[2]).errors["graph"]
    assert at.edges() == [BASE[0], (3, 1, 2.0), (7, 8, 9.0)]


def test_each_months_base_has_its_own_increments(at):
    monthly = DAILY.replace("base.csv", "{date:%m}.csv")
    for day, rows in ("2026-01-30", BASE[:1]), ("2026-02-01", BASE[:2]):
        at.write(f"{day[5:7]}.csv", rows)
        at.write(f"added/{day}.csv", added := [(5, int(day[-2:]), 1.0)])
        assert at.run(monthly, day).ok and at.edges() == rows + added
    assert at.run(monthly, "2026-01-31").ok and at.edges() == [BASE[0], (5, 30, 1.0)]


@pytest.mark.parametrize("flow", [DAILY, FLOW], ids=["dated", "undated"])
def test_a_backfill_has_its_days_snapshot(flow, at):
    flow, added = flow + RANKED, [(3, 0, 2.0), (4, 3, 1.0)]
    flow += '[steps.show]\nrun = "export"\ninput = "ranks/{date}.zarr"\nout = "latest.zarr"\n'
    for day, edge in zip(DAYS[::2], added, strict=True):
        at.write(f"added/{day}.csv", [edge])
        assert at.run(flow, day).ok
    assert at.statuses(flow, DAYS[0]) == "skipped skipped skipped skipped"
    shutil.rmtree(at.folder / "ranks")
    assert at.run(flow, DAYS[0]).ok and at.ranks(DAYS[0]) == ranks_of(BASE + added[:1])
    assert by_vertex(flows.open(at.folder / "latest.zarr")) == ranks_of(BASE + added)

    at.write(f"added/{DAYS[1]}.csv", [(0, 5, 1.0)])  # a day that was missed
    noon = datetime.datetime.fromisoformat(f"{DAYS[1]}T12:00Z").timestamp()
    os.utime(at.folder / f"added/{DAYS[1]}.csv", (noon, noon))
    assert f"no snapshot for {DAYS[1]}" in at.run(flow, DAYS[1]).errors["rank"]
    assert at.run(flow, DAYS[2]).ok and at.ranks(DAYS[2]) == ranks_of([*BASE, *added, (0, 5, 1)])
    flows.compact(at.folder / "g.zarr", keep=1, **at.options)
    assert "snapshot 1 has been removed" in at.run(flow, DAYS[0]).errors["rank"]
    assert at.ranks(DAYS[0]) == ranks_of(BASE + added[:1])


def test_a_backfill_follows_the_date_through_other_outputs(at):
    flow = DAILY + RANKED.replace("ranks/{date}", "scratch")
    flow += '[steps.keep]\nrun = "export"\ninput = "scratch.zarr"\nout = "ranks/{date}.zarr"\n'
    at.write(f"removed/{DAYS[2]}.csv", BASE[:1])
    assert at.run(flow, DAYS[2]).ok and at.run(flow, DAYS[0]).ok
    assert at.ranks(DAYS[0]) == ranks_of(BASE)
    at.write(f"added/{DAYS[1]}.csv", BASE[:1])
    assert "allow-late = true" in at.run(flow, DAYS[1]).errors["change"]


@pytest.mark.parametrize("ledger_version", [1, 2])
def test_a_backfill_keeps_what_a_changed_file_cannot_make_again(ledger_version, at):
    flow = RANKED.replace("g.zarr", "base.csv")
    assert at.run(flow, DAYS[0]).ok
    at.write("base.csv", BASE[:2])
    assert at.run(flow, DAYS[1]).ok
    stored = json.loads((ledger := at.folder / "flow.runs/ledger.json").read_text())
    ledger.write_text(json.dumps(stored | {"version": ledger_version}))
    assert "remove it first" in at.run(flow, DAYS[0]).errors["rank"]
    assert at.ranks(DAYS[0]) == ranks_of(BASE)


def test_an_input_rewritten_with_its_size_and_time_restored(at):
    flow = '[steps.sort]\nrun = "sort"\ninput = "x.npy"\nout = "sorted.npy"'
    for keys in [3, 1], [9, 7]:
        np.save(at.folder / "x.npy", keys)
        os.utime(at.folder / "x.npy", (1, 1))
        assert at.statuses(flow) == "ran"
        assert np.load(at.folder / "sorted.npy").tolist() == sorted(keys)
    os.chmod(at.folder / "x.npy", 0o600)
    assert at.statuses(flow) == "skipped"


def test_the_batches_of_format_1_are_known_and_applied_again(at):
    shutil.copytree(FORMAT_1, at.folder, dirs_exist_ok=True)
    flow = (FORMAT_1 / "flow.toml").read_text()
    os.rename(at.folder / "added/1.csv", at.folder / "added/retry.csv")
    assert at.statuses(flow) == "skipped skipped"
    at.write("base.csv", [("x", "y")], "from,to")
    flow += 'new = {run = "import-graph", input = "base.csv", out = "names.zarr", overwrite = true}'
    assert at.statuses(flow) == "ran ran ran"
    assert at.edges(flows.open(at.folder / "names.zarr")) == [("b", "c"), ("x", "y")]


def test_the_batches_of_format_1_stay_first_once_their_snapshots_are_gone(at):
    shutil.copytree(FORMAT_1, at.folder, dirs_exist_ok=True)
    flow = (FORMAT_1 / "flow.toml").read_text().replace("header", 'delete = "removed/*", header')
    at.write("removed/2.csv", [("b", "c")], "from,to")
    at.write("added/3.csv", [("d", "e")], "from,to")
    assert at.run(flow).ok
    flows.compact(at.folder / "names.zarr", keep=1, **at.options)
    at.write("base.csv", [("x", "y")], "from,to")
    flow += 'new = {run = "import-graph", input = "base.csv", out = "names.zarr", overwrite = true}'
    assert at.run(flow).ok
    assert at.edges(flows.open(at.folder / "names.zarr")) == [("d", "e"), ("x", "y")]


def test_a_file_of_format_1_may_grow(at):
    shutil.copytree(FORMAT_1, at.folder, dirs_exist_ok=True)
    flow = (FORMAT_1 / "flow.toml").read_text()
    assert at.statuses(flow) == "skipped skipped"
    with (at.folder / "added/1.csv").open("a") as file:
        file.write("d,e\n")
    (facts,) = (each.facts for each in at.run(flow).reports["add"])
    assert (facts["inserted"], facts["repeated"]) == (1, 0)


@pytest.mark.parametrize(("missing", "counts"), [("[]", [-1, 5]), ('["NA", -1]', [None, 5])])
def test_a_step_takes_the_options_of_text(missing, counts, at):
    at.write("in.csv", [("#1", 7, -1), ("#2", 8, 5), ("total", 15, 4)], "order,zip,count")
    flow = f"""
[steps.copy]
run = "export"
input = "in.csv"
out = "out.parquet"
types = {{zip = "string"}}
na-values = {missing}
comments = false
skip-footer = 1
"""
    assert [at.statuses(flow), at.statuses(flow)] == ["ran", "skipped"]
    copied = pyarrow.parquet.read_table(at.folder / "out.parquet").to_pydict()
    assert copied == {"order": ["#1", "#2"], "zip": ["7", "8"], "count": counts}
