from collections import Counter

import numpy as np
import pandas as pd
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import by_vertex, within

ROWS = 10_000  # more than the budget below matches in one pass


def day(seed, text, weighted):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(0, 90, (ROWS, 2)), columns=["source", "target"])
    frame = frame.map("v{}".format) if text else frame
    return frame.assign(weight=random.integers(1, 4, len(frame)) / 10) if weighted else frame


def copies(frame, undirected):
    rows = frame.itertuples(index=False)
    return Counter((*(sorted(row[:2]) if undirected else row[:2]), *row[2:]) for row in rows)


@pytest.mark.parametrize(
    ("text", "weighted", "undirected"), [(0, 0, 0), (0, 1, 1), (1, 1, 0), (1, 0, 1)]
)
def test_a_rolling_window(text, weighted, undirected, one, tmp_path):
    days = [day(seed, text, weighted) for seed in range(4)]
    rules = {
        "undirected": undirected,
        "duplicates": "keep",
        "weight": "weight" if weighted else None,
    }
    graph = flows.import_graph(pd.concat(days[:2]), tmp_path / "g.zarr", **rules, **one)
    for old, new in ((0, 2), (1, 3)):
        options = within("2MiB", one) | {"compact_at": float("inf")}
        facts = flows.update(graph, insert=days[new], retract=days[old], **options).report.facts
        assert [facts[key] for key in ("inserted", "deleted", "absent")] == [ROWS, ROWS, 0]
    window = pd.concat(days[2:])
    assert copies(graph.to_pandas(), undirected) == copies(window, undirected)
    backwards = [flows.pagerank(graph, reverse=True, **one)]  # by the out-edges
    backwards.append(flows.pagerank(window, reverse=True, **rules, **one))
    assert by_vertex(backwards[0]) == pytest.approx(by_vertex(backwards[1]))


def test_rows_with_no_copy_left_are_absent(one, tmp_path):
    graph = flows.import_graph([(1, 2, 0.5), (1, 2, 2.0), (2, 3, 1.0)], weight=2, **one)
    rows = [(1, 2, 2.0), (1, 2, 2.0), (2, 3, 7.0), (9, 1, 1.0)]
    report = flows.update(graph, retract=rows, **one).report
    facts = report.facts
    assert any("3 of 4 rows retracted nothing" in notice for notice in report.notices)
    assert (facts["deleted"], facts["absent"], facts["vertices"]) == (1, 3, 3)
    assert sorted(graph.to_pandas().values.tolist()) == [[1, 2, 0.5], [2, 3, 1]]
    with pytest.raises(InputError, match="no weights"):
        flows.update(graph, retract=[(1, 2)], **one)
    with pytest.raises(InputError, match="--duplicates keep"):
        flows.update(flows.import_graph([(1, 2)], **one), retract=[(1, 2)], **one)


def test_more_copies_of_one_edge_than_the_budget_has_rows(one):
    edges = np.repeat([(1, 2), (2, 3)], [30_000, 5], axis=0)
    graph = flows.import_graph(edges, duplicates="keep", **one)
    flows.update(graph, retract=edges[2:-1], **within("2MiB", one))
    assert copies(graph.to_pandas(), False) == {(1, 2): 2, (2, 3): 1}


def test_a_batch_flow_retracts_each_file_once(one, tmp_path):
    days = [day(seed, False, False) for seed in range(3)]
    for folder, numbers in {"base": [0], "new": [1, 2], "old": [0, 1]}.items():
        (tmp_path / folder).mkdir()
        for number in numbers:
            days[number].to_csv(tmp_path / folder / f"{number}.csv", index=False)
    (path := tmp_path / "window.toml").write_text("""
[steps]
graph = {run = "import-graph", input = "base", out = "g.zarr", duplicates = "keep"}
roll = {run = "update", input = "g.zarr", insert = "new/*.csv", retract = "old/*.csv"}
""")
    for force in (None, None, "graph"):
        assert flows.run(path, force=force, **one).ok
        assert copies(flows.open(tmp_path / "g.zarr").to_pandas(), 0) == copies(days[2], 0)
    days[1].to_csv(tmp_path / "old" / "again.csv", index=False)
    assert "allow-repeats" in flows.run(path, **one).errors["roll"]


def test_weights_are_compared_in_the_precision_of_the_graph(one):
    edges = pd.DataFrame({"source": [1, 1], "target": [2, 2], "weight": [0.1, 0.7]})
    graph = flows.import_graph(edges.astype({"weight": "float32"}), weight="weight", **one)
    flows.update(graph, retract=edges[:1], **one)
    assert graph.to_pandas()["weight"].tolist() == [np.float32(0.7)]
