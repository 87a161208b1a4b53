"""Getting axes to draw on, and putting the user's names there as they are."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...chunked import InputError
from ...chunked.display import cells

TOP = 15  # bars


def axes_or_new(ax: Any, panels: int = 1) -> list[Any]:
    """So many side by side: in the place of `ax`, or in a new figure."""
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError:
            raise InputError("plot needs Matplotlib. Install outcore's notebook extra.") from None
        ax = pyplot.figure(figsize=(1.5 + 4.2 * panels, 3.9), layout="constrained").add_subplot()
    if panels == 1 or ax.get_subplotspec() is None:
        return [ax]
    first, *others = ax.get_subplotspec().subgridspec(1, panels)
    ax.set_subplotspec(first)
    return [ax, *map(ax.figure.add_subplot, others)]


def plain(name: Any) -> str:
    return _labels([name])[0]


def _labels(names: Iterable[Any]) -> list[str]:
    """Matplotlib would typeset what lies between dollar signs."""
    return [each.replace("$", r"\$") for each in cells(list(names))]


def name_ticks(axis: Any, names: Iterable[Any], **style: Any) -> None:
    labels = _labels(names)
    axis.set_ticks(range(len(labels)), labels, **style)


def named_bars(ax: Any, pairs: Sequence[tuple[Any, float]]) -> None:
    """A bar for each name and value, from the top down."""
    ax.barh(range(len(pairs)), [value for _, value in pairs])
    name_ticks(ax.yaxis, (name for name, _ in pairs))
    ax.invert_yaxis()
    ax.locator_params(axis="x", nbins=5)


def whole_ticks(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True)
