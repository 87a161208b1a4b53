"""An update's inputs, read as import reads them, with the means to number their ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....chunked import Graph, InputError
from ....chunked._arrow import computed, to_numpy
from ....chunked._columns import Column
from ....chunked._network import Network
from ....chunked._open import Dataset
from ....chunked._snapshots import Weights
from ....chunked._sources import RowNumbers, Source, read_all
from ....chunked._table import write_table
from ....chunked._text import TextFile
from ....chunked._vertices import check_vertex_count, save_numbers
from ....chunked._zarr import save_array
from ....clusters._budget import Budget, Buffers
from ....clusters._plan import Stage
from ....clusters._workspace import Workspace
from ..._job import OneStage
from ..._reading import column_names
from .._job import GraphJob, find_ids
from .._options import GraphOptions
from ..importing._choosing import edges_of
from ..importing._edges import Edges
from ..importing._weights import survey_weights

Dictionary = tuple[tuple[Source, Source], ...]  # lists of ascending ids, with their numbers


@dataclass(frozen=True)
class Batch:
    edges: Edges
    dictionary: Dictionary
    weights: Weights | None = None


def read_batch(job: GraphJob, given: object, inserting: bool, folder: Path) -> Batch | None:
    """None if it is empty. New text ids are written to `folder`, with all the old ones."""
    graph, scratch = job.graph, job.folders.scratch / ("insert" if inserting else "delete")
    rules = job.rules | {"vertices": job.rules.get("vertices") if inserting else None}
    if given is None or (isinstance(given, list | tuple) and not given):
        if rules.get("vertices") is None:
            return None
        data, name = job.open_second(np.empty((0, 2), np.int64))
        rules: GraphOptions = {"vertices": rules.get("vertices")}
    else:
        data, name = _open(job, given)
        rules = _defaults(graph, rules, column_names(data), inserting)
    network = None if isinstance(data, Graph) else Network.of(data.schema)
    if network and network.undirected and not graph.undirected:
        raise InputError(f"{name} has undirected edges, and {job.name} is directed.")

    reading = job.reading(data, name)
    edges = edges_of(reading, rules, scratch, scratch / "labels", as_text=bool(graph._labels))
    if not edges.shape[0]:
        return None
    if edges.labels and not graph._labels:
        last = edges.labels.read(edges.labels.rows - 1, edges.labels.rows)[0].as_py()
        raise InputError(
            f"{name} has text ids, such as {last[:40]!r}, and those of {job.name} are integers. "
            "Check its header and its columns."
        )
    weights = survey_weights(reading, edges) if inserting and edges.count else None
    if not edges.labels:
        return Batch(edges, graph._vertices.lists, weights)
    stage = job.admit(partial(_plan_matching, graph, edges.labels)).stage
    work = partial(_match, graph, edges.labels, folder if inserting else None, scratch / "numbers")
    return Batch(edges, ((RowNumbers((edges.labels.rows,)), job.run(stage, [work])[0]),), weights)


def _open(job: GraphJob, given: object) -> tuple[Dataset, str]:
    """A short batch says little about its first row, but the graph knows its own ids."""
    data, name = job.open_second(given, header := job.options.get("header"))
    guessed = isinstance(data, TextFile) and header is None and data.names[0] != "0"
    if guessed and job.graph._labels and (find_ids(job.graph, column_names(data)[:2]) >= 0).any():
        return job.open_second(given, False)
    return data, name


def _defaults(
    graph: Graph, rules: GraphOptions, columns: Sequence[str], inserting: bool
) -> GraphOptions:
    """The columns that import used, unless the user names others."""
    chosen = rules.get("source_column") is not None or rules.get("target_column") is not None
    if graph._ends and not chosen and set(graph._ends) <= set(columns):
        rules = rules | {"source_column": graph._ends[0], "target_column": graph._ends[1]}
    if graph._weights:
        weight = graph._weights.column if rules.get("weight") is None else rules.get("weight")
        rules = rules | {"weight": weight if inserting or str(weight) in columns else None}
    return rules


def _plan_matching(graph: Graph, labels: Column, budget: Budget) -> OneStage | None:
    text = graph._vertex.values.shape[0] + labels.values.shape[0]
    nbytes = 2 * text + 48 * graph.vertices + 80 * labels.rows + (256 << 10)
    stage = Stage("match text ids", 1, Buffers(loose=nbytes), text, text)
    return OneStage(stage) if budget.holds(stage.buffers) else None


def _match(
    graph: Graph, labels: Column, folder: Path | None, path: Path, space: Workspace
) -> Source:
    """Each label's number, or all ones. With a `folder`, unknown ones become vertices."""
    own = labels.read(0, labels.rows)
    numbers = graph._vertices.numbers_of(own)
    if folder and (count := int((new := numbers < 0).sum())):
        check_vertex_count(str(graph.path), graph.vertices + count)
        numbers[new] = np.arange(graph.vertices, graph.vertices + count)
        every = pa.concat_arrays([graph._vertex.read(0, graph.vertices), own.filter(new)])
        order = to_numpy(computed("sort_indices", every))
        batch = pa.record_batch([every.take(order)], ["vertex"])
        space.progress(0.5)
        write_table(folder / "labels", batch.schema, [batch])
        del every, batch
        save_array(folder / "ids", np.arange(len(order), dtype=np.int64))
        save_numbers(folder, np.r_[read_all(graph._numbers), numbers[new].astype("uint32")][order])
    return save_array(path, numbers.astype(np.uint32))
