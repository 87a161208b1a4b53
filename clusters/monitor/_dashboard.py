"""The outcore page of Dask's dashboard: adding it to a scheduler, and finding its link."""

import logging
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import dask.config
from distributed import Client
from distributed.comm.addressing import get_address_host
from distributed.utils import format_dashboard_link

from ._progress import TOPIC
from ._scheduler_side import installer

_links: WeakKeyDictionary[Client, str | None] = WeakKeyDictionary()


def is_wanted() -> bool:
    return bool(dask.config.get("outcore.dashboard", True))


def dashboard_of(client: Client) -> str | None:
    """Add the outcore page to the client's scheduler if need be, and return its link."""
    if not is_wanted():
        return None
    if client not in _links:
        _links[client] = None
        try:
            bound: Any = client.run_on_scheduler(installer(), _page(), TOPIC)
        except Exception as error:  # a scheduler may forbid it, and a job can do without
            logging.getLogger("outcore").info("outcore: no dashboard page: %r", error)
            return None
        host, port, path = bound
        if host in ("0.0.0.0", "::"):
            host = get_address_host(getattr(client.scheduler, "address", ""))
        _links[client] = format_dashboard_link(host, port).rpartition("/")[0] + path
    return _links[client]


@cache
def _page() -> str:
    """The page with its style and script inside it, so that it needs one route."""
    folder = Path(__file__).parent
    page = (folder / "dashboard.html").read_text("utf-8")
    for name in ("dashboard.css", "dashboard.js"):
        page = page.replace(f"/* {name} */", (folder / name).read_text("utf-8"))
    return page
