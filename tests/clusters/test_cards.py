"""Cards that are too old, and NCCL's rules for an abort. CuPy and NCCL are imitated."""

import sys
import threading
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import outcore.clusters
from outcore import flows
from outcore.chunked import InputError
from outcore.clusters._survey import count_gpus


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
def nccl(monkeypatch):
    """The imitated library, whose `connect` makes a communicator with the patience given."""
    cupy = Mock()
    cupy.cuda.get_current_stream().ptr = 0
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupy.cuda", cupy.cuda)
    monkeypatch.delitem(sys.modules, "outcore.clusters._nccl", raising=False)
    module, library = import_module("outcore.clusters._nccl"), Nccl()
    module._library = lambda: library
    library.connect = lambda patience: module.Communicator(bytes(128), 2, 0, patience, lambda: None)
    yield library
    del sys.modules["outcore.clusters._nccl"], outcore.clusters._nccl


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
