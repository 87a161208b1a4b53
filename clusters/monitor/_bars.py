"""Progress events drawn as a bar: in a terminal, or in a notebook's cell."""

import shutil
import sys
import time
from html import escape
from typing import Any, TextIO

from ...chunked.display import show_size
from ._progress import Progress

_REDRAW_SECONDS = 0.2
_NOTHING = {"text/plain": "", "text/html": ""}


def bar_for(wanted: bool | None, link: str | None) -> "TerminalBar | NotebookBar | None":
    """A progress bar for the notebook or the terminal, or None.

    With `wanted` None, there is one only where someone is watching.
    """
    if wanted is not None and not wanted:
        return None
    ipython = sys.modules.get("IPython")
    if hasattr(ipython and ipython.get_ipython(), "kernel"):
        return NotebookBar(link)
    if sys.stderr and (wanted or sys.stderr.isatty()):
        return TerminalBar(sys.stderr, link)
    return None


def _figures(event: Progress) -> str:
    parts = [f"{event.fraction:4.0%}"]
    if event.rate:
        parts.append(f"{show_size(int(event.rate))}/s")
    if event.seconds_left is not None:
        minutes, seconds = divmod(round(event.seconds_left), 60)
        hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        parts.append(f"{hours}:{seconds:02} left")
    return "  ".join([*parts, event.note]).rstrip()


class TerminalBar:
    """One line that is redrawn in place, and erased when its stage ends."""

    _announced: str | None = None  # the link that was shown last

    def __init__(self, stream: TextIO, link: str | None) -> None:
        self._stream, self._drawn = stream, 0
        if link and link != TerminalBar._announced:
            TerminalBar._announced = link
            print(f"dashboard: {link}", file=stream, flush=True)

    def __call__(self, event: Progress) -> None:
        if event.fraction >= 1:
            self.close()
            return
        line = f"{event.stage} [{'#' * int(20 * event.fraction):-<20}] {_figures(event)}"
        self._draw(line[: shutil.get_terminal_size().columns - 1])

    def close(self) -> None:
        if self._drawn:
            self._draw("")

    def _draw(self, line: str) -> None:
        self._stream.write(f"\r{line:<{self._drawn}}\r")
        self._stream.flush()
        self._drawn = len(line)


class NotebookBar:
    """Plain HTML that is replaced in place, so it needs no widgets. It is emptied at the end.

    The link is an output of its own: a click on one that is being replaced would be lost.
    """

    def __init__(self, link: str | None) -> None:
        from IPython.display import display

        self._display: Any = display(_NOTHING, raw=True, display_id=True)
        self._link: Any = None
        if link:
            html = f'<a href="{escape(link)}" target="_blank">dashboard</a>'
            self._link = display({"text/plain": link, "text/html": html}, raw=True, display_id=True)
        self._stage, self._drawn = "", 0.0

    def __call__(self, event: Progress) -> None:
        if event.stage == self._stage and time.monotonic() - self._drawn < _REDRAW_SECONDS:
            return
        self._stage, self._drawn = event.stage, time.monotonic()
        bar, figures = f'<progress value="{event.fraction:.3f}"></progress>', _figures(event)
        html = f"<code>{escape(event.stage)} {bar} {escape(figures)}</code>"
        self._display.update(
            {"text/plain": f"{event.stage} {figures}", "text/html": html}, raw=True
        )

    def close(self) -> None:
        self._display.update(_NOTHING, raw=True)
        if self._link:
            self._link.update(_NOTHING, raw=True)
