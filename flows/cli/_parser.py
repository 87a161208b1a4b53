"""Parsing the command line. Only the flags given are passed, so defaults live in Python."""

import argparse
import re
from typing import Any, NoReturn

from ..spec import commands


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # `--na-values -1,-9` and `--threshold -1e-3` have values, and not unknown options.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        if re.match(r"unrecognized arguments: [^-]", message):
            message = f"{message[:100]}. There is one IN: put a glob in quotes"
        self.exit(2, f"outcore: {message}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version  # a quarter of the time of `--help`

        print(f"outcore {version('outcore')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="outcore",
        description="Covariance, graph mining and sorting on data larger than the GPU or RAM.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the version, and stop",
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, spec in commands().items():
        own = subparsers.add_parser(
            name,
            help=spec.summary,
            description=spec.summary[0].upper() + spec.summary[1:] + ".",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if spec.reads == "flow file":
            own.add_argument("path", metavar="FLOW.toml", help="the flow's file")
        elif spec.reads != "nothing":
            taken = "a graph store" if spec.in_place else "a store, a file, a folder or a glob"
            own.add_argument("data", metavar="IN", help=taken)
        of_edges = own.add_argument_group("options of an edge list")
        shared = own.add_argument_group("common options")
        if spec.has_output:
            formats = ".zarr, .parquet, .csv, .jsonl, .arrow, .npy, or DIR/ for Parquet parts"
            own.add_argument("-o", "--out", metavar="OUT", help=formats, required=spec.needs_output)
        if spec.writes:
            shared.add_argument("--plan", action="store_true", help="show the plan, and stop")
        for group, options in (own, spec.own), (of_edges, spec.of_edges), (shared, spec.common):
            for option in options.values():
                if option.help:
                    group.add_argument(f"--{option.key}", **option.flag())
        shared.add_argument("--json", action="store_true", help="print one JSON object")
    return parser
