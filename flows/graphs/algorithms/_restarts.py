"""Where personalized PageRank's walks restart: sets of the user's ids, as columns of odds."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from ....chunked import InputError
from ...io.inputs import as_series, is_from
from .._open_graph import OpenGraph, find_ids
from ._entries import VectorEntries, as_mapping
from ._seed_files import read_seeds, seed_file


def named_sets(personalize: object, restart_sets: object) -> dict[str, Any]:
    """Each set by the name of its column."""
    if restart_sets is None:
        return {} if personalize is None else {"pagerank": personalize}
    if personalize is not None:
        raise InputError("give --personalize or --restart-sets, not both.")
    if (by_name := as_mapping(restart_sets, "--restart-sets")) is not None:
        pairs = list(by_name.items())
    else:
        sets = _members(restart_sets)
        pairs = [(place if _is_many(each) else each, each) for place, each in enumerate(sets)]
    named = {str(name): members for name, members in pairs}
    if not named or len(named) < len(pairs) or "vertex" in named:
        raise InputError("--restart-sets needs one or more sets, with distinct names but 'vertex'.")
    return named


def restart_odds(opened: OpenGraph, sets: Mapping[str, Any], option: str) -> VectorEntries:
    listed = [_seeds(opened, each, option) for each in sets.values()]
    numbers, weights = map(np.concatenate, zip(*listed, strict=True))
    columns = np.repeat(np.arange(len(sets)), [len(own) for own, _ in listed])
    # A vertex that is named twice in a set, as 7 and "7" perhaps, counts once.
    places, first = np.unique(numbers * len(sets) + columns, return_index=True)
    weights = weights[first]
    numbers, columns = np.divmod(places, len(sets))
    return VectorEntries(numbers, columns, weights / np.bincount(columns, weights)[columns])


def _seeds(opened: OpenGraph, members: Any, option: str) -> tuple[np.ndarray, np.ndarray]:
    """A set's vertex numbers and weights. A name of both a vertex and a file is the vertex."""
    file = seed_file(members) if option == "--personalize" else None
    if file is not None and find_ids(opened.graph, [file])[0] < 0:
        return read_seeds(opened, file, option)
    weights = _weighted(opened, members, option)
    return opened.numbers_of(list(weights), option), np.array(list(weights.values()))


def _weighted(opened: OpenGraph, members: Any, option: str) -> dict[Any, float]:
    if (series := as_series(members)) is not None:
        members = _ids_or_weights(opened, series, option)
    if (weights := as_mapping(members, option)) is None:
        weights = {id: 1.0 for member in _members(members) for id in _split(opened, member)}
    for id, weight in weights.items():
        if not isinstance(weight, Real | Decimal) or not 0 <= float(weight) < math.inf:
            raise InputError(f"{option}: vertex {id!r} has the weight {weight}. Give 0 or more.")
    if not (most := max(map(float, weights.values()), default=0)):
        raise InputError(f"{option} needs at least one vertex in each set, with a weight above 0.")
    return {id: float(weight) / most for id, weight in weights.items()}


def _ids_or_weights(opened: OpenGraph, series: Any, option: str) -> Any:
    """A Series is weights by its index. But it may be a frame's column of ids, as text must be."""
    values = series.tolist()
    if all(isinstance(value, str | bytes | UUID) for value in values):
        return values
    index = series.index  # pandas 3 makes a range of any evenly spaced keys
    numbered = is_from(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)
    like_a_column = index.name is None and (numbered or series.name is not None)
    integers = all(isinstance(value, int) and not isinstance(value, bool) for value in values)
    some_integers = integers and len(values) < opened.graph.vertices
    if like_a_column and some_integers and (find_ids(opened.graph, values) >= 0).all():
        raise InputError(
            f"{option}: this Series of integers could hold ids, or weights for the ids in its "
            "index. Pass its .tolist() for ids, or its .to_dict() for weights."
        )
    return series


def _split(opened: OpenGraph, member: Any) -> list[Any]:
    """Commas part ids, unless the whole text is an id."""
    if _is_many(member):
        raise InputError("a restart set holds ids. For several sets, use restart_sets.")
    several = isinstance(member, str) and "," in member and find_ids(opened.graph, [member])[0] < 0
    return [id.strip() for id in member.split(",")] if several else [member]


def _is_many(members: object) -> bool:
    return isinstance(members, Iterable) and not isinstance(members, str | bytes)


def _members(members: Any) -> list[Any]:
    if hasattr(members, "columns"):  # iterating over a frame gives its columns' names
        raise InputError(
            "a table is not a restart set. Give a list of ids, a Series of weights with the ids as "
            "its index, or for restart_sets a dict of those."
        )
    if isinstance(members, pa.Array | pa.ChunkedArray):
        return members.to_pylist()
    return list(members) if _is_many(members) else [members]
