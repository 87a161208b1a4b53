"""What in a text file suggests that its edges are not where they seem to be."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from ....chunked import InputError
from ....chunked._cells import is_numeral
from ....chunked._heading import is_usual
from ....chunked._open import Dataset
from ....chunked._sniffing import open_text
from ....chunked._text import TextFile
from ..._job import Job
from ..._reading import data_columns


def settle_header(job: Job, names: list[str]) -> tuple[Dataset, list[str], Sequence[str]]:
    """The input and its ends, once a guessed header is settled, and a header that is in doubt."""
    data = job.input
    if not isinstance(data, TextFile) or data.sample is None:
        return data, names, ()
    sources, targets = (data.sample[name] for name in names)
    _doubt_ends(job, data, names)
    unnamed = names == ["0", "1"]
    numbers = {field.name for field in data.schema if field.type != pa.string() and sources}
    settled = job.text.header is not None or not (data.guessed or numbers)
    if settled or unnamed or numbers - set(names) or is_usual(names):
        return data, names, ()
    if numbers.issuperset(names) and not any(map(is_numeral, names)):
        return data, names, ()
    if set(names) & {*sources, *targets}:
        return open_text(data.paths, replace(job.text, header=False)), ["0", "1"], ()
    if numbers.issuperset(names):
        job.notice(
            f"{job.name}: its first row is read as column names. --no-header makes it an edge."
        )
    return data, names, names


def _doubt_ends(job: Job, data: TextFile, names: list[str]) -> None:
    """Signs that the first two columns of a wider table are not an edge's ends."""
    sample, others = data.sample or {}, data_columns(data)
    if len(others) < 3 or is_usual(names):
        return
    sources, targets = (list(sample[name]) for name in names)
    labels = sample[data.names[0]]
    if list(labels[:3]) == list(data.names[1:4]) and len(labels) == min(100, len(data.names) - 1):
        raise InputError(
            f"{job.name} is an adjacency matrix, and an edge list has a row for each edge. In "
            "Python, pass it as a SciPy sparse matrix."
        )
    if len(targets) > 1 == len(set(targets)) and not is_numeral(targets[0]):
        doubt = f"its first edges all run to {targets[0]!r}"
    elif len(sources) > 4 and " ".join(sources[:5]) in ("0 1 2 3 4", "1 2 3 4 5"):
        doubt = f"its sources, {names[0]!r}, count the rows as an index does"
    elif len(others) > 16:
        doubt = f"only the first two of its {len(others):,} columns are read"
    else:
        return
    job.notice(f"{job.name}: {doubt}. --source-column and --target-column pick others.")


def heed_remarks(job: Job, data: TextFile, undirected: bool) -> None:
    """SNAP and KONECT say in a comment what kind of graph it is."""
    if not undirected and re.match(r"% sym |# Undirected graph", data.remarks):
        job.notice(f"{job.name} says that it is undirected. --undirected reads it so.")
    if data.remarks.startswith("% bip "):
        job.notice(
            f"{job.name} says that it is bipartite, and equal ids on its two sides are merged."
        )
    if data.dialect.braces:
        job.notice(
            f"{job.name}: attributes in braces are not read. Pass the NetworkX graph instead."
        )
