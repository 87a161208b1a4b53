"""`update` and `compact`. A snapshot is built in `GRAPH.partial`, and renamed into the store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from ....chunked import BudgetError, Graph, InputError, OutputError
from ....chunked.stores import arrays_of_snapshot
from ....chunked.stores.graph import (
    Snapshot,
    delta_share,
    edge_weights,
    folder_of,
    has_deltas,
    in_edges,
    prune,
    publish,
    snapshot_chain,
    vertex_index,
    with_delta,
)
from ...core import facts_of
from ...io.inputs import on_disk
from ...results import result_at
from ...spec import Data, GraphOptions, Number, Options, Whole, flow
from .._graph_result import GraphResult
from .._job import GraphJob
from .._open_graph import OpenGraph, refuse_changes
from ..deltas import (
    NEW_ID_BYTES,
    UpdateCounts,
    UpdateRequest,
    apply,
    choices_of,
    copies_left,
    read_batch,
)
from ..engine import admit_engine, run_engine
from ._compaction import write_base
from ._weights import after_deleting, joined

_MOST_LAYERS = 64  # and deltas: each costs every job a few files
BY_HAND = "update"  # what a snapshot's `batches` call an update that no batch flow made


@dataclass(frozen=True)
class Delivery:
    """What a batch flow knows of the files that it gives to an update."""

    snapshot: int  # the one that it expects the update to make
    batches: Mapping[str, str]  # for that snapshot to list, so no kill can leave them in doubt
    confirm: Callable[[], None]  # raises if a file is no longer as the flow found it
    rows: Mapping[str, slice] = field(default_factory=dict)  # of an edge list, if not all


@flow("delete and insert edges in a graph store, as a new snapshot", reads="graph store")
def update(
    data: object,
    *,
    insert: Annotated[object, Data("an edge list", once=True)] = None,
    delete: Annotated[object, Data("an edge list, which goes first", once=True)] = None,
    retract: Annotated[
        object,
        Data("an edge list, each row of which removes one copy", once=True, from_defaults=False),
    ] = None,
    compact_at: Annotated[
        float,
        Number(
            "this share of changes",
            "S",
            accepts=lambda share: share >= 0,
            wanted="a share from 0 up, or inf",
        ),
    ] = 0.1,
    **options: Unpack[GraphOptions],
) -> GraphResult:
    """Delete edges from a Graph store and then insert others, as one new snapshot.

    The update is atomic, and earlier snapshots stay readable.

    Parameters
    ----------
    data : path or GraphResult
        The store, which is changed in place.
    insert : path, array or frame, optional
        An edge list, in any form that `import_graph` takes. A new id becomes a vertex.
    delete : path, array or frame, optional
        Another. Deleting an edge removes its repeats too, and leaves its ends as vertices.
    retract : path, array or frame, optional
        In place of `delete`, in a graph that keeps repeats: each row removes one copy of its edge,
        with its weight. That undoes an earlier `insert` of those rows.
    compact_at : float, default=0.1
        Compact the snapshot once the changes since its base pass this share of the base's edges.
    **options
        How rows become edges, such as `undirected` and `weight`: see `flows.GraphOptions`. Also
        those of every flow, such as `memory` and `device`: see `flows.Options`.

    Returns
    -------
    GraphResult
        The graph. Its `report.facts` count what was `inserted`, `deleted`, `repeated` and `absent`.

    Examples
    --------
    >>> from outcore import flows
    >>> graph = flows.import_graph([(1, 2), (2, 3)], "web.zarr")
    >>> flows.update("web.zarr", insert=[(3, 4), (4, 1)], delete=[(1, 2)])
    graph of 4 vertices and 3 edges, at snapshot 1
    """
    return update_once(data, insert, delete, retract, compact_at, **options)


def update_once(
    data: object,
    insert: object,
    delete: object,
    retract: object,
    compact_at: float,
    delivery: Delivery | None = None,
    **options: Unpack[GraphOptions],
) -> GraphResult:
    """`update`, for a user or for a batch flow, with arguments that its spec has checked."""
    if all(each is None for each in (insert, delete, retract, options.get("vertices"))):
        raise InputError(
            "update has nothing to do. Give --insert, --delete, --retract or --vertices."
        )
    if delete is not None and retract is not None:
        raise InputError(
            "--delete and --retract could take the same copies. Give each its own update."
        )
    with _InPlace("update", data, options) as job:
        context = job.context
        opened = job.opened
        graph, folder = opened.graph, context.store
        number = graph.snapshot + 1
        delivery = delivery or Delivery(number, {f"{number} {BY_HAND}": ""}, lambda: None)
        if delivery.snapshot != number:
            raise OutputError(f"another run has just changed {job.input.name}. Run this again.")
        role, given = ("delete", delete) if retract is None else ("retract", retract)
        if role == "retract" and graph.duplicates != "keep":
            raise InputError(
                f"{job.input.name} merges repeats, so it cannot tell how often an edge came. Use "
                "--delete, or import it with --duplicates keep."
            )
        removing = read_batch(opened, given, delivery.rows.get(role, slice(None)), role, folder)
        rows = delivery.rows.get("insert", slice(None))
        adding = read_batch(opened, insert, rows, "insert", folder)
        left = copies_left(context, graph, removing) if removing and role == "retract" else None
        delivery.confirm()
        most_new = min(
            adding.edges.shape[0] if adding else 0, context.budget.host_room // 4 // NEW_ID_BYTES
        )
        inserts = tuple(filter(None, (left, adding)))
        request = UpdateRequest(graph, removing, inserts, folder, context.scratch, most_new)
        done = _apply(opened, request)
        if role == "retract":  # the copies that were put back are no change
            stayed = left.edges.count if left else 0
            gone = done.deleted - stayed
            done = done._replace(inserted=done.inserted - stayed, deleted=gone, hits=gone)

        listed = "added" if done.new_ids else None
        if (folder / "labels").is_dir():
            listed = "all"
        edges = graph.edges + done.inserted - done.deleted
        weights = joined(edge_weights(graph), adding and adding.weights)
        chain = [snapshot for _, snapshot in snapshot_chain(graph)]
        delta = Snapshot(chain[0].base, edges, weights, None, listed, *done.parts)
        delta = replace(delta, batches={**chain[-1].batches, **delivery.batches})
        delta.write(folder)
        changed = with_delta(graph, folder)
        if done.deleted and (rechecked := after_deleting(context, changed)) != weights:
            replace(delta, weights=rechecked).write(folder)
            changed = with_delta(graph, folder)

        layers = max(len(snapshot_chain(changed)), len(in_edges(changed).layers))
        if delta_share(changed) > compact_at or layers > _MOST_LAYERS + 1:
            folder = _compacted(opened, changed) or folder
        facts = {
            "inserted": done.inserted,
            "repeated": (adding.edges.count if adding else 0) - done.inserted,
            "deleted": done.deleted,
            "absent": (removing.edges.count if removing else 0) - done.hits,
            "new_vertices": changed.vertices - graph.vertices,
            "compacted": folder != context.store,
        }
        if role == "retract" and removing and facts["absent"]:
            same = " with exactly their weight" if graph.weighted else ""
            context.notice(
                f"{removing.edges.name}: {facts['absent']:,} of {removing.edges.count:,} rows "
                f"retracted nothing. No copy of their edge was left{same}."
            )
        job.publish(folder)
        return job.result(facts)


@flow("fold a graph store's deltas into a new base", reads="graph store")
def compact(
    data: object,
    *,
    keep: Annotated[
        int | None, Whole("then remove all but the newest N snapshots", least=1, decides=False)
    ] = None,
    **options: Unpack[Options],
) -> GraphResult:
    """Fold a Graph store's deltas into a new base, if it has any.

    The base is the next snapshot. Making it costs about as much as an import.

    Parameters
    ----------
    data : path or GraphResult
        The store, which is changed in place.
    keep : int, optional
        Then remove all but this many of the newest snapshots, and those that they rest on.
    **options
        Where to run, such as `device`, `cluster` and `memory`. See `flows.Options`.

    Returns
    -------
    GraphResult
        The graph. Its `report.facts` say whether it was `compacted`, and how many snapshots were
        `pruned`.

    Examples
    --------
    >>> from outcore import flows
    >>> graph = flows.import_graph([(1, 2), (2, 3)], "web.zarr")
    >>> graph = flows.update(graph, insert=[(3, 1)], compact_at=1)
    >>> flows.compact(graph, keep=1)
    graph of 3 vertices and 3 edges, at snapshot 2
    >>> flows.info(graph)["snapshots"]
    [2]
    """
    with _InPlace("compact", data, GraphOptions(**options)) as job:
        context = job.context
        opened = job.opened
        if compacted := has_deltas(opened.graph):
            write_base(context, opened.graph, opened.graph.snapshot + 1, context.store)
            job.publish(context.store)
        context.start()
        pruned = prune(job.input.path, keep, context.folders.spare) if keep else 0
        return job.result({"compacted": compacted, "pruned": pruned})


def _apply(opened: OpenGraph, change: UpdateRequest) -> UpdateCounts:
    context = opened.context
    if not (change.delete or change.inserts):
        context.start()
        return UpdateCounts(0, 0, 0, 0, (0, 0, 0))
    plan = admit_engine(context, choices_of(change), opened.base_of(in_edges(change.graph)))
    return run_engine(context, plan, partial(apply, change)).value


def _compacted(opened: OpenGraph, graph: Graph) -> Path | None:
    """The update must not be lost for want of the memory to tidy it."""
    context = opened.context
    try:
        write_base(context, graph, graph.snapshot, folder := context.folders.spare)
    except BudgetError as error:
        context.notice(f"the update is kept as a delta, because compacting it failed: {error}")
        return None
    return folder


class _NewestSnapshot(OpenGraph):
    """A store that is about to be updated."""

    @cached_property
    def graph(self) -> Graph:
        """The newest snapshot, once no other can appear."""
        _ = self.context.folders
        graph = self.input.data
        if not isinstance(graph, Graph) or graph.snapshot != graph.snapshots[-1]:
            graph = Graph.open(self.input.path)
        named = {"source_column", "target_column", "vertices"}
        if graph.weighted:
            named.add("weight")
        refuse_changes(self.input.name, self.rules, graph, but=named)
        return graph


class _InPlace(GraphJob):
    """The lock on `GRAPH.partial` keeps out a second writer, and any job that would replace it."""

    def __init__(self, flow: str, data: Any, options: GraphOptions) -> None:
        if not (found := on_disk(data)):
            raise InputError(f"{flow} needs a graph store. Make one with import-graph.")
        path, name, self._owner = found.path, found.name, found.owner
        if options.get("snapshot") is not None:
            raise InputError(f"--snapshot: {flow} always starts from the newest.")
        if not (path / "snapshots").is_dir():
            cause = "is not a graph store" if path.exists() else "does not exist"
            raise InputError(f"{name} {cause}. Make one with import-graph.")
        self._shown, path = path, path.resolve()
        super().__init__(flow, path, f"{path}/", options, in_place=True)
        self.input = replace(self.input, name=name)
        self._inputs.name = name
        self.opened = _NewestSnapshot(self.context, self.input, self.opened.rules)

    def publish(self, folder: Path) -> None:
        self.context.check_built(
            folder,
            partial(arrays_of_snapshot, folder, bool(vertex_index(self.opened.graph).labels)),
        )
        self.check_inputs()
        self.output.confirm()
        publish(self.input.path, self.opened.graph.snapshot + 1, folder)

    def result(self, facts: Mapping[str, Any]) -> GraphResult:
        graph, later = self.opened.graph, folder_of(self.input.path, self.opened.graph.snapshot + 1)
        if later.exists():
            graph = Graph.open(self.input.path) if facts["compacted"] else with_delta(graph, later)
        facts = {**facts_of(graph), **facts, "delta_share": delta_share(graph)}
        return result_at(GraphResult, self._shown, graph, self._owner)(self.report(facts))
