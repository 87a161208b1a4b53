"""Permissions for outputs: new data is open to no more people than what it replaces or joins."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

_ACL = "system.posix_acl_access"  # Linux's name for an access control list


@dataclass(frozen=True)
class Permissions:
    """A file's mode, owner, group and access control list."""

    mode: int
    owner: int
    group: int
    acl: bytes | None  # with one, the group's bits in `mode` are a limit on all that it names

    @classmethod
    def of(cls, path: Path) -> "Permissions":
        status = path.stat()
        return cls(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, _acl_of(path))

    @classmethod
    def common_to(cls, paths: Sequence[Path]) -> "Permissions":
        """The first path's permissions, less whatever any of the others withholds."""
        first = cls.of(paths[0])
        mode = first.mode
        for status in map(os.stat, paths[1:]):
            mode &= status.st_mode
            if status.st_gid != first.group:
                mode = _without_group(mode)
        return replace(first, mode=mode)

    def for_folder(self) -> "Permissions":
        """A file's permissions adapted to a folder: whoever may read it may enter."""
        return replace(self, mode=self.mode & 0o777 | (self.mode & 0o444) >> 2)

    def for_file(self) -> "Permissions":
        return replace(self, mode=self.mode & 0o666)

    def give(self, path: Path) -> None:
        """Apply these permissions to a path.

        A folder stays open to its owner, who has yet to move it, and may add to it.
        """
        if os.name == "nt":  # where permissions come from the folder, and are not in a mode
            return
        present = Permissions.of(path)
        mode = self.mode | stat.S_IRWXU if path.is_dir() else self.mode & 0o777
        if present == replace(self, mode=mode):  # as on a file system that has no permissions
            return
        if present.group != self.group:
            try:
                os.chown(path, -1, self.group)
            except OSError:  # we are not in that group, and ours must not get its rights
                mode = _without_group(mode)
        if present.acl != self.acl:
            if self.acl:
                os.setxattr(path, _ACL, self.acl)
            else:
                os.removexattr(path, _ACL)
        os.chmod(path, mode)
        if present.owner != self.owner:
            with suppress(OSError):  # only the superuser may
                os.chown(path, self.owner, -1)


def inherit(built: Path, old: Path) -> None:
    """Give `built` the permissions of `old`, and its contents those of `old`'s."""
    top = Permissions.of(old)
    if built.is_file():
        (top.for_file() if old.is_dir() else top).give(built)
    elif not old.is_dir():
        top.for_folder().give(built)
    else:
        (folders, files), (old_folders, old_files) = _contents(built), _contents(old)
        _give_all(files, old_files)
        _give_all(folders, old_folders)
        top.give(built)


def narrow(folder: Path, old: Path) -> None:
    """Close a folder to whoever may not read `old`."""
    wanted = Permissions.of(old) if old.is_dir() else Permissions.of(old).for_folder()
    replace(wanted, mode=wanted.mode & folder.stat().st_mode).give(folder)


def join(built: Path, beside: Path) -> None:
    """Give a new folder of a store the permissions of the group `beside`, and of its metadata."""
    folders, files = _contents(built)
    _give_all(files, [beside / "zarr.json"])
    _give_all([*folders, built], [beside])


def _give_all(paths: Sequence[Path], models: Sequence[Path]) -> None:
    if models:
        permissions = Permissions.common_to(models)
        for path in paths:
            permissions.give(path)


def _contents(top: Path) -> tuple[list[Path], list[Path]]:
    """The folders and the files below `top`."""
    folders, files = [], []
    for entry in _entries(top):
        (folders if entry.is_dir() else files).append(Path(entry))
    return folders, files


def _entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield entry
                if entry.is_dir():
                    yield from _entries(entry.path)


def _without_group(mode: int) -> int:
    """A mode for a file whose group differs: group and others get only what both had."""
    shared = mode >> 3 & mode & 0o7
    return mode & ~0o77 | shared << 3 | shared


def _acl_of(path: Path) -> bytes | None:
    try:
        return os.getxattr(path, _ACL)
    except (AttributeError, OSError):  # it has none, or this is not Linux
        return None
