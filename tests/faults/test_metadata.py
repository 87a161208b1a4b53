"""Metadata whose meaning has changed is an error, in both formats. Other changes are no damage."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import zarr
from fastcrc.crc32 import iscsi as crc32c

from outcore import flows
from outcore.chunked import Graph, InputError, StoreError
from outcore.chunked.arrays._metadata import CHECKSUMS
from outcore.chunked.formats._open import open_dataset
from outcore.chunked.stores._contents import arrays_of
from tests.support import within

FORMAT_1 = Path(__file__).parents[1] / "promises" / "format-1"
ROWS = 123_456
ROOT = "attributes", "outcore"


@pytest.fixture(scope="module")
def stores(one, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("stores"), np.random.default_rng(0)
    small = within("2MiB", one)
    keys = flows.export(pa.table({"key": rng.integers(1, 99, ROWS)}), folder / "keys.zarr", **one)
    flows.sort(keys, folder / "long.zarr", **small)  # as arrays, and so into many chunks
    flows.import_matrix(rng.random((1000, 301)) + 1, folder / "tall.zarr", **small)
    table = pa.table({"name": ["a", None, "c"], "flag": [True, False, None]})
    flows.sort(table, folder / "table.zarr", by="name", **one)
    flows.cov(rng.random((6, 2)), folder / "cov.zarr", **one)
    edges = pa.table({"source": [1, 2], "target": [2, 3], "weight": [1.5, 2.0]})
    graph = flows.import_graph(edges, folder / "graph.zarr", weight="weight", **one)
    flows.update(graph, insert=edges, delete=edges[:1], compact_at=9, **one)
    return folder


def check(store):
    """What `verify` does, with no cluster."""
    room = np.empty(1 << 16, np.uint8)
    for array in arrays_of(store):
        for index in array.indices:
            array.check(index, room)


def edit(node, keys, value):
    metadata = holder = json.loads((node / "zarr.json").read_text())
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = value
    (node / "zarr.json").write_text(json.dumps(metadata))


def as_format_1(store):
    for file in store.rglob("zarr.json"):
        metadata = json.loads(file.read_text())
        attributes = metadata["attributes"]
        attributes.pop(CHECKSUMS, None)
        if "version" in attributes.get("outcore", {}):
            attributes["outcore"]["version"] = 1
        file.write_text(json.dumps(metadata))
    check(store)


def leaves(value, keys):
    if not isinstance(value, dict | list):
        yield keys, value
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        yield from leaves(value[key], (*keys, key))


def another(value):
    if isinstance(value, str):
        return {"int64": "uint64", "float64": "int64"}.get(value, f"{value}s")
    return not value if isinstance(value, bool | None) else value + 1


@pytest.mark.parametrize("name", ["table", "cov", "graph"])
def test_no_value_can_change_unnoticed(name, stores, tmp_path):
    store, tried = shutil.copytree(stores / f"{name}.zarr", tmp_path / "store.zarr"), 0
    for file in store.rglob("zarr.json"):
        metadata = json.loads(text := file.read_text())
        is_group = metadata["node_type"] == "group"
        for top in ["attributes"] if is_group else ["shape", "data_type"]:
            for keys, value in leaves(metadata[top], (top,)):
                if CHECKSUMS not in keys:
                    edit(file.parent, keys, another(value))
                    with pytest.raises(StoreError):
                        list(arrays_of(store))
                    file.write_text(text)
                    tried += 1
    assert tried > 25
    check(store)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("name", "array", "shape"),
    [
        ("long", "key/values", [ROWS - 20_000]),
        ("long", "key/values", [ROWS - 1]),
        ("tall", "values", [999, 301]),
        ("tall", "values", [1000, 300]),
        ("tall", "values", [100, 301]),
    ],
)
def test_a_smaller_shape_loses_no_rows(name, array, shape, version, stores, one, tmp_path):
    store = shutil.copytree(stores / f"{name}.zarr", tmp_path / "store.zarr")
    if version == 1:
        as_format_1(store)
    edit(store / array, ["shape"], shape)
    with pytest.raises(StoreError, match=r"zarr.json is damaged"):
        flows.verify(store, **one)
    with pytest.raises(StoreError, match=r"zarr.json is damaged"):
        (flows.sort if name == "long" else flows.cov)(store, **one)


@pytest.mark.parametrize(
    ("node", "keys", "value"),
    [
        ("table.zarr/count/values", ["shape"], [3]),
        ("table.zarr/count/values", ["data_type"], "float64"),
        ("table.zarr", [*ROOT, "columns", 1, "arrays"], ["values"]),
        ("matrix.zarr/values", ["shape"], [5, 2]),
        ("matrix.zarr", [*ROOT, "names"], ["y", "x"]),
        ("cov.zarr", [*ROOT, "facts", "ddof"], 6),
        ("cov.zarr", [*ROOT, "facts", "corr"], True),
        ("cov.zarr", [*ROOT, "facts", "observations"], 7),
        ("cov.zarr/values", ["data_type"], "int64"),
        ("classes.zarr/values", ["shape"], [1, 2, 2]),
        ("graph.zarr", [*ROOT, "undirected"], True),
        ("graph.zarr/snapshots/1", ["attributes", "inserted"], 0),
        ("graph.zarr/snapshots/1", ["attributes", "removed"], 0),
        ("graph.zarr/snapshots/1/out", ["attributes", "removed"], 0),
        ("graph.zarr/snapshots/2", ["attributes", "edges"], 5),
        ("graph.zarr/snapshots/3/in/partitions", ["shape"], [0, 8]),
    ],
)
def test_format_1_is_held_against_its_arrays(node, keys, value, tmp_path):
    name = node.split("/")[0]
    store = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    edit(tmp_path / node, keys, value)
    with pytest.raises(StoreError):
        check(store)


def test_a_change_that_keeps_the_size_and_the_time_is_noticed(stores, tmp_path):
    store = shutil.copytree(stores / "graph.zarr", tmp_path / "graph.zarr")
    file = store / "snapshots/1/zarr.json"
    before, text = file.stat(), file.read_text()
    assert Graph.open(store).snapshot == 1
    file.write_text(text.replace('"heaviest": 2.0', '"heaviest": 3.0'))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(StoreError, match="'weights' has changed"):
        Graph.open(store)


def test_format_1_knows_which_way_it_is_sorted(stores, tmp_path):
    as_format_1(store := shutil.copytree(stores / "long.zarr", tmp_path / "store.zarr"))
    edit(store, [*ROOT, "order", "keys", 0, "descending"], True)
    with pytest.raises(StoreError, match="descending"):
        flows.open(store)


@pytest.mark.parametrize(("name", "array"), [("cov", "means"), ("table", "flag/values")])
def test_a_sound_array_from_another_store(name, array, stores, tmp_path):
    store = shutil.copytree(stores / f"{name}.zarr", tmp_path / "store.zarr")
    shutil.rmtree(store / array)
    shutil.copytree(stores / "long.zarr/key/values", store / array)
    with pytest.raises(StoreError, match="damaged"):
        flows.open(store)


@pytest.mark.parametrize("version", [1, 2])
def test_a_graph_that_loses_its_newest_snapshot(version, stores, one, tmp_path):
    """A graph in format 1 keeps the record from its next update on."""
    folder = FORMAT_1 if version == 1 else stores
    graph = shutil.copytree(folder / "graph.zarr", tmp_path / "graph.zarr")
    edges = Graph.open(graph).edges
    flows.update(graph, vertices=[77], compact_at=9, **one)
    newest = Graph.open(graph).snapshot
    assert flows.info(graph)["format_version"] == 2 and flows.verify(graph, **one)
    shutil.rmtree(graph / "snapshots" / str(newest))
    for flow in (flows.verify, flows.pagerank, flows.compact):
        with pytest.raises(StoreError, match="lost its newest snapshot"):
            flow(graph, **one)
    flows.export(graph, copy := tmp_path / "copy.zarr", snapshot=newest - 1, **one)
    assert Graph.open(copy).edges == edges and flows.verify(copy, **one)
    with pytest.raises(InputError, match="has no snapshot"):
        Graph.open(graph, newest)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["table", "cov", "graph"])
def test_another_programs_attributes_are_no_damage(name, version, stores, one, tmp_path):
    original = (FORMAT_1 if version == 1 else stores) / f"{name}.zarr"
    store = shutil.copytree(original, tmp_path / "store.zarr")
    for file in store.rglob("zarr.json"):
        zarr.open(file.parent, mode="r+").attrs["note"] = {"by": "zoë"}
    check(store)
    assert list(open_dataset(store).batches()) == list(open_dataset(original).batches())
    if name == "graph":
        flows.update(store, vertices=[77], **one)
        assert zarr.open(store / "snapshots").attrs["note"] == zarr.open(store).attrs["note"]


def test_the_format_page_is_enough_to_check_the_checksums(stores):
    def whole(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    checked = 0
    for file in (stores / "graph.zarr").rglob("zarr.json"):
        metadata = json.loads(file.read_text(), parse_float=whole)
        values = attributes = metadata["attributes"]
        if metadata["node_type"] == "array":
            codecs = [codec["name"] for codec in metadata["codecs"]]
            values = metadata | metadata["chunk_grid"]["configuration"] | {"codecs": codecs}
        for name, checksum in attributes.get("outcore_checksums", {}).items():
            text = json.dumps(values[name], sort_keys=True, separators=(",", ":"))
            assert crc32c(text.encode()) == checksum
            checked += 1
    assert checked > 50
