"""Which format a file of rows has, and which formats are not read, by name or first bytes."""

import codecs
from pathlib import Path

from ..errors import InputError
from ..fs import open_raw
from .text import COMPRESSIONS, suffix_of

_TYPED = dict.fromkeys([".parquet", ".pq", ".parq"], "Parquet")
_TYPED |= dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "Arrow")
_TYPED |= dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines")
# Hive gives its files no extension. Parquet's magic number is followed by a page's header.
_MAGIC = {b"PAR1\x15": "Parquet", b"ARROW1\0": "Arrow", b"\xff\xff\xff\xff": "Arrow"}
# Read as delimited text, the first kinds would give a wrong answer, and the rest a wrong message.
_HDF5 = {".h5", ".hdf5", ".h5ad", ".loom", ".nc", ".nc4"}
NOT_READ = {".xml", ".graphml", ".gml", ".gexf", ".tar", ".tgz", ".xz", ".zip", ".7z", ".orc"}
NOT_READ |= {".avro", ".pkl", ".pickle", ".xls", ".xlsx", ".rds", ".rdata", *_HDF5}

_ADVICE = (
    "Save the data as Zarr, .npy, Parquet or delimited text, or load it in Python and pass the "
    "object."
)
_SIGNATURES = {
    b"\x89HDF\r\n": "an HDF5",
    b"CDF\x01": "a netCDF",
    b"CDF\x02": "a netCDF",
    b"CDF\x05": "a netCDF",
    b"Obj\x01": "an Avro",
    b"PK\x03\x04": "a zip",
    b"\xfd7zXZ": "an xz",
    b"SQLite format 3\0": "an SQLite",
    b"MATLAB 5.0 MAT-file": "a MATLAB",
    b"MATLAB 7.3 MAT-file": "a MATLAB",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"\x89PNG": "a PNG",
    b"%PDF-": "a PDF",
}
_MISNAMED = {b"\x93NUMPY": ".npy", b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst"}


def named_format(path: Path) -> str | None:
    """Parquet, Arrow or JSON Lines, if a file's extension says so."""
    return _TYPED.get(suffix_of(path))


def typed_format(path: Path) -> str | None:
    """The same, by its extension or else by its first bytes."""
    if named_format(path) or suffix_of(path) in NOT_READ:
        return named_format(path)
    head = _head_of(path)
    return next((format for magic, format in _MAGIC.items() if head.startswith(magic)), None)


def refuse_by_name(path: Path) -> None:
    if (suffix := suffix_of(path)) in _HDF5:
        raise InputError(
            f"{path}: {suffix} files are read one at a time, and only if they are HDF5, which "
            "NetCDF-3 is not. Open the data with xarray or anndata, and pass the object."
        )
    if suffix in NOT_READ:
        raise InputError(f"{path}: {suffix} files are not read. {_ADVICE}")


def refuse_binary(path: Path, encoding: str) -> None:
    """Raise if a file that is about to be read as text is in a binary format."""
    if path.suffix.lower() in COMPRESSIONS:
        return
    head = _head_of(path)
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            raise InputError(f"{path} is {kind} file, which is not read. {_ADVICE}")
    for signature, suffix in _MISNAMED.items():
        if head.startswith(signature):
            raise InputError(f"{path} is a {suffix} file. End its name with {suffix}.")
    wide = encoding.startswith(("utf-16", "utf-32")) or _could_be_wide_text(head)
    if b"\0" in head and not wide and not head.startswith(b"BZh") and not _is_text(head):
        raise InputError(f"{path} is a binary file, of a format that is not read. {_ADVICE}")


def _head_of(path: Path) -> bytes:
    with open_raw(path) as file:
        return file.read(1024) or b""


def _is_text(head: bytes, encoding: str = "utf-8") -> bool:
    """Whether it decodes, to characters of which few are controls."""
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head)
    except UnicodeError:
        return False
    controls = sum(each < " " and each not in "\t\r\n" for each in text)
    return "\n" in text.replace("\r", "\n") and 8 * controls < len(text)


def _could_be_wide_text(head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return True
    return any(_is_text(head, encoding) for encoding in ("utf-16-le", "utf-16-be"))
