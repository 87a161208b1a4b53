"""What each worker has free, and the budget that follows from it.

Workers share things at several levels: a machine's RAM and cores, the limit of a job or container,
a card or a slice of one. Each is divided equally among the workers that draw on it.
"""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import psutil
from dask.system import CPU_COUNT
from distributed import Worker
from distributed.system import MEMORY_LIMIT

from ...chunked import InputError
from ...chunked.display import show_size
from ...chunked.errors import first_line
from ..memory import Budget, Buffers, ResourcePool, core_pools, machine_name, memory_pools
from ._worker import plugin_of

NO_CUPY = "CuPy is not installed (install outcore with its gpu extra)"
_VOLTA, _TURING = (7, 0), (7, 5)  # compute capabilities


def count_gpus() -> tuple[int, str]:
    """How many cards this process can use and, if none, why. Each worker checks its own card."""
    if find_spec("cupy") is None:
        return 0, NO_CUPY
    try:
        import cupy  # pyright: ignore[reportMissingImports]

        runtime = cupy.cuda.runtime
        cards = runtime.getDeviceCount()
        if not cards:
            return 0, "CUDA sees no card"
        card = runtime.getDeviceProperties(runtime.getDevice())
        cuda_version = runtime.runtimeGetVersion() // 1000
    except (ImportError, RuntimeError) as error:
        return 0, f"CUDA did not start ({first_line(error)})"
    capability = card["major"], card["minor"]
    found = f"the {card['name'].decode()} has compute capability {card['major']}.{card['minor']}"
    if capability < _VOLTA:  # the kernels use `__match_any_sync` and `__nanosleep`
        return 0, f"{found}, and outcore needs 7.0 (Volta) or later"
    if capability < _TURING and cuda_version >= 13:
        return 0, f"{found}, which CUDA {cuda_version} dropped (install outcore's gpu-cu12 extra)"
    return cards, ""


@dataclass(frozen=True)
class WorkerSurvey:
    """The memory, cores and GPU that one worker has free."""

    host: str  # the machine, whatever container the worker is in
    cores: int
    host_free: int  # shared with the other workers on the host
    own_free: int  # under the limit that Dask gave the worker
    card: str | None = None  # or a MIG slice
    card_free: int = 0
    no_card: str = ""
    plugin_id: str = ""
    memory_pools: tuple[ResourcePool, ...] = ()  # under the limits of its job, container or process
    core_pools: tuple[ResourcePool, ...] = ()
    affinity: frozenset[int] = frozenset()  # the cores that it may run on, where that is known
    card_shares_ram: bool = False
    rmm_pool: bool = False

    @property
    def free(self) -> int:
        return min(self.host_free, self.own_free, *(pool.free for pool in self.memory_pools))


async def survey(gpu: bool, worker: Worker) -> WorkerSurvey:
    plugin, limit = await plugin_of(worker), worker.memory_manager.memory_limit
    return await asyncio.to_thread(survey_here, gpu, plugin.plugin_id, plugin.held, limit)


def survey_here(
    gpu: bool, plugin_id: str = "", held: Sequence[Buffers] = (), limit: int | None = None
) -> WorkerSurvey:
    """Measure what this process has free.

    Other jobs' `held` buffers count as free, since they are dropped when the room is needed.
    """
    on_host = sum(each.host_bytes for each in held)
    on_gpu = sum(each.gpu_bytes for each in held)
    used = max(0, psutil.Process().memory_info().rss - on_host)
    host_free = psutil.virtual_memory().available + on_host
    pools = [ResourcePool(pool.name, pool.free + on_host) for pool in memory_pools()]
    # Dask's figure knows `ulimit -m`. Containers number their processes alike: hence the time.
    process = psutil.Process()
    pools.append(
        ResourcePool(f"process {process.pid} {process.create_time()}", MEMORY_LIMIT - used)
    )
    here = WorkerSurvey(
        host=machine_name(),
        cores=CPU_COUNT,
        host_free=host_free,
        own_free=limit * 3 // 4 - used if limit else host_free,  # Dask pauses a worker at 80%
        plugin_id=plugin_id,
        memory_pools=tuple(pools),
        core_pools=tuple(core_pools()),
        affinity=frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()),
    )
    cards, why = count_gpus() if gpu else (0, "")
    if not cards:
        return replace(here, no_card=why)
    from ..device import cuda as _cuda

    try:
        card_free = _cuda.free_memory() + on_gpu
    except RuntimeError as error:  # it is full, or another process has it to itself
        return replace(here, no_card=f"the card cannot be used ({first_line(error)})")
    return replace(
        here,
        card=_cuda.card(),
        card_free=card_free,
        card_shares_ram=_cuda.shares_ram(),
        rmm_pool=_cuda.has_rmm_pool(),
    )


def ceiling_of(surveys: Sequence[WorkerSurvey]) -> Budget:
    """The largest budget that every one of these workers could have."""
    ram = _ram_shares(surveys)
    memory = min(*ram, *(each.own_free for each in surveys))
    gpu_memory = None
    if all(each.card for each in surveys):
        on_cards = _shares(surveys, lambda each: [ResourcePool(f"{each.card}", each.card_free)])
        # Of a card that shares the RAM, CUDA takes cached files for used, so its figure is no use.
        gpu_memory = min(
            of_ram if each.card_shares_ram else of_card
            for each, of_ram, of_card in zip(surveys, ram, on_cards, strict=True)
        )
        gpu_memory = max(1, gpu_memory)
    return Budget(max(1, memory), gpu_memory, len(surveys), max(1, _threads(surveys)))


def _shares(
    surveys: Sequence[WorkerSurvey], pools_of: Callable[[WorkerSurvey], list[ResourcePool]]
) -> list[int]:
    """For each worker, its part of the tightest of its pools."""
    readings = defaultdict[tuple[str, str], list[int]](list)
    for each in surveys:
        for pool in pools_of(each):
            readings[each.host, pool.name].append(pool.free)
    # The highest reading counts: one that came later lacks what the job itself holds by then.
    share = {key: max(free) // len(free) for key, free in readings.items()}
    return [min(share[each.host, pool.name] for pool in pools_of(each)) for each in surveys]


def _ram_shares(surveys: Sequence[WorkerSurvey]) -> list[int]:
    """Each worker's share of the RAM, halved where the GPU's memory is that same RAM."""
    shares = _shares(
        surveys, lambda each: [ResourcePool("RAM", each.host_free), *each.memory_pools]
    )
    on_gpu = all(each.card for each in surveys)
    return [
        share // 2 if on_gpu and each.card_shares_ram else share
        for each, share in zip(surveys, shares, strict=True)
    ]


def _threads(surveys: Sequence[WorkerSurvey]) -> int:
    """The number of threads that every worker can have.

    Workers share cores where they may run on the same ones, or are under one quota.
    """
    placed = Counter((each.host, each.affinity or frozenset(range(each.cores))) for each in surveys)
    threads = [each.cores for each in surveys]
    limited = [each for each in surveys if each.core_pools]
    threads += _shares(limited, lambda each: list(each.core_pools))
    for host, cores in placed:
        rivals = sum(
            count for (at, theirs), count in placed.items() if at == host and cores & theirs
        )
        threads.append(len(cores) // rivals)
    return min(threads)


def budget_for(
    surveys: Sequence[WorkerSurvey],
    device: str,
    memory: int | None,
    gpu_memory: int | None,
    notice: Callable[[str], None],
) -> Budget:
    """The job's budget: the sizes asked for or the defaults, cut to what every worker has free."""
    free = ceiling_of(surveys)

    def limit(asked: int | None, free: int, default: int, flag: str) -> int:
        if asked is not None and asked > free:
            notice(f"{flag} {show_size(asked)} is more than is free; using {show_size(free)}.")
        return max(1, min(default if asked is None else asked, free))

    half = min(_ram_shares(surveys)) // 2  # the other half is for the page cache
    budget = replace(free, memory=limit(memory, free.memory, half, "--memory"))
    if on_card := free.gpu_memory:
        if any(each.rmm_pool for each in surveys) and (gpu_memory is None or gpu_memory > on_card):
            notice(
                f"only {show_size(on_card)} of GPU memory is free outside the workers' RMM pool, "
                "which outcore does not draw on. For more, lower or leave out rmm_pool_size."
            )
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
    """A budget to plan for absent workers, each like this machine but for the sizes given."""
    here = budget_for([survey_here(device != "cpu")], "auto", None, None, lambda notice: None)
    gpu_memory = None if device == "cpu" else gpu_memory or here.gpu_memory
    if device == "gpu" and gpu_memory is None:
        raise InputError("to plan for GPUs that are not here, give their --gpu-memory.")
    return Budget(memory or here.memory, gpu_memory, workers, here.threads)
