"""The sort of a table that fits on the card: it goes there once, and leaves in order.

The host then only decodes and encodes. Whether it fits is known only by trying, so nothing is
written until all of it has been sorted. A larger table is sorted so a part at a time, into runs.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from ....chunked.formats import in_order
from ....chunked.formats.parquet import ParquetFormat
from ...io import Rows
from ._blocks import Run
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
    if not sorter.plan.resident:
        return None
    if sorter.card:
        from ._card import CudfTable  # imports cuDF

        table = CudfTable(sorter.card, sorter.plan.encoding.batch_bytes)
    else:
        table = _segmented(sorter, keyed=False)
    rows = _sort(table, sorter, PieceDecoding(pieces, sorter.space, 0.5), pieces)
    return None if rows is None else (table, rows)


def run_from_card(
    sorter: BatchSorter, decoding: PieceDecoding, pieces: Sequence[InputPiece]
) -> Run | None:
    """These pieces as one stored run. None if they do not fit on the card."""
    if pieces[0].stream.nbytes > sorter.plan.card_run_bytes or any(p.checkpoints for p in pieces):
        return None
    if _sort(table := _segmented(sorter, keyed=True), sorter, decoding, pieces) is None:
        return None

    def store(range: tuple[int, Callable[[], Any]]) -> Run:
        return sorter.files.store(range[1]())

    parts = in_order(store, table.ranges(None), sorter.plan.threads)
    return [block for part in parts for block in part]


def _segmented(sorter: BatchSorter, keyed: bool) -> ResidentTable:
    from ._segments import SegmentedTable  # imports CuPy

    return SegmentedTable(sorter.recipe, sorter.plan, sorter.space, keyed)


def _sort(
    table: ResidentTable, sorter: BatchSorter, decoding: PieceDecoding, pieces: Sequence[InputPiece]
) -> int | None:
    card = sorter.plan.card
    threads = card.decoders if card else sorter.plan.threads
    try:
        decoding.run(partial(table.add, decoding), pieces, threads, on_card=card is not None)
        return table.sort()
    except MemoryError:
        return None
