"""Where and how an object is saved."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

from distributed import Client

from ....chunked import InputError
from ....chunked.formats import TextOptions
from ....chunked.stores import Name

PIECE_BYTES = 32 << 20  # the most that is converted at a time


@dataclass(frozen=True)
class SaveOptions:
    client: Callable[[], Client]  # whose workers compute what is lazy
    piece_bytes: int = PIECE_BYTES
    as_matrix: bool = False  # whether the flow wants only numbers
    describing: bool = False  # whether its size and types are enough
    folder: Path = Path()
    text: TextOptions = field(default_factory=TextOptions)  # what the user has said of it


def is_from(data: object, module: str, *classes: str) -> bool:
    """`isinstance`, for a library that is imported only if the user has done so."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, c) for c in classes))


def names_of(labels: Any, name: str, what: str) -> tuple[Name, ...]:
    """Labels as the names of variables: all integers, or all text."""
    labels = list(labels)
    whole = all(isinstance(each, Integral) and not isinstance(each, bool) for each in labels)
    names = tuple(map(int if whole else str, labels))
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"{name} has two {what} named {twice!r}. Give each its own name.")
    return names
