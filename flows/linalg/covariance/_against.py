"""The variables of a second input, put before the input's own."""

from dataclasses import replace

import numpy as np

from ....chunked import InputError
from ...core import Context, Input
from ...io import data_columns
from ._markers import refuse_markers_in
from ._samples import (
    COMPARED_ROWS,
    Samples,
    first_row_labels,
    first_row_times,
    in_another_order,
    naming_column,
    samples_of,
)
from ._views import Beside


def with_others(
    context: Context, input: Input, samples: Samples, other: Input, by_rows: bool
) -> Samples:
    """The two inputs' observations are paired in order, so any labels that both have must agree."""
    theirs, ours = (_observation_labels(each, by_rows) for each in (other, input))
    relabelled = in_another_order(theirs, ours) and in_another_order(ours, theirs)
    if relabelled or (not by_rows and _at_other_times(input, other)):
        raise InputError(
            f"--against {other.name} labels its observations otherwise than {input.name}, or has "
            "them in another order. Give both the same observations, in the same order."
        )
    others = samples_of(context.apart("against"), other, by_rows, None)
    rows, own = others.source.shape[0], samples.source.shape[0]
    if rows != own:
        raise InputError(
            f"--against {other.name} has {rows:,} observations, and the input {own:,}."
        )
    if not context.planning:
        refuse_markers_in(others.source, f"--against {other.name}", input)
    source = Beside((others.source, samples.source))
    samples = replace(samples, other_names=others.names, other_grid=others.grid)
    return replace(samples, source=source, others=others.source.shape[1])


def _at_other_times(input: Input, other: Input) -> bool:
    """Whether both give their observations times, and those differ."""
    ours, theirs = first_row_times(input), first_row_times(other)
    shared = min(len(ours), len(theirs))
    return not np.array_equal(ours[:shared], theirs[:shared], equal_nan=True)


def _observation_labels(input: Input, by_rows: bool) -> list[str]:
    if by_rows:
        naming = naming_column(input)
        return [name for name in data_columns(input.data) if name != naming]
    if input.saved and input.saved.row_labels is not None:
        return list(map(str, input.saved.row_labels[:COMPARED_ROWS]))
    return first_row_labels(input.data)
