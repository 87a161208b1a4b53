"""A changing graph as a plain list of edges, and every algorithm on it in NetworkX."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

import networkx as nx
import numpy as np
import pytest

from outcore import flows
from tests.flows.graphs.colorings import expected as greedy_colors
from tests.support import by_vertex


@dataclass
class Model:
    undirected: bool
    merge: bool
    edges: list = field(default_factory=list)  # (source, target), and perhaps a weight
    vertices: set = field(default_factory=set)

    def key(self, edge):
        return tuple(sorted(edge[:2]) if self.undirected else edge[:2])

    def update(self, insert=(), delete=()):
        """Returns the counts that the report should have."""
        doomed, before = set(map(self.key, delete)), (len(self.edges), len(self.vertices))
        hits = doomed & set(map(self.key, self.edges))
        self.edges = [edge for edge in self.edges if self.key(edge) not in doomed]
        left = len(self.edges)
        self.edges += [(*self.key(edge), *edge[2:]) for edge in insert]
        self.edges = list(dict.fromkeys(self.edges)) if self.merge else self.edges
        self.vertices = self.vertices | {end for edge in insert for end in edge[:2]}
        return {
            "deleted": before[0] - left,
            "absent": len(delete) - len(hits),
            "inserted": len(self.edges) - left,
            "repeated": len(insert) - len(self.edges) + left,
            "new_vertices": len(self.vertices) - before[1],
            "edges": len(self.edges),
        }

    def networkx(self):
        graph = nx.MultiDiGraph()
        graph.add_nodes_from(self.vertices)
        for source, target, *weight in self.edges:
            for ends in {
                (source, target),
                (target, source) if self.undirected else (source, target),
            }:
                graph.add_edge(*ends, weight=weight[0] if weight else 1)
        return graph

    def check_edges(self, graph):
        found = Counter(
            row
            for batch in graph.batches(1 << 16)
            for row in zip(*batch.to_pydict().values(), strict=True)
        )
        assert found == Counter(self.edges)
        assert (graph.vertices, graph.edges) == (len(self.vertices), len(self.edges))


@lru_cache(maxsize=4)
def ranks_in(reference, restart=None):
    odds = None if restart is None else {restart: 1}
    return nx.pagerank(reference, personalization=odds, tol=1e-14, max_iter=1000)


def labels_of(reference):
    labels = {}
    for part in nx.weakly_connected_components(reference):
        labels |= dict.fromkeys(part, min(part))
    return labels


def check_pagerank(graph, reference, options):
    ranks = ranks_in(reference)
    assert by_vertex(flows.pagerank(graph, **options)) == pytest.approx(ranks, abs=1e-7)


def check_components(graph, reference, options):
    assert by_vertex(flows.components(graph, **options)) == labels_of(reference)


def check_paths(graph, reference, options):
    source, none = max(reference, key=reference.out_degree), dict.fromkeys(reference)
    hops = nx.single_source_shortest_path_length(reference, source)
    assert by_vertex(flows.bfs(graph, source=source, **options)) == none | hops
    lengths = nx.single_source_dijkstra_path_length(reference, source)
    assert by_vertex(flows.sssp(graph, source=source, **options)) == none | lengths


def check_degrees(graph, reference, options):
    result = flows.degrees(graph, **options)
    assert by_vertex(result, 1) == dict(reference.in_degree)
    assert by_vertex(result, 2) == dict(reference.out_degree)


def check_colors(graph, reference, options):
    colors = flows.color(graph, **options)
    assert by_vertex(colors) == greedy_colors(reference)
    assert flows.check_coloring(graph, colors, **options) == 0


def check_reversed_gimv(graph, reference, options):
    step = {"combine2": "plus", "combine_all": "min", "iterations": 1, "reverse": True}
    lightest = {
        v: min((w for *_, w in reference.out_edges(v, "weight")), default=np.inf) for v in reference
    }
    assert by_vertex(flows.gimv(graph, **step, **options)) == lightest


def check_diameter(graph, reference, options):
    pairs = flows.diameter(graph, registers=256, **options).facts["pairs"]
    assert pairs[-1] == pytest.approx(_pairs(reference), rel=0.2)


def _pairs(reference):
    parts = nx.condensation(nx.DiGraph(reference))
    size = {part: len(members) for part, members in parts.nodes("members")}
    return sum(size[p] * (size[p] + sum(size[q] for q in nx.descendants(parts, p))) for p in parts)


CHECKS = [value for name, value in list(globals().items()) if name.startswith("check_")]
