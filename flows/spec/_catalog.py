"""Every command's `FlowSpec`, without importing a flow.

Importing one takes seconds, and `outcore --help` must not. So the head of each function that has
`@flow("summary")` is taken from its source, and run alone. Such a head may use only the names of
this folder's door, of `typing` and of `collections.abc`, and `datetime`.
"""

import collections.abc
import datetime
import os
import re
import typing
from functools import cache
from pathlib import Path

from . import _kinds, _options
from ._spec import FlowSpec, flow, spec_of

# From the decorator to the bracket before the result's annotation, as ruff lays them out.
_HEAD = re.compile(r'^@flow\(\s*".*?^def (\w+)\(.*?\)(?= -> )', re.MULTILINE | re.DOTALL)
_ORDER = (  # in `--help`. Any others follow
    "cov pca transform solve classify "
    "pagerank components communities centrality triangles cores bfs sssp diameter degrees "
    "color sort import-graph subgraph update compact "
    "import-matrix export run serve info verify demo"
)


@cache
def commands() -> dict[str, FlowSpec]:
    """By name. These specs lack only their `result`."""
    names = vars(typing) | vars(collections.abc) | vars(_kinds) | vars(_options)
    names |= {"datetime": datetime, "flow": flow}
    found = {}
    for file in _modules_in(Path(__file__).parents[1]):
        source = file.read_text("utf-8")
        for head in _HEAD.finditer(source) if "\n@flow(" in source else ():
            blank_lines = "\n" * source.count("\n", 0, head.start())  # for a traceback
            exec(compile(f"{blank_lines}{head[0]}: ...", file, "exec"), names)
            spec = spec_of(names.pop(head[1]))
            found[spec.name] = spec
    return {name: found[name] for name in _ORDER.split()} | found


def _modules_in(folder: Path) -> list[Path]:
    """Only files that could be imported: editors leave locks and old copies beside them."""
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        stem = entry.name.removesuffix(".py")
        if stem.isidentifier() and stem != entry.name:
            found.append(Path(entry))
        elif stem.isidentifier() and stem != "__pycache__" and entry.is_dir():
            found += _modules_in(Path(entry))
    return found
