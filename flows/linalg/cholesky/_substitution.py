"""Solving with a stored factor, which is streamed past rows that stay on the device."""

from collections.abc import Iterator, Sequence
from functools import partial

from ....chunked.arrays import ChunkedArray, spans
from ....clusters.device import Array, Load
from ....clusters.executor import Workspace
from ..dense import DenseKernels, dense_kernels, load_matrix

Place = tuple[slice, slice]  # a tile's rows and columns


def tile_loads(lower: ChunkedArray) -> Iterator[Load]:
    """The tiles that `forward` takes."""
    return _loads(lower, _places(lower))


def forward(
    kernels: DenseKernels, lower: ChunkedArray, tiles: Iterator[Array], rows: Array
) -> None:
    """Replace each row b by the y for which L y = b."""
    for (down, across), tile in zip(_places(lower), tiles, strict=False):
        if down == across:
            kernels.solve_rows(tile, rows[:, down])
        else:
            kernels.multiply(rows[:, across], tile.T, rows[:, down], -1, 1)


def backward(
    lower: ChunkedArray,
    stored: int,
    solved: ChunkedArray,
    batch: range,
    out: ChunkedArray,
    space: Workspace,
) -> None:
    """For a batch of the rows y, write each x for which Lᵀ x = y as a column of `out`.

    Past the columns of L that are `stored`, the rows have x already.
    """
    kernels, rows = dense_kernels(space.device), space.arrays["rows"][: len(batch)]
    load_matrix(space, solved, rows, batch.start)
    places = [place for place in reversed(_places(lower)) if place[1].start < stored]
    for done, tile in enumerate(space.pipeline.feed(_loads(lower, places))):
        down, across = places[done]
        if down == across:
            kernels.solve_rows(tile, rows[:, down], transposed=True)
        else:
            kernels.multiply(rows[:, down], tile, rows[:, across], -1, 1)
        space.progress(done / len(places))
    for start, stop in spans(0, out.shape[0], out.grain[0]):
        write = partial(out.write, row=start, column=batch.start)
        with space.pipeline.emit((stop - start, len(batch)), out.dtype, write) as chunk:
            chunk[...] = rows[:, start:stop].T


def _places(lower: ChunkedArray) -> list[Place]:
    """Those of the lower triangle, row by row."""
    strips = [slice(*span) for span in spans(0, lower.shape[0], lower.grain[0])]
    return [(down, across) for i, down in enumerate(strips) for across in strips[: i + 1]]


def _loads(lower: ChunkedArray, places: Sequence[Place]) -> Iterator[Load]:
    for down, across in places:
        shape = down.stop - down.start, across.stop - across.start
        yield Load.of(lower, shape, down.start, across.start)
