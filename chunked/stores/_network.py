"""What a table of edges can record about its graph, besides the edges."""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

_KEY = b"outcore.network"  # in an Arrow schema's metadata, and so in a Parquet file's


@dataclass(frozen=True)
class Network:
    undirected: bool
    vertices: tuple[int, ...] | tuple[str, ...] | range  # all of them, with an edge or without
    weight: str | None = None  # a column that its format declares to be the weights
    repeats: bool = False  # whether a repeated edge counts each time
    shape: tuple[int, int] | None = None  # of the sparse matrix whose entries the edges are

    @classmethod
    def parse(cls, description: dict[str, Any] | None) -> "Network | None":
        if description is None:
            return None
        listed, shape = description["vertices"], description["shape"]
        vertices = range(listed["start"], listed["stop"]) if type(listed) is dict else tuple(listed)
        undirected, weight, repeats = (description[k] for k in ("undirected", "weight", "repeats"))
        return cls(undirected, vertices, weight, repeats, shape and tuple(shape))

    @classmethod
    def of(cls, schema: pa.Schema) -> "Network | None":
        return cls.parse(json.loads((schema.metadata or {}).get(_KEY, "null")))

    @property
    def matrix_columns(self) -> tuple[int, int] | None:
        """The first column's id, and one past the last."""
        return self.shape and (int(self.vertices[0]), int(self.vertices[0]) + self.shape[1])

    def describe(self) -> dict[str, Any]:
        listed = self.vertices
        span = {"start": listed.start, "stop": listed.stop} if isinstance(listed, range) else None
        return vars(self) | {"vertices": span or listed}

    def attach(self, schema: pa.Schema) -> pa.Schema:
        return schema.with_metadata({_KEY: json.dumps(self.describe())})
