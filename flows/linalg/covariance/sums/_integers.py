"""Exact products of 8-bit integers. A panel's sums cannot overflow, and go on in float64."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .....chunked.arrays import Source, ceil_div, spans
from .....clusters.executor import Workspace
from .....clusters.memory import Budget, Buffer, Ring
from ...panels import PiecePlan, plan_pieces, stream_pieces
from ._block import TOTALS, SummedBlock, Totals
from ._kernels import sum_kernels
from ._terms import DEPTH_STEP

# With products of up to 2^14, float32 is exact for 2^10 rows, and int32 for under 2^17.
_DEPTH = {"cpu": 1 << 10, "gpu": 1 << 14}
_TYPES = {"cpu": ("float32", "float32"), "gpu": ("int8", "int32")}  # the panel's, and its sums'
_PRODUCT_COLUMNS = {"cpu": 2048, "gpu": 8192}
_MOST_WAITING = 32  # pieces


@dataclass(frozen=True)
class IntegerPlan:
    pieces: PiecePlan
    arrays: tuple[Buffer, ...]
    loose: int
    step: int  # columns that are read together, as a pairwise variable's are

    @classmethod
    def of(
        cls, source: Source, rows: int, side: int, width: int, step: int, budget: Budget
    ) -> "IntegerPlan":
        pieces, (operand, result) = plan_pieces(source, budget, rows), _TYPES[budget.device]
        room = max(1, budget.device_room // 16 // (4 * side * side))
        threads = min(budget.threads, room) if budget.device == "cpu" else 1
        packed = threads * 4 * (side + 384) if budget.device == "cpu" else 0  # by BLAS, for a row
        depth = budget.device_room // 8 // (width * np.dtype(operand).itemsize + packed)
        depth = min(depth // DEPTH_STEP, ceil_div(rows, DEPTH_STEP))
        depth = min(max(1, depth) * DEPTH_STEP, _DEPTH[budget.device])
        run = max(1, min(_PRODUCT_COLUMNS[budget.device] // side, width // side, room // threads))
        arrays = (
            Buffer("panel", (depth, width), operand),
            Buffer("work", (threads, side, run * side), result),
            Buffer("totals", (TOTALS, width), "float64"),
            *pieces.arrays,
        )
        return cls(pieces, arrays, pieces.loose + packed * min(depth, 512) + 64 * width, step)

    @property
    def inbound(self) -> Ring:
        return self.pieces.inbound

    def deepened(self, spare: int) -> Ring:
        """The inbound ring, with `spare` bytes of a GPU for the next panel's pieces to wait in."""
        ring, panel = self.inbound, self.arrays[0]
        waiting = min(min(panel.nbytes, max(0, spare)) // ring.size, _MOST_WAITING)
        return replace(ring, depth=ring.depth + waiting)

    def sum(
        self,
        space: Workspace,
        source: Source,
        rows: range,
        block: SummedBlock,
        centred: bool,
        progress: Callable[[float], None],
    ) -> Totals:
        panel, totals = space.arrays["panel"], space.arrays["totals"]
        panel.fill(0)
        totals.fill(0)
        products = sum_kernels(space.device).make_integer_products(
            panel, space.arrays["work"], totals
        )
        span = max(map(len, block.columns))
        height, across = self.pieces.cut(len(panel), span, step=self.step)
        columns = [
            range(*span) for each in block.columns for span in spans(each.start, each.stop, across)
        ]
        top = rows.start
        for piece in stream_pieces(space, self.pieces, [(source, rows)], columns, height):
            products.put(piece.values, piece.rows.start - top, block.place_of(piece.columns.start))
            bottom = piece.rows.stop
            full = bottom == rows.stop or bottom + height - top > len(panel)
            if full and piece.columns == columns[-1]:
                products.add(bottom - top, block.rows_of_tiles())
                top = bottom
                progress((bottom - rows.start) / len(rows))

        sums, squares = space.pipeline.fetch(totals.reshape(-1)).reshape(TOTALS, -1)
        sums, squares, count = sums[: block.width], squares[: block.width], len(rows)
        bias = 0 if self.pieces.dtype == np.int8 else 128  # which `put` has taken off
        moves = np.rint(sums / count) if centred else np.full(block.width, -float(bias))
        moved = sums - count * moves
        return Totals(count, moves + bias, moves, moved, squares - moves * (sums + moved))
