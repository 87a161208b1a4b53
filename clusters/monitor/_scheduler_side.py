"""What the scheduler runs for the dashboard's page.

A plugin keeps the latest that each job's client and workers have said. Three routes serve the page,
those facts as JSON, and a stream of them. The page follows the stream, so that it has heard how a
job ended before a command's own cluster stops.

All of it is sent by value, so the scheduler needs neither outcore nor Bokeh.
"""

from typing import Any


def installer() -> Any:
    """The function that installs the page. It is nested, so that it is pickled by value."""

    def install(page: str, topic: str, dask_scheduler: Any) -> tuple[str, int, str]:
        import asyncio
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
        streams: set[Any] = set()

        class Reports(SchedulerPlugin):
            def log_event(self, topic: str, msg: Any, ours: str = topic) -> None:
                if topic == ours:
                    job = jobs.setdefault(msg["job"], {"workers": {}, "fractions": {}})
                    hear = hear_client if "state" in msg else hear_worker
                    hear(job, msg)

            async def before_close(self) -> None:
                for stream in list(streams):
                    stream.on_connection_close()

        def hear_client(job: dict[str, Any], message: dict[str, Any]) -> None:
            job.setdefault("began", time.time() - message["elapsed"])
            job.update(told=message, seen=time.time())
            if message["state"] != "running":
                over = [name for name in jobs if state_of(jobs[name]) != "running"]
                for old in sorted(over, key=lambda name: jobs[name]["seen"])[:-20]:
                    del jobs[old]
                for stream in streams:
                    stream.send()

        def hear_worker(job: dict[str, Any], report: dict[str, Any]) -> None:
            if report["serial"] > job.get("serial", -1):
                job["fractions"] = {}
                job.update({key: report[key] for key in ("serial", "stage", "units", "resumed")})
            if report["serial"] == job["serial"]:
                job["fractions"][report["unit"]] = report["fraction"]
                job["workers"][report["worker"]] = {
                    **report,
                    "residuals": None,
                    "seen": time.time(),
                }
            job.update(seen=time.time(), residuals=report["residuals"] or job.get("residuals"))

        def state_of(job: dict[str, Any]) -> str:
            told = job.get("told", {})
            state = told.get("state", "running")
            gone = state == "running" and told.get("client") not in scheduler.clients
            return "lost" if gone else state

        def shown(job: dict[str, Any]) -> dict[str, Any]:
            state, stages = state_of(job), job["told"]["stages"]
            now = time.time() if state == "running" else job["seen"]
            done = job.get("resumed", 0) + sum(job["fractions"].values())
            reported = bool(stages) and stages[-1]["name"] == job.get("stage")
            return {
                **job["told"],
                "state": state,
                "stage": stages[-1]["name"] if stages else None,
                "fraction": done / job["units"] if reported else 0,
                "seconds": now - job["began"],
                "residuals": job.get("residuals"),
                "workers": [
                    {**each, "age": now - each["seen"], "lost": address not in scheduler.workers}
                    for address, each in sorted(job["workers"].items())
                ],
            }

        def facts() -> str:
            listed = [shown(job) for job in reversed(jobs.values()) if "told" in job]
            return json.dumps({"jobs": listed, "pages": pages})

        class PageHandler(RequestHandler):
            def get(self) -> None:
                self.write(page)

        class FactsHandler(RequestHandler):
            def get(self) -> None:
                self.set_header("Content-Type", "application/json")
                self.write(facts())

        class StreamHandler(RequestHandler):
            """Server-sent events: the facts twice a second, and at once when a job ends."""

            async def get(self) -> None:
                self.set_header("Content-Type", "text/event-stream")
                self.set_header("X-Accel-Buffering", "no")  # for a proxy
                streams.add(self)
                while self in streams:
                    await asyncio.wait([self.send()])  # for a reader that has fallen behind
                    await asyncio.sleep(0.5)

            def send(self) -> "asyncio.Future[None]":
                self.write(f"data: {facts()}\n\n")
                sent = self.flush()
                sent.add_done_callback(lambda sent: sent.cancelled() or sent.exception())
                return sent

            def on_connection_close(self) -> None:
                if self in streams:
                    streams.remove(self)
                    self.request.connection.close()  # pyright: ignore

        pages = ["outcore"]
        if prefix is not None:  # Dask's own pages are there, and all of them show this one list
            theirs = sys.modules["distributed.dashboard.scheduler"].template_variables(scheduler)
            (pages := theirs["pages"]).append("outcore")
        scheduler.add_plugin(Reports(), name="outcore")
        routes = {"": PageHandler, r"\.json": FactsHandler, r"\.events": StreamHandler}
        site.add_handlers(".*", [(path + ending, handler) for ending, handler in routes.items()])
        return *place, path

    return install
