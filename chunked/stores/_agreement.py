"""Damage to metadata that has no checksums, as in format 1, found by what else the store holds.

An array's shape is held against its chunks in `ChunkedArray.open`, and a graph's snapshots against
their members in `Snapshot.read` and `Graph.open`. Here, a root is held against its arrays.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import ChunkedArray, Source, ceil_div, read_all, read_metadata, unchecked
from ..columns import Column, parse_type, storage_of
from ..fs import names_in
from ._axes import axes_of, holds_labels
from ._order import FIRST_KEYS

_OF_VARIABLES = "means mean_errors variances counts centres offsets squares weights mean_weights"
_OF_PAIRS = "counts weights mean_weights row_means column_means row_squares column_squares products"

# The arrays that a matrix may have beside its values, and their axes. "class" may be left out.
STATISTICS = {
    **dict.fromkeys(_OF_VARIABLES.split(), ("class", "column")),
    **{f"row_{name}": ("class", "row") for name in _OF_VARIABLES.split()},
    **{f"pair_{name}": ("class", "row", "column") for name in _OF_PAIRS.split()},
    "scales": ("column",),
    **dict.fromkeys(("explained_variance", "explained_variance_ratio", "residuals"), ("row",)),
    "first_scores": ("sample", "score"),
}


def check_agreement(path: Path, root: dict[str, Any]) -> None:
    """Raise `ValueError` if a store's metadata and arrays disagree. Call it under `intact`."""
    if root["kind"] == "matrix":
        _check_matrix(path, root)
    elif root["kind"] == "table":
        _check_table(path, root)


def require(agrees: object, disagreement: str) -> None:
    if not agrees:
        raise ValueError(disagreement)


def check_matrix_shapes(
    values: Source,
    statistics: Mapping[str, ChunkedArray],
    names: Sequence[Any] | None,
    classes: Sequence[Any] | None,
    row_names: Sequence[Any] | None,
) -> None:
    """Check that a matrix's arrays, names and classes have sizes that agree.

    This applies to every format, since an array from another store or a backup has sound checksums.
    """
    shape, layers = values.shape, len(classes or ())
    require(len(shape) in (2, 3), f"values has the shape {shape}")
    require(not names or len(names) == shape[-1], f"its names do not fit the shape {shape}")
    require(len(shape) == 2 or layers == shape[0], f"its classes do not fit the shape {shape}")
    require(not row_names or len(row_names) == shape[-2], f"its rows' names do not fit {shape}")
    sizes = {"class": layers, "row": shape[-2], "column": shape[-1]}
    for name, array in statistics.items():
        own = dict(zip(STATISTICS[name], array.shape, strict=False)) | sizes
        expected = tuple(own.get(axis) for axis in STATISTICS[name])
        fits = array.shape in (expected, expected[1:])
        require(fits, f"{name} has the shape {array.shape}, and values {shape}")


def check_column_lengths(columns: Sequence[Column]) -> None:
    """Check that a table's columns have one length, in every format."""
    lengths = {column.rows for column in columns}
    lengths |= {column.validity.shape[0] for column in columns if column.validity}
    require(len(lengths) == 1, f"its columns have different lengths: {sorted(lengths)}")


def _check_matrix(path: Path, root: dict[str, Any]) -> None:
    shape, facts = ChunkedArray.open(path / "values").shape, root["facts"]
    names, classes = root["names"], root["classes"]
    axes = axes_of(names, facts, classes)
    for axis in ("class", "row", "column"):
        if axis in axes:
            agrees = holds_labels(path / axis, axes[axis])
        else:
            agrees = not _is_ours(path / axis)
        require(agrees, f"its labels are not those in the array {axis!r}")
    for name in set(STATISTICS) - set(root["statistics"]):
        require(not _is_ours(path / name), f"it does not list {name}")
    if facts.get("flow") == "cov":
        _check_covariance(path, shape, facts)


def _check_covariance(path: Path, shape: tuple[int, ...], facts: dict[str, Any]) -> None:
    """Check a covariance's facts against its arrays.

    Nothing else in the store depends on `ddof`, so only an impossible one shows.
    """
    variables, observations = facts["variables"], facts["observations"]
    require(shape[-2:] == (variables, variables), f"{variables} variables do not fit {shape}")
    require(0 <= facts["ddof"] < observations, "its ddof does not fit its observations")
    require(facts["pooled"] == ("classes" in facts and len(shape) == 2), "'pooled' is wrong")
    require(facts["missing"] in ("propagate", "drop", "pairwise"), "'missing' is not known")
    values, variances = (ChunkedArray.open(path / name) for name in ("values", "variances"))
    moments = values, variances, ChunkedArray.open(path / "means")
    require(all(array.dtype.kind in "fc" for array in moments), "its values are not floats")
    first, variance = _corner(values), _corner(variances)
    if math.isfinite(first) and first > 0 and not math.isclose(variance, 1, rel_tol=0.05):
        is_one = math.isclose(first, 1, rel_tol=0.01)
        require(facts["corr"] == is_one, "'corr' does not fit its diagonal")
    if facts["missing"] != "pairwise":
        counts = read_all(ChunkedArray.open(path / "counts")).reshape(-1, variables)
        require(counts[:, 0].sum() == observations, "its observations are not those in counts")


def _corner(array: ChunkedArray) -> float:
    """The magnitude of the array's first value."""
    array = array.layer(0) if len(array.shape) == 3 else array
    unchecked(array).read(value := np.empty((1, 1), array.dtype), 0)
    return float(abs(value[0, 0]))


def _check_table(path: Path, root: dict[str, Any]) -> None:
    for place, entry in enumerate(root["columns"]):
        _check_column(path, entry, place)
    listed = {entry["group"] for entry in root["columns"]}
    for name in set(names_in(path)) - listed - {"zarr.json"}:
        is_column = (path / name / "zarr.json").is_file() and _is_ours(path / name / "values")
        require(not is_column, f"it does not list the column in {name!r}")


def check_order(order: Mapping[str, Any], rows: int, firsts: Sequence[Column]) -> None:
    """Check a table's recorded order against the first key of each of its chunks."""
    fits = order["step"] > 0 and firsts[0].rows == ceil_div(rows, order["step"])
    named = [each.name for each in firsts] == [key["column"] for key in order["keys"]]
    require(fits and named, f"its order does not fit {FIRST_KEYS}")
    _check_direction(firsts[0], order["keys"][0]["descending"])


def _check_direction(keys: Column, descending: bool) -> None:
    if keys.rows > 1 and not keys.validity:
        if keys.offsets:
            first, last = (keys.read(row, row + 1)[0].as_py() for row in (0, keys.rows - 1))
        else:
            first, last = read_all(keys.values)[[0, -1]]
        require(not (first < last if descending else first > last), "'descending' is wrong")


def _check_column(path: Path, entry: dict[str, Any], place: int) -> None:
    """A column's arrays must agree with each other and with its type."""
    name, folder, kind = entry["name"], path / entry["group"], parse_type(entry)
    require(entry["group"] in (name, f"column-{place}"), f"column {name!r} has another's group")
    for part in {"validity", "offsets"} - set(entry["arrays"]):
        require(not _is_ours(folder / part), f"it does not list the {part} of column {name!r}")
    arrays = {part: ChunkedArray.open(folder / part) for part in entry["arrays"]}
    dtypes = {"values": storage_of(pa.field(name, kind))[1], "validity": bool, "offsets": np.int64}
    for part, array in arrays.items():
        fits = array.dtype == dtypes[part] and len(array.shape) == 1
        require(fits, f"the {part} of column {name!r} do not fit its type")
    (rows,) = arrays["values"].shape
    if entry["type"] == "text":
        text_bytes, rows, end = rows, arrays["offsets"].shape[0] - 1, np.empty(1, np.int64)
        require(rows >= 0, f"column {name!r} has no offsets")
        unchecked(arrays["offsets"]).read(end, rows)
        require(end[0] == text_bytes, f"the offsets of column {name!r} do not end with its text")


def _is_ours(array: Path) -> bool:
    """Whether outcore wrote this array. A user may have added others to a store."""
    if not (array / "zarr.json").is_file():
        return False
    return read_metadata(array).get("attributes", {}).get("outcore") == {"kind": "array"}
