"""The files that a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ..errors import InputError
from ..fs import each_file_under, is_remote, walk
from ._cell_parsers import plain_integers
from ._packed_list import PackedList, sorted_packed

Keys = Mapping[str, str | None]  # the columns that a part's folders name

_WILD = re.compile(r"[*?[]")
NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
# Writers' own records, notes for people, and our unfinished work.
_ASIDE = re.compile(r"[._](?!.*=).*|(readme|licen[cs]e)(\.\w+)?|.*\.partial|lost\+found", re.I)


def is_glob(path: Path) -> bool:
    """Whether a path is a pattern. One that exists never is, whatever its characters."""
    return bool(_WILD.search(str(path)) and _WILD.search(str(path.relative_to(top_of(path)))))


def top_of(path: Path) -> Path:
    """The path, or else the deepest folder above it that exists."""
    exists = (lambda each: each.exists()) if is_remote(path) else os.path.lexists
    return next(filter(exists, (path, *path.parents)), Path())


def holder_of(path: Path) -> Path:
    """The file that a name inside one, such as `file.h5/name`, lies in. Otherwise the path."""
    top = top_of(path)
    return top if top.is_file() else path


def matches(pattern: Path) -> Sequence[Path]:
    """The files and folders that a glob names, in natural order."""
    top = top_of(pattern)
    wanted = str(pattern.relative_to(top))
    if is_remote(top):
        from fsspec.utils import glob_translate

        files = (file.relative_to(top) for file in each_file_under(top))
        names = (str(each) for file in files for each in (file, *file.parents[:-1]))
        found = set(filter(re.compile(glob_translate(wanted)).match, names))
    else:
        try:
            found = glob.glob(wanted, root_dir=top, recursive=True)
        except RecursionError:
            raise InputError(f"{top} has folders too deep for `**`. Name the folder.") from None
    paths = (top / name for name in found if not _is_aside(Path(name)))
    return PackedList(sorted_packed(paths, key=natural))


def could_match(pattern: Path, path: Path) -> bool:
    """Whether a glob would take in a file that is not there yet."""
    top = top_of(pattern)
    if not is_glob(pattern) or top not in path.parents:
        return False
    wanted, names = pattern.relative_to(top).parts, path.relative_to(top).parts
    for part, name in zip(wanted, names, strict=False):
        if part == "**":
            return fnmatch(names[-1], wanted[-1])
        if not fnmatch(name, part):
            return False
    return len(names) >= len(wanted)


def parts_of(path: Path) -> Sequence[Path]:
    """Every file of data, at any depth, in natural order: part.2 comes before part.10."""
    # Of the files with one real path, the first is kept, so that a link doubles nothing.
    pairs = ((str(file.resolve()), file) for file in _files_named_by(path))
    groups = groupby(sorted_packed(pairs, key=itemgetter(0)), key=itemgetter(0))
    return PackedList(sorted_packed((next(group)[1] for _, group in groups), key=natural))


def _files_named_by(path: Path) -> Iterator[Path]:
    seen: set[str] = set()  # the real paths of the folders that have been walked
    for each in matches(path) if is_glob(path) else [path]:
        yield from [each] if each.is_file() else _walk(each, seen)


def _walk(top: Path, seen: set[str]) -> Iterator[Path]:
    if is_remote(top):
        below = (file for file in each_file_under(top) if file != top)
        yield from (file for file in below if not _is_aside(file.relative_to(top)))
        return
    real_paths: dict[str, str] = {}  # finding one takes a call for each folder above it
    for folder, folders, names in walk(top, follow_links=True):
        parent, last = os.path.split(folder)
        if parent in real_paths and not os.path.islink(folder):
            real = os.path.join(real_paths[parent], last)
        else:
            real = os.path.realpath(folder)
        if folders:
            real_paths[folder] = real
        new = real not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if new and not _ASIDE.fullmatch(name))
        yield from (Path(folder, name) for name in sorted(names) if not _ASIDE.fullmatch(name))


def _is_aside(name: Path) -> bool:
    return any(map(_ASIDE.fullmatch, name.parts))


def keys_of(file: Path, top: Path) -> dict[str, str | None]:
    """The columns that Hive's `name=value` folders give to all of a file's rows."""
    pairs = (folder.partition("=") for folder in file.relative_to(top).parts[:-1])
    return {
        unquote(name): None if value == NULL_KEY else unquote(value)
        for name, equals, value in pairs
        if equals
    }


def folder_fields(keys: Sequence[Keys]) -> list[pa.Field]:
    """A column for each name that the parts' folders give: int64 if that alters no value."""
    fields = []
    for name in dict.fromkeys(name for each in keys for name in each):
        cells = pa.array([each.get(name) for each in keys], pa.string())
        try:
            fields.append(pa.field(name, plain_integers(cells).type))
        except pa.ArrowInvalid:
            fields.append(pa.field(name, pa.string()))
    return fields


def natural(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path
