"""The commands and their flags. Only the flags given are passed, so defaults live in Python."""

import argparse
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, NoReturn, get_type_hints

from .._options import Flag, Options, switch
from ..graphs._options import GraphOptions

_DTYPES = ("float32", "float64")
_NOT_IN_PLACE = {"snapshot", "overwrite", "durable", "raw_text"}
_SOURCE = {"source": Flag("the vertex to start from", metavar="ID", required=True)}


@dataclass(frozen=True)
class Command:
    help: str
    flags: dict[str, Flag] = field(default_factory=dict)
    reads: bool = True
    writes: bool = True
    graph: bool = False  # whether it takes the options of import-graph
    in_place: bool = False


class _Once(argparse.Action):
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
            "max_iterations": Flag("default: 1000", metavar="N", type=int),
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
            "insert": Flag("an edge list", metavar="FILE", action=_Once),
            "delete": Flag("an edge list, which goes first", metavar="FILE", action=_Once),
            "compact_at": Flag("this share of changes (default: 0.1)", metavar="S", type=float),
        },
        graph=True,
        in_place=True,
    ),
    "compact": Command(
        "fold a graph store's deltas into a new base",
        {"keep": Flag("then remove all but the newest N snapshots", metavar="N", type=int)},
        in_place=True,
    ),
    "import-matrix": Command("store an array, or a table's numeric columns, as a matrix"),
    "export": Command("write any input in another format"),
    "info": Command("describe a store or a file", writes=False),
    "verify": Command("check every chunk of a store against its checksum", writes=False),
    "demo": Command("run and check all three flows on made-up data", reads=False, writes=False),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if re.match(r"unrecognized arguments: [^-]", message):
            message = f"{message[:100]}. There is one IN: put a glob in quotes"
        self.exit(2, f"outcore: {message}. See `{self.prog} --help`.\n")


def _flags_of(options: type) -> dict[str, Flag]:
    hints = get_type_hints(options, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items() if name != "progress"}


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="outcore",
        description="Covariance, graph mining and sorting on data larger than the GPU or RAM.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"outcore {version('outcore')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    common = _flags_of(Options)
    of_edges = {name: flag for name, flag in _flags_of(GraphOptions).items() if name not in common}
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.help,
            description=command.help[0].upper() + command.help[1:] + ".",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if command.reads:
            taken = "a graph store" if command.in_place else "a store, a file, a folder or a glob"
            own.add_argument("data", metavar="IN", help=taken)
        groups: list[tuple[Any, dict[str, Flag]]] = [(own, command.flags)]
        if command.graph:
            groups.append((own.add_argument_group("options of an edge list"), of_edges))
        shared = own.add_argument_group("options of every command")
        if command.writes and not command.in_place:
            formats = ".zarr, .parquet, .csv, .npy, or DIR/ for Parquet parts"
            own.add_argument("-o", "--out", metavar="OUT", help=formats, required=name == "export")
        if command.writes:
            shared.add_argument("--plan", action="store_true", help="show the plan, and stop")
        for group, flags in (*groups, (shared, common)):
            for option, flag in flags.items():
                if not (command.in_place and option in _NOT_IN_PLACE):
                    group.add_argument("--" + option.replace("_", "-"), **flag.keywords)
        shared.add_argument("--json", action="store_true", help="print one JSON object")
    return parser
