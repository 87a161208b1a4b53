"""Old cards, memory that cannot be pinned, and NCCL. CuPy and NCCL are imitated."""

import sys
import threading
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest

import outcore.clusters
from outcore import flows
from outcore.chunked import InputError
from outcore.clusters.executor._survey import count_gpus
from outcore.clusters.memory._budget import NCCL_GPU_BYTES, NCCL_HOST_BYTES

MIB = 1 << 20


def install_card(monkeypatch, name, capability, cuda):
    major, minor = capability
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 2,
        getDevice=lambda: 0,
        getDeviceProperties=lambda _: {"name": name.encode(), "major": major, "minor": minor},
        runtimeGetVersion=lambda: cuda,
    )
    cupy = SimpleNamespace(__spec__=ModuleSpec("cupy", None), ndarray=Mock)
    cupy.cuda = SimpleNamespace(runtime=runtime)
    monkeypatch.setitem(sys.modules, "cupy", cupy)


@pytest.mark.parametrize(
    ("capability", "cuda"), [((7, 0), 12090), ((7, 5), 13000), ((12, 0), 13010)]
)
def test_cards_that_will_do(capability, cuda, monkeypatch):
    install_card(monkeypatch, "card", capability, cuda)
    assert count_gpus() == (2, "")


@pytest.mark.parametrize(
    ("name", "capability", "cuda", "why"),
    [
        (
            "Tesla V100",
            (7, 0),
            13000,
            "7.0, which CUDA 13 dropped (install outcore's gpu-cu12 extra)",
        ),
        ("Tesla P100", (6, 0), 12090, "6.0, and outcore needs 7.0 (Volta) or later"),
    ],
)
def test_an_old_card_is_passed_over_or_refused(name, capability, cuda, why, monkeypatch):
    install_card(monkeypatch, name, capability, cuda)
    why = f"the {name} has compute capability {why}."
    result = flows.sort([3, 1, 2])
    assert result.to_numpy().tolist() == [1, 2, 3]
    assert result.report.notices == (f"running on the CPU: {why}",)
    with pytest.raises(InputError) as refusal:
        flows.sort([3, 1, 2], device="gpu")
    assert str(refusal.value) == f"--device gpu was asked for, but {why}"


@pytest.fixture
def load(monkeypatch):
    """`load(name)` gives a private copy of a module of `clusters`, over an imitation of CuPy."""
    cupy = MagicMock()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupy.cuda", cupy.cuda)

    def load(name):
        file = Path(outcore.clusters.__file__).parent / f"{name.replace('.', '/')}.py"
        spec = spec_from_file_location(f"outcore.clusters.{name}", file)
        spec.loader.exec_module(module := module_from_spec(spec))
        return module

    return load


@pytest.mark.parametrize(("limit", "pinned"), [(0, 0), (5, 4), (8, 8)])
def test_what_can_be_pinned_is_and_no_copy_runs_past_its_end(load, limit, pinned):
    def register(address, nbytes, flags):
        if nbytes > limit * MIB:
            raise RuntimeError("out of memory")

    cuda = load("device.cuda")
    cuda._runtime.CUDARuntimeError, cuda._runtime.hostRegister = RuntimeError, register
    backend, device = cuda.CudaBackend(), MagicMock()
    host = backend.allocate_host(8 * MIB)
    backend.copy_in(host[3 * MIB :], device, after=None)
    backend.copy_out(device, host[3 * MIB :], after=None)
    expected = [(3, 1), (4, 4)] if pinned == 4 else [(3, 5)]
    expected = [(host.ctypes.data + start * MIB, size * MIB) for start, size in expected]
    for copy in (device.data + 0).copy_from_host_async, (device.data + 0).copy_to_host_async:
        assert [call.args[:2] for call in copy.call_args_list] == expected
    readable = [backend.address(part) != 0 for part in np.split(host, 8)]
    assert readable == [True] * pinned + [False] * (8 - pinned)
    backend.close()
    assert cuda._runtime.hostUnregister.call_count == (pinned > 0) and not cuda._pageable


def test_a_plan_counts_nccl_where_the_budget_has_room_for_it():
    edges = np.random.default_rng(0).integers(0, 30_000, (40_000, 2))
    graph = flows.import_graph(edges, memory="2MiB", device="cpu")

    def buffers(gpu_memory, memory):
        plan = flows.plan(flows.pagerank, graph, workers=1024, gpu_memory=gpu_memory, memory=memory)
        return max((stage.buffers for stage in plan._stages), key=lambda each: each.gpu_bytes)

    roomy = buffers("4GiB", "4GiB")
    assert roomy.nccl and roomy.gpu_bytes > NCCL_GPU_BYTES and roomy.host_bytes > NCCL_HOST_BYTES
    assert not buffers("512MiB", "4GiB").nccl and not buffers("4GiB", "128MiB").nccl


class Nccl:
    """Notes how each communicator is made, and whether a call is under way when one is aborted."""

    def __init__(self):
        self.state, self.inside, self.aborts = 0, False, []
        self.during_broadcast = lambda: None

    def ncclCommInitRankConfig(self, handle, size, name, rank, config):
        handle._obj.value, self.blocking = 1, config._obj.blocking
        return 7

    def ncclCommGetAsyncError(self, handle, state):
        state._obj.value = self.state
        return 0 if handle else 4

    def ncclBroadcast(self, *arguments):
        self.inside = True
        self.during_broadcast()
        self.inside, self.state = False, 7
        return 7

    def ncclCommAbort(self, handle):
        self.aborts.append("inside a call" if self.inside else "clean")

    def ncclGetErrorString(self, result):
        return f"error {result}".encode()


@pytest.fixture
def nccl(load):
    """The imitated library, whose `connect` makes a communicator with the patience given."""
    module, library = load("exchange.nccl"), Nccl()
    module.cupy.cuda.get_current_stream().ptr = 0
    module._library = lambda: library
    library.connect = lambda patience: module.Communicator(bytes(128), 2, 0, patience, lambda: None)
    return library


@pytest.mark.parametrize(("state", "error"), [(7, TimeoutError), (2, RuntimeError)])
def test_a_communicator_that_cannot_be_made_is_aborted(nccl, state, error):
    nccl.state = state
    with pytest.raises(error):
        nccl.connect(patience=0.01)
    assert (nccl.blocking, nccl.aborts) == (0, ["clean"])


def test_an_abort_from_another_thread_waits_for_the_call_and_ends_the_broadcast(nccl):
    communicator = nccl.connect(patience=60)
    closing = threading.Thread(target=communicator.close)
    nccl.during_broadcast = lambda: (closing.start(), closing.join(0.05))
    array = SimpleNamespace(data=SimpleNamespace(ptr=8), nbytes=8)
    with pytest.raises(RuntimeError, match="error 4"):
        communicator.broadcast(array, 0, lambda: None)
    communicator.close()
    assert nccl.aborts == ["clean"]
