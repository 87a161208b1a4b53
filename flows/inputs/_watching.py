"""A job's inputs as it found them, so that a change meanwhile is noticed before the commit."""

from ...chunked import InputError
from ...chunked._open import first_file, identity
from ...clusters._sighting import Landmark
from ._locating import Input


class Watched:
    def __init__(self) -> None:
        self._found: list[tuple[Input, str | None]] = []

    def add(self, found: Input) -> str | None:
        """Returns its identity."""
        self._found.append((found, own := identity(found.path)))
        return own

    def check(self) -> None:
        for found, before in self._found:
            if identity(found.path) != before:
                raise InputError(f"{found.name} changed while it was being read. Run this again.")

    def landmarks(self) -> list[Landmark]:
        files = ((first_file(found.path), found.name) for found, _ in self._found)
        return [Landmark.of(file, name) for file, name in files if file]
