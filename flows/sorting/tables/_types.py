"""The types in which columns travel through runs, and the way back to their own.

A dictionary travels as its values, since each batch may bring another. So do views and run-end
encodings, which PyArrow cannot gather.
"""

import pyarrow as pa

from ....chunked.columns import Categories, computed, restored, with_leaves
from ._gather import has_bytes


def carried_type(kind: pa.DataType) -> pa.DataType:
    return with_leaves(kind, _carried_leaf)


def _carried_leaf(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return carried_type(kind.value_type)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def is_flat(kind: pa.DataType) -> bool:
    """Whether a column travels as one array of values, or as text."""
    kind = carried_type(kind)
    if pa.types.is_fixed_size_binary(kind):
        return kind.byte_width > 0
    is_fixed = pa.types.is_primitive(kind) and kind != pa.null()
    return is_fixed or pa.types.is_decimal(kind) or has_bytes(kind)


def nests_runs(kind: pa.DataType) -> bool:
    """Whether it has a run-end encoding inside, which PyArrow can neither gather nor cast."""
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    members = [kind.field(place).type for place in range(kind.num_fields)]
    return any(pa.types.is_run_end_encoded(each) or nests_runs(each) for each in members)


def to_carried(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_run_end_encoded(array.type):
        array = computed("run_end_decode", array)
    return array if array.type == kind else array.cast(kind)


def from_carried(array: pa.Array, kind: pa.DataType, categories: Categories | None) -> pa.Array:
    if array.type == kind:
        return array
    if pa.types.is_run_end_encoded(kind):
        settings = {"options": "RunEndEncodeOptions", "run_end_type": kind.run_end_type}
        return computed("run_end_encode", array, **settings)
    return restored(array, kind, categories) if pa.types.is_dictionary(kind) else array.cast(kind)
