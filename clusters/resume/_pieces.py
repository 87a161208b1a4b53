"""Finished pieces of a result, such as tiles, which outlast the plan that they were made under."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...chunked.fs import remove
from ._record import Record


@dataclass(frozen=True)
class Pieces:
    """Workers add to it as they go. Any budget or device that keeps the layout can use them."""

    folder: Path  # the operation may keep the pieces' own data here too

    @property
    def _record(self) -> Record:
        return Record(self.folder / "record")

    def restart(self, layout: Any) -> None:
        """Forget every piece, and record how the result is now to be cut."""
        remove(self.folder)
        self._record.put("layout", layout)

    def layout(self) -> Any:
        """How the result was cut, or None if no piece is finished."""
        return self._record.get("layout") if any(self._record.entries("unit")) else None

    def add(self, name: str, pieces: Sequence[Any]) -> None:
        """Record that these are written. No other set of pieces may have this `name`."""
        self._record.put(f"unit-{name}", pieces)

    def finished(self) -> Iterator[Any]:
        return (piece for entry in self._record.entries("unit") for piece in entry)

    def exist(self) -> bool:
        return bool(self._record.names("unit"))
