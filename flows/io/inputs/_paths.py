"""Any input as a path. Dask carries only descriptions, so an object's values go by the disk."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....chunked import Graph, InputError, Matrix, Table
from ....chunked.formats import Dataset, TextOptions, as_declared, bytes_at, open_dataset
from ....chunked.fs import S3Path, as_path
from ...core import SavedInput, Temporary
from ...spec import PathLike
from ._objects import save
from ._save_options import SaveOptions


@dataclass(frozen=True)
class Location:
    path: Path
    name: str  # in messages
    owner: object  # what keeps it on the disk
    saved: SavedInput | None = None  # where it is an object

    def open(self, text: TextOptions, snapshot: int | None = None) -> Dataset:
        if snapshot is not None and not self.saved and (self.path / "snapshots").is_dir():
            return Graph.open(self.path, snapshot)  # even if the newest is damaged
        data = self.saved.data if self.saved else open_dataset(self.path, text)
        if snapshot is None:
            return as_declared(self.name, data, text)
        if not isinstance(data, Graph):
            raise InputError(f"--snapshot: {self.name} is not a graph store, so it has none.")
        return Graph.open(data.path, snapshot)

    def release(self) -> None:
        if isinstance(self.owner, Temporary):
            self.owner.remove()


def locate(data: Any, scratch: PathLike | None, saving: SaveOptions) -> Location:
    """An object is saved in a folder of its own, under `scratch`."""
    if found := on_disk(data):
        return found
    folder = Temporary(scratch)
    try:
        saved = save(data, replace(saving, folder=folder.path))
        saved = saved._replace(nbytes=max(saved.nbytes, bytes_at(folder.path)))
    except BaseException:
        folder.remove()
        raise
    return Location(folder.path, saved.name, folder, saved)


def on_disk(data: Any) -> Location | None:
    """None for an object that is not in a file that we can read."""
    zarr = sys.modules.get("zarr")
    if zarr and isinstance(data, zarr.Array) and isinstance(data.store, zarr.storage.LocalStore):
        data = Path(data.store.root, data.path)
    if isinstance(data, Matrix | Table | Graph) and data.path:
        data = data.path
    if isinstance(data, S3Path):
        data = str(data)
    if not isinstance(data, str | os.PathLike):
        return None
    return Location(as_path(data), os.fsdecode(data), data)
