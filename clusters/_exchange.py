"""Trading arrays between the workers of a stage whose units all run at once.

A worker posts its array, and each of the others collects it, a piece at a time, over Dask's own
connections. Nothing passes through the scheduler or the client.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import dask.config
import numpy as np
from dask.utils import parse_timedelta
from distributed import Worker
from distributed.protocol.serialize import to_serialize

from ..chunked._errors import first_line

HANDLER = "outcore_collect"
_CHECK_SECONDS = 0.05
_HOLD_SECONDS = 1  # that a request waits for its post. An empty reply shows a live peer.


class Lost(Exception):
    """A worker cannot go on with its task. The arguments are its address, and what happened."""


class Meeting(NamedTuple):
    """One try at a stage, by these workers."""

    name: str
    addresses: tuple[str, ...]


def patience() -> float:
    """The seconds after which Dask itself gives up on a silent connection."""
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.tcp"))


class Mailbox:
    """One worker's posts, by meeting and turn. A lease keeps it to one meeting at a time."""

    def __init__(self, worker: Worker) -> None:
        self.posts: dict[tuple[str, int], np.ndarray] = {}
        self._loop, self._arrival = worker.loop, asyncio.Event()

    def post(self, meeting: str, turn: int, values: np.ndarray) -> None:
        self.posts[meeting, turn] = values
        self._loop.add_callback(self._arrival.set)

    async def collect(self, meeting: str, turn: int, start: int, nbytes: int) -> dict[str, Any]:
        with suppress(TimeoutError):
            async with asyncio.timeout(_HOLD_SECONDS):
                while (post := self.posts.get((meeting, turn))) is None:
                    self._arrival.clear()
                    await self._arrival.wait()
            piece = post[start : start + nbytes // post.itemsize]
            return {"length": len(post), "piece": to_serialize(piece)}
        return {}


class Peers:
    """A unit's place among those that run with it. All must make the same calls in one order."""

    def __init__(
        self, worker: Worker, mailbox: Mailbox, meeting: Meeting, check: Callable[[], None]
    ) -> None:
        self._worker, self._mailbox, self._meeting, self._check = worker, mailbox, meeting, check
        self._turn = 0
        self.rank = meeting.addresses.index(worker.address)
        self.received = 0  # bytes
        mailbox.posts.clear()

    def trade(self, mine: np.ndarray, nbytes: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """The others' 1-D arrays, as (rank, start, piece), with up to `nbytes` in a piece."""
        for rank, start, piece in self._turn_with(mine, nbytes):
            self.received += piece.nbytes
            yield rank, start, piece
        self.agree(0)  # once this is done, nobody needs `mine`

    def agree(self, value: float) -> float:
        """The first worker's value. Sums differ by rounding, and all must stop together."""
        theirs = {rank: piece for rank, _, piece in self._turn_with(np.array([value], float), 8)}
        return float(theirs[0][0]) if self.rank else value

    def total(self, value: float) -> float:
        theirs = self._turn_with(np.array([value], float), 8)
        return value + sum(float(piece[0]) for _, _, piece in theirs)

    def _turn_with(self, mine: np.ndarray, nbytes: int) -> Iterator[tuple[int, int, np.ndarray]]:
        self._turn += 1
        name, addresses = self._meeting
        self._mailbox.post(name, self._turn, mine)
        for step in range(1, len(addresses)):  # each starts at its neighbour, so none is mobbed
            rank, start, length = (self.rank + step) % len(addresses), 0, 1
            while start < length:
                reply = self._collect(addresses[rank], start, nbytes)
                if length := reply["length"]:
                    yield rank, start, reply["piece"]
                start += len(reply["piece"])
        # All have posted since, so all have collected it.
        self._mailbox.posts.pop((name, self._turn - 1), None)

    def _collect(self, address: str, start: int, nbytes: int) -> dict[str, Any]:
        place = {"meeting": self._meeting.name, "turn": self._turn}

        async def ask() -> dict[str, Any]:
            collect, reply = getattr(self._worker.rpc(address), HANDLER), None
            while not reply:
                reply = await asyncio.wait_for(
                    collect(**place, start=start, nbytes=nbytes), patience()
                )
            return reply

        loop: Any = self._worker.loop
        asking = asyncio.run_coroutine_threadsafe(ask(), loop.asyncio_loop)
        try:
            while not asking.done():
                self._check()
                with suppress(TimeoutError):
                    asking.exception(_CHECK_SECONDS)
            return asking.result()
        except (OSError, RuntimeError) as error:  # the latter, if this worker is closing
            self._check()
            raise Lost(address, f"a peer cannot reach it: {first_line(error)}") from None
        finally:
            asking.cancel()
