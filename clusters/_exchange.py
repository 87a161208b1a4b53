"""Trading arrays between the workers of a stage whose units all run at once.

A worker posts its array, and each of the others collects it, a piece at a time, over Dask's own
connections. Nothing passes through the scheduler or the client.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from distributed import Worker
from distributed.protocol.serialize import to_serialize

from ..chunked import OutcoreError
from ..chunked._errors import first_line

HANDLER = "outcore_collect"
_POLL_SECONDS = 0.05


class Mailbox:
    """One worker's posts, by job and turn."""

    def __init__(self) -> None:
        self.posts: dict[str, dict[int, np.ndarray]] = {}

    def collect(self, job: str, turn: int, start: int, nbytes: int) -> dict[str, Any]:
        post = self.posts.get(job, {}).get(turn)
        if post is None:
            return {}
        piece = post[start : start + nbytes // post.itemsize]
        return {"length": len(post), "piece": to_serialize(piece)}


class Peers:
    """A unit's place among those that run with it. All must make the same calls in one order."""

    def __init__(
        self,
        worker: Worker,
        mailbox: Mailbox,
        job: str,
        addresses: Sequence[str],
        check: Callable[[], None],
    ) -> None:
        self._worker, self._job, self._addresses, self._check = worker, job, addresses, check
        self._posts = mailbox.posts.setdefault(job, {})
        self._turn = max(self._posts, default=0)  # an earlier stage's turns are not used again
        self.rank = addresses.index(worker.address)

    def trade(self, mine: np.ndarray, nbytes: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """The others' 1-D arrays, as (rank, start, piece), with up to `nbytes` in a piece."""
        yield from self._turn_with(mine, nbytes)
        self.agree(0)  # once this is done, nobody needs `mine`

    def agree(self, value: float) -> float:
        """The first worker's value. Sums differ by rounding, and all must stop together."""
        theirs = {rank: piece for rank, _, piece in self._turn_with(np.array([value], float), 8)}
        return float(theirs[0][0]) if self.rank else value

    def _turn_with(self, mine: np.ndarray, nbytes: int) -> Iterator[tuple[int, int, np.ndarray]]:
        self._turn += 1
        self._posts[self._turn] = mine
        for rank, address in enumerate(self._addresses):
            start, length = 0, int(rank != self.rank)
            while start < length:
                reply = self._collect(address, start, nbytes)
                if length := reply["length"]:
                    yield rank, start, reply["piece"]
                start += len(reply["piece"])
        self._posts.pop(self._turn - 1, None)  # all have posted since, so all have collected it

    def _collect(self, address: str, start: int, nbytes: int) -> dict[str, Any]:
        async def ask() -> dict[str, Any]:
            collect, pause = getattr(self._worker.rpc(address), HANDLER), 1e-4
            request = {"job": self._job, "turn": self._turn, "start": start, "nbytes": nbytes}
            while not (reply := await collect(**request)):
                self._check()
                await asyncio.sleep(pause)
                pause = min(1.5 * pause, _POLL_SECONDS)
            return reply

        loop: Any = self._worker.loop
        asking = asyncio.run_coroutine_threadsafe(ask(), loop.asyncio_loop)
        try:
            while True:
                try:
                    return asking.result(_POLL_SECONDS)
                except TimeoutError:
                    if asking.done():
                        return asking.result()
                    self._check()
        except OSError as error:
            raise lost_worker(address, first_line(error)) from None
        finally:
            asking.cancel()


def lost_worker(address: str, how: str) -> OutcoreError:
    return OutcoreError(f"the worker at {address} was lost ({how}). Run this again.")
