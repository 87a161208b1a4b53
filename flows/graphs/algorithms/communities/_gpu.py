"""`CommunityKernels` for the GPU."""

from pathlib import Path

from .....clusters.device import Array
from ...engine.cuda import over_items
from ...rows import RowBlock
from ...rows.cuda import over_rows, over_rows_with_tables
from ._state import SPREAD, Labelling, Turn

_SOURCE = Path(__file__).with_name("kernels.cu")


def choose(state: Labelling, turn: Turn, block: RowBlock) -> None:
    over_rows_with_tables(_SOURCE, "choose", block, *state, *turn)


def apply(state: Labelling, rule: int, moves: Array) -> None:
    vectors = state.labels, state.volumes, state.totals, state.active, state.woken, state.firsts
    for step in range(1 if rule == SPREAD else 3) if len(moves) else ():
        over_items(_SOURCE, "apply", len(moves), moves, rule, step, *vectors)


def weigh(labels: Array, weights: Array, block: RowBlock) -> None:
    over_rows(_SOURCE, "weigh", block, labels, len(labels), weights)
