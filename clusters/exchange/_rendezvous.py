"""Exchanging values between the workers of a stage whose units all run at once.

A worker posts a value, and each of the others collects it over Dask's own connections: an array, a
piece at a time. Nothing passes through the scheduler or the client. Arrays on GPUs can go by NCCL.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import dask.config
import numpy as np
from dask.utils import parse_timedelta
from distributed import Worker
from distributed.comm.addressing import get_address_host
from distributed.protocol.serialize import to_serialize

from ...chunked.errors import first_line
from ..device import Array
from ..monitor import Gauges

HANDLER = "outcore_collect"
_CHECK_SECONDS = 0.05
_HOLD_SECONDS = 1  # that a request waits for its post. An empty reply shows a live peer.


class WorkerLost(Exception):
    """A worker cannot go on with its task. The arguments are its address, and what happened."""


class NcclFailed(WorkerLost):
    """NCCL failed, as the argument says. The same workers can retry the stage over Dask."""


class Rendezvous(NamedTuple):
    """The workers that take part in one attempt at a stage."""

    name: str
    addresses: tuple[str, ...]
    nccl: bool  # whether they may use it


def patience() -> float:
    """The seconds after which Dask itself gives up on a silent connection."""
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.tcp"))


class Mailbox:
    """The values that a worker has posted for its peers, by rendezvous and turn.

    The lease ensures that a worker is in only one rendezvous at a time.
    """

    def __init__(self, worker: Worker) -> None:
        self.posts: dict[tuple[str, int], Any] = {}
        self.communicator: Any = None  # kept for the next stage: making one takes seconds
        self._loop, self._arrival = worker.loop, asyncio.Event()

    def post(self, rendezvous: str, turn: int, value: Any) -> None:
        self.posts[rendezvous, turn] = value
        self._loop.add_callback(self._arrival.set)

    async def collect(self, rendezvous: str, turn: int, start: int, nbytes: int) -> dict[str, Any]:
        with suppress(TimeoutError):
            async with asyncio.timeout(_HOLD_SECONDS):
                while (rendezvous, turn) not in self.posts:
                    self._arrival.clear()
                    await self._arrival.wait()
            if not isinstance(post := self.posts[rendezvous, turn], np.ndarray):
                return {"value": post}
            piece = post[start : start + nbytes // post.itemsize]
            return {"length": len(post), "piece": to_serialize(piece)}
        return {}

    def unlink(self) -> None:
        """Close any NCCL communicator. A failure calls for this: the peers may be out of step."""
        communicator, self.communicator = self.communicator, None
        if communicator:
            communicator.close()


class Peers:
    """One worker's collective operations. All workers must make the same calls in one order."""

    def __init__(
        self,
        worker: Worker,
        mailbox: Mailbox,
        rendezvous: Rendezvous,
        check: Callable[[], None],
        gauges: Gauges,
    ) -> None:
        self._worker, self._mailbox = worker, mailbox
        self._rendezvous, self._check = rendezvous, check
        self._gauges, self._turn, self._size = gauges, 0, len(rendezvous.addresses)
        self.rank = rendezvous.addresses.index(worker.address)
        # Each starts at its neighbour, so that none is mobbed.
        self._others = [(self.rank + step) % self._size for step in range(1, self._size)]
        self.received = self.received_by_nccl = 0  # bytes
        mailbox.posts.clear()

    def gather(self, value: Any) -> list[Any]:
        """Every worker's small, plain value, by rank. This waits for any that is alive."""
        with self._posted(value):
            replies = dict(zip(self._others, self._collect(self._others), strict=True))
        return [replies[rank]["value"] if rank in replies else value for rank in range(self._size)]

    def trade(self, mine: np.ndarray, nbytes: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """Offer `mine`, and yield the other workers' 1-D arrays as (rank, start, piece).

        A piece has up to `nbytes`.
        """
        with self._posted(mine):
            for rank in self._others:
                start, length = 0, 1
                while start < length:
                    (reply,) = self._collect([rank], start, nbytes)
                    length, piece = reply["length"], reply["piece"]
                    self._receive(piece.nbytes)
                    if length:
                        yield rank, start, piece
                    start += len(piece)
        self.gather(None)  # once this is done, nobody needs `mine`

    def link_cards(self, wanted: bool) -> bool:
        """Set up NCCL if it is `wanted`, and return whether `broadcast` can be used.

        It can if every worker has NCCL, and NCCL can tell their cards apart.
        """
        if not self._rendezvous.nccl:
            self._mailbox.unlink()
        if not wanted or not self._rendezvous.nccl:
            return False
        from . import nccl as _nccl

        held = self._mailbox.communicator
        name = held.name if held and (held.rank, held.size) == (self.rank, self._size) else None
        seats, names = zip(*self.gather((_nccl.seat(), name)), strict=True)
        if None in seats or len(set(seats)) < self._size:
            return False
        if name and set(names) == {name}:
            return True
        self._mailbox.unlink()
        if all(get_address_host(each).startswith("127.") for each in self._rendezvous.addresses):
            _nccl.keep_to_loopback()
        with _naming_nccl():
            name = self.gather(None if self.rank else _nccl.new_name())[0]
            self._mailbox.communicator = _nccl.Communicator(
                name, self._size, self.rank, patience(), self._check
            )
        return True

    def broadcast(self, array: Array, root: int) -> None:
        """Fill a device array with that of the `root`. The others must be about to do so too."""
        with _naming_nccl(), self._gauges.waiting("exchange"):
            self._mailbox.communicator.broadcast(array, root, self._check)
        if root != self.rank:
            self._receive(array.nbytes)
            self.received_by_nccl += array.nbytes

    def _receive(self, nbytes: int) -> None:
        self.received += nbytes
        self._gauges.count("exchange", nbytes)

    @contextmanager
    def _posted(self, value: Any) -> Iterator[None]:
        self._turn += 1
        self._mailbox.post(self._rendezvous.name, self._turn, value)
        yield
        # All have posted since, so all have collected it.
        self._mailbox.posts.pop((self._rendezvous.name, self._turn - 1), None)

    def _collect(self, ranks: Sequence[int], start: int = 0, nbytes: int = 0) -> list[Any]:
        place = {"rendezvous": self._rendezvous.name, "turn": self._turn}

        async def ask(address: str) -> dict[str, Any]:
            reply = None
            try:
                while not reply:
                    collect = getattr(self._worker.rpc(address), HANDLER)
                    asking = collect(**place, start=start, nbytes=nbytes)
                    reply = await asyncio.wait_for(asking, patience())
            except (OSError, RuntimeError) as error:  # the latter, if this worker is closing
                raise WorkerLost(address, f"a peer cannot reach it: {first_line(error)}") from None
            return reply

        loop: Any = self._worker.loop
        asked = [
            asyncio.run_coroutine_threadsafe(
                ask(self._rendezvous.addresses[rank]), loop.asyncio_loop
            )
            for rank in ranks
        ]
        try:
            while True:
                with self._gauges.waiting("exchange"):
                    done, waiting = wait(asked, _CHECK_SECONDS, FIRST_EXCEPTION)
                self._check()
                for each in done:
                    each.result()
                if not waiting:
                    return [each.result() for each in asked]
        finally:
            for each in asked:
                each.cancel()


@contextmanager
def _naming_nccl() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TimeoutError) as error:
        raise NcclFailed(first_line(error)) from None
