"""`update` and `compact`. A snapshot is built in `GRAPH.partial`, and renamed into the store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from ....chunked import BudgetError, Graph, InputError, OutputError
from ....chunked.stores import arrays_of_snapshot
from ....chunked.stores.graph import Snapshot, folder_of, prune, publish
from ...datasets._info import facts_of
from ...io.inputs._locating import on_disk
from ...results._graph_result import GraphResult
from ...results._opening import result_at
from ...spec import Data, GraphOptions, Number, Options, Whole, flow
from .._job import GraphJob, refuse_changes
from ..engine._driver import admit_engine, run_engine
from ._applying import NEW_ID_BYTES, UpdateCounts, UpdateRequest, apply, choices_of
from ._batches import read_batch
from ._compacting import write_base
from ._weighing import after_deleting, joined

_MOST_LAYERS = 64  # and deltas: each costs every job a few files
BY_HAND = "update"  # what a snapshot's `batches` call an update that no batch flow made


@dataclass(frozen=True)
class Delivery:
    """What a batch flow knows of the files that it gives to an update."""

    snapshot: int  # the one that it expects the update to make
    batches: Mapping[str, str]  # for that snapshot to list, so no kill can leave them in doubt
    confirm: Callable[[], None]  # raises if a file is no longer as the flow found it
    rows: Mapping[str, slice] = field(default_factory=dict)  # of `insert` or `delete`, if not all


@flow("delete and insert edges in a graph store, as a new snapshot", reads="graph store")
def update(
    data: object,
    *,
    insert: Annotated[object, Data("an edge list", once=True)] = None,
    delete: Annotated[object, Data("an edge list, which goes first", once=True)] = None,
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
    """Delete one edge list from a Graph store and then insert another, as one new snapshot.

    Each is read as import reads one. The snapshot is compacted once the changes since its base
    pass the share `compact_at` of the base's edges.
    """
    return update_once(data, insert, delete, compact_at, **options)


def update_once(
    data: object,
    insert: object,
    delete: object,
    compact_at: float,
    delivery: Delivery | None = None,
    **options: Unpack[GraphOptions],
) -> GraphResult:
    """`update`, for a user or for a batch flow, with arguments that its spec has checked."""
    if insert is None and delete is None and options.get("vertices") is None:
        raise InputError("update has nothing to do. Give --insert, --delete or --vertices.")
    with _InPlace("update", data, options) as job:
        graph, folder = job.graph, job.folders.store
        number = graph.snapshot + 1
        delivery = delivery or Delivery(number, {f"{number} {BY_HAND}": ""}, lambda: None)
        if delivery.snapshot != number:
            raise OutputError(f"another run has just changed {job.name}. Run this again.")
        removing = read_batch(job, delete, delivery.rows.get("delete", slice(None)), False, folder)
        adding = read_batch(job, insert, delivery.rows.get("insert", slice(None)), True, folder)
        delivery.confirm()
        most_new = min(
            adding.edges.shape[0] if adding else 0, job.budget.host_room // 4 // NEW_ID_BYTES
        )
        done = _apply(
            job, UpdateRequest(graph, removing, adding, folder, job.folders.scratch, most_new)
        )

        listed = "all" if (folder / "labels").is_dir() else "added" if done.new_ids else None
        edges = graph.edges + done.inserted - done.deleted
        weights = joined(graph._weights, adding and adding.weights)
        delta = Snapshot(graph._chain[0][1].base, edges, weights, None, listed, *done.parts)
        delta = replace(delta, batches={**graph._chain[-1][1].batches, **delivery.batches})
        delta.write(folder)
        changed = graph._after(folder)
        if done.deleted and (rechecked := after_deleting(job, changed)) != weights:
            replace(delta, weights=rechecked).write(folder)
            changed = graph._after(folder)

        crowded = max(len(changed._chain), len(changed._in.layers)) > _MOST_LAYERS + 1
        if changed._delta_share > compact_at or crowded:
            folder = _compacted(job, changed) or folder
        facts = {
            "inserted": done.inserted,
            "repeated": (adding.edges.count if adding else 0) - done.inserted,
            "deleted": done.deleted,
            "absent": (removing.edges.count if removing else 0) - done.hits,
            "new_vertices": changed.vertices - graph.vertices,
            "compacted": folder != job.folders.store,
        }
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

    With `keep`, then remove all but that many of the newest snapshots and those that they rest on.
    """
    with _InPlace("compact", data, GraphOptions(**options)) as job:
        if compacted := job.graph._changed:
            write_base(job, job.graph, job.graph.snapshot + 1, job.folders.store)
            job.publish(job.folders.store)
        job.start()
        pruned = prune(job.path, keep, job.folders.spare) if keep else 0
        return job.result({"compacted": compacted, "pruned": pruned})


def _apply(job: GraphJob, change: UpdateRequest) -> UpdateCounts:
    if not (change.delete or change.insert):
        job.start()
        return UpdateCounts(0, 0, 0, 0, (0, 0, 0))
    plan = admit_engine(job, choices_of(change), job.base_of(change.graph._in))
    return run_engine(job, plan, partial(apply, change)).value


def _compacted(job: GraphJob, graph: Graph) -> Path | None:
    """The update must not be lost for want of the memory to tidy it."""
    try:
        write_base(job, graph, graph.snapshot, folder := job.folders.spare)
    except BudgetError as error:
        job.notice(f"the update is kept as a delta, because compacting it failed: {error}")
        return None
    return folder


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
        self.name = name

    @cached_property
    def graph(self) -> Graph:
        """The newest snapshot, once no other can appear."""
        _ = self.folders
        graph = self.input
        if not isinstance(graph, Graph) or graph.snapshot != graph.snapshots[-1]:
            graph = Graph.open(self.path)
        named = {"source_column", "target_column", "vertices", *["weight"] * graph.weighted}
        refuse_changes(self.name, self.rules, graph, but=named)
        return graph

    def publish(self, folder: Path) -> None:
        self.check_built(folder, partial(arrays_of_snapshot, folder, bool(self.graph._labels)))
        self.check_inputs()
        self.output.confirm()
        publish(self.path, self.graph.snapshot + 1, folder)

    def result(self, facts: Mapping[str, Any]) -> GraphResult:
        graph, later = self.graph, folder_of(self.path, self.graph.snapshot + 1)
        if later.exists():
            graph = Graph.open(self.path) if facts["compacted"] else graph._after(later)
        facts = {**facts_of(graph), **facts, "delta_share": graph._delta_share}
        return result_at(GraphResult, self._shown, graph, self._owner)(self.report(facts))
