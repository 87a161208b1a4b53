"""What is known of a table's sort before it starts."""

from dataclasses import dataclass

from ....clusters.memory import Budget
from ._recipe import ROW_BYTES

SMALL_BYTES = 256 << 10  # that even the smallest input is given


@dataclass(frozen=True)
class TableSize:
    """What a plan is made from. The sizes are estimates: the work is cut by the true ones."""

    read: int  # bytes, decoded
    keyed: int  # of the runs
    written: int
    format: str  # the output's
    columns: int
    overhead: int  # of a thread that decodes
    limited: bool
    surveys: bool  # whether some columns must be read before the sort
    card_decodes: bool = False  # whether cuDF may
    card_parses: bool = False  # text, which it does only for a table that it holds whole
    card_encodes: bool = False
    undivided: int = 0  # the most bytes that no piece can be cut from
    rows: int = 0
    keeps_rows: bool = False  # whether the result has them all
    is_flat: bool = False  # whether no column is nested

    @property
    def decoded(self) -> int:
        """As the input's pieces count it."""
        return self.read - ROW_BYTES * self.rows

    @property
    def plenty(self) -> int:
        """More than the runs can need, even if the estimate is low."""
        return 2 * self.keyed + SMALL_BYTES

    @property
    def copies(self) -> float:
        """Of a run's decoded rows: those, the keyed ones, the sorted ones, and the next batch."""
        return min(8, max(3, 2.75 * self.keyed / max(1, self.read)))

    def most_threads(self, budget: Budget) -> int:
        return max(1, min(budget.threads, self.read >> 20))
