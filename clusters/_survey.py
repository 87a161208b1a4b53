"""What each worker has free, and the budget that follows from it."""

import asyncio
import socket
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import psutil
from dask.system import CPU_COUNT
from distributed import Worker
from distributed.system import MEMORY_LIMIT

from ..chunked import InputError
from ..chunked._errors import first_line
from ._budget import Budget, show_size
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


async def survey(gpu: bool, dask_worker: Worker) -> Survey:
    return await asyncio.to_thread(_survey, gpu, dask_worker)


def _survey(gpu: bool, worker: Worker) -> Survey:
    held = plugin_of(worker).held  # other jobs', and dropped when ours needs the room
    on_host, on_gpu = sum(each.host_bytes for each in held), sum(each.gpu_bytes for each in held)
    used = max(0, psutil.Process().memory_info().rss - on_host)
    host_free = min(psutil.virtual_memory().available + on_host, MEMORY_LIMIT - used)
    limit = worker.memory_manager.memory_limit  # Dask pauses a worker at 80% of this
    own_free = limit * 3 // 4 - used if limit else host_free
    host = socket.gethostname(), CPU_COUNT, host_free, own_free
    cards, why = count_gpus() if gpu else (0, "")
    if not cards:
        return Survey(*host, no_card=why)
    from . import _cuda

    return Survey(*host, _cuda.card(), _cuda.free_memory() + on_gpu)


def budget_for(
    surveys: Sequence[Survey],
    device: str,
    memory: int | None,
    gpu_memory: int | None,
    notice: Callable[[str], None],
) -> Budget:
    """A budget that the smallest worker can keep."""
    hosts = Counter(each.host for each in surveys)
    cards = Counter((each.host, each.card) for each in surveys)

    def limit(asked: int | None, free: int, default: int, flag: str) -> int:
        if asked is not None and asked > free:
            notice(f"{flag} {show_size(asked)} is more than is free; using {show_size(free)}.")
        return max(1, min(default if asked is None else asked, free))

    shared = min(each.host_free // hosts[each.host] for each in surveys)
    free = max(1, min(shared, *(each.own_free for each in surveys)))
    memory = limit(memory, free, shared // 2, "--memory")  # the other half is for the page cache
    threads = max(1, min(each.cores // hosts[each.host] for each in surveys))

    why = next((each.no_card for each in surveys if each.card is None), None)
    if why is None:
        free = min(each.card_free // cards[each.host, each.card] for each in surveys)
        return Budget(
            memory, limit(gpu_memory, free, free * 4 // 5, "--gpu-memory"), len(surveys), threads
        )
    if device == "gpu":
        raise InputError(f"--device gpu was asked for, but {why}.")
    if device == "auto" and (why != NO_CUPY or gpu_memory is not None):
        notice(f"running on the CPU: {why}.")
    return Budget(memory, None, len(surveys), threads)
