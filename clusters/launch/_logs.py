"""Keeping the routine messages of Dask out of the user's log."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import ref

import dask.config
from distributed import Client
from distributed.comm.core import CommClosedError

LEVEL = logging.ERROR  # the least that a cluster of ours prints

_dask_log = logging.getLogger("distributed")
_lock = threading.RLock()  # the garbage collector may close a client at any point
_quiet_blocks = 0


@contextmanager
def dask_quiet() -> Iterator[None]:
    """Drop Dask's lesser messages where they would reach the root logger's handlers.

    Dask sets its logger to INFO. Its `silence_logs` quietens only a handler of its own, and it
    installs none if `logging.basicConfig()` came first. A level that the user chose is kept.
    """
    global _quiet_blocks
    with _lock:
        needed = _quiet_blocks > 0 or _is_at_default_and_propagates()
        if needed:
            _quiet_blocks += 1
            _dask_log.setLevel(LEVEL)
    try:
        yield
    finally:
        with _lock:
            if needed:
                _quiet_blocks -= 1
                if not _quiet_blocks and _dask_log.level == LEVEL:
                    _dask_log.setLevel(logging.INFO)


def _is_at_default_and_propagates() -> bool:
    settings = ("logging", "logging-file-config")
    names = [prefix + name for prefix in ("", "distributed.") for name in settings]
    configured = any(dask.config.get(name, None) for name in names)
    return _dask_log.level == logging.INFO and _dask_log.propagate and not configured


def hush_last_heartbeat() -> None:
    """A worker that closes in the middle of a heartbeat would print that as a traceback."""
    logging.getLogger("distributed.worker").addFilter(_is_not_from_closing)


def _is_not_from_closing(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, CommClosedError) and "ConnectionPool closing" in str(error))


def hushed(client: Client) -> Client:
    """Return the client, with the errors of its late timers silenced.

    Now and then a timer of Dask's outlives the client, and asyncio would print a traceback.
    """
    alive = ref(client)  # the loop must not keep a forgotten client open

    def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        running = getattr(alive(), "status", None) == "running"
        if running or "never retrieved" not in context["message"]:
            loop.default_exception_handler(context)

    loop: Any = client.loop
    loop.asyncio_loop.set_exception_handler(report)
    return client
