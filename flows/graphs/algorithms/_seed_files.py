"""A file of the vertices at which PageRank's walks restart: their ids, and perhaps weights."""

import os
from functools import partial

import numpy as np
import pyarrow as pa

from ....chunked import InputError, Matrix, Table
from ....chunked.columns import is_number
from ....chunked.errors import listing
from ....chunked.formats import Stream
from ....chunked.formats.text import TextFile, widening
from ....chunked.stores.graph import id_type_of, vertex_index
from ...spec import PathLike
from .._open_graph import OpenGraph
from ..build import as_spelled, keyed_by_index, listed_ids, open_listing, weights_of

_BATCH_BYTES = 1 << 20


def seed_file(seeds: object) -> PathLike | None:
    """The file that they may name: a path, or text with an extension that names a local one."""
    if isinstance(seeds, list) and len(seeds) == 1:  # as a command line gives it
        (seeds,) = seeds
    if isinstance(seeds, str) and os.path.splitext(seeds)[1] and os.path.exists(seeds):
        return seeds
    return seeds if isinstance(seeds, os.PathLike) else None


def read_seeds(opened: OpenGraph, path: PathLike, option: str) -> tuple[np.ndarray, np.ndarray]:
    """Their vertex numbers, and their weights. A vertex may be listed twice if it has none."""
    kind = id_type_of(opened.graph)
    listed = open_listing(
        opened.context, path, option, opened.input.text, kind != pa.large_string()
    )
    data, name, key, others = keyed_by_index(listed, option)
    name = f"{option}: {name}"
    if len(others) > 1:
        raise InputError(
            f"{name} has {listing([key, *others])}. Give it a column of ids, and at most one more, "
            "of weights."
        )
    kinds = [data.schema.field(each).type for each in others]
    if not all(is_number(each) or pa.types.is_decimal(each) for each in kinds):
        raise InputError(
            f"{name} has a cell in {others[0]!r} that is not a plain number. Put the ids first, "
            "and any weights second, with no units or thousands separators."
        )
    if isinstance(data, TextFile):
        data = as_spelled(data.select_typed(others, [key]))
    numbers, weights = widening(partial(_read, opened, name, key, others), data)
    if not (np.isfinite(weights).all() and weights.min(initial=0) >= 0 and weights.any()):
        raise InputError(f"{name} needs weights of 0 or more, and at least one vertex above 0.")
    if others and len(np.unique(numbers)) < len(numbers):
        raise InputError(f"{name} lists a vertex twice. Give each one weight.")
    return numbers, weights / weights.max()


def _read(
    opened: OpenGraph, name: str, key: str, others: list[str], data: Stream | Table | Matrix
) -> tuple[np.ndarray, np.ndarray]:
    numbers, weights = [np.empty(0, np.int64)], [np.empty(0)]
    for batch in data.batches(_BATCH_BYTES):
        if empty := [column for column in (key, *others) if batch[column].null_count]:
            raise InputError(f"{name} has an empty cell in {empty[0]!r}. Fill it in.")
        ids = listed_ids(name, batch[key], id_type_of(opened.graph))
        numbers.append(found := vertex_index(opened.graph).numbers_of(ids))
        if (found < 0).any():
            stranger = batch[key][int(found.argmin())].as_py()
            raise InputError(
                f"{name} has {stranger!r:.60}, which is no vertex of {opened.input.name}."
            )
        weights.append(weights_of(batch[others[0]]) if others else np.ones(len(batch)))
    return np.concatenate(numbers), np.concatenate(weights)
