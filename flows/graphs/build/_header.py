"""Whether the first row of an edge list, or of a list of vertices, is names or data."""

import re
from collections.abc import Sequence

import pyarrow as pa

from ....chunked import InputError
from ....chunked.errors import listing
from ....chunked.formats import Dataset, is_numeral, without_header
from ....chunked.formats.text import TextFile, is_usual
from ...core import Input
from ...io import data_columns, looks_like_names
from ._ends import pairs_among, words_of


def settle_header(input: Input) -> tuple[Dataset, Sequence[str]]:
    """The input, with its first row as names or as an edge; and names that must not be ids too."""
    data = input.data
    if not isinstance(data, TextFile) or not data.sample or input.text.header is not None:
        return data, ()
    _refuse_ends_in_a_comment(input.name, data)
    names = data_columns(data)[:2]
    if len(names) < 2 or names == ["0", "1"]:
        return data, ()
    sources, targets = (data.sample[name] for name in names)
    numbers = {field.name for field in data.schema if field.type != pa.string() and sources}
    if not (data.guessed or numbers) or numbers - set(names) or is_usual(names):
        return data, ()
    if numbers.issuperset(names) and not any(map(is_numeral, names)):
        return data, ()
    pairs = pairs_among(data.names)
    if any(pair.directed and pair.sure for pair in pairs):
        return data, ()
    if set(names) & {*sources, *targets}:
        return without_header(input.name, data, input.text), ()
    if any(map(is_numeral, names)) or not (pairs or looks_like_names(data)):
        raise header_in_doubt(input.name, names)
    return data, names


def _refuse_ends_in_a_comment(name: str, data: TextFile) -> None:
    """`numpy.savetxt` writes its header as a comment, which may put the ends in other places."""
    if not data.guessed_data or not (comments := data.remarks.strip().splitlines()):
        return
    names = re.split(r"[\s,;|]+", comments[-1].lstrip("#% \t").rstrip())
    pairs = pairs_among(names) if len(names) == len(data.names) else []
    ends = [[pair.source, pair.target] for pair in pairs if pair.sure and pair.directed]
    if ends and names[:2] not in ends:
        raise InputError(
            f"{name} has the comment {listing(names)} above its rows. If those are its columns' "
            "names, pass --header; otherwise --no-header."
        )


def header_in_doubt(name: str, cells: Sequence[str]) -> InputError:
    return InputError(
        f"{name}: its first row, {listing(cells)}, could be column names or an edge. Say which "
        "with --header or --no-header."
    )


def names_ids(column: str) -> bool:
    return is_usual([column]) or words_of(column)[-1:] == ["id"]


def has_header(vertices: TextFile, name: str) -> bool:
    """Whether a list of vertices starts with names. No option says, so any doubt needs an edit."""
    if names_ids(vertices.names[0]):
        return True
    several = len(vertices.names) > 1
    if looks_like_names(vertices) == several:
        return several
    raise InputError(
        f"{name} starts with {vertices.names[0]!r}, which could be a column's name or "
        "an id. Give the file a header whose first name is `id`."
    )
