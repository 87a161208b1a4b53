"""The categories of a dictionary column, whose rows a store keeps as plain values."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ._arrow import computed, places_in
from ._types import storage_of

# A larger dictionary that has no order is only a way to compress, and memory must not grow with it.
_MOST_UNORDERED_BYTES = 1 << 20


@dataclass(frozen=True)
class Categories:
    """Each row group or part may bring its own list. Ordered lists are all kept, since only
    together do they say what comes before what; the others are joined into one.
    """

    type: pa.DataType  # as the column is stored
    ordered: bool
    lists: tuple[bytes, ...] = ()  # in Arrow's IPC format, which is compact and can be recorded

    @classmethod
    def of(cls, kind: pa.DataType) -> "Categories | None":
        """With no list yet, or None if `kind` is no dictionary of numbers, times or text."""
        stored = storage_of(pa.field("", kind))[0]
        if not pa.types.is_dictionary(kind) or stored == pa.large_binary():
            return None
        return cls(stored, kind.ordered)

    @classmethod
    def parse(cls, kind: pa.DataType, lists: list[list[str]]) -> "Categories | None":
        found = cls.of(kind)
        for spelled in lists:
            if found is not None:
                values = pa.array(spelled, pa.large_string()).cast(_spelled_as(found.type))
                found = found.including(values.view(found.type))
        return found

    def describe(self) -> list[list[str]]:
        spelled = (values.view(_spelled_as(self.type)) for values in self._arrays)
        return [values.cast(pa.large_string()).to_pylist() for values in spelled]

    def including(self, dictionary: pa.Array) -> "Categories | None":
        """With one more list, or None once they are too many to keep."""
        if not self.ordered and dictionary.nbytes > _MOST_UNORDERED_BYTES:
            return None
        dictionary = dictionary.cast(self.type).drop_null()
        if not len(dictionary) or _packed(dictionary) in self.lists:
            return self
        if self.ordered:
            return replace(self, lists=(*self.lists, _packed(dictionary)))
        values = pa.concat_arrays([*self._arrays, dictionary]).unique()
        if values.nbytes > _MOST_UNORDERED_BYTES:
            return None
        return replace(self, lists=(_packed(values),))

    def joined(self, other: "Categories | None") -> "Categories | None":
        if other is None:
            return None
        whole: Categories | None = self
        for values in other._arrays:
            whole = whole and whole.including(values)
        return whole

    @property
    def values(self) -> pa.Array:
        """All of them: in their order if it is `settled`, and otherwise as they first came."""
        return self._merged[0]

    @property
    def settled(self) -> bool:
        """Whether just one order agrees with every list."""
        return self._merged[1]

    def encode(self, values: pa.Array, kind: pa.DataType) -> pa.Array:
        """These values as a column of the dictionary type `kind`, with every category."""
        values = values.cast(self.type)
        indices = computed("index_in", values, options="SetLookupOptions", value_set=self.values)
        if indices.null_count > values.null_count:  # values that no list had
            return values.cast(kind.value_type).dictionary_encode().cast(kind)
        return pa.DictionaryArray.from_arrays(
            indices.cast(kind.index_type), self.values.cast(kind.value_type), ordered=kind.ordered
        )

    @property
    def _arrays(self) -> list[pa.Array]:
        schema = pa.schema([("", self.type)])
        return [pa.ipc.read_record_batch(pa.py_buffer(each), schema)[0] for each in self.lists]

    @cached_property
    def _merged(self) -> tuple[pa.Array, bool]:
        arrays = self._arrays
        values = pa.concat_arrays([pa.nulls(0, self.type), *arrays]).unique()
        if len(arrays) < 2:
            return values, True
        order = _only_order([places_in(each, values) for each in arrays], len(values))
        return (values, False) if order is None else (values.take(order), True)


def whole_type(kind: pa.DataType, categories: Categories | None) -> pa.DataType:
    """The type of a whole column whose parts each have this one, and together these categories."""
    if not pa.types.is_dictionary(kind):
        return kind
    indices = kind.index_type
    # Narrow indices may do for each part of a table, and not for them all.
    if indices.bit_width < 32 and (
        categories is None or len(categories.values) - 1 > np.iinfo(str(indices)).max
    ):
        indices = pa.int32()
    unsettled = categories is not None and not categories.settled
    return pa.dictionary(indices, kind.value_type, kind.ordered and not unsettled)


def _only_order(chains: list[np.ndarray], count: int) -> list[int] | None:
    """The topological order of `range(count)`, or None if the chains allow several, or none."""
    successors: list[set[int]] = [set() for _ in range(count)]
    waiting = [0] * count
    for chain in chains:
        for before, after in pairwise(chain.tolist()):
            if after not in successors[before]:
                successors[before].add(after)
                waiting[after] += 1
    order, ready = [], [place for place in range(count) if not waiting[place]]
    while len(ready) == 1:
        order.append(ready.pop())
        for after in successors[order[-1]]:
            waiting[after] -= 1
            if not waiting[after]:
                ready.append(after)
    return order if len(order) == count else None


def _packed(values: pa.Array) -> bytes:
    return pa.record_batch([values], [""]).serialize().to_pybytes()


def _spelled_as(kind: pa.DataType) -> pa.DataType:
    """Times are written as counts of their unit."""
    return pa.type_for_alias(f"int{kind.bit_width}") if pa.types.is_temporal(kind) else kind
