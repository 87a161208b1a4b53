"""The outcore page of Dask's dashboard.

The scheduler gains a plugin that keeps the workers' latest reports, and two routes: the page, and
those reports as JSON. All of it is sent by value, so the scheduler needs neither outcore nor Bokeh.
"""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import dask.config
from distributed import Client
from distributed.comm.addressing import get_address_host
from distributed.utils import format_dashboard_link

from ._progress import TOPIC

_LAST_WORD_SECONDS = 2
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
            bound: Any = client.run_on_scheduler(_installer(), _page(), TOPIC)
        except Exception as error:  # a scheduler may forbid it, and a job can do without
            logging.getLogger("outcore").info("outcore: no dashboard page: %r", error)
            return None
        host, port, path = bound
        if host in ("0.0.0.0", "::"):
            host = get_address_host(getattr(client.scheduler, "address", ""))
        _links[client] = format_dashboard_link(host, port).rpartition("/")[0] + path
    return _links[client]


@contextmanager
def listed(client: Client, job: str, title: str) -> Iterator[None]:
    """Show a job on the page during the block, and then how it ended."""
    scheduler: Any = client.scheduler
    loop: Any = client.loop

    async def post(state: str, after: Future[None] | None = None) -> None:
        if after:
            await asyncio.wrap_future(after)
        message = {"job": job, "title": title, "client": client.id, "state": state}
        await scheduler.log_event(topic=TOPIC, msg=message)

    begun, state = asyncio.run_coroutine_threadsafe(post("running"), loop.asyncio_loop), "stopped"
    try:
        yield
        state = "finished"
    except Exception:
        state = "failed"
        raise
    finally:
        if client.status == "running":
            ending = asyncio.run_coroutine_threadsafe(post(state, begun), loop.asyncio_loop)
            wait([ending], _LAST_WORD_SECONDS)
            ending.cancel()


@cache
def _page() -> str:
    return Path(__file__).with_name("dashboard.html").read_text("utf-8")


def _installer() -> Any:
    """The function that installs the page. It is nested, so that it is pickled by value."""

    def install(page: str, topic: str, dask_scheduler: Any) -> tuple[str, int, str]:
        import json
        import sys
        import time

        from distributed import SchedulerPlugin
        from tornado.web import RequestHandler

        scheduler, site = dask_scheduler, dask_scheduler.http_application
        prefix = next((app.prefix for app in site.applications if hasattr(app, "prefix")), None)
        place = scheduler.http_server.address, scheduler.http_server.port
        path = f"{prefix or ''}/outcore"
        if "outcore" in scheduler.plugins:
            return *place, path
        jobs: dict[str, Any] = {}

        class Reports(SchedulerPlugin):
            def log_event(self, topic: str, msg: Any, ours: str = topic) -> None:
                if topic != ours:
                    return
                job = jobs.setdefault(msg["job"], {"began": time.time(), "workers": {}})
                if "state" in msg:  # from the client
                    job.update(msg, seen=time.time())
                    over = [name for name in jobs if state_of(jobs[name]) != "running"]
                    for old in sorted(over, key=lambda name: jobs[name].get("seen", 0))[:-20]:
                        del jobs[old]
                    return
                if msg["serial"] > job.get("serial", -1):
                    job["fractions"] = {}
                    job.update({key: msg[key] for key in ("serial", "stage", "units", "resumed")})
                if msg["serial"] == job["serial"]:
                    job["fractions"][msg["unit"]] = msg["fraction"]
                    job["workers"][msg["worker"]] = {**msg, "residuals": None, "seen": time.time()}
                job.update(seen=time.time(), residuals=msg["residuals"] or job.get("residuals"))

        def state_of(job: dict[str, Any]) -> str:
            state = job.get("state", "running")
            gone = state == "running" and job.get("client") not in scheduler.clients
            return "stopped" if gone else state

        def shown(job: dict[str, Any]) -> dict[str, Any]:
            state, done = state_of(job), sum(job.get("fractions", {}).values())
            now = time.time() if state == "running" else job["seen"]
            here = (
                job["workers"][each] for each in sorted(job["workers"].keys() & scheduler.workers)
            )
            return {
                **{key: job.get(key) for key in ("job", "title", "stage", "residuals")},
                "state": state,
                "fraction": (job.get("resumed", 0) + done) / job.get("units", 1),
                "seconds": now - job["began"],
                "workers": [{**each, "age": now - each["seen"]} for each in here],
            }

        class PageHandler(RequestHandler):
            def get(self) -> None:
                self.write(page)

        class StateHandler(RequestHandler):
            def get(self) -> None:
                self.set_header("Content-Type", "application/json")
                listed = [shown(job) for job in reversed(jobs.values()) if "title" in job]
                self.write(json.dumps({"jobs": listed, "pages": pages}))

        pages = ["outcore"]
        if prefix is not None:  # Dask's own pages are there, and all of them show this one list
            theirs = sys.modules["distributed.dashboard.scheduler"].template_variables(scheduler)
            (pages := theirs["pages"]).append("outcore")
        scheduler.add_plugin(Reports(), name="outcore")
        site.add_handlers(".*", [(path, PageHandler), (path + r"\.json", StateHandler)])
        return *place, path

    return install
