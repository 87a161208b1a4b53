"""One call of a graph flow: its input as a graph, and the commit of its values by vertex."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

from ...chunked import Graph
from ...chunked.formats import as_edges
from ...chunked.stores import finish_table
from ..job import Job
from ..results import TableResult, VertexResult
from ..spec import OF_EDGES, GraphOptions, PathLike, VertexOptions
from ._attributes import join_attributes
from ._open_graph import OpenGraph
from .build import vertex_file

R = TypeVar("R", bound=TableResult)


class GraphJob(Job):
    def __init__(
        self,
        flow: str,
        data: object,
        out: PathLike | None,
        options: GraphOptions,
        in_place: bool = False,
        weights_count: bool = False,
    ) -> None:
        """`weights_count` says that the flow's answer depends on any weights of the edges."""
        rules = cast(GraphOptions, {key: v for key, v in options.items() if key in OF_EDGES})
        super().__init__(flow, data, out, options, in_place=in_place)
        self.input = replace(self.input, data=as_edges(self.input.name, self.input.data))
        own = weights_count, self.output.path, cast(VertexOptions, options).get("attributes")
        self.opened = OpenGraph(self.context, self.input, rules, *own)
        self.depends_on(vertex_file(self.input.data))

    def finish_vertices(self, facts: Mapping[str, Any], kind: type[R] = VertexResult) -> R:
        facts = {"vertices": self.opened.graph.vertices, "edges": self.opened.graph.edges, **facts}
        if isinstance(self.input.data, Graph):
            facts["snapshot"] = self.opened.graph.snapshot
        columns = self.opened.columns
        if attributes := self.opened.attributes:
            columns = [*columns, *join_attributes(self.context, attributes, columns)]
            self.input = replace(self.input, csv_style=attributes.style)
        finish_table(self.context.store, columns, {"flow": self._flow, **facts})
        return self.finish(kind, facts | self.opened.measures)
