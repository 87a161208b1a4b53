"""NetworkX's back end "outcore". NetworkX finds each function here by its name.

A function gives NetworkX's answer, or raises `NotImplementedError` for arguments where it cannot.
It takes the options of every flow, such as `memory`, as further keywords. This folder uses `graphs`
and all below it, and is imported only by NetworkX.
"""

from ._centrality import (
    betweenness_centrality,
    degree_centrality,
    eigenvector_centrality,
    harmonic_centrality,
    hits,
    in_degree_centrality,
    out_degree_centrality,
    pagerank,
)
from ._components import (
    connected_components,
    is_connected,
    is_strongly_connected,
    is_weakly_connected,
    node_connected_component,
    number_connected_components,
    number_strongly_connected_components,
    number_weakly_connected_components,
    strongly_connected_components,
    weakly_connected_components,
)
from ._groups import (
    average_clustering,
    clustering,
    core_number,
    greedy_color,
    leiden_communities,
    maximal_independent_set,
    triangles,
)
from ._paths import (
    ancestors,
    descendants,
    ego_graph,
    has_path,
    single_source_bellman_ford_path_length,
    single_source_dijkstra_path_length,
    single_source_shortest_path_length,
    single_target_shortest_path_length,
)
from ._views import convert_from_nx, convert_to_nx

__all__ = [
    "ancestors",
    "average_clustering",
    "betweenness_centrality",
    "clustering",
    "connected_components",
    "convert_from_nx",
    "convert_to_nx",
    "core_number",
    "degree_centrality",
    "descendants",
    "ego_graph",
    "eigenvector_centrality",
    "greedy_color",
    "harmonic_centrality",
    "has_path",
    "hits",
    "in_degree_centrality",
    "is_connected",
    "is_strongly_connected",
    "is_weakly_connected",
    "leiden_communities",
    "maximal_independent_set",
    "node_connected_component",
    "number_connected_components",
    "number_strongly_connected_components",
    "number_weakly_connected_components",
    "out_degree_centrality",
    "pagerank",
    "single_source_bellman_ford_path_length",
    "single_source_dijkstra_path_length",
    "single_source_shortest_path_length",
    "single_target_shortest_path_length",
    "strongly_connected_components",
    "triangles",
    "weakly_connected_components",
]
