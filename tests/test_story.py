"""The README's batch flow, by the command: killed once, and run again."""

import json
import re
import subprocess
import time
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest

from tests.support import COMMAND, outcore

README = Path(__file__).parents[1] / "README.md"


def test_a_wide_table_becomes_a_ranked_network(device, tmp_path):
    rng, columns = np.random.default_rng(0), 1200
    loads = rng.choice([-1, 1], columns) * rng.uniform(0.3, 1.3, columns)
    values = rng.standard_normal((200, columns))
    values += loads * rng.standard_normal((200, 20))[:, np.arange(columns) % 20]
    names = [f"gene {number}" for number in range(columns)]
    pd.DataFrame(values, columns=names).to_parquet(tmp_path / "wide.parquet")
    (flow := tmp_path / "network.toml").write_text(
        re.findall(r"```toml\n(.*?)```", README.read_text("utf-8"), re.S)[0]
    )

    words = [
        "run",
        flow,
        "--json",
        "--device",
        device,
        "--memory",
        "64MiB",
        "--gpu-memory",
        "64MiB",
    ]
    with subprocess.Popen([*COMMAND, *words]) as first:
        while not any(tmp_path.glob("*.partial/*/state/record/unit*[0-9]")):
            assert first.poll() is None
            time.sleep(0.002)
        first.kill()
    second = json.loads((again := outcore(*words)).stdout)
    assert "edges: resumed, and ran in" in again.stderr
    assert second["ok"] and second["reports"]["edges"][0]["units_resumed"]
    assert second["reports"]["edges"][0]["device"] == device

    strong = np.abs(np.corrcoef(values.T) - np.eye(columns)) >= 0.5
    graph = networkx.relabel_nodes(networkx.from_numpy_array(strong), dict(enumerate(names)))
    groups, colors, hubs = (
        pd.read_csv(tmp_path / f"{name}.csv", index_col=0).iloc[:, 0]
        for name in ("groups", "colors", "hubs")
    )
    parts = {label: set(names) for label, names in groups.groupby(groups).groups.items()}
    assert all(label == min(part) for label, part in parts.items())
    assert all(networkx.is_connected(graph.subgraph(part)) for part in parts.values())
    louvain = networkx.community.louvain_communities(graph, seed=0)
    found, peer = (networkx.community.modularity(graph, each) for each in (parts.values(), louvain))
    assert found > 0.99 * peer
    assert all(colors[a] != colors[b] for a, b in graph.edges)
    assert hubs.to_dict() == pytest.approx(networkx.pagerank(graph, tol=1e-12, max_iter=999), 1e-5)
    assert hubs.is_monotonic_decreasing
