"""A job's entry on the dashboard's page, as its client tells it: stages, notices, and the end."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client

from ...chunked import OutcoreError
from ._progress import TOPIC, own_error
from ._timeline import Timeline

_LAST_WORD_SECONDS = 2
_MOST_STAGES = 60
_MOST_NOTICES = 20


class JobListing:
    """Nothing is sent, except inside `shown`."""

    def __init__(self, title: str) -> None:
        self.title, self.timeline = title, Timeline()
        self.notices: list[str] = []
        self.timeline.on_change = self._post
        self._client: Client | None = None
        self._sent: Future[None] | None = None

    def notice(self, message: str) -> None:
        self.notices.append(message)
        self._post()

    @contextmanager
    def shown(self, client: Client) -> Iterator[None]:
        """Show the job as running during the block, and then how it ended."""
        self._client, error = client, None
        self._post()
        try:
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            self.show_ended(client, error)

    def show_ended(self, client: Client, error: BaseException | None) -> None:
        """Return once the scheduler has it, since the cluster may be about to stop."""
        self._client = client
        if error is None:
            self._post("finished")
        elif isinstance(error, Exception):
            self._post("failed", _cause(own_error(error)))
        else:
            self._post("interrupted")
        self._client = None
        if self._sent:
            wait([self._sent], _LAST_WORD_SECONDS)
            self._sent.cancel()

    def _post(self, state: str = "running", cause: str = "") -> None:
        client: Any = self._client
        if client is None or client.status != "running":
            return
        message = {"job": self.timeline.job, "title": self.title, "client": client.id}
        message |= {"state": state, "cause": cause, "notices": self.notices[-_MOST_NOTICES:]}
        message |= self.timeline.state(_MOST_STAGES)

        async def send(earlier: Future[None] | None) -> None:
            if earlier:  # so that they arrive in order
                with suppress(OSError):
                    await asyncio.wrap_future(earlier)
            await client.scheduler.log_event(topic=TOPIC, msg=message)

        self._sent = asyncio.run_coroutine_threadsafe(send(self._sent), client.loop.asyncio_loop)


def _cause(error: Exception) -> str:
    text = str(error) if isinstance(error, OutcoreError) else f"{type(error).__name__}: {error}"
    return text[:2000]
