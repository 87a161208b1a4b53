"""Opening an input: finding its format, and returning a store or a stream."""

from collections.abc import Sequence
from pathlib import Path

from ..arrays import NpyArray, NpyField
from ..columns import Column
from ..errors import InputError, StoreError, listing
from ..fs import is_zarr, statuses_under
from ..stores import Matrix, Table, read_root
from ..stores.graph import Graph
from ._arrays import of_array
from ._graph_formats import refuse_graph_formats
from ._lakes import refuse_lakes
from ._market import Dimacs, MatrixMarket, dimacs_problem, is_matrix_market
from ._npz import SparseNpz
from ._options import TextOptions
from ._packed_list import PackedList
from ._partitioned_text import open_text_parts
from ._parts import holder_of, is_glob, keys_of, matches, parts_of, top_of
from ._recognition import NOT_READ, named_format, refuse_binary, refuse_by_name, typed_format
from ._stream import Stream
from .groups import Node, hdf5_file_of, open_node, open_npy_field
from .ipc import ArrowFiles
from .parquet import ParquetFiles
from .text import JsonLines, suffix_of

Dataset = Matrix | Table | Graph | Stream

_STORES = {"matrix": Matrix, "table": Table, "graph": Graph}
_WHOLE = {".npy", ".npz", ".mtx", ".col"}


def open_dataset(path: Path, text: TextOptions | None = None) -> Dataset:
    """Open the file, folder or glob at `path`, in whatever format it has.

    A plain 1-D array opens as a table of one column, and a 2-D array as a matrix.
    """
    text = text or TextOptions()
    if is_glob(path):
        if not (found := matches(path)):
            raise InputError(f"{path} matches no file. Check the path.")
        if len(found) == 1 and (_has_arrays(found[0]) or suffix_of(found[0]) in _WHOLE):
            return open_dataset(found[0], text)
        text.refuse_array_options(path)
        refuse_lakes(top_of(path), files := parts_of(path))
        return _open_parts(path, files, text)
    if _has_arrays(path):
        return _open_arrays(path, text)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file() and suffix_of(path) == ".npy":
        return _open_npy(path, text)
    text.refuse_array_options(path)
    if path.is_dir():
        return _open_folder(path, text)
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the data to a file first.")
    if (suffix := suffix_of(path)) == ".npz":
        return SparseNpz.open(path)
    if suffix == ".col":
        return Dimacs.open(path, text.encoding)
    is_text = suffix not in NOT_READ and not typed_format(path)
    if is_text:
        refuse_binary(path, text.encoding)
    if suffix == ".mtx" or (is_text and is_matrix_market(path, text.encoding)):
        return MatrixMarket.open(path, text.encoding)
    if is_text and dimacs_problem(path, text.encoding):
        return Dimacs.open(path, text.encoding)
    return _open_parts(path.parent, [path], text)


def _has_arrays(path: Path) -> bool:
    """Whether it is another program's Zarr, an HDF5 file, or a name inside one."""
    return not read_root(path) if is_zarr(path) else hdf5_file_of(path) is not None


def _open_arrays(path: Path, text: TextOptions) -> Dataset:
    node = Node.at(path)
    if node.hdf5 or text.layer is not None or text.observations is not None:
        return open_node(node, text)
    described = node.describe()
    if described.shape is None or len(described.shape) > 2 or node.name.startswith("obsm/"):
        return open_node(node, text)
    return of_array(str(path), node.source(), described.attributes)


def _open_npy(path: Path, text: TextOptions) -> Dataset:
    array = NpyArray.open(path)
    text.refuse_array_options(path, observations=len(array.shape) > 1)
    if array.stored.names:
        return Table(tuple(Column.of(name, NpyField(array, name)) for name in array.stored.names))
    if len(array.shape) > 1:
        return open_npy_field(array, str(path), text.observations)
    return of_array(str(path), array, {})


def _open_folder(path: Path, text: TextOptions) -> Dataset:
    if root := read_root(path):
        if root["kind"] not in _STORES:
            raise StoreError(f"{path} is a store of kind {root['kind']!r}. Upgrade outcore.")
        return _STORES[root["kind"]].open(path)
    if path.suffix == ".partial":
        raise InputError(f"{path} is an unfinished result. Run its command again to finish it.")
    if path.suffix.lower() == ".zarr":
        raise InputError(f"{path} has no Zarr metadata. Copy it again from its source.")
    refuse_lakes(path, files := parts_of(path))
    kinds = sorted({suffix_of(file).rstrip(".0123456789") for file in files})
    if len(kinds) > 1:
        raise InputError(
            f"{path} holds files of several kinds: {listing(kinds)}. Pick one with a glob, such as "
            f"'{path / '*'}{kinds[-1]}'."
        )
    return _open_parts(path, files, text)


def _open_parts(path: Path, files: Sequence[Path], text: TextOptions) -> Stream:
    if not files:
        raise InputError(f"{path} has no Zarr metadata, and no Parquet or text files.")
    named = named_format(files[0])
    for file in files:
        refuse_by_name(file)
        if suffix_of(file) in _WHOLE or named_format(file) != named:
            raise InputError(f"{path} has {file.name}. Parts must be tables, all of one format.")
    top = top_of(path)
    keys = PackedList(keys_of(file, top) for file in files)
    if (format := typed_format(files[0])) in ("Parquet", "Arrow"):
        return (ParquetFiles if format == "Parquet" else ArrowFiles).open(files, keys)
    refuse_binary(files[0], text.encoding)
    if format == "JSON Lines":
        return JsonLines.open(files, keys, text.encoding)
    refuse_graph_formats(files[0], text)
    return open_text_parts(files, keys, text)


def first_file(path: Path) -> Path | None:
    """One file of the input, which stands for it where a single file is needed."""
    path = holder_of(path)
    roots = (path / name for name in ("zarr.json", ".zarray", ".zgroup"))
    return next((root for root in roots if root.is_file()), None) or next(
        iter(parts_of(path)), None
    )


def bytes_at(path: Path) -> int:
    if path.is_dir():
        return sum(status.st_size for _, status in statuses_under(path))
    return sum(file.stat().st_size for file in parts_of(holder_of(path)))
