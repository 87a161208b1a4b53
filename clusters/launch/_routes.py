"""What the HTTP server of a scheduler that outcore starts may serve.

It has no login, and TLS does not cover it, so it only shows things. Dask's proxy and its REST API
are left out, whatever Dask's settings say, and the pages that act are refused.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import dask.config
from tornado.web import HTTPError, RequestHandler

_MODULES = (
    __name__,  # first, so that its routes hide those below, and Bokeh's
    "distributed.http.scheduler.prometheus",
    "distributed.http.scheduler.info",
    "distributed.http.scheduler.json",
    "distributed.http.health",
    "distributed.http.statics",
)
_settings_lock = threading.Lock()


class _Refusal(RequestHandler):
    def prepare(self) -> None:
        raise HTTPError(403, reason="outcore's dashboard is read-only")


routes = [  # Dask looks for this name
    (r"hardware.*", _Refusal, {}),  # runs benchmarks on the workers
    (r"eventstream", _Refusal, {}),  # adds a plugin to the scheduler with each request
    (r"info/logs/.*", _Refusal, {}),  # has the scheduler call whatever address the URL names
]


@contextmanager
def read_only_routes() -> Iterator[None]:
    """Have a scheduler that is made in the block serve only the read-only routes.

    Dask takes them from a global setting.
    """
    with _settings_lock, dask.config.set({"distributed.scheduler.http.routes": list(_MODULES)}):
        yield
