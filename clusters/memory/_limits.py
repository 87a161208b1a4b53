"""The machine that this process is on, and the limits that its control groups (cgroups) set.

Slurm jobs, containers and systemd units are all cgroups. They nest, and the limit of each level is
shared by every process below it.
"""

import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PROC = Path("/proc")
_NO_LIMIT = 1 << 60  # version 1 writes a number near 2^63


class ResourcePool(NamedTuple):
    """Free bytes or cores, shared by the workers of a machine that report the same `name`."""

    name: str
    free: int


def machine_name() -> str:
    """The kernel's boot id. Unlike the host name, it is the same in all of its containers."""
    return _text(_PROC / "sys/kernel/random/boot_id") or socket.gethostname()


def memory_pools() -> list[ResourcePool]:
    """The bytes left under each memory limit. Cached files count as free: they can be dropped."""
    pools = []
    for folder in _cgroups("memory"):
        lines = _text(folder / "memory.stat").splitlines()
        stat = {name: int(value) for name, value in map(str.split, lines)}
        if "total_rss" in stat:  # version 1
            used = stat["total_rss"] + stat.get("total_shmem", 0)
        else:
            used = stat.get("anon", 0) + stat.get("shmem", 0)
        files = "memory.max", "memory.high", "memory.limit_in_bytes"
        limits = [int(text) for file in files if (text := _text(folder / file)).isdigit()]
        # Version 1 also tells of the levels above, which a container cannot see.
        limit = min([*limits, stat.get("hierarchical_memory_limit", _NO_LIMIT)])
        if limit < _NO_LIMIT:
            pools.append(ResourcePool(_name_of(folder), limit - used))
    return pools


def core_pools() -> list[ResourcePool]:
    """The cores that each quota of processor time amounts to, rounded up."""
    pools = []
    for folder in _cgroups("cpu"):
        quota, _, period = _text(folder / "cpu.max").partition(" ")
        if not quota:  # version 1
            quota, period = _text(folder / "cpu.cfs_quota_us"), _text(folder / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():
            pools.append(ResourcePool(_name_of(folder), -(-int(quota) // int(period))))
    return pools


def _cgroups(controller: str) -> Iterator[Path]:
    """The folder of this process's cgroup, and of each level above it that is visible."""
    groups = {}  # by controller; version 2 has one group for all, and names none
    for line in _text(_PROC / "self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), Path(group)))
    version_1 = controller in groups
    group = groups.get(controller if version_1 else "")
    if group is None:
        return
    for line in _text(_PROC / "self/mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        kind, options = file_system.split()[0], file_system.split()[-1].split(",")
        wanted = (kind == "cgroup" and controller in options) if version_1 else kind == "cgroup2"
        if not wanted:
            continue
        # A container's mount shows only the part of the tree from `root` down.
        root, top = (Path(_unescaped(field)) for field in mount.split()[3:5])
        if group.is_relative_to(root) and ".." not in (inner := group.relative_to(root)).parts:
            yield from (top / level for level in (inner, *inner.parents))
            return


def _name_of(folder: Path) -> str:
    """A name for a cgroup that is unique on the machine.

    Every container sees its own cgroup at the same path, but under an inode of its own.
    """
    return f"cgroup {folder.stat().st_ino}"


def _unescaped(field: str) -> str:
    """A path from the table of mounts, which writes spaces and backslashes in octal."""
    return field.replace(r"\040", " ").replace(r"\134", "\\")


def _text(file: Path) -> str:
    """A file's text, or "" if it is absent or may not be read, as on systems other than Linux."""
    try:
        return file.read_text("utf-8", "surrogateescape").strip()
    except OSError:
        return ""
