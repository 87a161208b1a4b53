"""How a Cholesky factorization is cut into units, each a block of tiles that stays on the device.

A block is brought up to date by streaming the finished columns to its left past it, once. So the
larger the blocks, the less of the factor is read again. Right-hand sides are more rows below the
matrix: factoring turns each row b into the y for which L y = b, with no pass of its own.
The last block goes on to the solution's last entries, so its part of the factor is never written.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ....chunked.arrays import Source, ceil_div
from ....clusters.memory import Budget, Buffer, Buffers, Ring, Stage
from ..dense import library_bytes

_LARGEST_TILE = 2048
_FEWEST_TILES = 5  # one to finish, and two of the factor's in use while two more arrive
_MOST_ON_CPU = 64  # tiles in a block, so that a kill loses little


class FactorBlock(NamedTuple):
    """Ranges of strips. A block that starts on the diagonal has no tiles above it."""

    rows: range
    columns: range

    @property
    def diagonal(self) -> bool:
        return self.rows.start == self.columns.start

    @property
    def tiles(self) -> int:
        above = len(self.columns) * (len(self.columns) - 1) // 2
        return len(self.rows) * len(self.columns) - self.diagonal * above

    @property
    def streamed(self) -> int:
        """The most tiles that it reads of one finished column."""
        if not self.diagonal:
            return len(self.rows) + len(self.columns)
        return len(self.rows) if self.columns.start else 0

    @property
    def room(self) -> int:
        return self.tiles + 2 * self.streamed


@dataclass(frozen=True)
class Strips:
    """The matrix's rows and then the right-hand sides, each cut into strips of `side`."""

    variables: int
    sides: int  # right-hand sides
    side: int

    @property
    def across(self) -> int:
        return ceil_div(self.variables, self.side)

    @property
    def down(self) -> int:
        return self.across + ceil_div(self.sides, self.side)

    def start(self, strip: int) -> int:
        """Its first row, counting on from the matrix's into the right-hand sides."""
        own = min(strip * self.side, self.variables)
        return own + min(max(0, strip - self.across) * self.side, self.sides)

    def size(self, strip: int) -> int:
        return self.start(strip + 1) - self.start(strip)


@dataclass(frozen=True)
class FactorPlan:
    strips: Strips
    rounds: tuple[tuple[FactorBlock, ...], ...]  # each needs only those before it
    stages: tuple[Stage, ...]  # one for each round
    solving: FactorBlock | None  # the last, if it has all the right-hand sides

    @property
    def stored(self) -> int:
        """How many of the factor's columns are written."""
        return self.strips.start(self.solving.columns.start if self.solving else self.strips.across)

    @property
    def stored_bytes(self) -> int:
        """Of those columns' part of the lower triangle, in float64."""
        variables = self.strips.variables
        return 4 * (variables**2 - (variables - self.stored) ** 2)


@dataclass(frozen=True)
class BackwardPlan:
    batch: int  # right-hand sides on the device at a time
    height: int  # of the solution's chunks
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class SolvePlan:
    factoring: FactorPlan
    backward: BackwardPlan

    @property
    def stages(self) -> tuple[Stage, ...]:
        return *self.factoring.stages, *self.backward.stages


def plan_solving(matrix: Source, rhs: Source, budget: Budget) -> SolvePlan | None:
    """`rhs` has a row for each right-hand side."""
    factoring = plan_factoring(matrix, 1, rhs, budget)
    backward = factoring and _plan_backward(factoring.strips, factoring.stored_bytes, budget)
    return SolvePlan(factoring, backward) if factoring and backward else None


def plan_factoring(
    matrix: Source, count: int, rhs: Source | None, budget: Budget
) -> FactorPlan | None:
    """For `count` matrices like this one."""
    gpu, variables = budget.device == "gpu", matrix.shape[1]
    room = min(budget.device_room, budget.host_room)
    side = max(1, min(_LARGEST_TILE, math.isqrt(room // (8 * 48)) // 16 * 16, variables))
    if side < min(16, variables):
        return None
    if side // 2 <= matrix.grain[1] <= side < variables:  # so that tiles are whole chunks
        side = matrix.grain[1]
    strips, size = Strips(variables, rhs.shape[0] if rhs else 0, side), 8 * side * side

    overhead = max(each.overhead(size) for each in (matrix, rhs or matrix))
    threads = max(1, min(budget.threads, 16, budget.host_room // (4 * (size + overhead))))
    ring = Ring(threads, size if gpu else 0, depth=0)
    loose = threads * (overhead + 8 * side) + 16 * variables + library_bytes(budget, side)
    fixed = Buffers(budget.device, ring, ring, loose=loose, loose_on_device=size if gpu else 0)
    most = budget.spare_on_device(fixed) // size - 2
    if not gpu:
        most = min(most, _MOST_ON_CPU)
    if count < budget.workers:  # so that each has blocks to work on
        most = min(most, max(12, strips.down * strips.across // (2 * budget.workers)))
    if most < _FEWEST_TILES or not budget.holds(fixed):
        return None

    rounds = _rounds(strips, most, alone=count >= budget.workers)
    held = max(block.room for blocks in rounds for block in blocks)
    arrays = (
        Buffer("tiles", (held * side * side,), "float64"),
        Buffer("spare", (side**2,), "float64"),
    )
    buffers = Buffers(budget.device, ring, ring, arrays, 0, loose, fixed.loose_on_device)
    stages, last = [], rounds[-1][0] if rounds else None
    solving = last if last and last.diagonal and last.rows.stop > strips.across else None
    for blocks in rounds:
        units = (
            count * len(blocks)
            if strips.across > 1
            else min(count * len(blocks), 4 * budget.workers)
        )
        tiles, again = (sum(map(measure, blocks)) for measure in (_tiles, _read_again))
        read = count * side * side * (tiles * matrix.dtype.itemsize + 8 * again)
        written = 8 * variables * strips.sides if solving in blocks else count * tiles * size
        stages.append(Stage("factor", units, buffers, read, written))
    return FactorPlan(strips, rounds, tuple(stages), solving) if budget.holds(buffers) else None


def _tiles(block: FactorBlock) -> int:
    return block.tiles


def _read_again(block: FactorBlock) -> int:
    own = 0 if block.diagonal else FactorBlock(block.columns, block.columns).tiles
    return block.columns.start * block.streamed + own


def _rounds(strips: Strips, most: int, alone: bool) -> tuple[tuple[FactorBlock, ...], ...]:
    """For each range of columns: the block on the diagonal, and then all those below it.

    A worker that is `alone` gives the first as many rows as fit, which saves reading it again.
    """
    rounds: list[tuple[FactorBlock, ...]] = []
    first = 0
    while first < strips.across:
        rest = FactorBlock(range(first, strips.down), range(first, strips.across))
        if rest.room <= most:
            return (*rounds, (rest,))
        columns = rest.columns[: math.isqrt(most + 4) - 2]
        stop = columns.stop
        while (
            alone
            and stop < strips.down
            and FactorBlock(range(first, stop + 1), columns).room <= most
        ):
            stop += 1
        rounds.append((FactorBlock(range(first, stop), columns),))
        height = (most - 2 * len(columns)) // (len(columns) + 2)
        below = [range(top, strips.down)[:height] for top in range(stop, strips.down, height)]
        if below:
            rounds.append(tuple(FactorBlock(rows, columns) for rows in below))
        first = columns.stop
    return tuple(rounds)


def _plan_backward(strips: Strips, factor_bytes: int, budget: Budget) -> BackwardPlan | None:
    """Each unit streams what is stored of the factor past a batch of right-hand sides."""
    variables, size = strips.variables, max(4096, 8 * strips.side**2)
    threads = max(1, min(budget.threads + 1, 16, budget.host_room // (8 * size)))
    inbound, outbound = Ring(threads, size), Ring(min(threads, 4), size, depth=2)
    loose = threads * min(size, 1 << 20) + library_bytes(budget, strips.side)
    spare = budget.spare_on_device(Buffers(budget.device, inbound, outbound, loose=loose)) - 256
    batch = min(spare // (8 * variables), ceil_div(strips.sides, budget.workers), size // 8)
    if batch < 1:
        return None
    batch = batch // strips.side * strips.side or batch
    arrays = (Buffer("rows", (batch, variables), "float64"),)
    buffers = Buffers(budget.device, inbound, outbound, arrays, loose=loose)
    units, nbytes = ceil_div(strips.sides, batch), 8 * variables * strips.sides
    stage = Stage("substitute", units, buffers, units * factor_bytes + nbytes, nbytes)
    return BackwardPlan(batch, size // (8 * batch), (stage,)) if budget.holds(buffers) else None
