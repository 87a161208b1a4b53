"""The one pass over an edge list that is not an array of integers.

Threads decode its pieces, the device gives each id a code, and the codes go to scratch: 8 bytes an
edge, whatever the ids. Each worker has a table of its own, and the tables are merged afterwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked import InputError
from ....chunked.arrays import ColumnOf
from ....chunked.columns import Column, is_text
from ....chunked.formats import Stream, decoded_on_card
from ....chunked.formats.text import TextFile, widening
from ....clusters.memory import shares
from ...core import Context
from ...io import wants_cudf
from ..ids import (
    Dictionary,
    merge_dictionaries,
    stored_type,
)
from ._coder import CodedShare, Retyped, read_share
from ._codes import CODE, Block, Blocks, CodedEdges
from ._pieces import (
    EdgeList,
    Piece,
)
from ._read_plan import id_length, plan_reading

_PEEK_BYTES = 256 << 10
_WORTH_CUDF = 1 << 30  # bytes: loading it takes longer than the cores take to decode fewer


class ReadEdges(NamedTuple):
    coded: CodedEdges
    weights: Column | None


def with_first_types(data: TextFile) -> TextFile:
    """The text, with the types that its first rows need. That spares a worker a false start."""

    def peek(stream: TextFile) -> TextFile:
        next(stream.batches(_PEEK_BYTES), None)
        return stream

    return widening(peek, data)


def read_edges(context: Context, edges: EdgeList, folder: Path) -> ReadEdges | EdgeList:
    """If the ids turn out to need another type, this gives the list to read instead."""
    plan = context.admit(
        partial(plan_reading, edges, id_length(edges), _suits_cudf(context, edges))
    )
    context.describe_later_stages("The later stages depend on the edges, which this one reads.")
    context.start()
    (stage,), pieces = plan.stages, dict(enumerate(edges.pieces(plan.piece_bytes)))
    name, units = context.journal.next_name("edges"), []
    for unit, share in enumerate(shares(list(pieces), min(stage.units, len(pieces)) or 1)):
        own = {index: pieces[index] for index in share}
        checkpoints = context.checkpoints(f"{name}-{unit}")
        units.append(partial(read_share, edges.name, edges.kind, own, plan, folder, checkpoints))

    read = context.run(stage, units)
    for retyped in (each for each in read if isinstance(each, Retyped)):
        if retyped.schema is None:
            return replace(edges, kind=pa.uint64())
        assert isinstance(edges.data, TextFile)
        return replace(edges, data=replace(edges.data, **retyped._asdict()))
    return _joined(
        context, edges, pieces, [each for each in read if isinstance(each, CodedShare)], folder
    )


def _suits_cudf(context: Context, edges: EdgeList) -> bool:
    """Whether it can give the ids as the table wants them, and there are enough to be worth it."""
    data = edges.data
    if not (wants_cudf(context) and isinstance(data, Stream) and decoded_on_card(data)):
        return False
    kinds = [data.schema.field(name).type for name in edges.ends]
    as_text = is_text(edges.kind) and all(map(is_text, kinds))
    as_integers = edges.kind == pa.int64() and pa.uint64() not in kinds
    return (as_text or as_integers) and (context.reader == "cudf" or data.nbytes >= _WORTH_CUDF)


def _joined(
    context: Context,
    edges: EdgeList,
    pieces: Mapping[int, Piece],
    read: Sequence[CodedShare],
    folder: Path,
) -> ReadEdges:
    dictionaries, lists = list[Dictionary](), []
    for share in read:
        lists.append(share.blocks + Block(0, 0, 0, len(dictionaries)))
        dictionaries += share.dictionaries
    listed = np.concatenate(lists)
    listed = listed[np.lexsort((listed[:, 1], listed[:, 0]))]
    if gap := min((gap for share in read for gap in share.gaps), default=None):
        row = int(listed[listed[:, 0] < gap.piece, 2].sum()) + gap.row
        what = "weight" if gap.column == edges.weight else "id"
        raise null_error(edges.name, "edge", row, what, gap.column)

    kind, folders = stored_type(edges.kind), tuple(each.folder for each in dictionaries)
    census = merge_dictionaries(context, edges.name, kind, dictionaries, folder / "merged")
    of_edges = listed[:, 0] < sum(len(piece.ids) == 2 for piece in pieces.values())
    ends = Blocks(listed[of_edges], folders, 2, CODE)
    coded = CodedEdges(ends, Blocks(listed[~of_edges], folders, 1, CODE), (*dictionaries,), census)
    if edges.weight is None:
        return ReadEdges(coded, None)
    weights = Blocks(ends.listed, (folder / "weights",) * len(folders), 1, edges.weight_dtype)
    return ReadEdges(coded, Column.of(edges.weight, ColumnOf(weights, 0)))


def null_error(name: str, row_is: str, row: int, what: str, column: str) -> InputError:
    return InputError(
        f"{name}: {row_is} {row + 1:,} has no {what} in column {column!r} (it is empty, NaN or one "
        "of --na-values). Fill it in, or remove the row."
    )
