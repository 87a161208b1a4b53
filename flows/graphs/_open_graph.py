"""The graph that operations work on: its edges, its degrees, and running the engine over it."""

import re
import reprlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import TypeVar
from uuid import UUID

import numpy as np
import pyarrow as pa

from ...chunked import Graph, InputError
from ...chunked.arrays import ceil_div
from ...chunked.columns import Column, is_binary, text_array
from ...chunked.fs import is_within
from ...chunked.stores.graph import (
    ADDED_BYTES,
    Adjacency,
    edge_weights,
    id_type_of,
    in_edges,
    snapshot_chain,
    vertex_index,
)
from ..core import Context, Extent, Input
from ..spec import GraphOptions
from ._attributes import Attributes, admit_attributes, open_attributes
from ._columns import OutputColumn, write_columns
from .build import Degrees, count_degrees, import_edges
from .engine import Engine, EnginePlan, Workload, admit_engine, run_engine
from .ids import as_ids

T = TypeVar("T")


class OpenGraph:
    """An input as a graph, with the context that works on it. Edges are imported on first use.

    `weights_count` says that the answer depends on any weights that the edges have. `output` is a
    path that is about to be replaced, and so must not be the graph's.
    """

    def __init__(
        self,
        context: Context,
        input: Input,
        rules: GraphOptions,
        weights_count: bool = False,
        output: Path | None = None,
        attributes: object = None,
    ) -> None:
        self.context, self.input, self.rules = context, input, rules
        self._weights_count, self._output = weights_count, output
        self._attributes = attributes
        self.attributes: Attributes | None = None  # to join on to the result
        self.columns: list[Column] = []  # that `mine` has written, after the ids
        self.measures: dict[str, float] = {}  # of that run, for the report

    @cached_property
    def graph(self) -> Graph:
        """The input if it is a Graph store; otherwise its edges, imported into scratch."""
        graph, rules, given = self.input.data, self.rules, self._attributes
        listed = None if given is None else open_attributes(self.context, self.input, given)
        if not isinstance(graph, Graph):
            store = self.context.scratch / "graph"
            graph = import_edges(self.context, self.input, rules, store, self._weights_count)
        else:
            refuse_changes(self.input.name, rules, graph)
            if self._output and self._output.resolve() == graph.path.resolve():
                raise InputError(
                    f"the result would replace the graph {self.input.name}. Rename it."
                )
        if vertex_index(graph).column.offsets and self.context.format == ".npy":
            kind = "binary" if is_binary(id_type_of(graph)) else "text"
            raise InputError(
                f"{self.input.name} has {kind} ids, which .npy cannot hold. Use another format."
            )
        self.attributes = listed and admit_attributes(self.context, listed, graph)
        return graph

    @cached_property
    def degrees(self) -> Degrees:
        """A base has them. After an update they are counted, so sums of weights stay exact."""
        graph = self.graph
        if counted := snapshot_chain(graph)[-1][1].counted:
            return Degrees(snapshot_chain(graph)[-1][0], counted)
        self.context.describe_later_stages(
            "This stage counts the degrees. The later ones depend on it."
        )
        folder = self.context.scratch / "degrees"
        return count_degrees(
            self.context, in_edges(graph), graph.vertices, folder, self.base_of(in_edges(graph))
        )

    def base_of(self, edges: Adjacency) -> str | None:
        """The id under which these edges may stay on the workers after the job."""
        return (
            snapshot_chain(self.graph)[0][1].id
            if is_within(edges.folder, self.input.path)
            else None
        )

    def numbers_of(self, ids: Sequence[object], option: str) -> np.ndarray:
        numbers = find_ids(self.graph, ids)
        missing = numbers < 0
        if missing.any():
            stranger = ids[int(missing.argmax())]
            shown = stranger.item() if isinstance(stranger, np.generic) else stranger
            raise InputError(f"{option}: {self.input.name} has no vertex {reprlib.repr(shown)}.")
        return numbers

    def uses_weights(self, weighted: bool | None) -> bool:
        if weighted and not self.graph.weighted:
            raise InputError(
                f"--weighted: {self.input.name} was read without weights. --weight names their "
                "column."
            )
        return self.graph.weighted and weighted in (None, True)

    def refuse_negative_weights(self, remedy: str) -> None:
        weights = edge_weights(self.graph)
        if weights and weights.lightest and weights.lightest[2] < 0:
            source, target, weight = weights.lightest
            raise InputError(
                f"{self.input.name}: the edge from {source!r} to {target!r} has the negative "
                f"weight {weight:g}. {remedy}"
            )

    def mine(
        self,
        choices: Sequence[Workload],
        solve: Callable[[Engine], T],
        outputs: Sequence[OutputColumn],
    ) -> T:
        """`admit` and then `run`, for a flow that has no later stage."""
        return self.run(self.admit(choices, outputs), solve, outputs)

    def admit(self, choices: Sequence[Workload], outputs: Sequence[OutputColumn]) -> EnginePlan:
        """Plan the first choice that fits, or refuse."""
        graph = self.graph
        ids, columns = vertex_index(graph).column, 1 + len(outputs)
        nbytes = 8 * graph.vertices * columns + (2 * ids.values.shape[0] if ids.offsets else 0)
        names = [ids.name, *(output.name for output in outputs)]
        if self.attributes:
            self.attributes.check_names(names)
            names += (column.name for column in self.attributes.columns)
            columns, nbytes = (
                columns + len(self.attributes.columns),
                nbytes + self.attributes.nbytes,
            )
        held = ADDED_BYTES * vertex_index(graph).added
        choices = [replace(workload, loose=workload.loose + held) for workload in choices]
        extent = Extent(graph.vertices, columns, nbytes, names=names if outputs else ())
        plan = admit_engine(self.context, choices, self.base_of(choices[0].edges), extent)
        self.context.remark(
            f"The figures of {plan.workload.stage} are for one pass, with {plan.streamed:.0%} of "
            "the edges off the device."
        )
        return plan

    def run(
        self,
        plan: EnginePlan,
        solve: Callable[[Engine], T],
        outputs: Sequence[OutputColumn],
        into: Path | None = None,
    ) -> T:
        """Run `solve` on the engine, and write `outputs` from the vectors that it leaves."""
        graph = self.graph
        write = partial(write_columns, graph, outputs, into or self.context.store)
        run = run_engine(self.context, plan, solve, write)
        self.columns = [vertex_index(graph).column, *run.written]
        self.measures = {
            "streamed": plan.streamed,
            "slices": ceil_div(graph.vertices, plan.window or graph.vertices),
            "load_seconds": run.load_seconds,
            "iteration_seconds": run.seconds,
        }
        return run.value


def find_ids(graph: Graph, ids: Sequence[object]) -> np.ndarray:
    """Each id's vertex number, or -1."""
    return vertex_index(graph).numbers_of(given_ids(graph, ids))


def given_ids(graph: Graph, ids: Sequence[object]) -> pa.Array:
    """As the graph stores its ids, or null. `7` and `"7"` are one id, as on a command line."""
    kind = id_type_of(graph)
    spelled = text_array([_spelled(id, is_binary(kind)) for id in ids])
    return as_ids(spelled, kind)


def refuse_changes(name: str, rules: GraphOptions, graph: Graph, but: Collection[str] = ()) -> None:
    """Import options must not differ from what a store was made with."""
    weights = edge_weights(graph)
    stored = {"duplicates": graph.duplicates, "weight": weights and weights.column}
    stored["undirected"] = str(graph.undirected)
    for option, value in rules.items():
        given = value is not None and value is not False and option not in but
        if given and stored.get(option) != str(value):
            raise InputError(
                f"{name} is imported already, and --{option.replace('_', '-')} would change it. "
                "Give that to import-graph, with the edge list."
            )


def _spelled(id: object, binary: bool) -> str | None:
    if isinstance(id, bytes | UUID) and binary:
        return (id.bytes if isinstance(id, UUID) else id).hex()
    if not isinstance(id, str | Integral | UUID):
        return None
    return None if re.search("[\ud800-\udfff]", str(id)) else str(id)  # bytes that were not UTF-8
