import re
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from outcore import flows
from outcore.chunked import BudgetError, InputError
from tests.support import to_host

CPU = {"device": "cpu", "memory": "2MiB"}
MANUAL = (Path(__file__).parents[3] / "docs" / "layouts.md").read_text()


@pytest.fixture(scope="module", params=[False, True], ids=["directed", "undirected"])
def changed(request):
    """A weighted graph of many partitions with a delta, and its edges both ways if undirected."""
    random = np.random.default_rng(0)
    ends = np.unique(np.sort((3000 * random.random((90_000, 2)) ** 2).astype(int)), axis=0) * 3 - 9
    edges = random.permutation(np.c_[ends, random.integers(1, 50, len(ends))])
    graph = flows.import_graph(edges[500:], weight=2, undirected=request.param, **CPU)
    edges[:9, 0] = -100 - np.arange(9)
    flows.update(graph, insert=edges[:500], delete=edges[-700:], **CPU)
    edges = edges[:-700]
    return graph, np.r_[
        edges, edges[edges[:, 0] != edges[:, 1]][:, [1, 0, 2]]
    ] if request.param else edges


def matrix_of(graph, edges):
    places, shape = np.searchsorted(graph.ids(), edges[:, :2].T), (graph.vertices,) * 2
    return scipy.sparse.csr_array((edges[:, 2], places), shape)


@pytest.mark.parametrize("direction", ["out", "in"])
@pytest.mark.parametrize("memory", [None, "40MiB"])
def test_csr_and_padded_match_scipy(changed, direction, memory, device):
    graph, matrix = changed[0], matrix_of(*changed)
    matrix = matrix if direction == "out" else matrix.T.tocsr()
    csr = graph.to_csr(
        direction, device=device, memory="5MiB" if device == "gpu" and memory else None
    )
    assert (csr.neighbors.dtype, hasattr(csr.offsets, "get")) == ("uint16", device == "gpu")
    for ours, theirs in (csr.offsets, matrix.indptr), (csr.neighbors, matrix.indices):
        np.testing.assert_array_equal(to_host(ours), theirs)
    sparse = csr.to_sparse()
    assert not ((sparse.get() if device == "gpu" else sparse) != matrix).nnz

    padded = graph.to_padded(direction, device=device, memory=memory)
    neighbors, filled = to_host(padded.neighbors), to_host(padded.neighbors != padded.sentinel)
    assert (filled == (np.arange(filled.shape[1]) < np.diff(matrix.indptr)[:, None])).all()
    assert filled[:, -1].any() and (neighbors[filled] == matrix.indices).all()
    assert (to_host(padded.weights)[filled] == matrix.data).all()


def test_partitions_have_every_edge_once(changed, device):
    (graph, edges), ids = changed, changed[0].ids()
    blocks = [
        np.c_[ids[to_host(each.sources)], ids[to_host(each.targets)], to_host(each.weights)]
        for each in graph.partitions(device=device)
    ]
    assert len(blocks) > 3
    assert sorted(np.concatenate(blocks).tolist()) == sorted(edges.tolist())


def test_neighbors(changed):
    graph, edges = changed
    for id in (-108, -9, -6, 300, *graph.ids()[-3:]):
        assert graph.neighbors(id).tolist() == sorted(edges[edges[:, 0] == id, 1])
        assert graph.neighbors(id, "in").tolist() == sorted(edges[edges[:, 1] == id, 0])
    with pytest.raises(InputError, match="no vertex 1"):
        graph.neighbors(1)
    with pytest.raises(InputError, match="no vertex -108"):
        graph.neighbors(-108, snapshot=0)


def test_neighbors_reads_only_its_own_partitions(changed, tmp_path):
    copy, edges = changed[0].save(tmp_path / "g.zarr", **CPU), changed[1]
    (copy.path / "snapshots/0/in/0/c/0").unlink()
    id = copy.ids()[-1]
    assert copy.neighbors(id, "in").tolist() == sorted(edges[edges[:, 1] == id, 0])


def test_text_ids_repeats_and_no_edges():
    graph = flows.import_graph([("b", "a"), ("b", "c"), ("b", "a")], duplicates="keep", **CPU)
    csr = graph.to_csr()
    assert (csr.ids.tolist(), csr.neighbors.tolist(), csr.weights) == (list("abc"), [0, 0, 2], None)
    assert graph.neighbors("b").tolist() == list("aac") and not len(graph.neighbors("a"))
    flows.update(graph, delete=[("b", "a"), ("b", "c")], **CPU)
    assert (graph.to_csr().offsets.tolist(), graph.to_padded().neighbors.shape) == ([0] * 4, (3, 0))


def test_a_hub_is_refused_with_the_figures():
    graph = flows.import_graph(np.c_[np.zeros(4000, int), np.arange(4000)], **CPU)
    with pytest.raises(BudgetError, match=r"4,000 rows to 4,000 edges .* 30\.5MiB.* 8MiB.*to_csr"):
        graph.to_padded(memory="8MiB")
    assert graph.to_padded("in", memory="8MiB").neighbors.shape == (4000, 1)
    with pytest.raises(BudgetError, match="partitions"):
        graph.to_csr(memory="9KiB")


@pytest.mark.gpu
def test_the_manuals_kernels(changed):
    graph, names = changed[0], {"graph": changed[0]}
    matrix = matrix_of(*changed)
    expected = (matrix != 0) @ np.arange(graph.vertices)
    setup, *examples = re.findall(r"```python\n(.*?)```", MANUAL, re.S)[1:]
    exec(setup, names)
    assert len(examples) == 3
    for example in examples:
        names["sums"].fill(0)
        exec(example, names)
        np.testing.assert_array_equal(names["sums"].get(), expected)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_manuals_kernels_compile(tmp_path):
    kernels = re.findall(r'"""(extern.*?)"""', MANUAL, re.S)
    (file := tmp_path / "k.cu").write_text("\n".join(["typedef unsigned Vertex;", *kernels]))
    assert len(kernels) == 3
    subprocess.run(["nvcc", "-arch=sm_75", "-cubin", "-o", tmp_path / "k", file], check=True)


@pytest.mark.parametrize("layout", ["to_csr", "to_padded"])
def test_a_layout_keeps_to_the_least_memory_that_it_accepts(layout):
    edges = np.random.default_rng(0).integers(0, 6000, (60_000, 2))
    graph = flows.import_graph(edges, device="cpu")
    flows.update(graph, delete=edges[:1], device="cpu")
    getattr(graph, layout)()  # compiles
    for memory in range(1 << 19, 1 << 23, 1 << 17):
        tracemalloc.start()
        try:
            getattr(graph, layout)(memory=memory)
        except BudgetError:
            continue
        else:
            assert tracemalloc.get_traced_memory()[1] <= memory
            return
        finally:
            tracemalloc.stop()
    pytest.fail("no budget was accepted")
