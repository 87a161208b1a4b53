"""`RankKernels` for the CPU."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ....chunked.arrays import spans

_BAND = 256  # rows that are turned together, so that their cache lines are used whole


def transpose(values: np.ndarray, out: np.ndarray) -> None:
    for start, stop in spans(0, len(values), _BAND):
        out[:, start:stop] = values[start:stop].T


def rank_rows(
    values: np.ndarray, ranks: np.ndarray, batch: int, threads: int, room: Mapping[str, np.ndarray]
) -> None:
    def rank(span: tuple[int, int]) -> None:
        rows = slice(*span)
        _mean_ranks(values[rows], np.argsort(values[rows], axis=1), ranks[rows])

    with ThreadPoolExecutor(threads, "outcore") as pool:
        list(pool.map(rank, spans(0, len(values), batch // values.shape[1])))


@numba.njit(nogil=True, cache=True)
def _mean_ranks(values: np.ndarray, orders: np.ndarray, ranks: np.ndarray) -> None:
    length = values.shape[1]
    for row in range(len(values)):
        own, order = values[row], orders[row]
        undefined, start = own[order[-1]] != own[order[-1]], 0
        while start < length:
            stop = start + 1
            while stop < length and own[order[stop]] == own[order[start]]:
                stop += 1
            for place in range(start, stop):
                ranks[row, order[place]] = np.nan if undefined else (start + stop + 1) / 2
            start = stop
