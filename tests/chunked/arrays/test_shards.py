"""Sharded arrays, mostly by the direct path, as zarr-python and TensorStore write them."""

import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import tensorstore
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, ZstdCodec

from outcore.chunked import OutcoreError, StoreError
from outcore.chunked.arrays._foreign_zarr import open_plain
from outcore.chunked.arrays._shards import ShardedArray
from outcore.chunked.arrays._sources import read_all
from outcore.chunked.formats.groups._nodes import Node
from tests.support import plain_zarr

VALUES = np.random.default_rng(0).integers(-99, 99, (53, 29)).astype("int32")
VALUES[5:45, :20] = 7  # the fill value: writers leave out these chunks, and one whole shard

CODECS = {
    "raw": [BytesCodec()],
    "big-endian": [BytesCodec(endian="big")],
    "checked": [BytesCodec(), Crc32cCodec()],
    "zstd": [BytesCodec(), ZstdCodec()],
    "zstd checked": [BytesCodec(), ZstdCodec(checksum=True), Crc32cCodec()],
    "blosc": [BytesCodec(), BloscCodec()],
}


def sharded(path, values, chunks, shards, codecs, **index):
    codec = ShardingCodec(chunk_shape=chunks, codecs=CODECS[codecs], **index)
    return plain_zarr(path, values, shards, serializer=codec, compressors=None, fill_value=7)


def check_rectangles(path, values):
    source = pickle.loads(pickle.dumps(open_plain(path)))
    assert isinstance(source, ShardedArray)
    np.testing.assert_array_equal(read_all(source), values, strict=True)
    values, random = values.reshape(len(values), -1), np.random.default_rng(1)
    for turn in range(60):
        steps = source.grain if turn % 2 else (1, 1)
        (top, bottom), (left, right) = (
            sorted(random.choice([*range(0, length, step), length], 2, replace=False).tolist())
            for length, step in zip(values.shape, steps, strict=True)
        )
        dtype, order = "float64" if turn % 3 == 0 else values.dtype, "F" if turn % 5 == 0 else "C"
        out = np.full((bottom - top, right - left), -1, dtype, order)
        source.read(out, top, left)
        np.testing.assert_array_equal(out, values[top:bottom, left:right])


@pytest.mark.parametrize("codecs", CODECS)
@pytest.mark.parametrize("location", ["start", "end"])
def test_any_rectangle(codecs, location, tmp_path):
    sharded(tmp_path, VALUES, (5, 4), (20, 16), codecs, index_location=location)
    assert not (tmp_path / "c/1/0").exists()
    check_rectangles(tmp_path, VALUES)


@pytest.mark.parametrize("codecs", ["raw", "zstd"])
@pytest.mark.parametrize("chunk", [1000, 30_000])
def test_a_vector_in_several_batches(codecs, chunk, tmp_path):
    values = np.arange(100_001)
    values[3000:5000] = 7
    check_rectangles(sharded(tmp_path, values, (chunk,), (60_000,), codecs), values)


@pytest.mark.parametrize("codecs", [[], [{"name": "zstd"}]])
def test_what_tensorstore_writes(codecs, tmp_path):
    index = [{"name": "bytes", "configuration": {"endian": "big"}}]
    sharding = {"chunk_shape": [5, 4], "codecs": ["bytes", *codecs], "index_codecs": index}
    metadata = {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [20, 16]}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        "data_type": "int32",
        "fill_value": 7,
    }
    spec = {"driver": "zarr3", "kvstore": tmp_path.as_uri(), "metadata": metadata}
    array = tensorstore.open(spec, create=True, shape=VALUES.shape, dtype=VALUES.dtype).result()
    array.write(VALUES).result()
    check_rectangles(tmp_path, VALUES)


@pytest.mark.parametrize("codecs", ["raw", "checked", "zstd"])
@pytest.mark.parametrize("chunks", [(16, 16), (256, 128)])
def test_a_read_keeps_to_its_overhead(codecs, chunks, tmp_path, monkeypatch):
    values = np.random.default_rng(0).integers(0, 1 << 62, (256, 256))
    source = open_plain(sharded(tmp_path, values, chunks, (256, 256), codecs))
    out = np.empty((201, 201), "float64")
    source.read(out, 3, 3)  # so that nothing is imported below
    monkeypatch.setattr(pa, "allocate_buffer", bytearray)  # which is traced
    tracemalloc.start()
    source.read(out, 3, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= source.overhead(out.nbytes) + (16 << 10)


@pytest.mark.parametrize("codecs", ["raw", "checked", "zstd"])
@pytest.mark.parametrize("location", ["start", "end"])
@pytest.mark.parametrize("checksum", [[], [Crc32cCodec()]])
def test_a_shard_that_was_cut_is_named(codecs, location, checksum, tmp_path):
    index = {"index_location": location, "index_codecs": [BytesCodec(), *checksum]}
    shard = sharded(tmp_path, np.arange(100, 500), (100,), (400,), codecs, **index) / "c/0"
    content = shard.read_bytes()
    for length in (0, 10, len(content) // 2, len(content) - 1):
        shard.write_bytes(content[:length])
        with pytest.raises(StoreError, match=r"c.0 "):
            read_all(open_plain(tmp_path))


@pytest.mark.parametrize("location", ["start", "end"])
@pytest.mark.parametrize("shape", [(8,), (8, 4), (8, 2, 2)])
def test_a_cut_shard_is_not_the_fill_value_to_zarr_python(location, shape, tmp_path):
    values = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    inner = {"chunk_shape": [side // 2 for side in shape], "codecs": [BytesCodec(), GzipCodec()]}
    codec = ShardingCodec(**inner, index_location=location)
    plain_zarr(tmp_path, values, shape, serializer=codec, compressors=None)
    source = Node.at(tmp_path).source()
    np.testing.assert_array_equal(read_all(source).reshape(shape), values)
    shard = tmp_path.joinpath("c", *"0" * len(shape))
    content, index_bytes = shard.read_bytes(), 16 * 2 ** len(shape) + 4
    for length in (0, index_bytes) if location == "start" else (0,):
        shard.write_bytes(content[:length])
        with pytest.raises(OutcoreError, match=r"c/0\S* ends early"):
            source.read(np.empty((1, *source.shape[1:]), "int64"), 0)
        with pytest.raises(OutcoreError):
            read_all(source)


@pytest.mark.parametrize("codecs", ["raw", "blosc"])
@pytest.mark.parametrize("inner", ["start", "end", None])
@pytest.mark.parametrize("outer", ["start", "end"])
def test_no_cut_of_a_nested_shard_is_read(codecs, inner, outer, tmp_path):
    values, codecs = np.arange(1, 9, dtype="int8").reshape(4, 1, 2), CODECS[codecs]
    if inner:
        codecs = [ShardingCodec(chunk_shape=(1, 1, 2), codecs=codecs, index_location=inner)]
    codec = ShardingCodec(chunk_shape=(2, 1, 2), codecs=codecs, index_location=outer)
    plain_zarr(tmp_path, values, values.shape, serializer=codec, compressors=None)
    source, shard = Node.at(tmp_path).source(), tmp_path / "c/0/0/0"
    np.testing.assert_array_equal(read_all(source), values.reshape(4, 2))
    content = shard.read_bytes()
    for length in range(len(content)):
        shard.write_bytes(content[:length])
        for row in (0, 3):  # the whole shard, and a part of it
            with pytest.raises(OutcoreError):
                source.read(np.empty((4 - row, 2), "int8"), row)


def test_zeros_in_the_place_of_an_index_are_not_the_fill_value(tmp_path):
    values = np.zeros((4, 2, 2), "int64")
    codec = ShardingCodec(chunk_shape=(2, 2, 2), index_codecs=[BytesCodec()])
    plain_zarr(tmp_path, values, values.shape, serializer=codec, compressors=None, fill_value=7)
    shard = tmp_path / "c/0/0/0"
    shard.write_bytes(shard.read_bytes()[: values.nbytes])
    for rows in (1, 4):
        with pytest.raises(OutcoreError, match="ends early"):
            Node.at(tmp_path).source().read(np.empty((rows, 4), "int64"), 0)


@pytest.mark.parametrize("codecs", ["checked", "zstd checked"])
@pytest.mark.parametrize(("place", "fault"), [(30, "0 fails its"), (-10, "index that fails its")])
def test_a_flipped_bit_is_found(codecs, place, fault, tmp_path):
    shard = sharded(tmp_path, np.arange(100, 500), (100,), (400,), codecs) / "c/0"
    content = bytearray(shard.read_bytes())
    content[place] ^= 1
    shard.write_bytes(content)
    with pytest.raises(StoreError, match=fault):
        read_all(open_plain(tmp_path))


@pytest.mark.parametrize("codecs", ["raw", "zstd"])
def test_chunks_of_another_size_are_never_read_as_values(codecs, tmp_path):
    shard = sharded(tmp_path / "a", np.arange(400), (100,), (400,), codecs) / "c/0"
    other = sharded(tmp_path / "b", np.arange(200), (50,), (200,), codecs) / "c/0"
    shard.write_bytes(other.read_bytes())
    with pytest.raises(StoreError, match="wrong size"):
        read_all(open_plain(tmp_path / "a"))


def test_one_of_our_arrays_may_lack_no_chunk_in_a_shard(tmp_path):
    sharded(tmp_path, np.repeat([1, 7], 100), (100,), (200,), "raw")
    zarr.open_array(tmp_path).attrs["outcore"] = {"kind": "array"}
    with pytest.raises(StoreError, match="lacks one"):
        read_all(open_plain(tmp_path))
