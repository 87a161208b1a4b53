"""Systems that let only so much memory be pinned, as WSL2 does."""

import numpy as np
import pytest

from outcore import flows
from tests.faults.cases import CASES, assert_same
from tests.support import within

pytestmark = pytest.mark.parametrize(
    "device", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


class Runtime:
    """CUDA's, but for a limit on the bytes that are pinned at one time."""

    def __init__(self, real, limit):
        self._real, self._limit, self.pinned, self.refusals = real, limit, {}, 0

    def __getattr__(self, name):
        return getattr(self._real, name)

    def hostRegister(self, address, nbytes, flags):
        if sum(self.pinned.values()) + nbytes > self._limit:
            self.refusals += 1
            flags = 0xFFFF  # so that CUDA itself raises the error
        self._real.hostRegister(address, nbytes, flags)
        self.pinned[address] = nbytes

    def hostUnregister(self, address):
        self._real.hostUnregister(address)
        del self.pinned[address]


@pytest.fixture(params=[0, 100_000], ids=["none", "some"])
def runtime(request, monkeypatch):
    from outcore.clusters.device import cuda as _cuda

    monkeypatch.setattr(_cuda, "_runtime", limited := Runtime(_cuda._runtime, request.param))
    monkeypatch.setattr(_cuda, "_LEAST_PINNED", 4096)
    return limited


def test_every_flow_goes_on_with_what_can_be_pinned(answers, runtime, device, tmp_path):
    for name, case in CASES.items():
        case.prepare(answers.inputs, tmp_path / name)
        case.run(answers.inputs, tmp_path / name, **within("2MiB", {"device": device}))
        assert_same(case.answer(tmp_path / name), answers[name])
    assert runtime.refusals and not runtime.pinned


@pytest.mark.parametrize("memory", ["3MiB", "64MiB"], ids=["on disk", "in RAM"])
def test_a_search_reads_partitions_that_are_not_pinned(memory, runtime, device):
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    rng = np.random.default_rng(0)
    ends = np.unique(rng.integers(0, 4000, (600_000, 2)), axis=0)
    weights = rng.random(len(ends))
    graph = flows.import_graph(np.c_[ends, weights], weight=2, memory="3MiB", device="cpu")
    found = flows.sssp(graph, source=0, memory=memory, gpu_memory="2MiB", device=device)
    expected = dijkstra(csr_array((weights, ends.T)), indices=0)
    np.testing.assert_allclose(found.to_numpy().tolist(), list(enumerate(expected)), 1e-14)
    assert runtime.refusals and found.report.facts["streamed"] > 0.5
