"""Keeping the routine messages of Dask out of the user's log."""

import asyncio
import logging
from contextlib import ExitStack
from typing import Any
from weakref import ref

import dask.config
from distributed import Client
from distributed.comm.core import CommClosedError

from ..memory import ProcessSetting

LEVEL = logging.ERROR  # the least that a cluster of ours prints

_dask_log = logging.getLogger("distributed")


@ProcessSetting
def dask_quiet(undo: ExitStack) -> None:
    """Drop Dask's lesser messages where they would reach the root logger's handlers.

    Dask sets its logger to INFO. Its `silence_logs` quietens only a handler of its own, and it
    installs none if `logging.basicConfig()` came first. A level that the user chose is kept.
    """
    if _is_at_default_and_propagates():
        _dask_log.setLevel(LEVEL)
        undo.callback(_restore_level)


def _restore_level() -> None:
    if _dask_log.level == LEVEL:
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
