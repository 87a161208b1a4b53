"""A log of events: a user's 16-character id, a time, a kind, a URL and an amount."""

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

from tests.bench.harness import in_threads

PARTS = 16
KEYS = ["user", "time"]
_KINDS = ["view", "click", "search", "add to cart", "purchase"]
_YEAR = 365 * 86_400 * 10**6


def hexadecimal(numbers, prefix=b""):
    """Sixteen scrambled digits for each number."""
    mixed = numbers.astype("uint64") * np.uint64(0x9E3779B97F4A7C15)
    cells = np.empty((len(numbers), len(prefix) + 16), np.uint8)
    cells[:, : len(prefix)] = np.frombuffer(prefix, np.uint8)
    digits, octets = np.frombuffer(b"0123456789abcdef", np.uint8), mixed.astype(">u8").view("u1")
    cells[:, len(prefix) :: 2] = digits[octets >> 4].reshape(-1, 8)
    cells[:, len(prefix) + 1 :: 2] = digits[octets & 15].reshape(-1, 8)
    offsets = np.arange(len(numbers) + 1, dtype="int32") * cells.shape[1]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(cells)]
    return pa.Array.from_buffers(pa.string(), len(numbers), buffers)


def events(rows, part=0, parts=1):
    """One part of `rows` events, 16 for each user. No two have one time, so any sort is stable."""
    random, own = np.random.default_rng(part), rows // parts
    times = (random.permutation(own) * parts + part) * (_YEAR // rows)
    times += random.integers(0, _YEAR // rows, own) + 1_767_225_600 * 10**6
    return pa.table(
        {
            "user": hexadecimal(random.integers(1, rows // 16, own)),
            "time": pa.array(times, pa.timestamp("us")),
            "kind": pa.array(_KINDS).take(random.integers(0, len(_KINDS), own)),
            "url": hexadecimal(random.integers(1, 10**6, own), b"https://shop.example.org/p/"),
            "amount": random.integers(0, 100_000, own) / 100,
        }
    )


def write_parts(folder, rows):
    """With PyArrow's defaults."""
    folder.mkdir()

    def write(part):
        pq.write_table(events(rows, part, PARTS), folder / f"part-{part:02}.parquet")

    in_threads(write, range(PARTS))
    return folder


def write_csv(path, rows):
    """One file, with quotes only around its header's names."""

    def lines(part):
        options = csv.WriteOptions(include_header=not part, quoting_style="none")
        csv.write_csv(events(rows, part, PARTS), sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    with path.open("wb") as file:
        file.writelines(in_threads(lines, range(PARTS)))
    return path
