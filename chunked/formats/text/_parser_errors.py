"""What PyArrow's CSV parser says of a block, as a message that names the line and a remedy."""

import re
from collections.abc import Callable

from ...errors import InputError, first_line


def explained(
    error: str, line_of: Callable[[int], str], delimiter: str, encoding: str
) -> InputError:
    """`line_of` names the file and the line of one of the block's rows."""
    row = re.search(r"Row #(\d+)", error)
    where = line_of(int(row[1]) - 1 if row else 0)
    if ragged := re.search(r"Expected (\d+) columns, got (\d+)", error):
        fields = "field" if ragged[2] == "1" else "fields"
        return InputError(
            f"{where} has {ragged[2]} {fields}, but the table has {ragged[1]}, parted by "
            f"{delimiter!r}. Give every row the same fields, or check --delimiter, --skip-rows and "
            "--skip-footer."
        )
    if "invalid UTF8" in error:
        return InputError(f"{where} is not {encoding}. Name its encoding with --encoding.")
    if cell := re.search("to null: invalid value '(.*)'", error, re.S):
        return InputError(f"{where} has {cell[1][:40]!r} in a column with no name. Name it.")
    return InputError(f"{where} cannot be read: {first_line(ValueError(error))}")
