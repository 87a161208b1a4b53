"""The four methods as they are published, one round or one vertex at a time, on NetworkX graphs."""

from itertools import count

import networkx as nx


def scramble(bits):
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ bits >> shift) * factor % 2**32
    return bits


def ties(ids, seed):
    return {id: scramble((scramble(place) + seed) % 2**32) for place, id in enumerate(sorted(ids))}


def simple(graph):
    edges, graph = graph.edges(), nx.empty_graph(graph)
    graph.add_edges_from(edges)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def greedy(conflicts, tie, degree):
    order = sorted(conflicts, key=lambda vertex: (-degree[vertex], tie[vertex]))
    return nx.greedy_color(conflicts, lambda *_: order)


def _extremes(conflicts, left, tie, sign=1):
    """The vertices that come before all of their neighbors that are left."""
    chosen, earlier = set(), set()
    for vertex in sorted(left, key=lambda v: sign * tie[v]):  # no two ties are equal
        if earlier.isdisjoint(conflicts[vertex]):
            chosen.add(vertex)
        earlier.add(vertex)
    return chosen


def luby(conflicts, tie, _):
    colors = {}
    for color in count():
        if not (candidates := set(conflicts) - colors.keys()):
            return colors
        while chosen := _extremes(conflicts, candidates, tie):
            colors |= dict.fromkeys(chosen, color)
            candidates -= chosen.union(*(conflicts[v] for v in chosen))


def minmax(conflicts, tie, _):
    colors = {}
    for round in count():
        if not (left := set(conflicts) - colors.keys()):
            return colors
        colors |= dict.fromkeys(_extremes(conflicts, left, tie, -1), 2 * round + 1)
        colors |= dict.fromkeys(_extremes(conflicts, left, tie), 2 * round)


def hashed(conflicts, tie, _):
    colors = {}
    while left := set(conflicts) - colors.keys():
        for vertex in _extremes(conflicts, left, tie):
            near = [colors[u] for u in conflicts[vertex] if u in colors]
            free = set(range(32)) - {color % 32 for color in near}
            colors[vertex] = min(free) if free else max(near) + 1
    return colors


METHODS = {"greedy": greedy, "luby": luby, "minmax": minmax, "hash": hashed}


def expected(graph, method="greedy", seed=0, distance=1):
    graph = simple(graph)
    conflicts = graph if distance == 1 else nx.power(graph, 2)
    return METHODS[method](conflicts, ties(graph, seed), graph.degree)
