"""A row's keys as one string of bytes that sorts as the row should.

Each key adds a byte that is 1 for null, and then its value. A number is written with its most
significant byte first and its sign bit flipped. Text ends with a 0, and so has 1 1 for a 0 of its
own and 1 2 for a 1. A key that descends has its value's bits inverted. No row's string is the start
of another's, so two that agree up to the end of one are equal.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa

from ....chunked.columns import to_numpy, value_type
from ._gather import Bytes, allocate, has_bytes, multiples, pooled
from ._intrinsics import load_word, store_word


class _Words(NamedTuple):
    """Numbers of `width` bytes, which are in order once the bits in `flip` are inverted."""

    values: np.ndarray  # uint64
    width: int
    flip: int


class _Text(NamedTuple):
    offsets: np.ndarray
    data: np.ndarray
    escapes: np.ndarray | None  # how many bytes of each row need one, if any do
    descending: bool


class _Nulls(NamedTuple):
    marks: np.ndarray | None


def is_sortable(field: pa.Field) -> bool:
    """Whether a column's values have an order."""
    if b"ARROW:extension:name" in (field.metadata or {}):  # one that is not loaded
        return False
    kind = value_type(field.type)
    kind = kind.value_type if pa.types.is_run_end_encoded(kind) else kind
    if isinstance(kind, pa.BaseExtensionType):
        return kind.extension_name in ("arrow.uuid", "arrow.json", "pandas.period")
    return not (pa.types.is_nested(kind) or pa.types.is_interval(kind))


def encode_keys(arrays: Sequence[pa.Array], descending: Sequence[bool]) -> pa.Array:
    """The binary column of these keys, of which the first is the most significant."""
    rows = len(arrays[0])
    parts = [part for key in zip(arrays, descending, strict=True) for part in _parts(*key)]
    fixed = sum(part.width if isinstance(part, _Words) else 1 for part in parts)
    offsets_buffer, offsets = allocate(rows + 1, np.int32)
    places = multiples(fixed, rows + 1, np.int64)
    for part in parts:
        if isinstance(part, _Text):
            places += part.offsets
            places -= part.offsets[0]
            if part.escapes is not None:
                places += part.escapes
    if places[-1] >= 1 << 31:
        raise MemoryError("one batch has more than 2 GiB of keys")
    offsets[:] = places
    data_buffer, data = allocate(int(places[-1]), np.uint8)
    data.fill(0)

    places = places[:-1]
    for part in parts:
        if isinstance(part, _Words):
            _append_words(part.values, part.width, np.uint64(part.flip), places, data)
        elif isinstance(part, _Text):
            flip = np.uint64((1 << 64) - 1 if part.descending else 0)
            _append_text(part.offsets, part.data, part.escapes is not None, flip, places, data)
        else:
            if part.marks is not None:
                data[places] = part.marks
            places += 1
    return pa.Array.from_buffers(pa.binary(), rows, [None, offsets_buffer, data_buffer])


def _parts(array: pa.Array, descending: bool) -> Iterator[_Nulls | _Words | _Text]:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if isinstance(array.type, pa.BaseExtensionType):
        array = array.storage
    if pa.types.is_fixed_size_binary(array.type) or array.type in (
        pa.string_view(),
        pa.binary_view(),
    ):
        array = array.cast(pa.large_binary())
    nulls = to_numpy(array.is_null()) if array.null_count else None
    yield _Nulls(nulls)
    if has_bytes(array.type):
        yield _text(array, nulls, descending)
    elif array.type != pa.null():
        for words in _numbers(array, descending):
            if nulls is None:
                yield words
            else:
                yield words._replace(values=np.where(nulls, np.uint64(0), words.values))


def _text(array: pa.Array, nulls: np.ndarray | None, descending: bool) -> _Text:
    offsets, data = Bytes.of(array)
    if nulls is not None and np.diff(offsets)[nulls].any():  # a null may have bytes under it
        offsets, data = Bytes.of(array.cast(pa.large_binary()).fill_null(b""))
    own, escapes = data[offsets[0] : offsets[-1]], None
    if own.min(initial=2) < 2:
        escapes = np.searchsorted(np.flatnonzero(own < 2), offsets - offsets[0])
    return _Text(pooled(offsets, np.int64), data, escapes, descending)


def _numbers(array: pa.Array, descending: bool) -> Iterator[_Words]:
    """One word for each value, or several for a wide decimal."""
    kind = array.type
    if kind == pa.bool_():
        yield _Words(to_numpy(array).astype(np.uint64), 1, int(descending))
        return
    width, count = min(kind.byte_width, 8), max(1, kind.byte_width // 8)
    values = np.frombuffer(
        array.buffers()[1] or b"", f"i{width}", (array.offset + len(array)) * count
    )
    values = values.reshape(-1, count)[array.offset :]
    sign = 0 if pa.types.is_unsigned_integer(kind) else 1 << 8 * width - 1
    if pa.types.is_floating(kind):
        yield _Words(_float_ranks(values[:, 0], descending).view(np.uint64), width, sign)
        return
    inverted = (1 << 8 * width) - 1 if descending else 0
    for word in reversed(range(count)):
        yield _Words(pooled(values[:, word], np.uint64), width, sign ^ inverted)
        sign = 0


def _float_ranks(bits: np.ndarray, descending: bool) -> np.ndarray:
    """Integers in the floats' order, with one zero, and every NaN last in either direction."""
    largest = np.iinfo(bits.dtype).max
    infinity = np.array(np.inf, f"f{bits.itemsize}").view(bits.dtype)
    sizes = (bits & largest).astype(np.int64)
    nans = sizes > infinity
    ranks = np.where((bits < 0) != descending, -sizes, sizes)
    ranks[nans] = largest
    return ranks


@numba.njit(nogil=True, cache=True)
def _append_words(
    values: np.ndarray, width: int, flip: np.uint64, places: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(places)):
        word, place = values[row] ^ flip, places[row]
        if width == 8:
            store_word(out, place, word)
        else:
            for byte in range(width):
                out[np.uint64(place + byte)] = word >> np.uint64(8 * (width - 1 - byte))
        places[row] = place + width


@numba.njit(nogil=True, cache=True)
def _append_text(
    offsets: np.ndarray,
    data: np.ndarray,
    escaped: bool,
    flip: np.uint64,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(places)):
        start, stop, place = offsets[row], offsets[row + 1], places[row]
        if stop - start >= 8 and not escaped:
            for done in range(0, stop - start - 8, 8):
                store_word(out, place + done, load_word(data, start + done) ^ flip)
            place += stop - start
            store_word(out, place - 8, load_word(data, stop - 8) ^ flip)
        else:
            for at in range(start, stop):
                byte = np.uint64(data[np.uint64(at)])
                if byte < 2:
                    out[np.uint64(place)] = np.uint64(1) ^ flip
                    byte, place = byte + np.uint64(1), place + 1
                out[np.uint64(place)] = byte ^ flip
                place += 1
        out[np.uint64(place)] = flip
        places[row] = place + 1
