"""Recognising rows that have been delivered before, from a 64-bit hash of each.

A batch is remembered by the sum of its hashes, which does not depend on their order, and by the
smallest few, which are a fair sample of its rows (a bottom-k MinHash sketch). Rows with few
possible values recur by chance, but runs of consecutive rows do not, so those are sampled too. One
pass over a new batch compares it with any number of earlier ones.
"""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

_SAMPLE = 32
_JUDGED = 4096  # the first hashes, which show whether a few values make up much of a batch
_RUN = 16  # rows; a power of two

Sample = tuple[int, ...]  # the smallest hashes, ascending; none, where they would recur by chance


@dataclass(frozen=True)
class RowDigest:
    """Stores and ledgers keep these, so the hashes that they are made of must never change."""

    rows: int
    total: int  # the sum of the rows' hashes, modulo 2**64
    of_rows: Sample
    of_runs: Sample

    def encode(self) -> str:
        words = [self.rows, self.total, len(self.of_rows), *self.of_rows, *self.of_runs]
        return base64.b64encode(np.array(words, "<u8").tobytes()).decode()

    @classmethod
    def decode(cls, text: str) -> "RowDigest":
        rows, total, length, *samples = np.frombuffer(base64.b64decode(text), "<u8").tolist()
        return cls(rows, total, tuple(samples[:length]), tuple(samples[length:]))


@dataclass(frozen=True)
class Overlap:
    """What a new batch has of an earlier one."""

    leading: bool = False  # whether it starts with all of those rows, in any order
    shared: int = 0  # how much of the earlier one's sample it has
    most: int = 0  # how much it would have, if all the smaller batch were in the larger

    @property
    def repeats(self) -> bool:
        """Whether the two have too much in common for it to be chance."""
        return self.leading or (self.shared > 1 and 2 * self.shared >= self.most)

    @classmethod
    def of_parts(cls, overlaps: Sequence["Overlap"]) -> "Overlap":
        """Of several batches as if they were one, from the overlap of each with the same other."""
        most = min(_SAMPLE, sum(each.most for each in overlaps))
        return cls(False, sum(each.shared for each in overlaps), most)


def compare(
    hashes: Iterable[np.ndarray], earlier: Sequence[RowDigest]
) -> tuple[RowDigest, list[Overlap]]:
    """The digest of a batch whose rows have these hashes, and its overlap with each `earlier`."""
    of_rows = _Sampler([digest.of_rows for digest in earlier])
    of_runs = _Sampler([digest.of_runs for digest in earlier])
    lengths = np.array([digest.rows for digest in earlier], np.int64)
    leading_totals = np.zeros(len(earlier), np.uint64)
    rows, total, recent = 0, np.zeros(1, np.uint64), np.empty(0, np.uint64)
    for piece in filter(len, hashes):
        totals = total + np.cumsum(piece)
        ending = (rows < lengths) & (lengths <= rows + len(piece))
        leading_totals[ending] = totals[lengths[ending] - rows - 1]
        rows, total = rows + len(piece), totals[-1:]
        of_rows.add(piece)
        recent = np.concatenate([recent[1 - _RUN :], piece])
        of_runs.add(_hash_runs(recent))

    own, overlaps = RowDigest(rows, int(total[0]), of_rows.sample(), of_runs.sample()), []
    for digest, leading_total in zip(earlier, leading_totals.tolist(), strict=True):
        if own.of_rows and digest.of_rows:
            shared, most = _in_common(own.of_rows, digest.of_rows, of_rows.found)
        else:
            shared, most = _in_common(own.of_runs, digest.of_runs, of_runs.found)
        leading = 0 < digest.rows <= rows and leading_total == digest.total
        overlaps.append(Overlap(leading, shared, most))
    return own, overlaps


class _Sampler:
    """Samples hashes as they pass, and looks among them for those of `earlier` samples."""

    def __init__(self, earlier: Sequence[Sample]) -> None:
        self._wanted = np.unique(np.array([each for one in earlier for each in one], np.uint64))
        self.found: set[int] = set()
        self._first = self._smallest = self._recurring = np.empty(0, np.uint64)

    def add(self, hashes: np.ndarray) -> None:
        self._first = np.concatenate([self._first, hashes[: _JUDGED - len(self._first)]])
        low = hashes[hashes <= self._smallest[-1]] if len(self._smallest) == _SAMPLE else hashes
        if len(low):
            so_far = np.concatenate([self._smallest, self._recurring, low])
            values, counts = np.unique(so_far, return_counts=True)
            self._smallest = values[:_SAMPLE]
            self._recurring = self._smallest[counts[:_SAMPLE] > 1]
        if len(self._wanted):
            candidates = hashes[hashes <= self._wanted[-1]]
            are_wanted = self._wanted[np.searchsorted(self._wanted, candidates)] == candidates
            self.found.update(np.unique(candidates[are_wanted]).tolist())

    def sample(self) -> Sample:
        """What recurs within a batch would recur in another."""
        start_varies = len(np.unique(self._first)) >= 0.9 * len(self._first)
        seldom_recur = 8 * len(self._recurring) <= len(self._smallest)
        return tuple(self._smallest.tolist()) if start_varies and seldom_recur else ()


def _in_common(own: Sample, earlier: Sample, found: set[int]) -> tuple[int, int]:
    """An `Overlap`'s `shared` and `most`. A full sample knows of no hash above its last."""
    if not own or not earlier:
        return 0, 0
    comparable = sum(each <= earlier[-1] for each in own) if len(earlier) == _SAMPLE else len(own)
    return len(found.intersection(earlier)), min(len(earlier), comparable)


def _hash_runs(hashes: np.ndarray) -> np.ndarray:
    """A hash of every `_RUN` consecutive rows, in their order. Each step doubles the runs."""
    length = 1
    while length < _RUN:
        hashes = _mix(hashes[:-length] * np.uint64(3) + hashes[length:])
        length *= 2
    return hashes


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
