"""One worker's reading: pieces of an edge list, decoded side by side, become blocks of codes."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked import BudgetError
from ....chunked.arrays import spans
from ....chunked.columns import to_numpy
from ....chunked.display import show_size
from ....chunked.formats import past_rows
from ....chunked.formats.text import NeedsWiderType
from ....clusters.device import Array, Load
from ....clusters.executor import Workspace
from ....clusters.memory import aligned
from ....clusters.resume import Checkpoints
from ..ids import (
    Dictionary,
    Ids,
    IdTable,
)
from ._codes import CODE, Block
from ._pieces import (
    NeedsUnsigned,
    Piece,
    checked_ids,
    id_bytes,
    id_offsets,
    side_by_side,
    weights_of,
)
from ._read_plan import ReadPlan


class _Gap(NamedTuple):
    """A null."""

    piece: int
    row: int
    column: str


class CodedShare(NamedTuple):
    """What a unit has read."""

    blocks: np.ndarray  # a row for each `Block`
    dictionaries: list[Dictionary]
    finished: list[int]  # pieces
    gaps: list[_Gap]


class Retyped(NamedTuple):
    """What a unit has found that its ids need."""

    schema: pa.Schema | None  # of text; with none, they need uint64
    notices: tuple[str, ...] = ()


def read_share(
    name: str,
    kind: pa.DataType,
    pieces: Mapping[int, Piece],
    plan: ReadPlan,
    folder: Path,
    checkpoints: Checkpoints,
    space: Workspace,
) -> CodedShare | Retyped:
    with closing(IdTable(plan.table, folder, space)) as table, _card(plan) as card:
        coder = _Coder(name, kind, plan, folder, table, card, space)
        if saved := checkpoints.latest():
            coder.resume(saved.state)
        try:
            coder.code(pieces, checkpoints)
        except NeedsUnsigned:
            return Retyped(None)
        except NeedsWiderType as wider:
            return Retyped(wider.file.schema, wider.file.notices)
        return coder.save()


def _card(plan: ReadPlan) -> AbstractContextManager[Any]:
    if not plan.cudf_bytes:
        return nullcontext()
    from ....chunked.formats.cudf_reader import Card

    return Card(plan.cudf_bytes)


class _OnHost(NamedTuple):
    block: Block
    parts: list[np.ndarray]  # each column's bytes, and its offsets


class _OnCard(NamedTuple):
    rows: Block  # more than one block may take
    columns: list[Ids]
    weights: Array | None


class _Coder:
    """One unit's reading. Blocks are coded as they come, and each records where it belongs."""

    def __init__(
        self,
        name: str,
        kind: pa.DataType,
        plan: ReadPlan,
        folder: Path,
        table: IdTable,
        card: Any,
        space: Workspace,
    ) -> None:
        self._name, self._kind, self._plan, self._folder = name, kind, plan, folder
        self._table, self._card, self._space = table, card, space
        self._blocks, self._gaps = list[Block](), list[_Gap]()
        self._coded = Counter[int]()  # each piece's rows so far
        self._lengths: dict[int, int] = {}  # of the pieces that have been decoded to their end

    def resume(self, earlier: CodedShare) -> None:
        self._blocks = [Block(*row) for row in earlier.blocks.tolist()]
        self._table.saved = earlier.dictionaries
        for block in self._blocks:
            self._coded[block.piece] += block.rows
        self._lengths = {piece: self._coded[piece] for piece in earlier.finished}

    def save(self) -> CodedShare:
        finished = [piece for piece, rows in [*self._lengths.items()] if rows == self._coded[piece]]
        blocks = np.array(self._blocks, np.int64).reshape(-1, len(Block._fields))
        return CodedShare(blocks, self._table.dictionaries(), finished, [*self._gaps])

    def code(self, pieces: Mapping[int, Piece], checkpoints: Checkpoints) -> None:
        left = [index for index in pieces if index not in self._lengths]
        each = max(1, self._plan.threads // max(1, len(left)))
        lanes = (self._decode(index, pieces[index], self._coded[index], each) for index in left)
        on_their_way = deque[tuple[Block, list[int]]]()

        def loads(arriving: Iterator[_OnHost | _OnCard]) -> Iterator[Load]:
            for decoded in arriving:
                if isinstance(decoded, _OnCard):
                    self._code_in_place(decoded)
                    report()
                    continue
                on_their_way.append((decoded.block, sizes := _sizes(decoded.parts)))
                nbytes = sum(map(aligned, sizes))
                yield Load((nbytes,), np.dtype("uint8"), partial(_pack, decoded.parts))

        def report() -> None:
            note = f"{self._coded.total():,} rows"
            self._space.progress(len(self._lengths) / len(pieces), note)
            if checkpoints.due:
                with checkpoints.saving(self.save()):
                    pass

        with closing(side_by_side(lanes, self._plan.threads)) as arriving:
            for packed in self._space.pipeline.feed(loads(arriving)):
                block, sizes = on_their_way.popleft()
                columns = _unpack(packed, sizes)
                self._code(block, columns, sum(sizes[::2]))
                report()

    def _code_in_place(self, decoded: _OnCard) -> None:
        (piece, row, rows, _), columns, weights = decoded

        def nbytes_of(start: int, stop: int) -> int:
            return sum(ids.nbytes_of(start, stop) for ids in columns)

        for start, stop, nbytes in self._cuts(rows, nbytes_of):
            block = Block(piece, row + start, stop - start, 0)
            self._code(block, [ids.part(start, stop) for ids in columns], nbytes)
            if weights is not None:
                write = partial(self._write_weights, block)
                self._space.pipeline.hand_over(weights[start:stop], write)
        self._space.backend.wait(self._space.backend.mark())  # before cuDF has its memory back

    def _code(self, block: Block, columns: Sequence[Ids], nbytes: int) -> None:
        table, width = self._table, len(columns)
        table.make_room(width * block.rows, nbytes)
        write = partial(block.array(table.folder, width, CODE).write, row=0)
        with self._space.pipeline.emit((block.rows, width), CODE, write) as codes:
            for place, ids in enumerate(columns):
                table.intern(ids, codes.reshape(-1)[place:], width)
        self._blocks.append(block._replace(dictionary=len(table.saved)))
        self._coded[block.piece] += block.rows

    def _write_weights(self, block: Block, weights: np.ndarray) -> None:
        block.array(self._folder / "weights", 1, weights.dtype).write(weights, 0)

    def _decode(
        self, index: int, piece: Piece, row: int, threads: int
    ) -> Iterator[_OnHost | _OnCard]:
        """From this row on, in a thread of its own. PyArrow goes on from wherever cuDF stops."""
        if self._card and piece.rows is None and not row:
            from ._cudf import decoded_edges

            for columns, weights in decoded_edges(self._card, piece, 2 * self._plan.piece_bytes):
                yield _OnCard(Block(index, row, columns[0].rows, 0), columns, weights)
                row += columns[0].rows
        if self._card and row == piece.data.rows and piece.rows is None:
            self._lengths[index] = row
        else:
            yield from self._decode_on_host(index, piece, row, threads)

    def _decode_on_host(
        self, index: int, piece: Piece, row: int, threads: int
    ) -> Iterator[_OnHost]:
        """This stops at a null."""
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
            for start, stop, _ in self._cuts(len(batch), partial(_packed_bytes, ids)):
                block = Block(index, row + start, stop - start, 0)
                if piece.weight:
                    self._write_weights(block, weights_of(columns[-1][start:stop]))
                yield _OnHost(block, _parts(ids, start, stop))
            row += len(batch)
        self._lengths[index] = row

    def _cuts(
        self, rows: int, nbytes_of: Callable[[int, int], int]
    ) -> Iterator[tuple[int, int, int]]:
        """Ranges of rows that each fit a transfer, and so the table, with their bytes."""
        size, left = (
            self._space.buffers.inbound.size,
            list(spans(0, rows, self._plan.block_rows))[::-1],
        )
        while left:
            start, stop = left.pop()
            if (nbytes := nbytes_of(start, stop)) <= size:
                yield start, stop, nbytes
            elif stop - start > 1:
                left += ((start + stop) // 2, stop), (start, (start + stop) // 2)
            else:
                raise BudgetError(
                    f"{self._name} has a row with {show_size(nbytes)} of ids, and the budget "
                    f"allows {show_size(size)}. Raise --memory; none allows more than 16MiB."
                )


def _plain(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _parts(columns: Sequence[pa.Array], start: int, stop: int) -> list[np.ndarray]:
    return [part(ids[start:stop]) for ids in columns for part in (id_bytes, id_offsets)]


def _packed_bytes(columns: Sequence[pa.Array], start: int, stop: int) -> int:
    """A kernel may read past an id's end, but then there are offsets after it."""
    return sum(map(aligned, _sizes(_parts(columns, start, stop))))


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
