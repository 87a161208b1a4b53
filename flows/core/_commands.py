"""The commands and their own flags, for the command line and for the steps of a batch flow."""

import argparse
from dataclasses import dataclass, field
from typing import Any, get_type_hints

from ..graphs._options import GraphOptions
from ._options import Flag, Options, switch

_DTYPES = ("float32", "float64")
_OF_OUTPUTS = {"overwrite", "durable"}
_SOURCE = {"source": Flag("the vertex to start from", metavar="ID", required=True)}


@dataclass(frozen=True)
class Command:
    help: str
    flags: dict[str, Flag] = field(default_factory=dict)
    reads: bool = True
    writes: bool = True
    graph: bool = False  # whether it takes the options of import-graph
    in_place: bool = False
    stores_only: bool = False  # whether it reads no other file
    batch: bool = False  # whether it takes a flow's file, and no input of its own

    @property
    def of_edges(self) -> dict[str, Flag]:
        return {k: v for k, v in _flags_of(GraphOptions).items() if self.graph and k not in COMMON}

    @property
    def common(self) -> dict[str, Flag]:
        """Only those that mean something to it."""
        if self.batch or self.stores_only or not self.reads:
            return {name: flag for name, flag in COMMON.items() if name in WHERE}
        if self.in_place:
            return {k: v for k, v in COMMON.items() if k not in {"snapshot", *_OF_OUTPUTS}}
        return {k: v for k, v in COMMON.items() if self.writes or k not in {"reader", *_OF_OUTPUTS}}


def _flags_of(options: type) -> dict[str, Flag]:
    hints = get_type_hints(options, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items() if name != "progress"}


COMMON = _flags_of(Options)
WHERE = "device", "cluster", "workers", "memory", "gpu_memory", "scratch"


class _StoreOnce(argparse.Action):
    """A second `--insert FILE` must not quietly take the place of the first."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest, values) != values:
            parser.error(f"{option_string} was given twice")
        setattr(namespace, self.dest, values)


COMMANDS = {
    "cov": Command(
        "the covariance or correlation matrix of the columns",
        {
            "corr": switch("correlations instead"),
            "ddof": Flag("divide by the rows less this (default: 1)", metavar="N", type=int),
            "variables": Flag("default: columns", choices=("columns", "rows")),
            "columns": Flag("use only these", metavar="A,B"),
            "by": Flag("a matrix for each class in this column, or file", metavar="COL"),
            "pooled": switch("with --by, the one matrix of the spread within classes"),
            "missing": Flag("default: propagate", choices=("propagate", "drop", "pairwise")),
            "threshold": Flag("write the pairs this strong as edges", metavar="T", type=float),
            "top": Flag("write each column's strongest others as edges", metavar="K", type=int),
            "sign": Flag("of the edges (default: both)", choices=("both", "positive", "negative")),
            "start": Flag("add the rows to this earlier result's", metavar="RESULT"),
            "allow_repeats": switch("with --start, add rows that it has counted already"),
            "dtype": Flag("default: float32 for float32 input, else float64", choices=_DTYPES),
            "tensor_cores": Flag(
                "for float32 (default: yes)", action=argparse.BooleanOptionalAction
            ),
        },
    ),
    "pagerank": Command(
        "the PageRank of each vertex of a graph or an edge list",
        {
            "damping": Flag("default: 0.85", metavar="D", type=float),
            "tol": Flag("stop at this L1 change (default: 1e-8; 1e-6 in float32)", type=float),
            "iterations": Flag("run exactly this many", metavar="N", type=int),
            "max_iterations": Flag("stop here, converged or not", metavar="N", type=int),
            "personalize": Flag(
                "restart at this vertex; repeat it for more", metavar="ID", action="append"
            ),
            "restart_sets": Flag(
                "a column for this set; repeat it for more", metavar="ID,ID", action="append"
            ),
            "start": Flag("begin from these earlier ranks", metavar="RESULT"),
            "weighted": Flag(
                "use the graph's weights (default: if it has any)",
                action=argparse.BooleanOptionalAction,
            ),
            "dtype": Flag("default: float64", choices=_DTYPES),
        },
        graph=True,
    ),
    "components": Command("each vertex's weakly connected component", graph=True),
    "bfs": Command("the fewest edges from one vertex to each other", _SOURCE, graph=True),
    "sssp": Command("the least total weight from one vertex to each other", _SOURCE, graph=True),
    "diameter": Command(
        "each vertex's effective radius, and the graph's effective diameter",
        {
            "seed": Flag("default: 0", metavar="N", type=int),
            "registers": Flag("for each vertex (default: 256 or more)", metavar="N", type=int),
        },
        graph=True,
    ),
    "degrees": Command(
        "each vertex's edges in and out",
        {"distribution": switch("count the vertices of each degree instead")},
        graph=True,
    ),
    "color": Command(
        "a color for each vertex, so that neighbours differ",
        {
            "method": Flag("default: greedy", choices=("greedy", "luby", "minmax", "hash")),
            "distance": Flag("2: so do neighbours' neighbours", metavar="1|2", type=int),
            "columns_of_matrix": switch("color the columns of (row, column) entries instead"),
            "recolor": Flag("more sweeps, which may save colors", metavar="N", type=int),
            "seed": Flag("default: 0", metavar="N", type=int),
        },
        graph=True,
    ),
    "sort": Command(
        "a stable sort of an array or a table",
        {
            "by": Flag("the key columns, most significant first", metavar="A,B:desc"),
            "descending": switch("largest first"),
            "argsort": switch("write the permutation instead of the rows"),
            "unique": switch("write each key once, with its count"),
            "compress": switch("store a .zarr output's integers and times compressed"),
        },
    ),
    "import-graph": Command("store an edge list as a graph", graph=True),
    "update": Command(
        "delete and insert edges in a graph store, as a new snapshot",
        {
            "insert": Flag("an edge list", metavar="FILE", action=_StoreOnce),
            "delete": Flag("an edge list, which goes first", metavar="FILE", action=_StoreOnce),
            "compact_at": Flag("this share of changes (default: 0.1)", metavar="S", type=float),
        },
        graph=True,
        in_place=True,
    ),
    "compact": Command(
        "fold a graph store's deltas into a new base",
        {"keep": Flag("then remove all but the newest N snapshots", metavar="N", type=int)},
        in_place=True,
        stores_only=True,
    ),
    "import-matrix": Command("store an array, or a table's numeric columns, as a matrix"),
    "export": Command("write any input in another format"),
    "run": Command(
        "run the steps of a batch flow that are out of date",
        {
            "date": Flag("for {date} in its paths (default: today)", metavar="YYYY-MM-DD"),
            "dry_run": switch("check the file, and say which steps would run"),
        },
        writes=False,
        batch=True,
    ),
    "serve": Command("run a batch flow on its schedule, under Prefect", writes=False, batch=True),
    "info": Command("describe a store or a file", writes=False),
    "verify": Command(
        "check every chunk of a store against its checksum", writes=False, stores_only=True
    ),
    "demo": Command("run and check all three flows on made-up data", reads=False, writes=False),
}
