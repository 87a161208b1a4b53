"""Starting a cluster on this machine, or joining one.

All that we start listens on loopback, and admits only those who hold its key.
"""

import signal
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import cache
from importlib.metadata import distributions
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import dask.config
import distributed.core
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Nanny, Security, Worker, default_client
from distributed.comm.addressing import get_address_host
from distributed.utils import format_dashboard_link

from ...chunked import InputError
from ...chunked.errors import first_line
from ..executor import count_gpus
from ..monitor import JobListing, dashboard_of, is_wanted
from ._keys import LOOPBACK, KeyFile, key_for, offer_keys_to_dask
from ._logs import LEVEL, dask_quiet, hush_last_heartbeat, hushed
from ._routes import read_only_routes

_devices: WeakKeyDictionary[Client, str] = WeakKeyDictionary()

offer_keys_to_dask()


def connect(
    address: str | None = None, *, device: str = "auto", workers: int | None = None
) -> Client:
    """Start a cluster or join one, for later flows to use.

    Without this, each flow starts a cluster and stops it again. A cluster that this starts admits
    only this user, whose other processes need no more than its address.

    Parameters
    ----------
    address : str, optional
        A Dask scheduler to join. Without one, this starts a `LocalCUDACluster` or, where there is
        no GPU, a `LocalCluster`.
    device : {"auto", "gpu", "cpu"}, default="auto"
        The kind of cluster to start, and the default `device` of its flows.
    workers : int, optional
        How many workers to start. By default, one for each GPU, or one.

    Returns
    -------
    distributed.Client
        Close it, or use it in a `with` block. That stops a cluster that it started.

    Examples
    --------
    >>> from outcore import clusters, flows
    >>> with clusters.connect(device="cpu"):
    ...     flows.sort([3, 1, 2]).report.device
    'cpu'
    """
    _check_choice(device, workers)
    if address is not None:
        client = _join(address, default=True)
    else:
        client = _start(_cards(device, workers), workers, default=True)
    _devices[client] = device
    dashboard_of(client)
    return client


def device_for(client: Client, device: str) -> str:
    """The device for a flow: its own choice or, for "auto", the one given to `connect`."""
    return _devices.get(client, device) if device == "auto" else device


@contextmanager
def client_for(address: str | None, device: str, workers: int | None) -> Iterator[Client]:
    """The user's current client, or else one that lasts as long as the block."""
    _check_choice(device, workers)
    if address is None and (current := _current()):
        yield current
        return
    client = _join(address) if address else _start(_cards(device, workers), workers, default=False)
    with closing(client):
        yield client


@contextmanager
def client_kept(device: str, workers: int | None) -> Iterator[None]:
    """Give the block's flows one client: the user's current one, or else a temporary one."""
    with nullcontext() if _current() else connect(device=device, workers=workers):
        yield


def list_ended(listing: JobListing, address: str | None, error: BaseException | None) -> None:
    """Show how something ended on the page of the cluster in use, if one answers at once."""
    with ExitStack() as stack:
        if client := _client_with_page(address, stack):
            listing.show_ended(client, error)


@contextmanager
def list_running(listing: JobListing, address: str | None) -> Iterator[None]:
    """Show the block on that page as it runs, and then how it ended."""
    with ExitStack() as stack:
        if client := _client_with_page(address, stack):
            stack.enter_context(listing.shown(client))
        yield


def _client_with_page(address: str | None, stack: ExitStack) -> Client | None:
    with suppress(InputError):
        if address and is_wanted():
            client = stack.enter_context(closing(_join(address, patience=1)))
        else:
            client = _current()
        if client and dashboard_of(client):
            return client
    return None


def is_here(address: str | None, device: str, workers: int) -> bool:
    """Whether the cluster in use has so many workers or, with none, this machine could."""
    _check_choice(device, workers)
    if address is not None or _current():
        with client_for(address, device, None) as client:
            present: Any = client.nthreads()
            return workers <= len(present)
    cards = 0 if device == "cpu" else count_gpus()[0]
    return workers <= (cards if cards or device == "gpu" else CPU_COUNT)


def _current() -> Client | None:
    try:
        client = default_client()
    except ValueError:
        return None
    if client.asynchronous:
        raise InputError(
            "the current Client is asynchronous, and a flow blocks until it ends. Use a plain "
            "Client, or call the flow with asyncio.to_thread."
        )
    return client


def _check_choice(device: str, workers: int | None) -> None:
    if device not in ("auto", "gpu", "cpu"):
        raise InputError(f"--device {device} is not known. Choose auto, gpu or cpu.")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"--workers {workers} will not do. Give a whole number from 1 up.")


def _cards(device: str, workers: int | None) -> int:
    cards, why = (0, "") if device == "cpu" else count_gpus()
    if device == "gpu" and not cards:
        raise InputError(f"--device gpu was asked for, but {why}.")
    if cards and (workers or 0) > cards:
        raise InputError(
            f"--workers {workers} needs a GPU for each, and this machine has {cards}. "
            "Lower it, or pass --device cpu."
        )
    return cards


def _join(address: str, default: bool = False, patience: float = 10) -> Client:
    """Connect to a running scheduler.

    Dask's own settings give the credentials, unless this user's outcore started the cluster.
    """
    if not isinstance(address, str):
        raise InputError("cluster= takes an address. A Client that is current is used without it.")
    key = key_for(address)
    target, security = (key.address, key.security) if key else (address, None)
    try:
        get_address_host(target)  # a Client takes its whole time-out over a misspelt one
        client = Client(target, security=security, set_as_default=False, timeout=patience)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({first_line(error)}). Check --cluster."
        ) from None
    except TypeError as error:
        if "ssl_context" not in str(error):
            raise
        raise InputError(
            f"there is no key for {address}. A cluster that outcore starts admits only its own "
            "user, while it runs: check --cluster. For any other, name its keys in Dask's "
            "settings (distributed.comm.tls)."
        ) from None
    if default:  # only now: a default client that fails to connect would stay the default
        client.close()
        client = Client(target, security=security)
    return hushed(client)


def _start(cards: int, workers: int | None, default: bool) -> Client:
    """Start a cluster, and return the client whose closing stops it."""
    with ExitStack() as cleanup:
        cleanup.enter_context(dask_quiet())
        cleanup.callback(_forget_closed_servers)
        if default:
            cleanup.callback(_forget_dashboards)
        # Dask's profiler would take Python's lock from the pipeline 150 times a second.
        with read_only_routes(), dask.config.set({"distributed.worker.profile.enabled": False}):
            cluster = _new_cluster(cards, workers or max(1, cards), kept=default)
        cleanup.callback(cluster.close)
        key = key_for(cluster.scheduler_address)  # so that `client.security` names the file
        client = _OwningClient(cluster, security=key and key.security, set_as_default=default)
        if cluster.processes:
            client.run(_prepare_worker_process)
        else:
            hush_last_heartbeat()
        client.cleanup = cleanup.pop_all()
    return hushed(client)


def _new_cluster(cards: int, workers: int, kept: bool) -> LocalCluster:
    """Start a local cluster.

    A cluster that is `kept` gets a dashboard, and Dask-CUDA even for one card.
    """
    settings: dict[str, Any] = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "memory_limit": 0,  # plans keep to the budget, so there is nothing to spill
        "silence_logs": LEVEL,
        # Even with no dashboard, each server opens an HTTP port, by default on every interface.
        "dashboard_address": f"{LOOPBACK}:0",
        "worker_dashboard_address": f"{LOOPBACK}:0",
        "scheduler_kwargs": {"dashboard": kept and _can_stop_bokeh()},
    }
    if workers == 1 and not (cards and kept):  # its parts talk by queues, which need no key
        return LocalCluster(processes=False, worker_class=_Worker, **settings)
    settings["scheduler_kwargs"]["plugins"] = [KeyFile()]
    security = Security.temporary()
    settings.update(host=LOOPBACK, protocol="tls://", security=security, worker_class=_Nanny)
    if not cards:
        return LocalCluster(**settings)
    try:
        from dask_cuda import LocalCUDACluster  # pyright: ignore[reportMissingImports]
    except ImportError as error:
        raise InputError(
            f"Dask-CUDA did not load ({first_line(error)}). Install outcore's gpu extra."
        ) from None
    return LocalCUDACluster(device_memory_limit=None, **settings)


def _can_stop_bokeh() -> bool:
    """Whether Dask can stop the installed Bokeh's server: 3.10 refuses its way of doing so.

    Our own page needs no Bokeh.
    """
    found = next(iter(distributions(name="bokeh")), None)
    return found is None or tuple(map(int, found.version.split(".")[:2])) < (3, 10)


def _forget_closed_servers() -> None:
    """Clear Dask's caches that would keep closed servers in memory.

    Dask caches facts about its handlers. They are bound methods, which hold their servers.
    """
    for name in ("_expects_comm", "has_keyword"):
        function = getattr(distributed.core, name, None)  # they are private, and may go
        if clear := getattr(function, "cache_clear", None):
            clear()


def _forget_dashboards() -> None:
    """Drop Dask's references to closed schedulers.

    Dask memoizes the list of pages by scheduler, in a cache that can only be replaced.
    """
    pages: Any = sys.modules.get("distributed.dashboard.scheduler")  # there only with Bokeh
    if pages:
        pages.template_variables = cache(pages.template_variables.__wrapped__)


def _prepare_worker_process() -> None:
    """Ctrl-C reaches it too, and it is for the client to stop it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    hush_last_heartbeat()


class _OwningClient(Client):
    """A client that stops its cluster when it is closed."""

    cleanup: ExitStack | None = None  # stops the cluster

    @property
    def dashboard_link(self) -> str:
        """The dashboard's link, on loopback.

        Inside the process, Dask would name an interface that is not listened on.
        """
        cluster: Any = self.cluster
        return format_dashboard_link(LOOPBACK, cluster.scheduler_info["services"]["dashboard"])

    def close(self, *args: Any, **kwargs: Any) -> Any:
        # Once only: the garbage collector calls this again, from any thread, under any lock.
        cleanup = self.cleanup if self.status == "running" and not self.asynchronous else None
        with cleanup or nullcontext():
            return super().close(*args, **kwargs)


class _Worker(Worker):
    """A worker with no Bokeh pages. `LocalCluster` adds them to any whose HTTP address is named."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"dashboard": False})


class _Nanny(Nanny):
    """Starts its worker without running the user's script again, so no `__main__` guard is needed.

    Python's `spawn` imports whatever `__main__` is at the time, so an empty module stands in.
    """

    _lock = threading.Lock()
    _mains: ClassVar[list[types.ModuleType]] = []  # the real one, once for each start under way

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"dashboard": False})  # as `_Worker`

    async def instantiate(self) -> Any:
        with self._lock:
            self._mains.append(self._mains[0] if self._mains else sys.modules["__main__"])
            sys.modules["__main__"] = types.ModuleType("__main__")
        try:
            return await super().instantiate()
        finally:
            with self._lock:
                main = self._mains.pop()
                if not self._mains:
                    sys.modules["__main__"] = main
