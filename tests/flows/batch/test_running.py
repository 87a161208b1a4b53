import datetime
import json
import os
import re
import shutil
from pathlib import Path

import networkx
import numpy as np
import pytest

from outcore import flows
from outcore.chunked import OutputError
from outcore.flows.batch import _ledger
from outcore.flows.batch._file import FlowFile
from outcore.flows.cli import main
from tests.faults.test_resuming import stopping
from tests.flows.batch.conftest import EDGES
from tests.support import by_vertex, within

MANUAL = Path(__file__).parents[3] / "docs" / "batch.md"
EXAMPLE = re.findall(r"```toml\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[0]
BRANCHES = """
[steps]
sorted = {run = "sort", input = "keys.npy", out = "sorted/"}
counts = {run = "sort", input = "sorted", out = "counts.csv", unique = true}
final = {run = "export", input = "counts.csv", out = "counts.zarr"}
other = {run = "degrees", input = "edges", out = "degrees.zarr"}
"""
WEIGHTED = """
[steps]
graph = {run = "import-graph", input = "base.csv", out = "g.zarr", weight = "w"}
change = {run = "update", input = "g.zarr", insert = "changes", weight = "w"}
tidy = {run = "compact", input = "g.zarr", keep = 1}
"""


def write(path, rows, header="source,target"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def statuses(*arguments, **options):
    return " ".join(flows.run(*arguments, **options).steps.values())


def test_the_manuals_flow_keeps_a_changing_graph_ranked(flow, home, one):
    path, graph = flow(EXAMPLE), networkx.DiGraph(EDGES.tolist())
    first = flows.run(path, date="2026-01-01", **one)
    assert " ".join(first.steps.values()) == "ran skipped ran ran" and first.ok
    assert statuses(path, date="2026-01-01", **one) == "skipped skipped skipped skipped"

    write(home / "added/9.csv", [(1, 900), (900, 2)])
    write(home / "removed/10.csv", [(1, 900), EDGES[0]])
    write(home / "added/10.csv", [EDGES[0], (3, 900)])
    assert statuses(path, date="2026-01-01", dry_run=True) == "skipped due due due"
    second = flows.run(path, date=datetime.date(2026, 1, 2), **one)
    assert " ".join(second.steps.values()) == "skipped ran ran ran"
    assert [each.facts["snapshot"] for each in second.reports["changes"]] == [1, 2]
    warm, cold = (run.reports["rank"][0].facts["residuals"][0] for run in (second, first))
    assert warm < cold / 3

    graph.add_edges_from([(900, 2), (3, 900)])
    expected, found = networkx.pagerank(graph, tol=1e-12), flows.open(home / "leaders.parquet")
    assert by_vertex(found) == pytest.approx(expected, rel=1e-6)
    assert list(by_vertex(found)) == sorted(expected, key=expected.get, reverse=True)
    assert sorted(os.listdir(home / "ranks")) == ["2026-01-01.zarr", "2026-01-02.zarr"]
    assert json.loads(second.record.read_text()) == json.loads(json.dumps(second.to_dict()))
    assert len(list(home.glob("nightly.runs/2*.json"))) == 3

    write(home / "added/11.csv", [(5, 900)])  # the ranks now start from the output they replace
    assert statuses(path, date="2026-01-02", **one) == "skipped ran ran ran"


def test_only_what_changed_runs_again(flow, home, one):
    np.save(home / "keys.npy", [3, 1, 3])
    assert statuses(flow(BRANCHES), **one) == "ran ran ran ran"
    moved = shutil.move(home, home.with_name("moved"))
    assert statuses(moved / "nightly.toml", memory="1GB", **one) == "skipped " * 3 + "skipped"
    shutil.move(moved, home)
    path = flow(BRANCHES.replace("unique = true", "unique = true, descending = true"))
    assert statuses(path, **one) == "skipped ran ran skipped"
    shutil.rmtree(home / "degrees.zarr")
    np.save(home / "keys.npy", [7, 7, 7, 8])
    assert statuses(path, **one) == "ran ran ran ran"
    assert flows.open(home / "counts.zarr").to_numpy().tolist() == [[8, 1], [7, 3]]


def test_a_failure_keeps_its_output_and_blocks_only_its_dependants(flow, home, one, capsys):
    np.save(home / "keys.npy", [3, 1])
    words = ["run", str(flow(BRANCHES)), "--cluster", one["cluster"], "--json"]
    assert main(words) == 0
    (home / "keys.npy").write_text("not an array")
    shutil.rmtree(home / "degrees.zarr")
    capsys.readouterr()
    assert main(words) == 1
    printed = capsys.readouterr()
    assert list(json.loads(printed.out)["steps"].values()) == ["failed", *["blocked"] * 2, "ran"]
    assert re.search(r"sorted: failed: .*keys.npy.*\n\S+ counts: blocked by sorted", printed.err)
    assert flows.open(home / "sorted").to_numpy().tolist() == [1, 3]


def test_what_the_flow_did_not_write_is_not_replaced(flow, home, one):
    np.save(home / "keys.npy", [3, 1])
    (home / "counts.csv").write_text("mine")
    report = flows.run(flow(BRANCHES), **one)
    assert "did not write it" in report.errors["counts"] and not report.ok
    assert (home / "counts.csv").read_text() == "mine"
    assert flows.run(flow(BRANCHES.replace("unique", "overwrite = true, unique")), **one).ok
    os.utime(home / "counts.csv", (1, 1))
    assert statuses(flow(BRANCHES), **one) == "skipped ran ran skipped"
    for name, file in ("counts", "counts.csv"), ("sorted", "sorted/notes.txt"):
        (home / file).write_text("mine")
        assert "did not write it" in flows.run(flow(BRANCHES), **one).errors[name]


def test_an_interrupted_step_resumes(flow, home, three):
    np.save(home / "keys.npy", keys := np.random.default_rng(0).integers(0, 1 << 40, 300_000))
    path, options = flow(BRANCHES.split("counts =")[0]), within("2MiB", three)
    with stopping(2):
        assert "To resume" in flows.run(path, **options).errors["sorted"]
    assert flows.run(path, **options).reports["sorted"][0].units_resumed
    assert (flows.open(home / "sorted").to_numpy() == np.sort(keys)).all()


@pytest.fixture
def killed_before_the_ledger(monkeypatch):
    """Call it, and the next run dies once a step has committed, before it can note that."""
    save = _ledger.Ledger.save

    def dying(ledger):
        if None not in ledger.outputs.values():
            monkeypatch.undo()
            raise KeyboardInterrupt
        save(ledger)

    return lambda: monkeypatch.setattr(_ledger.Ledger, "save", dying)


def test_each_batch_is_applied_once(flow, home, one, killed_before_the_ledger):
    def weights():
        return sorted(flows.open(home / "g.zarr").to_arrow()["weight"].to_pylist())

    write(home / "base.csv", [(0, 1, 1)], header := "source,target,w")
    write(home / "changes/a.csv", [(0, 1, 2)], header)
    path = flow(WEIGHTED)
    for _ in "import", "update":
        killed_before_the_ledger()
        with pytest.raises(KeyboardInterrupt):
            flows.run(path, **one)
        flows.run(flow(WEIGHTED.split("change =")[0]), **one)
        flow(WEIGHTED)
    assert statuses(path, **one) == "skipped skipped ran" and weights() == [1, 2]
    assert not json.loads(min(home.glob("nightly.runs/2*.json")).read_text())["finished"]

    os.utime(home / "changes/a.csv", (1, 1))
    assert statuses(path, **one) == "skipped skipped skipped"
    write(home / "changes/b.csv", [(0, 1, 3)], header)
    assert statuses(path, **one) == "skipped ran ran" and weights() == [1, 2, 3]
    write(home / "changes/a.csv", [(0, 1, 30)], header)
    assert statuses(path, **one) == "skipped ran ran" and weights() == [1, 2, 3, 30]
    write(home / "base.csv", [(0, 1, 40)], header)
    assert "loses changes/a.csv" in flows.run(path, **one).errors["graph"]
    flow(WEIGHTED.replace('"base.csv"', '"base.csv", forget-updates = true'))
    assert statuses(path, **one) == "ran ran ran" and weights() == [3, 30, 40]


@pytest.mark.parametrize("parts", ["{date}/*.csv", "*"])
def test_deletions_come_first_among_parts(parts, flow, home, one):
    """The batches keep their names by another path to the flow, and a link to one is no other."""
    for role, name in ("added", "part-0"), ("removed", "part-1"):
        (home.parent / role).mkdir()
        write(home.parent / role / "2026-01-01" / f"{name}.csv", [(900, 901)])
        os.symlink(f"{name}.csv", home.parent / role / "2026-01-01" / "z.csv")
    text = EXAMPLE.split("[steps.rank]")[0].replace("*.csv", parts)
    path = flow(re.sub('"(added|removed)', r'"../\1', text))
    assert statuses(path, date="2026-01-01", **one) == "ran ran"
    assert flows.open(home / "graph.zarr").neighbors(900).tolist() == [901]
    os.symlink(home.parent, link := home.parent / "link")
    assert statuses(link / home.name / path.name, date="2026-01-01", **one) == "skipped skipped"


def test_a_lookalike_input_and_a_start_that_no_longer_suits(flow, home, one):
    for day, edge in ("01", (1, 2)), ("02", (2, 1)):
        write(file := home / day / "edges.csv", [edge])
        os.utime(file, (1, 1))
    text = """
[steps]
rank = {run = "pagerank", input = "{date:%d}/edges.csv", out = "r.zarr", start = "r.zarr"}
check = {run = "verify", input = "r.zarr"}
"""
    for day, first in ("01", 2), ("02", 1):
        assert statuses(flow(text), date=f"2026-01-{day}", **one) == "ran ran"
        assert flows.open(home / "r.zarr").top(1)[0][0] == first
    path = flow(text.replace("start", "restart-sets = [[1], [2]], start"))
    assert statuses(path, date="2026-01-02", **one) == "ran ran"
    assert statuses(path, date="2026-01-02", **one) == "skipped ran"


def test_a_run_that_overlaps_is_refused(flow, home, one):
    np.save(home / "keys.npy", [3, 1])
    path, refusals = flow(BRANCHES.split("counts =")[0]), []

    def meanwhile(line):
        with pytest.raises(OutputError, match=r"another run of .*nightly.toml") as refused:
            flows.run(path, **one)
        refusals.append(refused)

    assert flows.run(path, say=meanwhile, **one).ok and refusals


def test_the_steps_share_one_cluster_that_starts_only_if_needed(flow, home, monkeypatch):
    from outcore.clusters.launch import _connect

    np.save(home / "keys.npy", [3, 1])
    starts, start = [], _connect._start
    monkeypatch.setattr(_connect, "_start", lambda *a, **k: starts.append(a) or start(*a, **k))
    for _ in range(2):
        assert flows.run(flow(BRANCHES), device="cpu").ok and len(starts) == 1


def test_today_is_the_timezones(flow):
    evening = datetime.datetime(2026, 1, 31, 23, 30, tzinfo=datetime.UTC)
    assert FlowFile.read(flow(EXAMPLE), {}).date_at(evening) == datetime.date(2026, 2, 1)
    assert FlowFile.read(flow(BRANCHES), {}).date_at(evening) == evening.date()
