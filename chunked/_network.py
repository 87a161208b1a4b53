"""What a table of edges can record about its graph, besides the edges."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

_KEY = b"outcore.network"  # in an Arrow schema's metadata, and so in a Parquet file's


@dataclass(frozen=True)
class Network:
    undirected: bool
    vertices: tuple[int, ...] | tuple[str, ...]  # all of them, with an edge or without

    @classmethod
    def parse(cls, description: dict[str, Any] | None) -> "Network | None":
        if description is None:
            return None
        return cls(description["undirected"], tuple(description["vertices"]))

    @classmethod
    def of(cls, schema: pa.Schema) -> "Network | None":
        return cls.parse(json.loads((schema.metadata or {}).get(_KEY, "null")))

    def attach(self, schema: pa.Schema) -> pa.Schema:
        return schema.with_metadata({_KEY: json.dumps(asdict(self))})
