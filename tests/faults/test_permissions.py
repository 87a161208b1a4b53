"""What replaces an output, or joins a store, is open to the same people as before."""

import os
import stat
import struct

import pytest

from outcore import flows

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
ACL = "system.posix_acl_access"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def set_modes(store, folders, files):
    for path in [store, *store.rglob("*")]:
        path.chmod(folders if path.is_dir() else files)


def modes_under(store):
    return {(path.is_dir(), mode_of(path)) for path in [store, *store.rglob("*")]}


@pytest.mark.parametrize(
    ("name", "mode"),
    [("out.csv", 0o600), ("out.npy", 0o664), ("out.parquet", 0o440), ("out.zarr", 0o700)],
)
def test_overwrite_keeps_the_mode(name, mode, one, tmp_path):
    flows.sort([2, 1], out := tmp_path / name, **one)
    assert mode_of(out) & 0o666 == 0o644
    out.chmod(mode)
    assert flows.sort([4, 3], out, overwrite=True, **one).to_numpy().tolist() == [3, 4]
    assert mode_of(out) == mode


def test_overwrite_keeps_the_modes_inside_a_store(one, tmp_path):
    flows.sort([2, 1], out := tmp_path / "out.zarr", **one)
    set_modes(out, 0o750, 0o640)
    flows.cov([[1.0, 2], [3, 5]], out, overwrite=True, **one)
    assert modes_under(out) == {(True, 0o750), (False, 0o640)}


def test_a_private_graph_stays_private_as_it_grows(one, tmp_path):
    flows.import_graph([[1, 2], [2, 3]], graph := tmp_path / "graph.zarr", **one)
    set_modes(graph, 0o700, 0o600)
    flows.update(graph, insert=[[3, 4]], compact_at=9, **one)
    flows.bfs(graph, source=1, **one)
    flows.compact(graph, **one)
    assert (graph / "snapshots/1/out").is_dir() and (graph / "snapshots/2").is_dir()
    assert modes_under(graph) == {(True, 0o700), (False, 0o600)}


def test_overwrite_keeps_the_group(one, tmp_path):
    others = {1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not others:
        pytest.skip("this user is in only one group")
    (out := tmp_path / "out.csv").touch(0o640)
    os.chown(out, -1, min(others))
    flows.sort([2, 1], out, overwrite=True, **one)
    assert (out.stat().st_gid, mode_of(out)) == (min(others), 0o640)


def test_overwrite_keeps_an_access_control_list(one, tmp_path):
    """User 1234 may read, and the group may not, though the mode looks as if it might."""
    nobody = 0xFFFFFFFF
    entries = [(1, 6, nobody), (2, 4, 1234), (4, 0, nobody), (16, 4, nobody), (32, 0, nobody)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    (out := tmp_path / "out.csv").touch()
    try:
        os.setxattr(out, ACL, acl)
    except (AttributeError, OSError):
        pytest.skip("this file system has no POSIX access control lists")
    flows.sort([2, 1], out, overwrite=True, **one)
    assert os.getxattr(out, ACL) == acl and mode_of(out) == 0o640
