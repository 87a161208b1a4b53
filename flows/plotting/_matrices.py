"""A matrix's heat map."""

from typing import Any

import numpy as np

from ...chunked import InputError
from ...chunked.errors import listing
from ..results import MatrixResult
from ..spec import Options, whole_number
from ._axes import axes_or_new, name_ticks, plain, whole_ticks
from ._downsample import cell_means

_NAMED = 40  # the most columns whose names fit an axis


def heat_map(result: MatrixResult, ax: Any, cells: int, label: Any, options: Options) -> Any:
    (height, width), classes = result.shape[-2:], result.classes or ()
    if label is not None and label not in classes:
        known = f"It has {listing(list(map(str, classes)))}" if classes else "It has none"
        raise InputError(f"this result has no class {label!r}. {known}.")
    if not height * width:
        raise InputError("this matrix is empty, so there is nothing to plot.")
    layer, cells = 0 if label is None else classes.index(label), whole_number(cells, "cells", 1)
    reduced = max(height, width) > cells
    if reduced and classes and result.path.suffix.lower() == ".npy":  # no flow reads one in 3-D
        values = cell_means(result.to_dask()[layer], (height, width), 0, cells, options)
    elif reduced:
        values = cell_means(result, result.shape, layer, cells, options)
    else:
        values = result[(layer,) if classes else ()]
        values = np.abs(values) if values.dtype.kind == "c" else values.astype(float)

    (ax,) = axes_or_new(ax)
    square, finite = result.variances is not None, values[np.isfinite(values)]
    colors: dict[str, Any] = {}
    if square or (finite.size and finite.min() < 0 < finite.max()):  # zero is white
        most = np.abs(finite).max(initial=0) or 1
        colors = {"cmap": "RdBu_r", "vmin": -most, "vmax": most}
    image = ax.imshow(
        values,
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect="equal" if square and height == width else "auto",
        interpolation="nearest" if min(values.shape) < _NAMED * 4 else None,
        **colors,
    )
    image.set_cmap(image.get_cmap().with_extremes(bad="gray"))
    what = "value"
    if square:
        what = "correlation" if result.facts.get("corr") else "covariance"
    what = f"|{what}|" if result.dtype.kind == "c" else what
    ax.figure.colorbar(image, ax=ax, label=f"mean {what} in a cell" if reduced else what)
    for axis, names in ((ax.xaxis, result.names), (ax.yaxis, result.row_names)):
        if names and len(names) <= _NAMED:
            name_ticks(axis, names, rotation=90 if axis is ax.xaxis else 0, fontsize="small")
        else:
            whole_ticks(axis)
    title = f"{what}, {height:,} x {width:,}" if square else f"{height:,} x {width:,} matrix"
    ax.set_title(f"{title}, class {plain(classes[layer])}" if classes else title)
    ax.set(xlabel="variable" if square else "column", ylabel="variable" if square else "row")
    return ax
