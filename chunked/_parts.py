"""The files that a folder or a glob stands for."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
# Writers' own records, notes for people, and our unfinished work.
_ASIDE = re.compile(r"[._](?!.*=).*|(readme|licen[cs]e)(\.\w+)?|.*\.partial", re.I)


def is_glob(path: Path) -> bool:
    """A name that exists is never one, whatever its characters."""
    return not os.path.lexists(path) and bool(
        re.search(r"[*?[]", str(path.relative_to(top_of(path))))
    )


def top_of(path: Path) -> Path:
    """The path, or else the deepest folder above it that exists."""
    return next((each for each in (path, *path.parents) if os.path.lexists(each)), Path())


def matches(pattern: Path) -> list[Path]:
    top = top_of(pattern)
    found = glob.glob(str(pattern.relative_to(top)), root_dir=top, recursive=True)
    return [top / name for name in found if not any(map(_ASIDE.fullmatch, Path(name).parts))]


def parts_of(path: Path) -> list[Path]:
    """Every file of data, at any depth, in natural order: part.2 comes before part.10."""
    files: dict[Path, Path] = {}  # by their real paths, so that a link doubles nothing
    seen: set[Path] = set()
    for each in sorted(matches(path), key=_natural) if is_glob(path) else [path]:
        if each.is_file():
            files.setdefault(each.resolve(), each)
        for folder, folders, names in os.walk(each, followlinks=True):
            new = Path(folder).resolve() not in seen
            seen.add(Path(folder).resolve())
            folders[:] = sorted(name for name in folders if new and not _ASIDE.fullmatch(name))
            for file in (
                Path(folder, name) for name in sorted(names) if not _ASIDE.fullmatch(name)
            ):
                files.setdefault(file.resolve(), file)
    return sorted(files.values(), key=_natural)


def keys_of(file: Path, top: Path) -> dict[str, str | None]:
    """The columns that Hive's `name=value` folders give to all of a file's rows."""
    pairs = (folder.partition("=") for folder in file.relative_to(top).parts[:-1])
    return {
        unquote(name): None if value == _NULL_KEY else unquote(value)
        for name, equals, value in pairs
        if equals
    }


def _natural(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path
