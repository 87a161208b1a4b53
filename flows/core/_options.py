"""The options that every flow takes, declared once for both Python and the command line."""

import os
from argparse import BooleanOptionalAction
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

PathLike = str | os.PathLike[str]


class Flag:
    """How an option looks on the command line: the keywords of `argparse`'s `add_argument`."""

    def __init__(self, help: str, **keywords: Any) -> None:
        self.keywords = {"help": help, **keywords}


def switch(help: str) -> Flag:
    return Flag(help, action="store_true")


class Options(TypedDict, total=False):
    """Keywords for any flow. `docs/reference.md` describes them."""

    overwrite: Annotated[bool, switch("replace OUT if it is a file or a Zarr store")]
    durable: Annotated[bool, switch("flush a new store to the disk before it appears")]
    device: Annotated[
        Literal["auto", "gpu", "cpu"],
        Flag("default: the GPU if every worker has one", choices=("auto", "gpu", "cpu")),
    ]
    cluster: Annotated[str | None, Flag("a Dask scheduler to use", metavar="ADDRESS")]
    workers: Annotated[int | None, Flag("default: one for each GPU, or one", metavar="N", type=int)]
    memory: Annotated[
        int | str | None, Flag("each worker's RAM budget, such as 8GiB", metavar="SIZE")
    ]
    gpu_memory: Annotated[int | str | None, Flag("each worker's GPU budget", metavar="SIZE")]
    scratch: Annotated[
        PathLike | None, Flag("a folder for temporary data (default: beside OUT)", metavar="DIR")
    ]
    encoding: Annotated[str, Flag("of text input (default: utf-8)", metavar="NAME")]
    header: Annotated[
        bool | None, Flag("whether text starts with column names", action=BooleanOptionalAction)
    ]
    delimiter: Annotated[str | None, Flag("of text: a mark, `tab` or `space`", metavar="MARK")]
    decimal: Annotated[Literal[".", ","] | None, Flag("the decimal mark of text", metavar="MARK")]
    skip_rows: Annotated[int | None, Flag("lines of text to pass over", metavar="N", type=int)]
    quotes: Annotated[
        bool, Flag('whether " encloses fields of text (default: yes)', action=BooleanOptionalAction)
    ]
    skip_footer: Annotated[
        int | None, Flag("lines at the end of text to pass over", metavar="N", type=int)
    ]
    comments: Annotated[
        bool | None,
        Flag("whether a line that starts with # or %% is a comment", action=BooleanOptionalAction),
    ]
    types: Annotated[
        Mapping[Any, Any] | Sequence[str] | str | None,
        Flag("a column's type; repeat it for more", metavar="COL=TYPE", action="append"),
    ]
    na_values: Annotated[
        Iterable[Any] | str | float | None,
        Flag("the values that stand for a missing one", metavar="A,B"),
    ]
    reader: Annotated[
        Literal["arrow", "cudf"],
        Flag("what parses text and Parquet (default: arrow)", choices=("arrow", "cudf")),
    ]
    snapshot: Annotated[
        int | None, Flag("of a graph store (default: the newest)", metavar="N", type=int)
    ]
    raw_text: Annotated[bool, switch("neither escape formulas in CSV nor undo that in text")]
    progress: bool | Callable[[Any], None] | None
