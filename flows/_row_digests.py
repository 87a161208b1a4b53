"""Recognising rows that have been delivered before, from a 64-bit hash of each.

A batch is remembered by the sum of its hashes, which does not depend on their order, and by the
smallest few, which are a fair sample of its rows (a bottom-k MinHash sketch). One pass over a new
batch compares it with any number of earlier ones.
"""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

_SAMPLE = 32
_JUDGED = 4096  # the first rows, which show whether a batch's rows tend to differ


@dataclass(frozen=True)
class RowDigest:
    """Stores and ledgers keep these, so the hashes that they are made of must never change."""

    rows: int
    total: int  # the sum of the hashes, modulo 2**64
    distinct: bool  # whether nearly all its rows differ, so that few would recur by chance
    sample: tuple[int, ...]  # the smallest hashes, ascending and each once

    def encode(self) -> str:
        words = np.array([self.rows, self.total, self.distinct, *self.sample], "<u8")
        return base64.b64encode(words.tobytes()).decode()

    @classmethod
    def decode(cls, text: str) -> "RowDigest":
        rows, total, distinct, *sample = np.frombuffer(base64.b64decode(text), "<u8").tolist()
        return cls(rows, total, bool(distinct), tuple(sample))

    @property
    def ceiling(self) -> int:
        """The sample has every one of the batch's hashes up to this."""
        return self.sample[-1] if len(self.sample) == _SAMPLE else 2**64 - 1


@dataclass(frozen=True)
class Overlap:
    """What a new batch has of an earlier one."""

    leading: bool  # whether it starts with all of those rows, in any order
    shared: int  # how many of the sampled rows it has; 0 where rows recur by chance
    share: float  # about how much of the smaller batch is in the larger

    @property
    def repeats(self) -> bool:
        """Whether the two have too much in common for it to be chance."""
        return self.leading or (self.shared > 1 and self.share >= 0.5)


def compare(
    hashes: Iterable[np.ndarray], earlier: Sequence[RowDigest]
) -> tuple[RowDigest, list[Overlap]]:
    """The digest of a batch whose rows have these hashes, and its overlap with each `earlier`."""
    wanted = np.unique(np.array([each for digest in earlier for each in digest.sample], np.uint64))
    found = np.zeros(len(wanted), bool)
    lengths = np.array([digest.rows for digest in earlier], np.int64)
    leading_totals = np.zeros(len(earlier), np.uint64)
    rows, total = 0, np.zeros(1, np.uint64)
    smallest = first = np.empty(0, np.uint64)
    for piece in filter(len, hashes):
        totals = total + np.cumsum(piece)
        ending = (rows < lengths) & (lengths <= rows + len(piece))
        leading_totals[ending] = totals[lengths[ending] - rows - 1]
        rows, total = rows + len(piece), totals[-1:]
        first = np.concatenate([first, piece[: _JUDGED - len(first)]])
        low = piece[piece < smallest[-1]] if len(smallest) == _SAMPLE else piece
        smallest = np.unique(np.concatenate([smallest, low]))[:_SAMPLE]
        if len(wanted):
            candidates = piece[piece <= wanted[-1]]
            places = np.searchsorted(wanted, candidates)
            found[places[wanted[places] == candidates]] = True

    distinct = len(np.unique(first)) >= 0.9 * len(first)
    own = RowDigest(rows, int(total[0]), distinct, tuple(smallest.tolist()))
    present, overlaps = set(wanted[found].tolist()), []
    for digest, leading_total in zip(earlier, leading_totals.tolist(), strict=True):
        telling = own.distinct and digest.distinct
        shared = len(present.intersection(digest.sample)) if telling else 0
        comparable = min(len(digest.sample), sum(each <= digest.ceiling for each in own.sample))
        leading = 0 < digest.rows <= rows and leading_total == digest.total
        overlaps.append(Overlap(leading, shared, shared / max(1, comparable)))
    return own, overlaps


def hash_numbers(values: np.ndarray, first_column: int) -> np.ndarray:
    """A hash of each row of a block, whatever its dtype. A row's blocks' hashes are added up."""
    keys = _keys(first_column, values.shape[1])
    words = np.real(values).astype(np.float64).view(np.uint64)
    words += keys
    if values.dtype.kind == "c":
        words = _mix(words) + np.imag(values).astype(np.float64).view(np.uint64)
    return _mix(words).sum(axis=1, dtype=np.uint64)


def hash_texts(texts: pa.Array) -> np.ndarray:
    """A hash of each value of a large_string array that has no nulls."""
    _, offsets, data = texts.buffers()
    offsets = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
    lengths, starts = np.diff(offsets), offsets[:-1]
    places = np.arange(offsets[0], offsets[-1]) - np.repeat(starts, lengths)
    terms = _keys(0, lengths.max(initial=0))[places]
    terms *= np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    return _mix(np.diff(sums[offsets - offsets[0]]) + lengths.astype(np.uint64))


def _keys(first: int, count: int) -> np.ndarray:
    """A word that looks random for each place in a row."""
    return _mix(np.arange(first + 1, first + count + 1, dtype=np.uint64))


def _mix(words: np.ndarray) -> np.ndarray:
    """Scramble uint64 values in place, with SplitMix64's finalizer."""
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words
