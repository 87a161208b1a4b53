"""The types in which columns travel through runs, and the way back to their own.

A dictionary travels as its values, since each batch may bring another. So do views and run-end
encodings, which PyArrow cannot gather.
"""

import pyarrow as pa

from ....chunked.columns import Categories, computed, restored


def carried_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return carried_type(kind.value_type)
    if kind == pa.string_view():
        return pa.large_string()
    if kind == pa.binary_view():
        return pa.large_binary()
    if not kind.num_fields:
        return kind
    fields = [kind.field(place) for place in range(kind.num_fields)]
    carried = [field.with_type(carried_type(field.type)) for field in fields]
    if carried == fields:
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(carried)
    if pa.types.is_map(kind):
        return pa.map_(*carried[0].type, kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(carried[0], kind.list_size)
    if pa.types.is_list(kind):
        return pa.list_(carried[0])
    return pa.large_list(carried[0]) if pa.types.is_large_list(kind) else kind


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
