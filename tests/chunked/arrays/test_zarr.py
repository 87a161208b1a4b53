"""The direct path, held equal to zarr-python's."""

import json
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

from outcore.chunked import InputError, OutcoreError, StoreError
from outcore.chunked.arrays._append import Appender
from outcore.chunked.arrays._foreign_zarr import LibraryArray, open_plain
from outcore.chunked.arrays._sources import read_all
from outcore.chunked.arrays._zarr import ChunkedArray, overlaps
from outcore.chunked.formats.groups._nodes import Node
from tests.support import plain_zarr

VALUES = np.random.default_rng(0).integers(-99, 99, (53, 29)).astype("int32")
VALUES[10:30] = 0  # zarr-python leaves these chunks out

DIRECT = {
    "default": {},
    "raw": {"compressors": None},
    "checked": {"compressors": [Crc32cCodec()]},
    "zstd checked": {"compressors": [ZstdCodec(), Crc32cCodec()]},
    "blosc": {"compressors": [BloscCodec()]},
    "big-endian": {"compressors": None, "serializer": BytesCodec(endian="big")},
    "dotted keys": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "v2 keys": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "other fill": {"fill_value": 7},
    "v2": {"zarr_format": 2},
    "v2 raw": {"zarr_format": 2, "compressors": None},
    "v2 blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
}
BY_LIBRARY = {
    "gzip": {"compressors": [GzipCodec()]},
    "gzip in shards": {"shards": (20, 16), "compressors": [GzipCodec()]},
    "transposed": {"filters": [TransposeCodec(order=(1, 0))]},
    "v2 fortran": {"zarr_format": 2, "order": "F"},
    "v2 filtered": {"zarr_format": 2, "filters": [numcodecs.Delta("int32")]},
}


def ours(path, values, chunks):
    array = ChunkedArray.new(path, values.shape, chunks, values.dtype)
    for (i, j), part, _ in overlaps(array.grain, values.reshape(len(values), -1), 0, 0):
        array.write(part, i * array.grain[0], j * array.grain[1])
    array.write_metadata()
    return ChunkedArray.open(path)


@pytest.mark.parametrize("layout", ["blosc", "v2 blosc"])
@pytest.mark.parametrize("shape", [(4, 4), (4, 2, 2)])
def test_a_cut_blosc_chunk_is_refused(layout, shape, tmp_path):
    values = np.arange(1, 17, dtype="int8")  # so few that Blosc stores them as they are
    source = Node.at(plain_zarr(tmp_path, values.reshape(shape), shape, **DIRECT[layout])).source()
    np.testing.assert_array_equal(read_all(source).ravel(), values)
    (chunk,) = (each for each in tmp_path.rglob("*0") if each.is_file())
    content = chunk.read_bytes()
    for length in range(len(content)):
        chunk.write_bytes(content[:length])
        with pytest.raises(OutcoreError):
            read_all(source)


@pytest.mark.parametrize("layout", [*DIRECT, *BY_LIBRARY])
def test_any_rectangle_of_any_plain_array(layout, tmp_path):
    plain_zarr(tmp_path, VALUES, (10, 8), **{**DIRECT, **BY_LIBRARY}[layout])
    source = pickle.loads(pickle.dumps(open_plain(tmp_path)))
    assert isinstance(source, ChunkedArray if layout in DIRECT else LibraryArray)
    for top, bottom, left, right in [
        (0, 53, 0, 29),
        (0, 10, 8, 16),
        (7, 41, 3, 4),
        (52, 53, 20, 29),
    ]:
        for dtype in ("int32", "float64"):
            out = np.full((bottom - top, right - left), -1, dtype)
            source.read(out, top, left)
            np.testing.assert_array_equal(out, VALUES[top:bottom, left:right])


def test_a_big_endian_v2_array(tmp_path):
    plain_zarr(tmp_path, VALUES.astype(">f8"), (10, 8), zarr_format=2)
    np.testing.assert_array_equal(read_all(open_plain(tmp_path)), VALUES)


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 50)), min_size=1, max_size=2),
    st.sampled_from(["bool", "int8", "uint64", "float16", "float32", "complex128"]),
)
def test_zarr_python_reads_what_we_write(tmp_path_factory, sizes, dtype):
    shape, chunks = zip(*sizes, strict=True)
    values = np.random.default_rng(1).integers(0, 100, shape).astype(dtype)
    array = ours(tmp_path_factory.mktemp("array"), values, chunks)
    np.testing.assert_array_equal(zarr.open_array(array.path, mode="r")[...], values, strict=True)
    np.testing.assert_array_equal(read_all(array), values, strict=True)


@pytest.mark.parametrize("shape", [(3, 300_000), (300_000, 3), (70, 9000)])
def test_parts_of_chunks_larger_than_the_staging_buffer(shape, tmp_path):
    values = np.arange(np.prod(shape)).reshape(shape)
    array = ours(tmp_path, values, shape)
    for right in (2, shape[1] - 1):
        out = np.empty((shape[0] - 1, right - 1), "int64")
        array.read(out, 1, 1)
        np.testing.assert_array_equal(out, values[1:, 1:right])


@pytest.mark.parametrize("shape", [(0,), (5,), (2_097_152,), (2_500_000,), (1500, 4100), (0, 3)])
def test_appended_rows(shape, tmp_path):
    values = np.arange(np.prod(shape)).reshape(shape)
    appender = Appender(tmp_path, values.dtype, shape[1:])
    for part in np.array_split(values, 7):
        appender.append(part)
    np.testing.assert_array_equal(read_all(appender.close()), values)
    np.testing.assert_array_equal(zarr.open_array(tmp_path, mode="r")[...], values)


@pytest.mark.parametrize("opener", [ChunkedArray.open, open_plain])
def test_a_lost_chunk_is_named(opener, tmp_path):
    ours(tmp_path, np.arange(1, 7), (2,)).chunk_path((1, 0)).unlink()
    with pytest.raises(StoreError, match=r"c.1 is missing"):
        read_all(opener(tmp_path))


def test_an_omitted_chunk_is_legal_elsewhere(tmp_path):
    plain_zarr(tmp_path, [1, 2, 0, 0, 5, 6], (2,))
    assert not (tmp_path / "c" / "1").exists()
    assert read_all(open_plain(tmp_path)).tolist() == [1, 2, 0, 0, 5, 6]


@pytest.mark.parametrize("rows", [100, 1])
def test_a_flipped_bit_is_found_even_outside_the_part_read(rows, tmp_path):
    chunk = ours(tmp_path, np.arange(100), (100,)).chunk_path((0, 0))
    content = bytearray(chunk.read_bytes())
    content[500] ^= 1
    chunk.write_bytes(content)
    with pytest.raises(StoreError, match="fails its checksum"):
        ChunkedArray.open(tmp_path).read(np.empty(rows, "int64"), 0)


@pytest.mark.parametrize("layout", ["default", "raw", "blosc", "gzip"])
@pytest.mark.parametrize("damage", ["cut", "another size"])
def test_a_damaged_plain_chunk_is_never_read_as_values(layout, damage, tmp_path):
    keywords = {**DIRECT, **BY_LIBRARY}[layout]
    chunk = plain_zarr(tmp_path / "a", np.arange(1, 1001), (1000,), **keywords) / "c" / "0"
    other = plain_zarr(tmp_path / "b", np.arange(1, 501), (500,), **keywords) / "c" / "0"
    chunk.write_bytes(chunk.read_bytes()[:-20] if damage == "cut" else other.read_bytes())
    with pytest.raises(StoreError):
        read_all(open_plain(tmp_path / "a"))


def test_writers_in_several_processes_may_repeat_a_chunk(tmp_path):
    values = np.arange(1, 61)
    array = ChunkedArray.new(tmp_path, (60,), (10,), values.dtype)
    rows = list(range(0, 60, 10)) * 20
    with ProcessPoolExecutor(3, get_context("spawn")) as processes:
        list(processes.map(array.write, [values[row : row + 10] for row in rows], rows))
    np.testing.assert_array_equal(read_all(array), values)


def test_a_block_that_is_not_a_chunk_cannot_be_written(tmp_path):
    array = ChunkedArray.new(tmp_path, (60,), (10,), np.dtype("int64"))
    for rows, start in [(7, 0), (7, 7), (10, 7)]:
        with pytest.raises(ValueError, match="not a chunk"):
            array.write(np.arange(rows), start)


def test_chunks_of_two_gibibytes_are_refused(tmp_path):
    with pytest.raises(InputError, match="2 GiB"):
        ChunkedArray.new(tmp_path, (1 << 28,), (1 << 28,), np.dtype("float64"))
    zarr.create_array(tmp_path, shape=(1 << 28,), chunks=(1 << 28,), dtype="float64")
    with pytest.raises(InputError, match="2 GiB"):
        open_plain(tmp_path)


def test_codecs_changed_by_another_program_are_noticed(tmp_path):
    file = ours(tmp_path, np.arange(4), (4,)).path / "zarr.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"codecs": []}))
    with pytest.raises(StoreError, match="damaged"):
        ChunkedArray.open(tmp_path)
