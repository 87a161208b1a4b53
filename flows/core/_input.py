"""An opened input, as a value that operations are given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...chunked.formats import Dataset, TextOptions
from ...chunked.formats.text import CsvStyle


class SavedInput(NamedTuple):
    name: str  # in messages
    data: Dataset
    row_labels: Any = None
    integer_names: bool = False  # whether its columns' names were, before they became text
    nbytes: int = 0  # of its copy, which is not made where describing it is enough


@dataclass(frozen=True)
class Input:
    """A data set, with what it is called and how its text is read."""

    data: Dataset
    name: str  # in messages
    path: Path
    text: TextOptions
    csv_style: CsvStyle  # how its cells are written, if they are passed on to a CSV file
    quotes_given: bool  # whether the user has said what quotes mean
    saved: SavedInput | None = None  # where it was an object, and not a file
