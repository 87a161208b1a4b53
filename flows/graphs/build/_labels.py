"""Text ids that suggest that an edge list was not read as its writer meant."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ....chunked import InputError, Table
from ....chunked.arrays import spans, unchecked
from ....chunked.columns import Column, matching
from ....chunked.formats.text import TextFile
from ....chunked.stores.graph import label_at
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, Input, OneStage
from ._header import header_in_doubt
from ._pieces import id_bytes

_COPIES = 6  # of a batch
_WORD = r"[^-+\d.eE]|^$"
_FLOAT = r"^-?\d+(\.0|(\.\d+)?[eE]\+\d+)$"  # as pandas and R write them

Kinds = dict[str, str]  # one id of each notable kind


class InvalidIds(NamedTuple):
    """Cells that are an error as ids."""

    header: Sequence[str]  # a first row that was taken as names, and may then be an edge
    missing: Sequence[str]


def check_labels(context: Context, input: Input, labels: Column, refused: InvalidIds) -> None:
    """The `labels` are in order."""
    if _first_among(labels, refused.header) is not None:
        raise header_in_doubt(input.name, refused.header)
    if (missing := _first_among(labels, refused.missing)) is not None:
        raise InputError(
            f"{input.name} has the id {missing!r}, which stands for a missing one. Remove "
            "its rows or, if it is a real id, say which are missing with --na-values ('' for none)."
        )
    if not isinstance(input.data, TextFile):
        return
    stage = context.admit(partial(_plan_survey, labels)).stage
    (kinds,) = context.run(stage, [partial(_survey, labels)])
    if "float" in kinds and "word" not in kinds:
        raise InputError(
            f"{input.name} has the id {kinds['float']!r}, which has been through a float and may "
            "be rounded. Write ids as plain integers."
        )
    if "remark" in kinds and input.text.comments is None:
        raise InputError(
            f"{input.name} has the id {kinds['remark']!r}, and its line could be a comment. Remove "
            "the line or, if it is an edge, pass --no-comments."
        )
    if "broken" in kinds and not input.quotes_given:
        raise InputError(
            f"{input.name} has the id {kinds['broken']!r}, of several lines. If its quotes are "
            "strays, pass --no-quotes; if they enclose it, pass --quotes."
        )


def _first_among(labels: Column, cells: Sequence[str]) -> str | None:
    """A binary search, which reads only a few bytes of each chunk."""
    arrays: dict[str, Any] = {name: unchecked(array) for name, array in labels.arrays.items()}
    label, rows = cache(partial(label_at, replace(labels, **arrays))), range(labels.rows)
    inside = (cell for cell in sorted(cells) if label(0) <= cell <= label(rows[-1]))
    return next(
        (cell for cell in inside if label(bisect_left(rows, cell, key=label)) == cell), None
    )


def _plan_survey(labels: Column, budget: Budget) -> OneStage | None:
    def overhead(nbytes: int) -> int:
        return _COPIES * nbytes + labels.values.overhead(nbytes)

    nbytes = labels.values.shape[0] + 8 * labels.rows
    ring = budget.on_cpu().ring(min(nbytes, 4 << 20), overhead)
    buffers = Buffers(inbound=ring, loose=ring.slots * overhead(ring.size))
    return OneStage(Stage("check ids", 1, buffers, nbytes)) if budget.holds(buffers) else None


def _survey(labels: Column, space: Workspace) -> Kinds:
    nbytes = space.buffers.inbound.size

    def look(span: tuple[int, int], _: np.ndarray) -> list[tuple[str, str]]:
        return [
            (kind, found[0].as_py()[:40])
            for batch in Table((labels,)).batches(nbytes, range(*span))
            for kind, found in _kinds_of(batch[0])
            if len(found)
        ]

    kinds, pieces = {}, list(spans(0, labels.rows, nbytes // 16))
    for done, found in enumerate(space.pipeline.map(look, pieces)):
        space.progress(done / len(pieces))
        for kind, label in found:
            kinds.setdefault(kind, label)
    return kinds


def _kinds_of(labels: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Searching is slow, so each kind is first ruled out if that is cheap."""
    if len(words := matching(labels[:16], _WORD)) or len(words := matching(labels, _WORD)):
        yield "word", words
    else:
        yield "float", matching(labels, _FLOAT)
    if labels[0].as_py() < "&":
        yield "remark", matching(labels, "^[#%]+ ")
    if id_bytes(labels).min(initial=255) <= ord("\r"):
        yield "broken", matching(labels, r"[\r\n]")
