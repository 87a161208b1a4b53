"""The row groups that may hold rows that pass a filter, by their statistics and their folders."""

from collections.abc import Collection, Iterator
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...columns import leaves_of
from ...fs import open_native
from .._filter import Filter
from .._parts import Keys


def groups_to_read(
    path: Path, keys: Keys, where: Filter, unchanged: Collection[str]
) -> set[int] | None:
    """The numbers of those row groups of a part, or None for all.

    Only the statistics of the columns that are read `unchanged` say anything of their values.
    """
    for condition in where.conditions:
        if condition.column in keys and condition.column in unchanged:
            kind = where.schema.field(condition.column).type
            value = pa.array([keys[condition.column]], pa.string()).cast(kind)
            if not where.meets(condition, value).true_count:
                return set()
    import pyarrow.dataset as dataset

    with open_native(path) as file:
        fragment = dataset.ParquetFileFormat().make_fragment(file)
        stored = {field.name: field.type for field in fragment.physical_schema}
        plain = {f.name for f in where.schema if stored.get(f.name) == f.type} & set(unchanged)
        if not (tests := list(_safe_tests(where, plain))):
            return None
        return {group.id for group in fragment.subset(reduce(and_, tests)).row_groups}


def _safe_tests(where: Filter, plain: set[str]) -> Iterator[Any]:
    """The tests that statistics can answer. They leave out NaN, which differs from everything."""
    import pyarrow.compute as compute

    for condition in where.conditions:
        kind = where.schema.field(condition.column).type
        if condition.column not in plain or not _has_statistics(kind):
            continue
        if condition.orders and not condition.quoted and _is_string(kind):  # perhaps as numbers
            continue
        function, others = condition.test_for(kind)
        if function in ("not_equal", "is_nan") and pa.types.is_floating(kind):
            continue
        others = [each.cast(kind) for each in others]
        yield getattr(compute, function)(compute.field(condition.column), *others)
    kinds = [leaf for kind in where.schema.types for leaf in leaves_of(kind)]
    if len(plain) == len(where.schema) and not any(map(pa.types.is_floating, kinds)):
        yield from where.expressions


def _is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _has_statistics(kind: pa.DataType) -> bool:
    counted = pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or kind == pa.date32()
    return counted or _is_string(kind) or kind in (pa.float32(), pa.float64())
