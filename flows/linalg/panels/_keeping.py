"""For many passes: what fits of a stream stays on the card, and then in pinned RAM."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee

import numpy as np

from ....clusters.device import Array, Load, view
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffer, Buffers, aligned


def with_keeping(buffers: Buffers, nbytes: int, budget: Budget) -> Buffers:
    """The buffers, with the budget's spare room for keeping a stream of `nbytes`."""
    wanted = nbytes + nbytes // 32 + (64 << 10)
    device = min(wanted, budget.spare_on_device(buffers) * 15 // 16) // 256 * 256
    pinned = 0
    if buffers.device == "gpu":
        pinned = min(wanted - device, budget.spare_on_host(buffers) * 15 // 16) // 256 * 256
    kept = Buffer("kept", (device,), "uint8")
    return replace(buffers, arrays=(*buffers.arrays, kept), pinned=pinned)


@dataclass
class _Tier:
    """Memory that takes an even share of a stream, so that copies overlap kernels throughout."""

    memory: Array
    share: float
    on_device: bool
    used: int = 0


@dataclass
class _Home:
    """Where one load is kept."""

    values: Array
    on_device: bool
    filled: bool = False


class KeepingFeed:
    """A `Feed` that must be given the same loads, of about `nbytes`, each time."""

    def __init__(self, space: Workspace, nbytes: float) -> None:
        self._pipeline, self._seen, self._homes = space.pipeline, 0, list[_Home | None]()
        rooms = (space.arrays.get("kept", ()), True), (space.pinned, False)
        self._tiers = [_Tier(room, len(room) / max(1, nbytes), where) for room, where in rooms]

    def __call__(self, loads: Iterable[Load]) -> Iterator[Array]:
        ahead, behind = tee((load, self._home(index, load)) for index, load in enumerate(loads))
        moves = (_move(load, home) for load, home in ahead)
        arriving = self._pipeline.feed(move for move in moves if move is not None)
        for _, home in behind:
            if home and home.on_device and home.filled:
                yield home.values
                continue
            values = next(arriving)
            if home and home.on_device:
                home.values[...] = values
            yield values

    def _home(self, index: int, load: Load) -> _Home | None:
        if index < len(self._homes):
            home = self._homes[index]
            return home and replace(home, filled=True)
        size, home = aligned(int(np.prod(load.shape)) * load.dtype.itemsize), None
        for tier in self._tiers:
            if tier.used + size <= len(tier.memory) and tier.used <= tier.share * self._seen:
                home = _Home(view(tier.memory[tier.used :], load.shape, load.dtype), tier.on_device)
                tier.used += size
                break
        self._seen += size
        self._homes.append(home)
        return home


def _move(load: Load, home: _Home | None) -> Load | np.ndarray | None:
    """What must cross the link."""
    if home and home.filled:
        return None if home.on_device else home.values
    if home and not home.on_device:
        return replace(load, fill=partial(_fill_both, load, home.values))
    return load


def _fill_both(load: Load, kept: np.ndarray, out: np.ndarray) -> None:
    load.fill(out)
    np.copyto(kept, out)
