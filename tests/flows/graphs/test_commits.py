"""Whatever stops an update, the store has the old snapshot or the new one."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from outcore import clusters, flows
from outcore.chunked import Graph, OutputError

OLD, NEW = [[0, 1], [1, 2], [2, 3]], [[0, 1], [2, 3], [3, 9]]
BATCH = {"insert": [[3, 9]], "delete": [[1, 2]]}


@pytest.fixture(scope="module", autouse=True)
def client():
    with clusters.connect(device="cpu"):
        yield


@pytest.fixture
def store(tmp_path):
    return flows.import_graph(OLD, tmp_path / "live" / "g.zarr").path


def edges_of(path, snapshot=None):
    batches = Graph.open(path, snapshot).batches(1 << 16)
    return sorted([row["source"], row["target"]] for batch in batches for row in batch.to_pylist())


def images_during(store, monkeypatch, work):
    """What a kill would leave, before and after each rename and each folder's removal."""
    images, lock = [], threading.RLock()

    def watched(call):
        def step(*arguments, **keywords):
            with lock:
                images.append(store.parents[1] / f"image-{len(images)}")
                with suppress(shutil.Error):  # another thread's draft
                    shutil.copytree(store.parent, images[-1])
                return call(*arguments, **keywords)

        return step

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "rmdir"):
            patch.setattr(os, name, watched(getattr(os, name)))
        work()
    return [image / store.name for image in images]


@pytest.mark.parametrize("compact_at", [0.1, 99])
def test_a_kill_at_any_step_of_an_update(store, monkeypatch, compact_at):
    images = images_during(
        store, monkeypatch, lambda: flows.update(store, **BATCH, compact_at=compact_at)
    )
    states = list(map(edges_of, images))
    commit = states.index(NEW)
    assert commit > 10 and states == [OLD] * commit + [NEW] * (len(states) - commit)
    for image in (*images[::9], *images[commit - 1 : commit + 1]):
        flows.update(image, **BATCH, compact_at=99)
        assert (edges_of(image), edges_of(image, 0)) == (NEW, OLD)
        assert os.listdir(image.parent) == [store.name]


def test_a_kill_at_any_step_of_compacting_and_pruning(store, monkeypatch):
    flows.update(store, **BATCH, compact_at=99)
    for image in images_during(store, monkeypatch, lambda: flows.compact(store, keep=1)):
        for number in Graph.open(image).snapshots:
            assert edges_of(image, number) == (NEW if number else OLD)
    assert Graph.open(store).snapshots == [2]


@pytest.mark.skipif(os.name == "nt", reason="it sends SIGKILL")
def test_a_dead_writers_lock_does_not_block(store):
    script = (
        "import os, sys; from outcore import flows; "
        "os.rename = lambda *_: os.kill(os.getpid(), 9); "
        f"flows.update(sys.argv[1], **{BATCH}, compact_at=99, device='cpu')"
    )
    assert subprocess.run([sys.executable, "-c", script, store]).returncode == -signal.SIGKILL
    assert edges_of(store) == OLD
    assert flows.update(store, **BATCH).snapshot == 1 and edges_of(store) == NEW


def test_all_of_a_delta_is_flushed_before_it_appears(store, monkeypatch):
    events, fsync, rename = [], os.fsync, os.rename
    monkeypatch.setattr(
        os, "fsync", lambda file: [events.append(os.fstat(file).st_ino), fsync(file)]
    )
    monkeypatch.setattr(os, "rename", lambda *paths: [events.append("rename"), rename(*paths)])
    flows.update(store, **BATCH, compact_at=99)
    delta, commit = store / "snapshots" / "1", events.index("rename")
    assert {path.stat().st_ino for path in (delta, *delta.rglob("*"))} <= set(events[:commit])
    assert delta.parent.stat().st_ino in events[commit:]


@pytest.mark.parametrize("call", ["replace", "fsync", "rename"])
def test_a_full_disk(store, monkeypatch, call):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="No space left"):
        patch.setattr(os, call, full)
        flows.update(store, **BATCH)
    assert edges_of(store) == OLD
    assert flows.update(store, **BATCH).snapshot == 1
    assert (edges_of(store), os.listdir(store.parent)) == (NEW, [store.name])


def test_no_update_is_lost_among_writers(store):
    (link := store.parents[1] / "link.zarr").symlink_to(store)

    def insert(end):
        while True:
            try:
                return flows.update([store, link][end % 2], insert=[[0, end]], compact_at=99)
            except OutputError as error:
                assert "another run" in str(error)
                threading.Event().wait(0.03)

    with ThreadPoolExecutor(4) as threads:
        numbers = [result.report.facts["snapshot"] for result in threads.map(insert, range(10, 18))]
    assert sorted(numbers) == list(range(1, 9))
    assert edges_of(store) == sorted([*OLD, *([0, end] for end in range(10, 18))])
