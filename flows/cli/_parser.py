"""The commands and their flags. Only the flags given are passed, so defaults live in Python."""

import argparse
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import NoReturn, get_type_hints

from .._options import Flag, Options, switch

_DTYPES = ("float32", "float64")
_EDGES = {
    "undirected": switch("each edge also runs the other way"),
    "duplicates": Flag("repeated edges (default: merge)", choices=("merge", "keep")),
    "source_column": Flag("default: the first column", metavar="COL"),
    "target_column": Flag("default: the second column", metavar="COL"),
}


@dataclass(frozen=True)
class Command:
    help: str
    flags: dict[str, Flag] = field(default_factory=dict)
    reads: bool = True
    writes: bool = True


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
            "dtype": Flag("default: float64", choices=_DTYPES),
            **_EDGES,
        },
    ),
    "sort": Command(
        "a stable sort of numbers, or of a table of them",
        {
            "by": Flag("the key columns, most significant first", metavar="A,B"),
            "descending": switch("largest first"),
            "argsort": switch("write the permutation instead of the rows"),
        },
    ),
    "import-graph": Command("store an edge list as a graph", _EDGES),
    "import-matrix": Command("store an array, or a table's numeric columns, as a matrix"),
    "export": Command("write any input in another format"),
    "info": Command("describe a store or a file", writes=False),
    "demo": Command("run and check all three flows on made-up data", reads=False, writes=False),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"outcore: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="outcore",
        description="Covariance, PageRank and sorting on data larger than the GPU, or than RAM.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"outcore {version('outcore')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    hints = get_type_hints(Options, include_extras=True)
    common = {name: hint.__metadata__[0] for name, hint in hints.items() if name != "progress"}
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.help,
            description=command.help[0].upper() + command.help[1:] + ".",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if command.reads:
            own.add_argument("data", metavar="IN", help="Zarr, .npy, Parquet or delimited text")
        shared = own.add_argument_group("options of every command")
        if command.writes:
            formats = ".zarr, .parquet, .csv, .npy, or DIR/ for Parquet parts"
            own.add_argument("-o", "--out", metavar="OUT", help=formats, required=name == "export")
            shared.add_argument("--plan", action="store_true", help="show the plan, and stop")
        for group, flags in ((own, command.flags), (shared, common)):
            for option, flag in flags.items():
                group.add_argument("--" + option.replace("_", "-"), **flag.keywords)
        shared.add_argument("--json", action="store_true", help="print one JSON object")
    return parser
