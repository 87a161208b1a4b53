"""Previews of data, as HTML and as plain text.

It may use `columns`, `arrays` and `fs`. A store says what its preview holds.
"""

from ._html import (
    MOST_BLOCKS,
    SHOWN_COLUMNS,
    SHOWN_ROWS,
    PreviewRows,
    Rectangle,
    Tiling,
    card,
    chunk_tiling,
)
from ._plain_text import cells, grid, printable, rows_of, show_size
from ._previews import (
    Preview,
    html_of,
    of_matrix,
    of_rows,
    plain_facts,
    shown_columns,
    spelled_order,
)

__all__ = [
    "MOST_BLOCKS",
    "SHOWN_COLUMNS",
    "SHOWN_ROWS",
    "Preview",
    "PreviewRows",
    "Rectangle",
    "Tiling",
    "card",
    "cells",
    "chunk_tiling",
    "grid",
    "html_of",
    "of_matrix",
    "of_rows",
    "plain_facts",
    "printable",
    "rows_of",
    "show_size",
    "shown_columns",
    "spelled_order",
]
