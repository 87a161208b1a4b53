"""Every flow on inputs that stream under a small budget, for tests that disturb them."""

import json
import shutil
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from outcore import flows
from outcore.chunked import Graph
from outcore.flows.spec import spec_of

_PUBLIC = {name: getattr(flows, name) for name in flows.__all__}
SPECS = {name: spec_of(each) for name, each in _PUBLIC.items() if hasattr(each, "spec")}


@dataclass(frozen=True)
class Case:
    flow: str
    input: str
    out: str = "out.zarr"
    options: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)  # options that name another input

    @property
    def spec(self):
        return SPECS[self.flow]

    @property
    def in_place(self):
        return self.spec.in_place

    @property
    def has_command(self):
        return bool(self.spec.summary)

    def prepare(self, inputs, folder):
        """A graph is copied where the flow would add to it."""
        folder.mkdir(parents=True, exist_ok=True)
        if self.in_place:
            shutil.copytree(inputs / self.input, folder / self.out)
        elif self.input.endswith(".zarr"):
            shutil.copytree(inputs / self.input, folder / "in" / self.input)

    def run(self, inputs, folder, **options):
        data, out, named = self._places(inputs, folder)
        outs = {} if self.in_place else {"out": out}
        return getattr(flows, self.flow)(data, **outs, **named, **self.options, **options)

    def command(self, inputs, folder, **options):
        data, out, named = self._places(inputs, folder)
        words = [self.spec.name, data, *([] if self.in_place else ["-o", out])]
        for name, value in (named | self.options | options).items():
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
        return list(map(str, words))

    def step(self, inputs, folder):
        """A batch file of this one step."""
        data, out, named = self._places(inputs, folder)
        keys = {"run": self.spec.name, "input": data} | ({} if self.in_place else {"out": out})
        keys |= named | self.options
        lines = [f"{key.replace('_', '-')} = {json.dumps(value)}" for key, value in keys.items()]
        return "\n".join(["[steps.only]", *lines])

    def answer(self, folder):
        """What is in the output, as columns."""
        result = flows.open(f"{folder}/{self.out}")
        if isinstance(result, flows.MatrixResult):
            return {"values": result.to_numpy()}
        table = result.to_arrow()
        if isinstance(result, flows.GraphResult):
            table = table.sort_by([(name, "ascending") for name in table.schema.names])
        return {name: table[name].to_numpy() for name in table.schema.names}

    def _places(self, inputs, folder):
        out, copied = f"{folder}/{self.out}", self.input.endswith(".zarr")
        data = out if self.in_place else f"{folder}/in" if copied else f"{inputs}"
        named = {option: f"{inputs}/{name}" for option, name in self.files.items()}
        return data if self.in_place else f"{data}/{self.input}", out, named


CASES = {
    "cov": Case("cov", "wide.npy"),
    "cov-edges": Case("cov", "wide.npy", "out.parquet", {"corr": True, "top": 3}),
    "cov-classes": Case("cov", "table.csv", options={"by": "kind", "columns": "key,value"}),
    "cov-ranks": Case("cov", "factors.npy", options={"method": "spearman", "shrinkage": "oas"}),
    "pca": Case("pca", "factors.npy", options={"components": 2, "tol": 1e-13}),
    "transform": Case("transform", "factors.npy", files={"model": "pca.zarr"}),
    "solve": Case("solve", "definite.npy", files={"rhs": "sides.npy"}),
    "classify": Case(
        "classify",
        "points.npy",
        options={"probabilities": True},
        files={"model": "classes.zarr"},
    ),
    "sort": Case("sort", "keys.npy"),
    "sort-text": Case("sort", "table.csv", "out/", {"by": "name,key"}),
    "unique": Case("sort", "table.parquet", options={"by": "name", "unique": True}),
    "take": Case("take", "table.parquet", files={"permutation": "order.npy"}),
    "invert": Case("invert", "order.npy", "out.npy"),
    "export": Case("export", "table.csv.gz"),
    "import-matrix": Case("import_matrix", "wide.npy"),
    "import": Case("import_graph", "edges.csv", options={"weight": "weight"}),
    "pagerank": Case("pagerank", "graph.zarr", options={"iterations": 12}),
    "pagerank-raw": Case("pagerank", "edges.csv", "out.parquet", {"tol": 1e-4}),
    "gimv": Case("gimv", "graph.zarr", options={"start": 1, "iterations": 6, "reverse": True}),
    "components": Case("components", "named.parquet"),
    "strong": Case("components", "changed.zarr", options={"strong": True}),
    "communities": Case("communities", "named.parquet", options={"iterations": 1}),
    "triangles": Case("triangles", "graph.zarr"),
    "cores": Case("cores", "named.parquet"),
    "centrality": Case("centrality", "graph.zarr", options={"kind": "betweenness", "samples": 4}),
    "subgraph": Case("subgraph", "graph.zarr", options={"around": 0, "hops": 2}),
    "degrees": Case("degrees", "changed.zarr"),
    "bfs": Case("bfs", "changed.zarr", options={"source": 0}),
    "sssp": Case("sssp", "graph.zarr", options={"source": 0}),
    "diameter": Case("diameter", "graph.zarr", options={"registers": 64}),
    "color": Case("color", "graph.zarr", options={"method": "minmax", "recolor": 1}),
    "color-2": Case("color", "graph.zarr", options={"distance": 2}),
    "independent-set": Case("independent_set", "graph.zarr"),
    "update": Case(
        "update", "graph.zarr", options={"compact_at": 0.01}, files={"insert": "more.csv"}
    ),
    "compact": Case("compact", "changed.zarr"),
}
CASES |= {
    spec.name: Case(name, "graph.zarr" if spec.of_edges or spec.in_place else "wide.npy")
    for name, spec in SPECS.items()
    if spec.writes and all(case.flow != name for case in CASES.values())
}


def make_inputs(folder, scale=1, **options):
    rng, rows, vertices = np.random.default_rng(0), int(40_000 * scale), int(6_000 * scale)
    np.save(folder / "wide.npy", rng.standard_normal((200 * scale, 500) if scale >= 1 else (30, 9)))
    np.save(folder / "keys.npy", rng.integers(0, 1 << 40, 10 * rows))
    np.save(folder / "order.npy", rng.permutation(rows))
    table = pa.table(
        {
            "key": rng.integers(0, 100, rows),
            "name": [f"name {n}" for n in rng.integers(0, 5000, rows)],
            "kind": rng.choice(["a", "b", "c"], rows),
            "value": rng.random(rows),
            "gaps": pa.array(rng.integers(0, 9, rows), mask=np.arange(rows) % 20_011 == 20_010),
        }
    )
    pyarrow.csv.write_csv(table, folder / "table.csv")
    with pa.output_stream(folder / "table.csv.gz") as packed:
        pyarrow.csv.write_csv(table, packed)
    pyarrow.parquet.write_table(table, folder / "table.parquet", row_group_size=7000)
    make_models(folder, scale, **options)

    def edges(count):
        ends = rng.integers(0, vertices, (2, count))
        return pa.table({"source": ends[0], "target": ends[1], "weight": rng.integers(1, 9, count)})

    pyarrow.csv.write_csv(listed := edges(2 * rows), folder / "edges.csv")
    pyarrow.csv.write_csv(edges(rows // 10), folder / "more.csv")
    named = {
        end: [f"v{n}" for n in listed[end][:vertices].to_pylist()]
        for end in listed.schema.names[:2]
    }
    pyarrow.parquet.write_table(pa.table(named), folder / "named.parquet")
    flows.import_graph(listed, folder / "graph.zarr", weight="weight", **options)
    shutil.copytree(folder / "graph.zarr", folder / "changed.zarr")
    changes = {"insert": folder / "more.csv", "delete": listed[:500], "compact_at": 9}
    assert Graph.open(flows.update(folder / "changed.zarr", **changes, **options)).snapshot == 1


def make_models(folder, scale, **options):
    rng, (rows, columns) = np.random.default_rng(1), (600, 120) if scale >= 1 else (30, 9)
    factors = rng.standard_normal((rows, 2)) * [9, 5] @ rng.standard_normal((2, columns))
    np.save(folder / "factors.npy", factors + rng.standard_normal(factors.shape))
    np.save(
        folder / "definite.npy",
        np.eye(columns) + 0.5 ** abs(np.subtract.outer(*[range(columns)] * 2)),
    )
    np.save(folder / "sides.npy", rng.standard_normal((columns, 3)))
    flows.pca(folder / "factors.npy", folder / "pca.zarr", components=2, **options)
    np.save(folder / "points.npy", points := rng.standard_normal((20 * rows, 3)))
    flows.cov(points[:90], folder / "classes.zarr", by=["a", "b", "c"] * 30, **options)


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-9, atol=1e-13)
        else:
            np.testing.assert_array_equal(found[name], values)


class Answers(dict):
    """Each case's, from one worker that nothing disturbs. Other tests hold those to oracles."""

    def __init__(self, inputs, **options):
        self.inputs, self._options = inputs, options

    def __missing__(self, name):
        case, folder = CASES[name], self.inputs / "expected" / name
        case.prepare(self.inputs, folder)
        case.run(self.inputs, folder, **self._options)
        return self.setdefault(name, case.answer(folder))
