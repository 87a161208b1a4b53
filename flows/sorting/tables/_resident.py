"""The sort of a table that fits on the card: it goes there once, and leaves in order.

The host then only decodes and encodes. Whether it fits is known only by trying, so nothing is
written until all of it has been sorted.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

from ....chunked.formats.parquet import ParquetFormat
from ...io import Rows
from ._decoding import PieceDecoding
from ._pieces import InputPiece
from ._sorter import BatchSorter


class ResidentTable(Protocol):
    """`add` and `sort` raise `MemoryError` if the card cannot hold it."""

    def add(self, decoding: PieceDecoding, number: int, piece: InputPiece) -> None:
        """Bring a piece of the input to the card. Several threads call this at once."""
        ...

    def sort(self) -> int:
        """Returns the number of rows."""
        ...

    def ranges(self, format: ParquetFormat | None) -> Iterator[tuple[int, Callable[[], Rows]]]:
        """The result in order: for each range, its end and a function that any thread may call.

        That gives a batch, or perhaps a file in the `format`.
        """
        ...


def sorted_on_card(
    sorter: BatchSorter, pieces: Sequence[InputPiece]
) -> tuple[ResidentTable, int] | None:
    """The table and its number of rows. None if it is not planned to fit, or turns out not to."""
    plan, table = sorter.plan, _empty_table(sorter)
    if table is None:
        return None
    decoding = PieceDecoding(pieces, sorter.space, 0.5)
    threads = plan.card.decoders if plan.card else plan.threads
    try:
        decoding.run(partial(table.add, decoding), threads, on_card=plan.card is not None)
        return table, table.sort()
    except MemoryError:
        return None


def _empty_table(sorter: BatchSorter) -> ResidentTable | None:
    if not sorter.plan.resident:
        return None
    if sorter.card:
        from ._card import CudfTable  # imports cuDF

        return CudfTable(sorter.card, sorter.plan.encoding.batch_bytes)
    from ._segments import SegmentedTable  # imports CuPy

    return SegmentedTable(sorter.recipe, sorter.plan, sorter.space)
