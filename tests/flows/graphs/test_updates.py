import os
import random
import shutil
from contextlib import nullcontext
from copy import copy

import numpy as np
import pytest
import zarr

from outcore import flows
from outcore.chunked import Graph, InputError, StoreError
from outcore.flows.cli import main
from outcore.flows.graphs.deltas import _delta, _edge_lookup
from tests.flows.graphs import model
from tests.flows.graphs.model import CHECKS, Model
from tests.support import by_vertex, sized, within

NEVER = {"compact_at": float("inf")}
KINDS = {
    "directed": {},
    "undirected": {"undirected": True},
    "repeats": {"duplicates": "keep"},
    "weighted": {"weight": 2},
    "weighted undirected": {"weight": 2, "undirected": True},
    "text": {},
}


@pytest.fixture
def small_pieces(monkeypatch):
    for module in (_delta, _edge_lookup):
        monkeypatch.setattr(module, "piece_sizes", lambda rows: [37])


@pytest.mark.parametrize("kind", KINDS)
def test_any_history_matches_networkx(kind, one, small_pieces):
    rules, draw = KINDS[kind], random.Random(kind)
    name = "v{}".format if kind == "text" else lambda n: n * 7919 % 1009 - 500

    def edges(count, ids, step):
        weight = [lambda: draw.randrange(9) / (10 if step > 2 else 4)] * ("weight" in rules)
        ends = (name(int(ids * draw.random() ** 2)) for _ in range(2 * count))
        return [(end, next(ends), *(each() for each in weight)) for end in ends]

    state = Model("undirected" in rules, not {"weight", "duplicates"} & rules.keys())
    state.update(first := edges(400, 60, 0))
    graph, history = flows.import_graph(first, **rules, **one), [copy(state)]
    checks = iter(draw.sample(CHECKS * 2, 2 * len(CHECKS)))
    for step, action in enumerate(["both", "delete", "both", "compact", "insert", "both", "auto"]):
        if action == "compact":
            assert flows.compact(graph, **one).report.facts["compacted"]
        else:
            insert = edges(90, 70 + 20 * step, step) * (action != "delete")
            delete = [e[:2] for e in [*edges(60, 90, 0), *insert[:9]]] * (action != "insert")
            limit = {} if action == "auto" else NEVER
            facts = flows.update(graph, insert=insert, delete=delete, **limit, **one).report.facts
            assert facts.items() >= state.update(insert, delete).items()
            assert facts["compacted"] == (action == "auto")
        history.append(copy(state))
        state.check_edges(graph)
        if action in ("both", "delete", "insert"):
            reference = state.networkx()
            for check in CHECKS if step == 2 else [next(checks)]:
                check(graph, reference, one)
    for number, earlier in enumerate(history):
        earlier.check_edges(Graph.open(graph, number))
    for number in (0, 4, 7):
        next(checks)(graph, history[number].networkx(), one | {"snapshot": number})


@pytest.fixture(scope="module")
def changed():
    """Dozens of partitions, with two deltas that each delete from all before them."""
    generator, cpu = np.random.default_rng(0), {"device": "cpu", "memory": "1500KiB"}
    state = Model(False, False)

    def edges(count, ids):
        ends = (ids * generator.random((count, 2)) ** 3).astype(int)
        return np.c_[ends, generator.integers(1, 99, count) / 4]

    def rows(edges):
        return [(int(source), int(target), weight) for source, target, weight in edges.tolist()]

    state.update(rows(first := edges(120_000, 2500)))
    graph = flows.import_graph(first, weight=2, **cpu)
    for ids in (2600, 2700):
        insert, delete = edges(9000, ids), edges(4000, ids)
        insert[:, 2] /= 10 if ids == 2700 else 1  # no longer exact in float32
        facts = flows.update(graph, insert=insert, delete=delete, **NEVER, **cpu).report.facts
        assert facts.items() >= state.update(rows(insert), rows(delete)).items()
    flows.bfs(graph, source=0, **cpu)
    return graph, state.networkx()


def test_deltas_in_every_layout_of_the_engine(changed, layout):
    model.check_pagerank(*changed, layout)
    sets = flows.pagerank(changed[0], restart_sets=[0, 1], **layout)
    assert by_vertex(sets) == pytest.approx(model.ranks_in(changed[1], 0), abs=1e-7)


@pytest.mark.parametrize(
    "check",
    [model.check_paths, model.check_components, model.check_colors, model.check_reversed_gimv],
)
def test_deltas_from_the_disk(changed, check, one):
    check(*changed, within("1MiB", one))


@pytest.mark.gpu
def test_pinned_partitions_take_each_snapshots_masks(changed, one):
    options = one | {"gpu_memory": "1MiB"} if one["device"] == "gpu" else one
    for check in (model.check_pagerank, model.check_paths):
        check(changed[0], changed[1], options)
        flows.pagerank(changed[0], snapshot=1, **options)
        check(changed[0], changed[1], options)


def test_the_base_stays_cached_and_is_never_stale(one, tmp_path):
    edges = np.random.default_rng(0).integers(0, 900, (sized(one, 10_000, 40_000), 2))
    graph = flows.import_graph(edges, tmp_path / "g.zarr", **one)
    (state := Model(False, True)).update(edges.tolist())
    history = [state.networkx()]
    flows.pagerank(graph, **one)
    (graph.path / "snapshots/0/in/0/c/0").unlink()
    for batch in (edges[:900], edges[900:1800]):
        flows.update(graph, insert=batch[:, ::-1], delete=batch, **NEVER, **one)
        state.update(batch[:, ::-1].tolist(), batch.tolist())
        history.append(state.networkx())
    for number in (2, 1, 0, 2, 0, 1, 2):
        model.check_pagerank(graph, history[number], one | {"snapshot": number})


def test_small_deltas_stay_cached_too_and_a_diverged_copy_is_not_taken_for_them(one, tmp_path):
    edges = np.random.default_rng(0).integers(0, 3000, (30_000, 2)).tolist()
    store = flows.import_graph(edges[:29_000], tmp_path / "g.zarr", **one).path
    shutil.copytree(store, tmp_path / "copy.zarr")
    for first in (29_000, 29_500):
        (state := Model(False, True)).update(edges[:29_000])
        history = [state.networkx()]
        for start in range(first, first + 180, 60):  # each deletes from the base and the last delta
            insert, delete = edges[start : start + 60], edges[start - 30 : start] + edges[:start:97]
            flows.update(store, insert=insert, delete=delete, **NEVER, **one)
            state.update(insert, delete)
            history.append(state.networkx())
        (store / "snapshots/1/inserted/0/0/c/0").unlink()
        for number in (3, 2, 3, 1):
            model.check_pagerank(store, history[number], one | {"snapshot": number})
        shutil.rmtree(store)
        shutil.copytree(tmp_path / "copy.zarr", store)


def test_the_ids_stay_cached_and_are_not_taken_for_another_graphs(one, tmp_path):
    store, edges = tmp_path / "g.zarr", np.random.default_rng(0).integers(0, 900, (10_000, 2))
    for shift in (0, 5000):  # the same partitions in the same place, under other ids
        own = edges + shift
        flows.import_graph(own, store, overwrite=True, **one)
        expected, chunk = set(map(tuple, own.tolist())), store / "snapshots/0/ids/c/0"
        stored = chunk.read_bytes()
        for new in (-1, -2, -3):
            insert, delete = [(new, shift), (new, -1)], [tuple(own[new].tolist())]
            flows.update(store, insert=insert, delete=delete, **NEVER, **one)
            expected = expected - {*delete} | {*insert}
            chunk.unlink(missing_ok=True)
        chunk.write_bytes(stored)
        assert set(map(tuple, flows.open(store).to_numpy().tolist())) == expected


def test_a_running_job_keeps_its_snapshot(one, tmp_path):
    graph, updates = flows.import_graph([[0, 1], [1, 2]], tmp_path / "g.zarr", **one), []

    def meddle(event):
        updates[:] = updates or [flows.update(graph, delete=[[1, 2]], device="cpu")]

    result = flows.bfs(graph, source=0, progress=meddle, **one)
    assert (by_vertex(result), result.facts["snapshot"]) == ({0: 0, 1: 1, 2: 2}, 0)
    assert by_vertex(flows.bfs(graph, source=0, **one)) == {0: 0, 1: 1, 2: None}


def test_deleting_an_edge_with_more_repeats_than_there_is_room_for(one):
    graph = flows.import_graph([[1, 2]] * 5000 + [[2, 1]], duplicates="keep", **one)
    facts = flows.update(graph, delete=[[1, 2], [1, 2], [8, 9]], **NEVER, **one).report.facts
    assert (facts["deleted"], facts["absent"], graph.to_numpy().tolist()) == (5000, 2, [[2, 1]])


def test_a_graph_may_empty_and_fill_again(one):
    graph = flows.import_graph([[1, 2]], **one)
    for limit in (NEVER, {}):
        flows.update(graph, delete=[[1, 2]], **limit, **one)
        assert by_vertex(flows.bfs(graph, source=1, **one)) == {1: 0, 2: None}
        assert by_vertex(flows.pagerank(graph, **one)) == {1: 0.5, 2: 0.5}
        flows.update(graph, insert=[[1, 2]], **limit, **one)
        assert by_vertex(flows.bfs(graph, source=1, **one)) == {1: 0, 2: 1}
    flows.update(graph, vertices=[-5, 2], **NEVER, **one)
    assert (graph.ids().tolist(), flows.update(graph, insert=[], **one).snapshot) == ([-5, 1, 2], 6)


def test_deleted_weights_leave_no_trace(one):
    graph = flows.import_graph([[0, 1, 1e18], [0, 2, 1], [1, 0, -3], [2, 0, 0.1]], weight=2, **one)
    with pytest.raises(InputError, match="negative weight -3"):
        flows.pagerank(graph, **one)
    flows.update(graph, delete=[[0, 1], [1, 0]], **NEVER, **one)
    fresh = flows.pagerank([[0, 2, 1], [2, 0, 0.1]], weight=2, vertices=[1], **one)
    assert by_vertex(flows.pagerank(graph, **one)) == pytest.approx(by_vertex(fresh))
    flows.update(graph, insert=[[7, 1, -1]], **NEVER, **one)
    with pytest.raises(InputError, match="from 7 to 1 has the negative weight -1"):
        flows.sssp(graph, source=0, **one)


def test_vertices_may_outgrow_narrow_indices(one):
    ids = np.arange(65_535)
    graph = flows.import_graph(np.c_[ids, ids * 7 % len(ids)], **one)
    for new, types in (-1, ("uint16", "uint32")), (2**40, ("uint32", "uint32")):
        flows.update(graph, insert=[[new, 65_534]], **NEVER, **one)
        csr, padded = graph.to_csr("in"), graph.to_padded("in")
        assert (csr.neighbors.dtype, padded.neighbors.dtype) == types
        assert new in csr.ids[csr.neighbors[csr.offsets[65_535] : csr.offsets[65_536]]]
    assert by_vertex(flows.bfs(graph, source=2**40, **one))[65_534] == 1


def test_pagerank_starts_from_an_earlier_snapshots_ranks(one):
    edges = np.c_[np.arange(3000), np.arange(3000) ** 2 % 2999]
    graph = flows.import_graph(edges, **one)
    before = flows.pagerank(graph, **one)
    flows.update(graph, insert=[[5, -1], [-1, 9]], **one)
    warm, cold = flows.pagerank(graph, start=before, **one), flows.pagerank(graph, **one)
    assert by_vertex(warm) == pytest.approx(by_vertex(cold), abs=1e-7)
    assert warm.facts["iterations"] < cold.facts["iterations"]


def test_old_snapshots_go_only_when_asked(tmp_path):
    cpu = {"device": "cpu"}
    graph = flows.import_graph([[0, 1]], tmp_path / "g.zarr", **cpu)
    for end, limit in (2, NEVER), (3, {}), (4, NEVER):
        flows.update(graph, insert=[[0, end]], **limit, **cpu)
    assert dict(zarr.open_group(graph.path, mode="r").members(max_depth=None))[
        "snapshots/3/inserted/0/partitions"
    ].shape == (1, 8)
    copied = flows.export(graph, tmp_path / "copy.zarr", snapshot=1, **cpu)
    assert (copied.edges, flows.info(graph, snapshot=1)["edges"]) == (2, 2)
    assert flows.compact(graph, keep=2, **cpu).report.facts["pruned"] == 2
    assert flows.info(graph)["snapshots"] == [2, 3, 4]
    with pytest.raises(InputError, match=r"no snapshot 1\. It has 2 to 4"):
        flows.degrees(graph, snapshot=1, **cpu)
    facts = flows.compact(graph, keep=1, **cpu).report.facts
    assert (facts["compacted"], facts["pruned"], graph.snapshot, graph.edges) == (False, 2, 4, 4)


def test_a_lost_delta_is_an_error(tmp_path):
    graph = flows.import_graph([[0, 1], [1, 2]], tmp_path / "g.zarr", device="cpu")
    flows.update(graph, delete=[[0, 1]], device="cpu", **NEVER)
    (graph.path / "snapshots/1/removed/0/c/0").unlink()
    with pytest.raises(StoreError, match="removed/0/c/0 is missing"):
        flows.components(graph, device="cpu")


def test_the_commands_remember_imports_columns(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {
        "e": "km,to,from\n5,b,a\n",
        "new": "km,to,from\n2,007,b\n",
        "old": "a,b\n",
        "none": "km,to,from\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    for line in (
        "import-graph e.csv --source-column from --target-column to --weight km -o g.zarr",
        "update g.zarr --insert new.csv --delete old.csv --compact-at inf",
        "update g.zarr --insert none.csv --compact-at inf",
        "compact g.zarr --keep 1",
    ):
        assert main([*line.split(), "--device", "cpu"]) == 0
    assert "inserted 1, repeated 0, deleted 1, absent 0, new vertices 1" in capsys.readouterr().err
    assert flows.open("g.zarr").to_arrow().to_pylist() == [
        {"source": "b", "target": "007", "weight": 2}
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "nothing to do"),
        ({"insert": [["a", "b"]]}, "text, such as 'a'"),
        ({"insert": [[1, 2]], "undirected": True}, "--undirected would change it"),
        ({"insert": [[1, 2, 3]], "weight": 2}, "--weight would change it"),
        ({"insert": [[1, 2]], "snapshot": 0}, "starts from the newest"),
        ({"insert": [[1, 2]], "compact_at": -1}, "--compact-at -1"),
        ({"delete": [[0, 1]], "insert": "absent.csv"}, "does not exist"),
    ],
)
def test_a_bad_update_changes_nothing(options, cause, tmp_path):
    graph = flows.import_graph([[0, 1]], tmp_path / "g.zarr", device="cpu")
    with pytest.raises(InputError, match=cause):
        flows.update(graph, device="cpu", **options)
    assert (graph.snapshot, [path.name for path in tmp_path.iterdir()]) == (0, ["g.zarr"])


def test_a_handle_follows_a_store_that_is_restored(tmp_path):
    graph = flows.import_graph([[0, 1]], tmp_path / "g.zarr", device="cpu")
    shutil.copytree(graph.path, tmp_path / "backup")
    for rows in [[1, 2]], [[1, 2], [2, 3]]:
        flows.update(graph, insert=rows, device="cpu", **NEVER)
        assert graph.edges == 1 + len(rows)
        shutil.rmtree(graph.path)
        shutil.copytree(tmp_path / "backup", graph.path)


def test_a_reader_is_told_that_its_snapshot_was_pruned(tmp_path, monkeypatch):
    graph = flows.import_graph([[0, 1]], tmp_path / "g.zarr", device="cpu")
    flows.update(graph, insert=[[1, 2]], device="cpu")
    link = os.link

    def prune_then_link(source, target):
        shutil.rmtree(graph.path / "snapshots/0", ignore_errors=True)
        link(source, target)

    monkeypatch.setattr(os, "link", prune_then_link)  # as the out-edges are being kept
    with pytest.raises(InputError, match=r"snapshot 0 .* was removed by `compact --keep`"):
        flows.bfs(graph, source=0, snapshot=0, device="cpu")
    assert [path.name for path in (graph.path / "snapshots").glob("*/")] == ["1"]


def test_a_deltas_out_edges_are_rebuilt_if_the_bases_are_cut_anew(tmp_path):
    edges = np.random.default_rng(0).integers(0, 900, (40_000, 2))
    graph = flows.import_graph(edges, tmp_path / "g.zarr", device="cpu")
    flows.update(graph, delete=edges[::2], device="cpu", **NEVER)
    found, origins = [], set()
    for memory in "1MiB", "1GiB":
        shutil.rmtree(graph.path / "snapshots/0/out", ignore_errors=True)
        found.append(by_vertex(flows.bfs(graph, source=0, device="cpu", memory=memory)))
        origins.add(zarr.open_group(graph.path / "snapshots/1/out").attrs["origin"])
    assert (found[0], len(origins)) == (found[1], 2)


def test_a_flag_that_is_given_twice_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["update", "g.zarr", "--insert", "a.csv", "--insert", "b.csv"])
    assert "--insert was given twice" in capsys.readouterr().err


BY_NAME = {"source_column": "src", "target_column": "dst"}


@pytest.mark.parametrize(
    ("first", "options", "batch", "added"),
    [
        ("ts,src,dst\n9,1,2", BY_NAME, "ts,Src,Dst\n9,3,4", (3, 4)),
        ("ts,src,dst\n9,1,2", BY_NAME, "3,4", (3, 4)),
        ("ts,src,dst\n9,1,2", BY_NAME, "ts,src,dest\n9,3,4", "imported from 'src', 'dst'"),
        ("ts,src,dst\n9,1,2", BY_NAME, "9,3,4", "imported from 'src', 'dst'"),
        ("a,b,km\n1,2,5", {"weight": "km"}, "3,4,0.5", (3, 4, 0.5)),
        ("km,a,b\n5,1,2", {"weight": "km"}, "source,target,weight\n3,4,2", (3, 4, 2)),
        ("a,b,km\n1,2,5", {"weight": "km"}, "3,4", "import took from 'km'"),
        ("from,to\ngo,to", {}, "from,to\nbe,or", ("be", "or")),
        ("from,to\nann,bob", {}, "dan,eve", "--header or --no-header"),
        ("from,to\nann,bob", {}, "dan,ann", ("dan", "ann")),
        ("1,2", {}, "007,5", "such as '007'"),
        ("a,b\n1,2", {}, "a,b\n", None),
        ("from,to\nx,y", {}, "from,to\nz\n", "has 1 field"),
        ("1,2", {}, "# a quiet day\n", None),
    ],
)
def test_a_batchs_columns_are_imports_or_are_asked_for(first, options, batch, added, tmp_path):
    (tmp_path / "first.csv").write_text(first)
    (tmp_path / "batch.csv").write_text(batch)
    graph = flows.import_graph(tmp_path / "first.csv", device="cpu", **options)

    def edges():
        return {tuple(row.values()) for row in graph.to_arrow().to_pylist()}

    before, refused = edges(), isinstance(added, str)
    with pytest.raises(InputError, match=added) if refused else nullcontext():
        flows.update(graph, insert=tmp_path / "batch.csv", device="cpu", **NEVER)
    assert edges() - before == (set() if refused or not added else {added})


def test_pairs_delete_weighted_edges_and_one_line_declares_a_vertex(tmp_path):
    graph = flows.import_graph([[5, "a", "b"], [6, "b", "c"]], weight=0, device="cpu")
    (tmp_path / "new.txt").write_text("zed\n")
    flows.update(graph, delete=[["a", "b"]], vertices=tmp_path / "new.txt", device="cpu")
    assert (graph.edges, graph.ids().tolist()) == (1, ["a", "b", "c", "zed"])
