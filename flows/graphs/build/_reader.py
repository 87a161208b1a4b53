"""The one pass over an edge list that is not an array of integers.

Threads decode its pieces, the device gives each id a code, and the codes go to scratch: 8 bytes an
edge, whatever the ids. Each worker has a table of its own, and the tables are merged afterwards.
"""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked import BudgetError, InputError
from ....chunked.arrays import ColumnOf, ceil_div, spans, staging_bytes
from ....chunked.columns import Column, to_numpy
from ....chunked.display import show_size
from ....chunked.formats import past_rows
from ....chunked.formats.text import NeedsWiderType, TextFile, widening
from ....clusters.device import Array, Load
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Ring, Stage, aligned, power_of_two_below, shares
from ....clusters.resume import Checkpoints
from ...core import Context
from ..ids import (
    Dictionary,
    Ids,
    IdTable,
    TablePlan,
    is_bytes,
    merge_dictionaries,
    plan_table,
    stored_type,
)
from ._census import are_too_many
from ._codes import Block, Blocks, CodedEdges
from ._pieces import (
    EdgeList,
    NeedsUnsigned,
    Piece,
    checked_ids,
    id_bytes,
    id_offsets,
    side_by_side,
    weights_of,
)

_COPIES = 9  # of a batch, for each thread that decodes
_LEAST_BATCH, _GOOD_BATCH, _CACHED_BATCH = 16 << 10, 256 << 10, 4 << 20
_MOST_PIECE = 256 << 20
_USUAL_LENGTH = 24  # of an id, where none can be seen beforehand
_CODE = np.dtype("uint32")


@dataclass(frozen=True)
class _ReadPlan:
    table: TablePlan
    threads: int  # that decode
    batch_bytes: int
    block_rows: int
    piece_bytes: int
    stages: tuple[Stage]


class _Gap(NamedTuple):
    """A null."""

    piece: int
    row: int
    column: str


class _Share(NamedTuple):
    """What a unit has read."""

    blocks: np.ndarray  # a row for each `Block`
    dictionaries: list[Dictionary]
    finished: list[int]  # pieces
    gaps: list[_Gap]


class _Retyped(NamedTuple):
    """What a unit has found that its ids need."""

    schema: pa.Schema | None  # of text; with none, they need uint64
    notices: tuple[str, ...] = ()


class ReadEdges(NamedTuple):
    coded: CodedEdges
    weights: Column | None


def with_first_types(data: TextFile) -> TextFile:
    """The text, with the types that its first rows need. That spares a worker a false start."""

    def peek(stream: TextFile) -> TextFile:
        next(stream.batches(_GOOD_BATCH), None)
        return stream

    return widening(peek, data)


def read_edges(context: Context, edges: EdgeList, folder: Path) -> ReadEdges | EdgeList:
    """If the ids turn out to need another type, this gives the list to read instead."""
    plan = context.admit(partial(_plan_reading, edges, _id_length(edges)))
    context.describe_later_stages("The later stages depend on the edges, which this one reads.")
    context.start()
    (stage,), pieces = plan.stages, dict(enumerate(edges.pieces(plan.piece_bytes)))
    name, units = context.journal.next_name("edges"), []
    for unit, share in enumerate(shares(list(pieces), min(stage.units, len(pieces)) or 1)):
        own = {index: pieces[index] for index in share}
        checkpoints = context.checkpoints(f"{name}-{unit}")
        units.append(partial(_read, edges.name, edges.kind, own, plan, folder, checkpoints))

    read = context.run(stage, units)
    for retyped in (each for each in read if isinstance(each, _Retyped)):
        if retyped.schema is None:
            return replace(edges, kind=pa.uint64())
        assert isinstance(edges.data, TextFile)
        return replace(edges, data=replace(edges.data, **retyped._asdict()))
    return _joined(
        context, edges, pieces, [each for each in read if isinstance(each, _Share)], folder
    )


def _joined(
    context: Context,
    edges: EdgeList,
    pieces: Mapping[int, Piece],
    read: Sequence[_Share],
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
    ends = Blocks(listed[of_edges], folders, 2, _CODE)
    coded = CodedEdges(ends, Blocks(listed[~of_edges], folders, 1, _CODE), (*dictionaries,), census)
    if edges.weight is None:
        return ReadEdges(coded, None)
    weights = Blocks(ends.listed, (folder / "weights",) * len(folders), 1, edges.weight_dtype)
    return ReadEdges(coded, Column.of(edges.weight, ColumnOf(weights, 0)))


def null_error(name: str, row_is: str, row: int, what: str, column: str) -> InputError:
    return InputError(
        f"{name}: {row_is} {row + 1:,} has no {what} in column {column!r} (it is empty, NaN or one "
        "of --na-values). Fill it in, or remove the row."
    )


def _id_length(edges: EdgeList) -> int:
    """A guess, on the long side. A wrong one only has the table saved sooner."""
    if isinstance(data := edges.data, TextFile):
        cells = [cell for name in edges.ends for cell in data.sample.get(name, ())]
        usual = len("".join(cells).encode()) // len(cells) if cells else _USUAL_LENGTH
    else:
        usual = edges.nbytes // max(1, edges.most_ids) if data.rows else _USUAL_LENGTH
    return max(12, usual + usual // 4)


def _plan_reading(edges: EdgeList, length: int, budget: Budget) -> _ReadPlan | None:
    if edges.declared and are_too_many(edges.declared.values, budget):
        return None
    on_cpu, nbytes = budget.device == "cpu", edges.nbytes
    room = budget.host_room // (3 if on_cpu else 2)
    each = edges.overhead(_GOOD_BATCH) + (_COPIES + 3) * _GOOD_BATCH
    threads = max(1, min(budget.threads, 32, room // each, ceil_div(nbytes, _GOOD_BATCH)))
    slots = min(threads, 7) + 1

    size = (room - threads * edges.overhead(0)) // (_COPIES * threads + 3 * slots)
    size = min(size, budget.slot, budget.device_room // 64, 4 * nbytes + (1 << 20))
    size = power_of_two_below(max(size, _LEAST_BATCH))
    batch = min(size, _CACHED_BATCH) if on_cpu else size
    loose = threads * (edges.overhead(batch) + _COPIES * batch)
    loose += slots * (batch + staging_bytes(size))
    others = Buffers(budget.device, Ring(slots, size), Ring(slots, size), loose=loose)
    kind = stored_type(edges.kind)
    block = max(1, batch // (max(16, length) if is_bytes(kind) else 16))
    table = plan_table(kind, edges.most_ids + 2 * block, length, 2 * block, others, budget)
    if table is None:
        return None

    piece = min(max(batch, nbytes // (8 * threads * budget.workers)), _MOST_PIECE)
    units = max(1, min(budget.workers, ceil_div(nbytes, piece)))
    rows = nbytes // (2 * length) if edges.data.rows is None else edges.data.rows
    written = rows * (8 + (edges.weight_dtype.itemsize if edges.weight else 0))
    stage = Stage("read input", units, table.buffers, nbytes, written)
    return _ReadPlan(table, threads, batch, block, piece, (stage,))


def _read(
    name: str,
    kind: pa.DataType,
    pieces: Mapping[int, Piece],
    plan: _ReadPlan,
    folder: Path,
    checkpoints: Checkpoints,
    space: Workspace,
) -> _Share | _Retyped:
    with closing(IdTable(plan.table, folder, space)) as table:
        coder = _Coder(name, kind, plan, folder, table, space)
        if saved := checkpoints.latest():
            coder.resume(saved.state)
        try:
            coder.code(pieces, checkpoints)
        except NeedsUnsigned:
            return _Retyped(None)
        except NeedsWiderType as wider:
            return _Retyped(wider.file.schema, wider.file.notices)
        return coder.save()


class _Decoded(NamedTuple):
    block: Block
    ids: list[pa.Array]

    @property
    def parts(self) -> list[np.ndarray]:
        """Each column's bytes, and its offsets."""
        return [part for ids in self.ids for part in (id_bytes(ids), id_offsets(ids))]


class _Coder:
    """One unit's reading. Blocks are coded as they come, and each records where it belongs."""

    def __init__(
        self,
        name: str,
        kind: pa.DataType,
        plan: _ReadPlan,
        folder: Path,
        table: IdTable,
        space: Workspace,
    ) -> None:
        self._name, self._kind, self._plan, self._folder = name, kind, plan, folder
        self._table, self._space = table, space
        self._blocks, self._gaps = list[Block](), list[_Gap]()
        self._coded = Counter[int]()  # each piece's rows so far
        self._lengths: dict[int, int] = {}  # of the pieces that have been decoded to their end

    def resume(self, earlier: _Share) -> None:
        self._blocks = [Block(*row) for row in earlier.blocks.tolist()]
        self._table.saved = earlier.dictionaries
        for block in self._blocks:
            self._coded[block.piece] += block.rows
        self._lengths = {piece: self._coded[piece] for piece in earlier.finished}

    def save(self) -> _Share:
        self._table.save()
        finished = [piece for piece, rows in [*self._lengths.items()] if rows == self._coded[piece]]
        blocks = np.array(self._blocks, np.int64).reshape(-1, len(Block._fields))
        return _Share(blocks, [*self._table.saved], finished, [*self._gaps])

    def code(self, pieces: Mapping[int, Piece], checkpoints: Checkpoints) -> None:
        left = [index for index in pieces if index not in self._lengths]
        each = max(1, self._plan.threads // max(1, len(left)))
        lanes = (self._decode(index, pieces[index], self._coded[index], each) for index in left)
        on_their_way, rows = deque[tuple[Block, list[int]]](), self._coded.total()

        def loads(arriving: Iterator[_Decoded]) -> Iterator[Load]:
            for decoded in arriving:
                parts = decoded.parts
                on_their_way.append((decoded.block, sizes := _sizes(parts)))
                yield Load((sum(map(aligned, sizes)),), np.dtype("uint8"), partial(_pack, parts))

        with closing(side_by_side(lanes, self._plan.threads)) as arriving:
            for packed in self._space.pipeline.feed(loads(arriving)):
                block, sizes = on_their_way.popleft()
                self._code(block, _unpack(packed, sizes))
                rows += block.rows
                self._space.progress(len(self._lengths) / len(pieces), f"{rows:,} rows")
                if checkpoints.due:
                    with checkpoints.saving(self.save()):
                        pass

    def _code(self, block: Block, columns: Sequence[Ids]) -> None:
        table, width = self._table, len(columns)
        table.make_room(width * block.rows, sum(len(ids.values) for ids in columns))
        write = partial(block.array(table.folder, width, _CODE).write, row=0)
        with self._space.pipeline.emit((block.rows, width), _CODE, write) as codes:
            for place, ids in enumerate(columns):
                table.intern(ids, codes.reshape(-1)[place:], width)
        self._blocks.append(block._replace(dictionary=len(table.saved)))
        self._coded[block.piece] += block.rows

    def _decode(self, index: int, piece: Piece, row: int, threads: int) -> Iterator[_Decoded]:
        """From this row on, in a thread of its own. It writes the weights, and stops at a null."""
        names = [*piece.ids, piece.weight] if piece.weight else piece.ids
        for _, batch in past_rows(piece.batches(self._plan.batch_bytes, threads), row):
            columns = [_plain(batch[name]) for name in names]
            for name, column in zip(names, columns, strict=True):
                if column.null_count:
                    first = int(to_numpy(column.is_valid()).argmin())
                    self._gaps.append(_Gap(index, row + first, name))
            if any(column.null_count for column in columns):
                return
            ids = [checked_ids(self._name, each, self._kind) for each in columns[: len(piece.ids)]]
            for start, stop in self._cuts(ids):
                block = Block(index, row + start, stop - start, 0)
                if piece.weight:
                    weights = weights_of(columns[-1][start:stop])
                    block.array(self._folder / "weights", 1, weights.dtype).write(weights, 0)
                yield _Decoded(block, [each[start:stop] for each in ids])
            row += len(batch)
        self._lengths[index] = row

    def _cuts(self, ids: Sequence[pa.Array]) -> Iterator[tuple[int, int]]:
        """Ranges of rows that each fit a transfer."""
        size, left = self._space.buffers.inbound.size, []
        left += reversed(list(spans(0, len(ids[0]), self._plan.block_rows)))
        while left:
            start, stop = left.pop()
            parts = _Decoded(Block(0, 0, 0, 0), [each[start:stop] for each in ids]).parts
            padding = 8 if is_bytes(self._kind) else 0
            if (nbytes := sum(map(aligned, _sizes(parts))) + padding) <= size:
                yield start, stop
            elif stop - start > 1:
                left += ((start + stop) // 2, stop), (start, (start + stop) // 2)
            else:
                raise BudgetError(
                    f"{self._name} has a row with {show_size(nbytes)} of ids, and the budget "
                    f"allows {show_size(size)}. Raise --memory; none allows more than 16MiB."
                )


def _plain(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _sizes(parts: Sequence[np.ndarray]) -> list[int]:
    """In a transfer, where offsets have 32 bits."""
    return [len(part) * (4 if place % 2 else 1) for place, part in enumerate(parts)]


def _pack(parts: Sequence[np.ndarray], packed: np.ndarray) -> None:
    for column, ids in enumerate(_unpack(packed, _sizes(parts))):
        values, offsets = parts[2 * column : 2 * column + 2]
        ids.values[:] = values
        np.subtract(offsets, offsets[:1], out=ids.offsets, casting="unsafe")


def _unpack(packed: Array, sizes: Sequence[int]) -> list[Ids]:
    parts, start = [], 0
    for size in sizes:
        parts.append(packed[start : start + size])
        start += aligned(size)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [Ids(values, offsets.view(np.int32)) for values, offsets in pairs]
