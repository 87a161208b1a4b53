"""An update's inputs, read as import reads them, with the means to number their ids."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from ....chunked import Graph, InputError
from ....chunked.arrays import RowNumbers, Source, View, read_all, save_array
from ....chunked.columns import Column, computed, is_text, matching, restored, to_numpy
from ....chunked.errors import NoRows
from ....chunked.formats import Dataset
from ....chunked.stores import Network, write_table
from ....chunked.stores.graph import (
    Weights,
    check_vertex_count,
    id_type_of,
    label_at,
    plain_id,
    save_numbers,
    vertex_index,
)
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import OneStage
from ...spec import GraphOptions
from .._open_graph import OpenGraph
from ..build import Edges, edges_of, says_undirected, survey_weights, without_mirrors
from ._columns import settle_first_row, with_columns
from ._dictionary import Dictionary

Role = Literal["insert", "delete", "retract"]


@dataclass(frozen=True)
class EdgeBatch:
    edges: Edges
    dictionary: Dictionary
    weights: Weights | None = None


def read_batch(
    opened: OpenGraph, given: object, rows: slice, role: Role, folder: Path
) -> EdgeBatch | None:
    """These `rows` of it, or None if there are none.

    New labels are written to `folder`, with all the old ones.
    """
    context = opened.context
    graph, scratch = opened.graph, context.scratch / role
    inserting, weighed = role == "insert", role != "delete"
    rules = opened.rules | {
        "undirected": graph.undirected,
        "vertices": opened.rules.get("vertices") if inserting else None,
    }
    if found := _open(opened, given):
        data, name = found
        rules = with_columns(graph, rules, data, name, weighed)
    elif rules.get("vertices") is None:
        return None
    else:
        data, name = context.open(np.empty((0, 2), np.int64))
        rules: GraphOptions = {"vertices": rules.get("vertices")}
    network = None if isinstance(data, Graph) else Network.of(data.schema)
    remarked = says_undirected(data) and opened.rules.get("undirected") is None
    if (remarked or (network and network.undirected)) and not graph.undirected:
        raise InputError(f"{name} has undirected edges, and {opened.input.name} is directed.")

    reading = replace(opened.input, data=data, name=name)
    edges = edges_of(context, reading, rules, scratch, graph)
    edges = _sliced(edges, rows)
    if not edges.shape[0]:
        return None
    if network and graph.undirected and not network.repeats:
        edges = without_mirrors(context, edges, scratch / "mirrors", compare=weighed)
    if edges.labels and not vertex_index(graph).labels:
        raise _other_ids(name, edges.labels, opened.input.name)
    weights = survey_weights(context, edges) if weighed and edges.count else None
    if not edges.labels:
        return EdgeBatch(edges, vertex_index(graph).lists, weights)
    stage = context.admit(partial(_plan_matching, graph, edges.labels)).stage
    work = partial(_match, graph, edges.labels, folder if inserting else None, scratch / "numbers")
    return EdgeBatch(
        edges, ((RowNumbers((edges.labels.rows,)), context.run(stage, [work])[0]),), weights
    )


def _other_ids(name: str, labels: Column, graph_name: str) -> InputError:
    """For a graph whose ids are int64."""
    if labels.type == pa.uint64():
        return InputError(
            f"{name} has the id {label_at(labels, labels.rows - 1)}, and those of {graph_name} fit "
            "in int64. Import the graph again, with these edges."
        )
    kind, odd = "bytes", label_at(labels, 0)
    if is_text(labels.type):
        some = labels.read(0, min(labels.rows, 1 << 12))
        kind, odd = "text", (matching(some, r"^(0|-?[1-9]\d*)$", wanted=False) or some)[0].as_py()
    return InputError(
        f"{name} has ids that are {kind}, such as {plain_id(odd)[:40]!r}, and those of "
        f"{graph_name} are integers. Check its header, its columns and their types."
    )


def _open(opened: OpenGraph, given: object) -> tuple[Dataset, str] | None:
    """None for no rows."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return None
    try:
        data, name = opened.context.open(given, opened.input.text)
    except NoRows as error:
        opened.context.notice(str(error))
        return None
    if data.rows == 0 and not Network.of(data.schema):
        return None
    return settle_first_row(opened.graph, data, opened.input.text, name), name


@dataclass(frozen=True)
class _RowRange(View):
    """Some consecutive rows of a source."""

    span: range

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.span), *self.source.shape[1:]

    def read(self, out: np.ndarray, row: int, column: int = 0) -> None:
        self.source.read(out, self.span.start + row, column)


def _sliced(edges: Edges, rows: slice) -> Edges:
    span, weights = range(edges.count)[rows], edges.weights
    if len(span) == edges.count:
        return edges
    weights = weights and Column.of(weights.name, _RowRange(weights.values, span))
    return replace(edges, table=_RowRange(edges.table, span), weights=weights, coded=None)


def _plan_matching(graph: Graph, labels: Column, budget: Budget) -> OneStage | None:
    text = vertex_index(graph).column.values.shape[0] + labels.values.shape[0]
    nbytes = 2 * text + 56 * graph.vertices + 80 * labels.rows + (256 << 10)
    stage = Stage("match ids", 1, Buffers(loose=nbytes), text, text)
    return OneStage(stage) if budget.holds(stage.buffers) else None


def _match(
    graph: Graph, labels: Column, folder: Path | None, path: Path, space: Workspace
) -> Source:
    """Each label's number, or all ones. With a `folder`, unknown ones become vertices."""
    own = labels.read(0, labels.rows)
    numbers = vertex_index(graph).numbers_of(own)
    new = numbers < 0
    count = int(new.sum())
    if folder and count:
        check_vertex_count(str(graph.path), graph.vertices + count)
        numbers[new] = np.arange(graph.vertices, graph.vertices + count)
        every = pa.concat_arrays(
            [vertex_index(graph).column.read(0, graph.vertices), own.filter(new)]
        )
        order = to_numpy(computed("sort_indices", every))
        batch = pa.record_batch([restored(every.take(order), id_type_of(graph), None)], ["vertex"])
        space.progress(0.5)
        write_table(folder / "labels", batch.schema, [batch])
        del every, batch
        save_array(folder / "ids", np.arange(len(order), dtype=np.int64))
        save_numbers(
            folder,
            np.r_[read_all(vertex_index(graph).numbers), numbers[new].astype("uint32")][order],
        )
    return save_array(path, numbers.astype(np.uint32))
