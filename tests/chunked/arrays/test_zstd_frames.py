"""A Zstandard chunk may be any number of frames, of which some may be skippable."""

import struct

import numpy as np
import pyarrow as pa
import pytest
import zarr
from numcodecs import Zstd
from zarr.codecs import BytesCodec, ShardingCodec, ZstdCodec

from outcore.chunked import StoreError
from outcore.chunked.arrays import open_plain, read_all
from tests.support import plain_zarr

# Zstandard has blocks of three kinds: these chunks have raw, compressed and repeated bytes.
CHUNK = 300_000
VALUES = np.random.default_rng(0).integers(0, 256, 3 * CHUNK, "uint8")
VALUES[CHUNK:] %= 4
VALUES[2 * CHUNK :] = 9
SKIPPABLE = struct.pack("<II", 0x184D2A5F, 3) + b"abc"


def sized(content, checksum=False):
    return Zstd(checksum=checksum).encode(content)


def streamed(content):
    """A frame that does not state its size."""
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), "zstd") as stream:
        stream.write(content)
    return sink.getvalue().to_pybytes()


FRAMES = {
    "several": lambda raw: sized(raw[:9]) + sized(raw[9:999]) + sized(raw[999:]),
    "checked": lambda raw: sized(raw[:-9], checksum=True) + sized(raw[-9:]),
    "skippable first": lambda raw: SKIPPABLE + sized(raw),
    "skippable last": lambda raw: sized(raw) + SKIPPABLE,
    "streamed": lambda raw: sized(raw[:9]) + SKIPPABLE + streamed(raw[9:]),
}


def written(path, encode, sharded):
    chunks = [encode(chunk.tobytes()) for chunk in VALUES.reshape(-1, CHUNK)]
    if not sharded:
        plain_zarr(path, VALUES, (CHUNK,), compressors=ZstdCodec())
        for number, chunk in enumerate(chunks):
            (path / f"c/{number}").write_bytes(chunk)
        return path
    codecs = {"codecs": [BytesCodec(), ZstdCodec()], "index_codecs": [BytesCodec()]}
    codec = ShardingCodec(chunk_shape=(CHUNK,), **codecs)
    plain_zarr(path, VALUES, VALUES.shape, serializer=codec, compressors=None)
    sizes = np.array([len(chunk) for chunk in chunks])
    index = np.column_stack([sizes.cumsum() - sizes, sizes]).astype("<u8")
    (path / "c/0").write_bytes(b"".join(chunks) + index.tobytes())
    return path


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("frames", FRAMES)
def test_they_are_read_as_zarr_python_reads_them(frames, sharded, tmp_path):
    written(tmp_path, FRAMES[frames], sharded)
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[:], VALUES)
    np.testing.assert_array_equal(read_all(open_plain(tmp_path)), VALUES)


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("frames", FRAMES)
def test_too_few_bytes_or_too_many_are_refused(frames, sharded, tmp_path):
    encode = FRAMES[frames]
    faults = {
        "short": lambda raw: encode(raw[1:]),
        "long": lambda raw: encode(raw) + sized(b"x"),
        "cut": lambda raw: encode(raw)[:-1],
        "cut early": lambda raw: encode(raw)[:20],
    }
    for name, fault in faults.items():
        with pytest.raises(StoreError, match="cannot be decompressed"):
            read_all(open_plain(written(tmp_path / name, fault, sharded)))
