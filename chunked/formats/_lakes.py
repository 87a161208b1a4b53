"""Delta Lake, Iceberg and Hudi tables, whose folders also hold rows that have been removed."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from ..errors import InputError
from ..fs import names_in

_READERS = {
    "a Delta Lake": "deltalake.DeltaTable(path).to_pyarrow_dataset()",
    "an Iceberg": "PyIceberg's table.scan().to_arrow_batch_reader()",
    "a Hudi": "Daft's read_hudi(path).to_arrow()",
}


def refuse_lakes(top: Path, files: Sequence[Path]) -> None:
    """Raise if the files belong to a Delta Lake, Iceberg or Hudi table.

    `top` is the folder that was named, or that a glob starts from.
    """
    for folder in _folders_around(top, files):
        if "=" not in folder.name and (kind := _kind_of(folder)):
            raise InputError(
                f"{folder} is {kind} table, whose files also hold rows that were removed or "
                f"replaced. In Python, pass the table's own reader, such as {_READERS[kind]}."
            )


def _folders_around(top: Path, files: Sequence[Path]) -> Iterator[Path]:
    """The folders that could be the root of such a table. Few repeat, as the files are sorted."""
    above = top.resolve()
    while ("=" in above.name or above.name == "data") and above != above.parent:
        yield (above := above.parent)  # one partition of a table, or Iceberg's data
    yield top
    before = {top, *top.parents}
    for folder, _ in groupby(file.parent for file in files):
        lineage = [*reversed(folder.parents), folder]
        yield from (each for each in lineage if each not in before)
        before = set(lineage)


def _kind_of(folder: Path) -> str | None:
    try:
        names = names_in(folder)
    except OSError:  # one above the input, which is not ours to list
        return None
    if "_delta_log" in names:
        return "a Delta Lake"
    if ".hoodie" in names:
        return "a Hudi"
    described = names_in(folder / "metadata") if "metadata" in names else ()
    return "an Iceberg" if any(".metadata.json" in name for name in described) else None
