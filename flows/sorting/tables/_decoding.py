"""Decoding a task's pieces of the input on its threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ....clusters.executor import Workspace
from ....clusters.memory import release_decoders_memory
from ._pieces import InputPiece, starting_again


class _Stopped(Exception):
    """Another thread has failed."""


class PieceDecoding:
    """This is that `part` of the task's work."""

    def __init__(self, pieces: Sequence[InputPiece], space: Workspace, part: float) -> None:
        self._space = space
        self._fraction_per_byte = part / max(1, sum(piece.stream.nbytes for piece in pieces))
        self._lock, self._failed = threading.Lock(), False
        self._decoded = self._rows = 0

    def run(
        self,
        work: Callable[[int, InputPiece], None],
        pieces: Sequence[InputPiece],
        threads: int,
        on_card: bool,
    ) -> None:
        """Call `work` with each of these pieces and its number. It must `count` what it decodes."""
        busy, self._failed = max(1, min(threads, len(pieces))), False
        if not on_card and threads >= 2 * busy:  # the idle ones help to decode
            pieces = [p._replace(stream=replace(p.stream, threads=threads // busy)) for p in pieces]

        def attempt(number: int, piece: InputPiece) -> None:
            try:
                if not self._failed:
                    work(number, piece)
                    release_decoders_memory()
            except _Stopped:
                return
            except BaseException:
                self._failed = True
                raise

        with starting_again():
            if busy == 1:  # a new thread would keep memory of its own
                list(map(attempt, range(len(pieces)), pieces))
            else:
                with ThreadPoolExecutor(busy, "outcore") as pool:
                    list(pool.map(attempt, range(len(pieces)), pieces))

    def count(self, rows: int, nbytes: int) -> None:
        """Report a batch. This is also where a thread stops, once another has failed."""
        if self._failed:
            raise _Stopped
        with self._lock:
            self._decoded, self._rows = self._decoded + nbytes, self._rows + rows
            self._space.gauges.count("read", nbytes)
            self._space.progress(self._decoded * self._fraction_per_byte, f"{self._rows:,} rows")
