"""Making one record, on the device, of a sorted batch's records with equal keys."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...chunked.arrays import spans
from ...clusters.device import Array
from ...clusters.executor import Workspace
from ._batches import Sorted
from ._kernels import sort_kernels
from ._plan import block_rows
from ._records import Records, Texts


class Totals(NamedTuple):
    """The last array, summed and in order: record `i` has `before[i + 1] - before[i]`."""

    before: Array


def collapse(records: Records, done: Sorted, space: Workspace) -> Sorted:
    """Each key's first record stands for them all, and is wanted if it was before."""
    order, xp = done.permutation, space.backend.xp
    assert order is not None
    firsts, before = space.arrays["firsts"][: len(order)], space.arrays["totals"]
    step = block_rows(len(order))
    firsts.fill(False)
    firsts[0] = True
    for values in (done.arrays[key.array] for key in records.keys):
        if isinstance(values, Texts):
            sort_kernels(space.device).mark_changes(values, order, firsts)
            continue
        for start, stop in spans(1, len(order), step):
            bits = _comparable(xp, values[order[start - 1 : stop]])
            firsts[start:stop] |= bits[1:] != bits[:-1]

    kept, total, bounds = 0, 0, []
    for first, last in pairwise((0, done.wanted.start, done.wanted.stop, len(order))):
        for start, stop in spans(first, last, step):
            places, counts = xp.flatnonzero(firsts[start:stop]), done.arrays[-1][order[start:stop]]
            running, into = xp.cumsum(counts) + total, slice(kept, kept + len(places))
            before[into], order[into] = (running - counts)[places], order[start:stop][places]
            kept, total = into.stop, running[-1]
        bounds.append(kept)
    before[kept] = total
    return replace(done, arrays=[*done.arrays[:-1], Totals(before)], wanted=slice(*bounds[:2]))


def _comparable(xp: Any, values: Array) -> Array:
    """Floats as bits, with one zero and one NaN. A GPU would take subnormals for zeros."""
    if values.dtype.kind != "f":
        return values
    bits = values.view(f"i{values.itemsize}")
    size = bits & np.iinfo(bits.dtype).max
    infinity = np.array(np.inf, values.dtype).view(bits.dtype)
    return xp.where(size > infinity.item(), -1, xp.where(size == 0, 0, bits))
