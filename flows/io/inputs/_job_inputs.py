"""A job's inputs: finding and opening them, and noticing any change before the commit."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ....chunked import Graph, InputError, Matrix
from ....chunked.formats import (
    Dataset,
    Dense,
    Entries,
    Stream,
    TextOptions,
    as_edges,
    first_file,
    identity,
)
from ....chunked.formats.groups import UnnamedObservationsError
from ....chunked.formats.text import CsvStyle
from ....clusters.executor import SharedFile
from ...core import Input
from ...spec import Options
from ._paths import Location, locate
from ._save_options import SaveOptions

_PART_BYTES, _FOLDER_BYTES = 224, 384


class Inputs:
    """An object is saved as `saving` says, and lasts as long as `stack`."""

    def __init__(
        self, options: Options, saving: SaveOptions, stack: ExitStack, notice: Callable[[str], None]
    ) -> None:
        self._options, self._saving, self._stack, self._notice = options, saving, stack, notice
        self._found: list[tuple[Location, str | None]] = []
        self.text = TextOptions.parse(options)
        self.name = ""  # of the main one
        self.listing_bytes = 0  # the memory for listing the files of inputs in parts

    @property
    def identity(self) -> str | None:
        """Of the main one."""
        return self._found[0][1]

    @property
    def saved_bytes(self) -> int:
        """Of the objects' copies in scratch."""
        return sum(found.saved.nbytes for found, _ in self._found if found.saved)

    def open_main(self, data: object, matrix: bool, describing: bool, in_place: bool) -> Input:
        """With `matrix`, the flow wants the input's numbers, and a sparse matrix's zeros too."""
        saving = replace(
            self._saving, as_matrix=matrix and not self.text.where, describing=describing
        )
        snapshot = self._options.get("snapshot", data.snapshot if isinstance(data, Graph) else None)
        text = replace(self.text, where=()) if in_place else self.text  # that is for what is added
        found, opened = self._open(data, saving, text, snapshot)
        opened = _as_dense(found, opened) if matrix else opened
        self.name, style = found.name, CsvStyle(self.text.raw_text)
        quotes_given = self._options.get("quotes") is not None
        return Input(opened, found.name, found.path, self.text, style, quotes_given, found.saved)

    def open_second(self, data: object, text: TextOptions | None) -> tuple[Location, Dataset]:
        text = text or TextOptions(self.text.encoding, raw_text=self.text.raw_text)
        found, opened = self._open(data, self._saving, text, None)
        return found, as_edges(found.name, opened)

    def open_matrix(self, data: object) -> Input:
        """A second input whose numbers are wanted.

        Only the encoding applies to its text, and `observations` only if it cannot do without.
        """
        text = TextOptions(self.text.encoding, raw_text=self.text.raw_text)
        saving = replace(self._saving, as_matrix=True)
        try:
            found, opened = self._open(data, saving, text, None)
        except UnnamedObservationsError:
            text = replace(text, observations=self.text.observations)
            found, opened = self._open(data, saving, text, None)
        style = CsvStyle(text.raw_text)
        return Input(
            _as_dense(found, opened), found.name, found.path, text, style, False, found.saved
        )

    def check(self) -> None:
        for found, before in self._found:
            if identity(found.path) != before:
                raise InputError(
                    f"{found.name} changed while it was being read, if only in its permissions or "
                    "links. Run this again."
                )

    def shared_files(self) -> list[SharedFile]:
        files = ((first_file(found.path), found.name) for found, _ in self._found)
        return [SharedFile.of(file, name) for file, name in files if file]

    def _open(
        self, data: object, saving: SaveOptions, text: TextOptions, snapshot: int | None
    ) -> tuple[Location, Dataset]:
        found = locate(data, self._options.get("scratch"), replace(saving, text=text))
        self._stack.callback(found.release)
        self._found.append((found, identity(found.path)))
        opened = found.open(text, snapshot)
        if isinstance(opened, Stream):
            self.listing_bytes += _listing_bytes(opened.paths)
            for notice in opened.notices:
                self._notice(notice)
        return found, opened


def _as_dense(found: Location, opened: Dataset) -> Dataset:
    if not isinstance(opened, Entries):
        return opened
    if not opened.network.shape or not all(opened.network.shape):
        raise InputError(f"{found.name} is a graph or is empty, and this needs a matrix.")
    return Matrix(Dense(opened))


def _listing_bytes(parts: Sequence[Path]) -> int:
    """For all but the first. A folder's names are read whole, and Python keeps that memory."""
    folders = sum(1 for _ in groupby(part.parent for part in parts))
    names = sum(_PART_BYTES + 2 * len(part.name) for part in parts[1:])
    return names + _FOLDER_BYTES * (folders - 1)
