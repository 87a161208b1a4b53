"""What each worker has free, and the budget that follows from it."""

import asyncio
import socket
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import psutil
from dask.system import CPU_COUNT
from distributed import Worker
from distributed.system import MEMORY_LIMIT

from ..chunked import InputError
from ..chunked._errors import first_line
from ..chunked._showing import show_size
from ._budget import Budget, Buffers
from ._worker import plugin_of

NO_CUPY = "CuPy is not installed (install outcore with its gpu extra)"


def count_gpus() -> tuple[int, str]:
    """How many cards this process can use and, if none, why."""
    if find_spec("cupy") is None:
        return 0, NO_CUPY
    try:
        import cupy  # pyright: ignore[reportMissingImports]

        return cupy.cuda.runtime.getDeviceCount(), "CUDA sees no card"
    except (ImportError, RuntimeError) as error:
        return 0, f"CUDA did not start ({first_line(error)})"


@dataclass(frozen=True)
class Survey:
    host: str
    cores: int
    host_free: int  # shared with the other workers on the host
    own_free: int  # under the worker's own limit
    card: str | None = None
    card_free: int = 0
    no_card: str = ""
    life: str = ""  # of its plugin

    @property
    def free(self) -> int:
        return min(self.host_free, self.own_free)


async def survey(gpu: bool, worker: Worker) -> Survey:
    plugin, limit = await plugin_of(worker), worker.memory_manager.memory_limit
    return await asyncio.to_thread(survey_here, gpu, plugin.life, plugin.held, limit)


def survey_here(
    gpu: bool, life: str = "", held: Sequence[Buffers] = (), limit: int | None = None
) -> Survey:
    """What is `held` is other jobs', and is dropped when ours needs the room."""
    on_host, on_gpu = sum(each.host_bytes for each in held), sum(each.gpu_bytes for each in held)
    used = max(0, psutil.Process().memory_info().rss - on_host)
    host_free = min(psutil.virtual_memory().available + on_host, MEMORY_LIMIT - used)
    own_free = limit * 3 // 4 - used if limit else host_free  # Dask pauses a worker at 80%
    host = socket.gethostname(), CPU_COUNT, host_free, own_free
    cards, why = count_gpus() if gpu else (0, "")
    if not cards:
        return Survey(*host, no_card=why, life=life)
    from . import _cuda

    return Survey(*host, _cuda.card(), _cuda.free_memory() + on_gpu, life=life)


def ceiling_of(surveys: Sequence[Survey]) -> Budget:
    """All that the smallest worker has free."""
    hosts = Counter(each.host for each in surveys)
    cards = Counter((each.host, each.card) for each in surveys)
    memory = min(min(each.host_free // hosts[each.host], each.own_free) for each in surveys)
    on_card = min(each.card_free // cards[each.host, each.card] for each in surveys)
    gpu_memory = None if any(each.card is None for each in surveys) else max(1, on_card)
    threads = min(each.cores // hosts[each.host] for each in surveys)
    return Budget(max(1, memory), gpu_memory, len(surveys), max(1, threads))


def budget_for(
    surveys: Sequence[Survey],
    device: str,
    memory: int | None,
    gpu_memory: int | None,
    notice: Callable[[str], None],
) -> Budget:
    """A budget that the smallest worker can keep."""
    free, hosts = ceiling_of(surveys), Counter(each.host for each in surveys)

    def limit(asked: int | None, free: int, default: int, flag: str) -> int:
        if asked is not None and asked > free:
            notice(f"{flag} {show_size(asked)} is more than is free; using {show_size(free)}.")
        return max(1, min(default if asked is None else asked, free))

    # The other half is for the page cache.
    half = min(each.host_free // hosts[each.host] for each in surveys) // 2
    budget = replace(free, memory=limit(memory, free.memory, half, "--memory"))
    if on_card := free.gpu_memory:
        most = limit(gpu_memory, on_card, on_card * 4 // 5, "--gpu-memory")
        return replace(budget, gpu_memory=most)
    why = next(each.no_card for each in surveys if each.card is None)
    if device == "gpu":
        raise InputError(f"--device gpu was asked for, but {why}.")
    if device == "auto" and (why != NO_CUPY or gpu_memory is not None):
        notice(f"running on the CPU: {why}.")
    return budget


def supposed_budget(
    workers: int, device: str, memory: int | None, gpu_memory: int | None
) -> Budget:
    """For workers that are not there. Each is like this machine, but for the sizes given."""
    here = survey_here(device != "cpu")
    if device != "cpu" and gpu_memory is None and here.card:
        gpu_memory = here.card_free * 4 // 5
    if device == "gpu" and gpu_memory is None:
        raise InputError("to plan for GPUs that are not here, give their --gpu-memory.")
    gpu_memory = None if device == "cpu" else gpu_memory
    return Budget(memory or here.free // 2, gpu_memory, workers, here.cores)
