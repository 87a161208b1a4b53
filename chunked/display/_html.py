"""The compact HTML that a notebook shows. All text is escaped here, and nowhere else.

Styles are inline and colors translucent, so that a card suits any front end, light or dark.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from ..arrays import ceil_div
from ._plain_text import figure, lines_of, printable

SHOWN_ROWS, SHOWN_COLUMNS = 5, 8
MOST_BLOCKS = 400  # in a picture
_SHADES = "#3b78b8", "#e8890c", "#3f9455", "#8a8a8a"
_SIDE, _MOST_LINES = 140, 20


class Rectangle(NamedTuple):
    down: tuple[float, float]
    across: tuple[float, float]
    shade: int = 0


class Tiling(NamedTuple):
    """Rectangles in a space of `height` by `width`."""

    height: float
    width: float
    blocks: Sequence[Rectangle]
    caption: str
    aspect: float = 1.0  # of the picture: its height over its width
    legend: Sequence[str] = ()  # by shade


class PreviewRows(NamedTuple):
    header: Sequence[str]
    cells: Iterable[Sequence[Any]]
    caption: str = ""


def chunk_tiling(shape: Sequence[int], chunks: Sequence[int], caption: str) -> Tiling | None:
    """A regular grid. Where there are too many chunks to draw, a block stands for several."""
    if not all(shape):
        return None
    steps = [c * ceil_div(ceil_div(n, c), _MOST_LINES) for n, c in zip(shape, chunks, strict=True)]
    downs, acrosses = (
        [(start, min(size, start + step)) for start in range(0, size, step)]
        for size, step in zip(shape, steps, strict=True)
    )
    if (each := math.prod(steps) // math.prod(chunks)) > 1:
        caption += f", up to {each:,} to a block"
    blocks = [Rectangle(down, across) for down in downs for across in acrosses]
    return Tiling(shape[0], shape[1], blocks, caption, min(2, max(0.4, shape[0] / shape[1])))


def card(
    title: str,
    facts: Mapping[str, Any],
    tiling: Tiling | None = None,
    rows: PreviewRows | None = None,
    remarks: Sequence[str] = (),
) -> str:
    listed = "".join(
        f'<span style="opacity:.65">{_text(name.replace("_", " "))}</span>'
        f"<span>{_text(_figure(value))}</span>"
        for name, value in facts.items()
    )
    parts = [
        listed
        and f'<div style="display:grid;grid-template-columns:auto auto;gap:0 1em">{listed}</div>',
        _picture(tiling) if tiling else "",
        _table(rows) if rows else "",
    ]
    return (
        '<div style="font:13px/1.4 system-ui,sans-serif;border:1px solid #8885;border-radius:6px;'
        f'padding:8px 12px;display:inline-block;max-width:100%"><b>{_text(title)}</b>'
        '<div style="display:flex;flex-wrap:wrap;gap:8px 28px;align-items:flex-start;'
        f'margin-top:6px">{"".join(parts)}</div>{"".join(map(_aside, remarks))}</div>'
    )


def _picture(tiling: Tiling) -> str:
    width = _SIDE / max(1, tiling.aspect) * (2 if tiling.aspect < 0.5 else 1)
    height = width * tiling.aspect
    down, across = height / max(1, tiling.height), width / max(1, tiling.width)
    drawn = "".join(
        f'<rect x="{left * across:.1f}" y="{top * down:.1f}" width="{(right - left) * across:.1f}" '
        f'height="{(bottom - top) * down:.1f}" fill="{_SHADES[shade]}" stroke="{_SHADES[shade]}"/>'
        for (top, bottom), (left, right), shade in tiling.blocks[:MOST_BLOCKS]
    )
    used = {block.shade for block in tiling.blocks}
    legend = " ".join(
        f'<span style="color:{_SHADES[shade]}">&#9632;</span> {_text(name)}'
        for shade, name in enumerate(tiling.legend)
        if shade in used
    )
    return (
        f'<div style="max-width:{max(width, 170):.0f}px"><svg width="{width + 2:.0f}" '
        f'height="{height + 2:.0f}" viewBox="-1 -1 {width + 2:.0f} {height + 2:.0f}" '
        f'fill-opacity=".35" stroke-width=".7">{drawn}</svg>{_aside(tiling.caption)}'
        f'<div style="font-size:11px">{legend}</div></div>'
    )


def _table(rows: PreviewRows) -> str:
    def line(tag: str, values: Sequence[str]) -> str:
        style = 'style="text-align:right;padding:1px 8px;white-space:pre"'
        return f"<tr>{''.join(f'<{tag} {style}>{_text(v)}</{tag}>' for v in values)}</tr>"

    header, *lines = lines_of(rows.header, list(rows.cells))
    head, body = line("th", header), "".join(line("td", each) for each in lines)
    table = (
        f'<table style="margin:0;font:inherit"><thead>{head}</thead><tbody>{body}</tbody></table>'
    )
    return f'<div style="overflow-x:auto">{table}{_aside(rows.caption)}</div>'


def _aside(text: str) -> str:
    return f'<div style="opacity:.65;font-size:11px">{_text(text)}</div>' if text else ""


def _figure(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return figure(value, 4) if type(value) is float else str(value)


def _text(text: str) -> str:
    # A notebook would typeset whatever lies between two dollar signs in one element.
    return escape(printable(text)).replace("$", "<span>$</span>")
