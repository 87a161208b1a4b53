"""Values of any Arrow type as plain bytes, and back.

Text and binary are their own bytes, and a value of fixed width is its bytes in memory. A list, a
struct or a map is its members one after another, each behind its length plus one as a varint, or
a lone 0 for null. A union is a list of its type code and its value.
"""

import numpy as np
import pyarrow as pa

from ._arrow import computed, null_where, to_numpy

_BYTES = pa.large_binary()
_VARYING = pa.string(), pa.large_string(), pa.string_view(), pa.binary(), _BYTES, pa.binary_view()


def pack(values: pa.Array) -> pa.Array:
    """A large_binary array, which is null where the values are."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return pack(values.storage)
    if pa.types.is_dictionary(kind):
        return pack(values.dictionary).take(values.indices)
    if pa.types.is_run_end_encoded(kind):
        return pack(computed("run_end_decode", values))
    if kind in _VARYING or kind == pa.null():
        return values.cast(_BYTES)
    if pa.types.is_union(kind):
        return _joined(_interleaved(_chosen(values)), np.full(len(values), 2))
    if pa.types.is_struct(kind):
        members = _interleaved([pack(member) for member in values.flatten()])
        packed = _joined(members, np.full(len(values), kind.num_fields))
    elif kind.num_fields:
        lists = values.view(pa.list_(kind.field(0))) if pa.types.is_map(kind) else values
        packed = _joined(pack(lists.flatten()), to_numpy(lists.value_lengths().fill_null(0)))
    else:
        plain = values.cast(pa.uint8()) if kind == pa.bool_() else values
        return plain.view(pa.binary(plain.type.byte_width)).cast(_BYTES)
    return null_where(packed, values.is_null())


def unpack(packed: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values of type `kind` that `pack` made these bytes of."""
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, unpack(packed, kind.storage_type))
    if pa.types.is_dictionary(kind):
        coded = packed.dictionary_encode()
        indices, values = coded.indices.cast(kind.index_type), coded.dictionary
        return pa.DictionaryArray.from_arrays(
            indices, unpack(values, kind.value_type), ordered=kind.ordered
        )
    if pa.types.is_run_end_encoded(kind):
        settings = {"options": "RunEndEncodeOptions", "run_end_type": kind.run_end_type}
        return computed("run_end_encode", unpack(packed, kind.value_type), **settings)
    if kind == pa.null() or (packed.null_count == len(packed) and not pa.types.is_union(kind)):
        return pa.nulls(len(packed), kind)
    if kind in _VARYING:
        return packed.cast(kind)
    if kind == pa.bool_():
        return unpack(packed, pa.uint8()).cast(kind)
    if not kind.num_fields and not pa.types.is_struct(kind):
        return packed.cast(pa.binary(kind.byte_width)).view(kind)
    return _unpack_nested(packed, kind)


def _unpack_nested(packed: pa.Array, kind: pa.DataType) -> pa.Array:
    members, offsets = _split(packed)
    rows, valid = len(packed), packed.is_valid()
    validity = valid.buffers()[1] if packed.null_count else None
    if pa.types.is_union(kind):
        codes, chosen = to_numpy(unpack(members[::2], pa.int8())), members[1::2]
        places, children = np.zeros(rows, np.int32), []
        for code, field in zip(kind.type_codes, kind, strict=True):
            own = codes == code
            places[own] = np.arange(own.sum())
            kept = (
                chosen.filter(own) if kind.mode == "dense" else null_where(chosen, pa.array(~own))
            )
            children.append(unpack(kept, field.type))
        buffers = [None, codes, places] if kind.mode == "dense" else [None, codes]
    elif pa.types.is_struct(kind) or pa.types.is_fixed_size_list(kind):
        # A null has members too. They are another row's, since they may not be nullable.
        width = kind.num_fields if pa.types.is_struct(kind) else kind.list_size
        firsts = np.where(to_numpy(valid), offsets[:-1], 0)
        if pa.types.is_struct(kind):
            children = [unpack(members.take(firsts + n), kind[n].type) for n in range(width)]
        else:
            places = (firsts[:, None] + np.arange(width)).ravel()
            children = [unpack(members.take(places) if validity else members, kind.value_type)]
        buffers = [validity]
    else:
        large = pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind)
        offsets = offsets if large else to_numpy(pa.array(offsets).cast(pa.int32()))
        if pa.types.is_map(kind):
            keys, items = unpack(members, kind.field(0).type).flatten()
            mask = packed.is_null() if packed.null_count else None
            return pa.MapArray.from_arrays(offsets, keys, items, kind, mask=mask)
        viewed = pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)
        buffers = [validity, offsets, np.diff(offsets)] if viewed else [validity, offsets]
        children = [unpack(members, kind.field(0).type)]
    buffers = [pa.py_buffer(each) if isinstance(each, np.ndarray) else each for each in buffers]
    return pa.Array.from_buffers(kind, rows, buffers, children=children)


def _chosen(values: pa.Array) -> list[pa.Array]:
    """A union's type codes and values, packed."""
    kind, own = values.type, slice(values.offset, values.offset + len(values))
    codes = np.frombuffer(values.buffers()[1] or b"", np.int8)[own]
    children = [pack(values.field(place)) for place in range(kind.num_fields)]
    starts = np.zeros(128, np.int64)
    starts[kind.type_codes] = np.cumsum([0, *map(len, children[:-1])])
    places = np.arange(len(values))
    if kind.mode == "dense":
        places = np.frombuffer(values.buffers()[2] or b"", np.int32)[own]
    return [pack(pa.array(codes)), pa.concat_arrays(children).take(starts[codes] + places)]


def _interleaved(columns: list[pa.Array]) -> pa.Array:
    """The first value of each column, then the second of each, and so on."""
    whole = pa.concat_arrays([pa.nulls(0, _BYTES), *columns])
    return whole.take(np.arange(len(whole)).reshape(len(columns), -1).T.ravel()) if whole else whole


def _joined(members: pa.Array, counts: np.ndarray) -> pa.Array:
    from ._frames import join_frames

    ends = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    offsets, data = join_frames(*bytes_of(members), to_numpy(members.is_valid()), ends)
    return pa.Array.from_buffers(_BYTES, len(counts), [None, *map(pa.py_buffer, (offsets, data))])


def _split(packed: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The members of all the values, and where each value's begin and end among them."""
    from ._frames import split_frames

    offsets, data, valid, ends = split_frames(*bytes_of(packed.fill_null(b"")))
    buffers = np.packbits(valid, bitorder="little"), offsets, data
    return pa.Array.from_buffers(_BYTES, len(valid), list(map(pa.py_buffer, buffers))), ends


def bytes_of(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of a large_string or large_binary array, shared and read-only."""
    _, offsets, data = values.buffers()
    offsets = memoryview(offsets if len(values) else bytes(8)).toreadonly()
    skipped = 8 * values.offset if len(values) else 0
    return (
        np.frombuffer(offsets, np.int64, len(values) + 1, skipped),
        np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8),
    )
