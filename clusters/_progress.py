"""Progress events, and the subscriber that draws them as a bar in a terminal."""

import shutil
from dataclasses import dataclass
from typing import TextIO


@dataclass(frozen=True)
class Progress:
    """How far one stage of a flow has come. A stage's last event has a `fraction` of 1."""

    flow: str
    stage: str
    fraction: float
    units_done: int
    units: int
    seconds: float
    note: str = ""


class Bar:
    """One line that is redrawn in place, and erased when its stage ends."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._drawn = 0

    def __call__(self, event: Progress) -> None:
        if event.fraction >= 1:
            self.erase()
            return
        filled = int(20 * event.fraction)
        line = f"{event.stage} [{'#' * filled:-<20}] {event.fraction:4.0%}"
        if event.fraction > 0.02:
            left = round(event.seconds * (1 - event.fraction) / event.fraction)
            line += f"  {left // 60}:{left % 60:02} left"
        self._draw(f"{line}  {event.note}".rstrip()[: shutil.get_terminal_size().columns - 1])

    def erase(self) -> None:
        if self._drawn:
            self._draw("")

    def _draw(self, line: str) -> None:
        self._stream.write(f"\r{line:<{self._drawn}}\r")
        self._stream.flush()
        self._drawn = len(line)
