"""Numbers that `--na-values` made missing in one input, and that another would take as values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import Source, markers_in, numbers_among
from ....chunked.stores import bands
from ...core import Input

_BAND_BYTES = 1 << 18


def marker_facts(input: Input, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """What a result records of them, with any in the facts of an `earlier` one that it rests on."""
    own = (str(each) for each in numbers_among(input.text.na_values or ()) if not each.is_nan())
    markers = sorted({*own, *earlier.get("na_values", ())})
    return {"na_values": markers} if markers else {}


def require_markers(input: Input, facts: Mapping[str, Any], result: str) -> None:
    """More data for a result that had markers must say whether it has them too."""
    if facts.get("na_values") and input.text.na_values is None:
        markers = ",".join(facts["na_values"])
        raise InputError(
            f"{result} was made with --na-values {markers}. Give that again or, if {input.name} "
            "has no such markers, --na-values ''."
        )


def refuse_markers_in(other: Source, name: str, input: Input) -> None:
    """`--na-values` is about the main input, and may or may not be meant for a second."""
    markers = list(markers_in(other.dtype, input.text.na_values or ()))
    for band in bands(other, _BAND_BYTES) if markers else ():
        if (found := band[np.isin(band, markers)]).size:
            raise InputError(
                f"{name} has the value {found[0]:g} too, which --na-values makes missing in "
                f"{input.name}. Give --na-values to import-matrix instead, for each input in which "
                "it means that."
            )
