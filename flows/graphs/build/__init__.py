"""Operations that turn an edge list into a graph store.

It uses `engine`, `ids`, `sorting`, `io` and `core`.
"""

from ._census import number_by_counts
from ._degrees import Degrees, count_degrees
from ._edge_columns import edges_of, vertex_file
from ._edges import Edges
from ._ends import pairs_among, side_of
from ._flow import finish_base, import_edges
from ._header import header_in_doubt
from ._kernels import build_kernels
from ._keys import NO_EDGE
from ._listings import as_spelled, keyed_by_index, listed_ids, open_listing
from ._mirrors import without_mirrors
from ._partitions import measure_partition, write_adjacency
from ._pieces import weights_of
from ._remarks import says_undirected
from ._stored import records_of
from ._weights import survey_weights

__all__ = [
    "NO_EDGE",
    "Degrees",
    "Edges",
    "as_spelled",
    "build_kernels",
    "count_degrees",
    "edges_of",
    "finish_base",
    "header_in_doubt",
    "import_edges",
    "keyed_by_index",
    "listed_ids",
    "measure_partition",
    "number_by_counts",
    "open_listing",
    "pairs_among",
    "records_of",
    "says_undirected",
    "side_of",
    "survey_weights",
    "vertex_file",
    "weights_of",
    "without_mirrors",
    "write_adjacency",
]
