"""Edges as they rest in scratch once they are read: blocks of their ends' codes, and of weights.

A code means something only in the dictionary of its block. It is translated as it is read, to an
id, to a place among all the ids, or to a vertex number.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from dask.system import CPU_COUNT

from ....chunked.arrays import ChunkedArray, Once, Source, as_2d, read_all, spans, staging_bytes
from ...sorting import sort_kernels
from ..ids import Census, Dictionary

CODE = np.dtype("uint32")
_OPEN_BLOCKS = 64
_OPEN_MAPS = 2


class Block(NamedTuple):
    """Some rows of one piece of the input."""

    piece: int
    row: int
    rows: int
    dictionary: int

    def array(self, folder: Path, width: int, dtype: np.dtype) -> ChunkedArray:
        """It is one file, with no metadata."""
        shape, name = (self.rows, width), f"{self.piece}-{self.row}-{self.rows}"
        return ChunkedArray(folder, shape, shape, dtype, prefix=(name,), separator=".")


@dataclass(frozen=True, eq=False)
class Blocks:
    """Blocks end to end, as a source of what they hold."""

    listed: np.ndarray  # a row for each `Block`, in the input's order
    folders: tuple[Path, ...]  # by dictionary
    width: int
    dtype: np.dtype
    # An array remembers that it has been checked, so its parts are cheap to read.
    _opened: Once[dict[int, ChunkedArray]] = field(default_factory=Once, init=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return int(self._starts[-1]), self.width

    @property
    def grain(self) -> tuple[int, int]:
        return max(1, int(self._starts[:2][-1])), self.width

    def overhead(self, nbytes: int) -> int:
        return staging_bytes(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        for _, array, start, part in self.overlaps(out, row):
            array.read(part, start, column)

    def overlaps(
        self, out: np.ndarray, row: int
    ) -> Iterator[tuple[Block, ChunkedArray, int, np.ndarray]]:
        """Each block under `out`: it, its array, the first row wanted, and its part of `out`."""
        opened, index = self._opened.get(dict), int(self._starts.searchsorted(row, "right")) - 1
        start = row - int(self._starts[index])
        while len(out):
            block = Block(*self.listed[index].tolist())
            if len(opened) > _OPEN_BLOCKS:
                opened.clear()
            array = block.array(self.folders[block.dictionary], self.width, self.dtype)
            yield block, opened.setdefault(index, array), start, out[: block.rows - start]
            out, index, start = out[block.rows - start :], index + 1, 0

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.r_[0, self.listed[:, 2].cumsum()]


class _MapCache:
    """The maps of the last few dictionaries. A thread that needs another waits for a free one."""

    def __init__(self) -> None:
        self._changed, self._users = threading.Condition(), Counter[int]()
        self._maps: dict[int, np.ndarray] = {}

    @contextmanager
    def using(self, translation: "Translation", dictionary: int) -> Iterator[np.ndarray]:
        with self._changed:
            while dictionary not in self._maps:
                if len(self._maps) < _OPEN_MAPS:
                    self._maps[dictionary] = translation.map_of(dictionary)
                elif idle := [each for each in self._maps if not self._users[each]]:
                    del self._maps[idle[0]]
                else:
                    self._changed.wait()
            self._users[dictionary] += 1
        try:
            yield self._maps[dictionary]
        finally:
            with self._changed:
                self._users[dictionary] -= 1
                self._changed.notify_all()


@dataclass(frozen=True, eq=False)
class Translation:
    """What the ids of each dictionary become: their `values`, or those rows of a `lookup`."""

    dictionaries: tuple[Dictionary, ...]
    values: tuple[Source, ...]  # in the order of each one's ids
    dtype: np.dtype
    lookup: Source | None = None
    _lookup: Once[np.ndarray] = field(default_factory=Once, init=False)
    _cache: Once[_MapCache] = field(default_factory=Once, init=False)

    @property
    def held(self) -> int:
        """The memory that it keeps for as long as it is used."""
        longest = max((each.ids.rows for each in self.dictionaries), default=0)
        maps = 1 + min(len(self.dictionaries), _OPEN_MAPS)  # making one takes as much again
        lookup = self.lookup.shape[0] if self.lookup else 0
        return self.dtype.itemsize * (maps * longest + lookup) + (self.dtype.itemsize - 4) * longest

    def map_of(self, dictionary: int) -> np.ndarray:
        """By code."""
        gather, places = sort_kernels("cpu").gather, self.dictionaries[dictionary].places
        lookup = self._lookup.get(partial(read_all, self.lookup)) if self.lookup else None
        in_order, by_code = (np.empty(places.shape, self.dtype) for _ in range(2))

        def read(start: int, stop: int) -> None:
            self.values[dictionary].read(own := in_order[start:stop], start)
            if lookup is not None:
                gather(lookup, own, own)

        def arrange(start: int, stop: int) -> None:
            own = by_code[start:stop]
            places.read(wanted := own if own.itemsize == 4 else np.empty(len(own), CODE), start)
            gather(in_order, wanted, own)

        # The readers of edges are all waiting for this, so their cores are free.
        with ThreadPoolExecutor(max(1, min(CPU_COUNT, len(by_code) >> 20))) as threads:
            for step in read, arrange:
                list(threads.map(step, *zip(*spans(0, len(by_code), places.grain[0]), strict=True)))
        return by_code

    def apply(self, dictionary: int, codes: np.ndarray, out: np.ndarray) -> None:
        with self._cache.get(_MapCache).using(self, dictionary) as values:
            sort_kernels("cpu").gather(values, codes, out)


@dataclass(frozen=True, eq=False)
class Translated:
    """Blocks of codes, as a source of what they stand for."""

    codes: Blocks
    translation: Translation

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def dtype(self) -> np.dtype:
        return self.translation.dtype

    @property
    def grain(self) -> tuple[int, int]:
        return self.codes.grain

    def overhead(self, nbytes: int) -> int:
        return (0 if self.dtype.itemsize == 4 else nbytes // 2) + self.codes.overhead(nbytes)

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        for block, array, start, part in self.codes.overlaps(as_2d(out), row):
            direct = part.dtype == self.dtype and part.flags.c_contiguous
            values = part if direct else np.empty(part.shape, self.dtype)
            codes = values if values.dtype == array.dtype else np.empty(part.shape, array.dtype)
            array.read(codes, start, column)
            self.translation.apply(block.dictionary, codes.reshape(-1), values.reshape(-1))
            if not direct:
                part[...] = values


@dataclass(frozen=True, eq=False)
class CodedEdges:
    """An edge list that has been read, with all its ids counted."""

    ends: Blocks
    declared: Blocks
    dictionaries: tuple[Dictionary, ...]
    census: Census

    def as_ids(self) -> Translation:
        """For ids that are int64."""
        values = tuple(each.ids.values for each in self.dictionaries)
        return Translation(self.dictionaries, values, np.dtype("int64"))

    def as_places(self) -> Translation:
        return Translation(self.dictionaries, self.census.places, np.dtype("uint32"))

    def as_numbers(self, numbers: Source) -> Translation:
        """`numbers` are in the order of all the ids."""
        if len(self.dictionaries) == 1:
            return Translation(self.dictionaries, (numbers,), numbers.dtype)
        return Translation(self.dictionaries, self.census.places, numbers.dtype, numbers)
