"""Digests of a batch's file: of its bytes, and of its rows."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError
from ...chunked.columns import computed, is_binary, pack, to_numpy
from ...chunked.errors import NoRows
from ...chunked.formats import Dataset, TextOptions, identity, open_dataset
from ...chunked.formats.text import NeedsWiderType
from ...chunked.fs import files_under, open_buffered
from ...chunked.stores.graph import graph_origin
from ..graphs.deltas import settle_first_row
from ..io import ROW_NUMBERS, Overlap, RowDigest, compare, hash_texts
from ._ledger import Ledger

_BATCH_BYTES = 1 << 17  # hashing takes some 40 times as much
_DIGITS = 32


def digest_of(path: Path, name: str, ledger: Ledger) -> str:
    """Of the content, since a copy or a `touch` is no new batch. An unchanged file is not read."""
    present = identity(path)
    known = ledger.digests.get(name, {})
    if known.get("identity", "") != present:
        whole = hashlib.sha256()
        files = sorted(files_under(path), key=str) if path.is_dir() else [path]
        for file in (each for each in files if each.name != "zarr.json"):  # which has a random id
            with open_buffered(file) as opened:
                while block := opened.read(1 << 20):
                    whole.update(block)
        known = ledger.digests[name] = {"identity": present, "digest": whole.hexdigest()[:_DIGITS]}
    return known["digest"]


def starts_with(path: Path, digests: Collection[str]) -> bool:
    """Whether a file's first lines have one of these digests, with or without a last line end."""
    if not digests or path.is_dir():
        return False
    so_far = hashlib.sha256()
    with open_buffered(path) as opened:
        for line in iter(partial(opened.readline, 1 << 20), b""):
            text = line.rstrip(b"\r\n")
            for piece in text, line[len(text) :]:
                so_far.update(piece)
                if so_far.hexdigest()[:_DIGITS] in digests:
                    return True
    return False


def compare_rows(
    path: Path, graph: Graph | None, text: TextOptions, earlier: Sequence[RowDigest]
) -> tuple[RowDigest, list[Overlap]] | None:
    """Every column counts, so rows that differ only in a time or an id are different rows.

    None if the columns cannot all be read. The update says so, if it needs the one at fault.
    """
    try:
        data = open_dataset(path, text)
        if graph:
            data = settle_first_row(graph, data, replace(text, where=()), str(path))
        while True:
            try:
                return compare(_hashes(data, graph_origin(graph).columns if graph else ()), earlier)
            except NeedsWiderType as wider:
                data = wider.file
    except NoRows:
        return compare([], earlier)
    except (InputError, pa.ArrowException):
        return None


def _as_text(column: pa.Array) -> pa.Array:
    """Binary ids need not be UTF-8, since they are only hashed."""
    return (
        pack(column).view(pa.large_string())
        if is_binary(column.type)
        else column.cast(pa.large_string())
    )


def _hashes(data: Dataset, imported: Sequence[str]) -> Iterator[np.ndarray]:
    """Cells are hashed as text, so their types do not matter. A row of empty cells is no edge.

    An index with no name is left out, since a writer's retry may number the rows anew. The
    columns that the graph was `imported` from are taken in that order, wherever they stand.
    """
    empty, separator = (pa.scalar(each, pa.large_string()) for each in ("", "\x1f"))
    for batch in data.batches(_BATCH_BYTES):
        if sorted(batch.schema.names) == sorted(set(imported)):
            batch = batch.select(list(imported))
        flat = [
            column
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
            if not pa.types.is_nested(column.type) and not ROW_NUMBERS.fullmatch(name)
        ]
        cells = [computed("coalesce", _as_text(column), empty) for column in flat]
        rows = computed("binary_join_element_wise", *cells, separator)
        yield hash_texts(rows)[to_numpy(computed("binary_length", rows)) >= len(cells)]
