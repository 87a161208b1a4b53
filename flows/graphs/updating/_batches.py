"""An update's inputs, read as import reads them, with the means to number their ids."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....chunked import Graph, InputError
from ....chunked._arrow import computed, matching, to_numpy
from ....chunked._columns import Column
from ....chunked._errors import NoRows, listing
from ....chunked._heading import is_usual
from ....chunked._network import Network
from ....chunked._open import Dataset
from ....chunked._snapshots import Weights
from ....chunked._sniffing import open_text
from ....chunked._sources import RowNumbers, Source, read_all
from ....chunked._table import write_table
from ....chunked._text import TextFile
from ....chunked._vertices import check_vertex_count, save_numbers
from ....chunked._zarr import save_array
from ....clusters._budget import Budget, Buffers
from ....clusters._plan import Stage
from ....clusters._workspace import Workspace
from ..._planning import OneStage
from ..._reading import data_columns
from .._job import GraphJob, find_ids
from .._options import GraphOptions
from ..importing._choosing import edges_of
from ..importing._edges import Edges
from ..importing._weights import survey_weights

_EXPORTED = ["source", "target"]

Dictionary = tuple[tuple[Source, Source], ...]  # lists of ascending ids, with their numbers


@dataclass(frozen=True)
class Batch:
    edges: Edges
    dictionary: Dictionary
    weights: Weights | None = None


def read_batch(job: GraphJob, given: object, inserting: bool, folder: Path) -> Batch | None:
    """None if it is empty. New text ids are written to `folder`, with all the old ones."""
    graph, scratch = job.graph, job.folders.scratch / ("insert" if inserting else "delete")
    rules = job.rules | {
        "undirected": graph.undirected,
        "vertices": job.rules.get("vertices") if inserting else None,
    }
    if opened := _open(job, given):
        data, name = opened
        rules = _defaults(graph, rules, data, name, inserting)
    elif rules.get("vertices") is None:
        return None
    else:
        data, name = job.open_second(np.empty((0, 2), np.int64))
        rules: GraphOptions = {"vertices": rules.get("vertices")}
    network = None if isinstance(data, Graph) else Network.of(data.schema)
    if network and network.undirected and not graph.undirected:
        raise InputError(f"{name} has undirected edges, and {job.name} is directed.")

    reading = job.reading(data, name)
    edges = edges_of(reading, rules, scratch, scratch / "labels", as_text=bool(graph._labels))
    if not edges.shape[0]:
        return None
    if edges.labels and not graph._labels:
        some = edges.labels.read(0, min(edges.labels.rows, 1 << 12))
        odd = matching(some, r"^(0|-?[1-9]\d*)$", wanted=False) or some
        raise InputError(
            f"{name} has ids that are text, such as {odd[0].as_py()[:40]!r}, and those of "
            f"{job.name} are integers. Check its header, its columns and their types."
        )
    weights = survey_weights(reading, edges) if inserting and edges.count else None
    if not edges.labels:
        return Batch(edges, graph._vertices.lists, weights)
    stage = job.admit(partial(_plan_matching, graph, edges.labels)).stage
    work = partial(_match, graph, edges.labels, folder if inserting else None, scratch / "numbers")
    return Batch(edges, ((RowNumbers((edges.labels.rows,)), job.run(stage, [work])[0]),), weights)


def _open(job: GraphJob, given: object) -> tuple[Dataset, str] | None:
    """None for no rows. A short batch says little about its first row, but the graph knows more."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return None
    try:
        data, name = job.open_second(given, job.text)
    except NoRows as error:
        job.notice(str(error))
        return None
    if not isinstance(data, TextFile) or not data.guessed:
        return (data, name) if data.rows != 0 or Network.of(data.schema) else None
    first, known = data.names[:2], {each.casefold() for each in job.graph._origin.columns}
    if is_usual(first) or {each.casefold() for each in first} <= known:
        return replace(data, guessed=False), name
    if job.graph._labels and (find_ids(job.graph, first) >= 0).any():
        return open_text(data.paths, replace(job.text, header=False)), name
    if len(data.starts) == 1 and not any((data.sample or {}).values()):
        raise InputError(
            f"{name} has one row, {listing(first)}, which could be column names or an edge. Say "
            "which with --header or --no-header."
        )
    return data, name


def _defaults(
    graph: Graph, rules: GraphOptions, data: Dataset, name: str, inserting: bool
) -> GraphOptions:
    """Import's columns, by name; or else the first ones, where no others can be meant."""
    origin, columns = graph._origin, data_columns(data)
    spelled = {each.casefold(): each for each in columns} | {each: each for each in columns}
    theirs = [*origin.ends, *([graph._weights.column] if graph._weights else [])]
    found = [spelled.get(each) or spelled.get(each.casefold()) for each in theirs]
    chosen = rules.get("source_column") is not None or rules.get("target_column") is not None
    if not chosen and None in found[:2]:
        named = columns[:1] != ["0"]
        pairs = len(columns) == 2 and not (named and any(found))
        if list(origin.columns[: len(theirs)]) != theirs and not pairs and columns[:2] != _EXPORTED:
            raise InputError(
                f"{name} has {listing(columns)}, and the graph was imported from "
                f"{listing(theirs)}. Name its --source-column, --target-column and any --weight."
            )
        found = [None, None, *(spelled.get("weight") or each for each in (*columns[2:], None)[:1])]
    elif not chosen:
        rules = rules | {"source_column": found[0], "target_column": found[1]}
    if not graph._weights or rules.get("weight") is not None:
        return rules
    if not (weight := found[2] or spelled.get("weight")) and inserting:
        raise InputError(
            f"{name} has no weights, which import took from {theirs[2]!r}. Name them with --weight."
        )
    return rules | {"weight": weight}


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
