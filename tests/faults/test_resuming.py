"""A job that is stopped again and again, and still gets to the same answer."""

import errno
import json
import os
import stat
from contextlib import contextmanager, suppress
from itertools import count

import dask.config
import numpy as np
import pyarrow as pa
import pytest
from dask.system import CPU_COUNT

from outcore import flows
from outcore.chunked import BudgetError, InputError, OutputError, StoreError
from outcore.clusters.memory._plan import _UNIT_BYTES
from outcore.clusters.resume._record import Record
from outcore.flows.cli import main
from tests.faults.cases import CASES
from tests.support import within

BOOKKEEPING = {"job", "pinned", "committing", "layout"}


@contextmanager
def stopping(after, checkpoints_to_a_step=1):
    """The disk fills up once so many steps have been recorded, each a unit or some checkpoints."""
    put, steps, checkpoints = Record.put, count(1), count(1)

    def limited(record, name, content):
        put(record, name, content)
        if name == "latest" and next(checkpoints) % checkpoints_to_a_step:
            return
        if name not in BOOKKEEPING and next(steps) >= after:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(record.folder))

    with pytest.MonkeyPatch.context() as patch, dask.config.set({"outcore.checkpoint": 0}):
        patch.setattr(Record, "put", limited)
        yield


def stop(after, flow, *arguments, **options):
    with stopping(after), pytest.raises(OutputError, match="No space") as stopped:
        flow(*arguments, **options)
    assert "To resume" in stopped.value.__notes__[0]


@pytest.fixture
def keys(three, tmp_path):
    """A sort's arguments, once it has been stopped after its runs."""
    np.save(tmp_path / "keys.npy", np.random.default_rng(0).integers(0, 1 << 40, 300_000))
    paths, options = (tmp_path / "keys.npy", tmp_path / "out.zarr"), within("2MiB", three)
    stop(3, flows.sort, *paths, **options)
    return paths, options


def resumed_units(paths, options, **more):
    result = flows.sort(*paths, **options | more)
    expected = np.sort(np.load(paths[0]))[:: -1 if more.get("descending") else 1]
    np.testing.assert_array_equal(result.to_numpy(), expected)
    assert sorted(os.listdir(paths[1].parent)) == ["keys.npy", "out.zarr"]
    return result.report.units_resumed


def test_a_changed_input_starts_again(keys):
    np.save(keys[0][0], np.load(keys[0][0]) + 1)
    assert resumed_units(*keys) == 0


def test_a_lookalike_in_another_folder_starts_again(keys, tmp_path_factory):
    (first, out), options = keys
    np.save(other := tmp_path_factory.mktemp("other") / first.name, np.load(first) + 1)
    os.utime(other, ns=(first.stat().st_atime_ns, first.stat().st_mtime_ns))
    assert resumed_units((other, out), options) == 0


def test_another_scratch_is_used(keys, tmp_path_factory):
    paths, options = keys
    stop(1, flows.sort, *paths, **options, scratch=(scratch := tmp_path_factory.mktemp("roomy")))
    assert list(scratch.glob("*/runs1")) and not list(paths[1].parent.glob("*/*/scratch"))
    assert resumed_units(paths, options) == 1 and not os.listdir(scratch)


def test_replaying_one_sort_spares_the_next_ones_runs(one, tmp_path):
    np.save(order := tmp_path / "order.npy", np.random.default_rng(0).permutation(100_000))
    arguments = order, order, tmp_path / "out.zarr"
    for units in (4, 1):
        stop(units, flows.take, *arguments, **within("2MiB", one))
    assert list(tmp_path.glob("*.partial/*/scratch/runs2"))
    found = flows.take(*arguments, **within("2MiB", one)).to_numpy()
    np.testing.assert_array_equal(found, np.load(order)[np.load(order)])


@pytest.mark.parametrize("text", [False, True])
def test_a_merge_frees_its_runs_as_it_goes_and_still_resumes(text, one, tmp_path, monkeypatch):
    threads = max(2, CPU_COUNT) if text else 2  # a table's unit grows with them
    monkeypatch.setitem(_UNIT_BYTES, "cpu", (2 << 20) // threads)
    keys = np.random.default_rng(0).integers(0, 1 << 40, 200_000 if text else 600_000)
    keys = keys.astype(str) if text else keys
    paths, sizes = (tmp_path / "keys.zarr", tmp_path / "out.zarr"), []
    flows.export(pa.table({"key": keys}), paths[0], **one)
    for _ in range(60):
        with suppress(OutputError), stopping(1):
            result = flows.sort(*paths, **within("4MiB", one))
            break
        chunks = tmp_path.glob(f"*.partial/*/scratch/{'runs-*/*' if text else 'runs1/**/c'}/*")
        sizes.append(sum(chunk.stat().st_size for chunk in chunks))
    assert result.to_arrow()["key"].to_pylist() == sorted(keys.tolist())
    assert any(0 < size < 0.7 * max(sizes) for size in sizes[sizes.index(max(sizes)) :])


def test_a_file_cut_short_by_the_power_is_never_committed(one, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1000))
    stop(1, flows.export, tmp_path / "x.npy", tmp_path / "x.csv", **one)
    os.truncate(next(tmp_path.glob("*.partial/*/files/*/output.csv")), 100)
    with pytest.raises(StoreError, match="damaged when a run"):
        flows.export(tmp_path / "x.npy", tmp_path / "x.csv", **one)
    assert flows.export(tmp_path / "x.npy", tmp_path / "x.csv", **one).to_numpy()[-1] == 999


def test_a_compaction_spoilt_by_the_power_prunes_nothing(answers, one, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    CASES["compact"].prepare(answers.inputs, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("outcore.flows.graphs.update._flow.publish", interrupt)
        flows.compact(tmp_path / "out.zarr", keep=1, **one)
    chunk = next(tmp_path.glob("*.partial/*/result/in/0/c/0"))
    chunk.write_bytes(bytes(chunk.stat().st_size))
    with pytest.raises(StoreError, match="damaged when a run"):
        flows.compact(tmp_path / "out.zarr", keep=1, **one)
    assert flows.info(tmp_path / "out.zarr")["snapshots"] == [0, 1]


def test_a_changed_option_starts_again(keys):
    assert resumed_units(*keys, descending=True) == 0


def test_more_memory_resumes(keys):
    assert resumed_units(keys[0], within("64MiB", keys[1])) >= 3


def test_less_memory_starts_again_but_a_refusal_costs_nothing(keys):
    paths, options = keys
    with pytest.raises(BudgetError):
        flows.sort(*paths, **within("1KiB", options))
    assert len(list(paths[1].parent.glob("*.partial/*/journal/stage*"))) == 3
    result = flows.sort(*paths, **within("700KiB", options))
    assert "starting again" in result.report.notices[0] and not result.report.units_resumed
    np.testing.assert_array_equal(result.to_numpy(), np.sort(np.load(paths[0])))


def test_lost_scratch_starts_again(three, tmp_path):
    (folder := tmp_path / "data").mkdir()
    np.save(folder / "keys.npy", np.arange(300_000)[::-1])
    paths = folder / "keys.npy", folder / "out.zarr"
    options = within("2MiB", three) | {"scratch": tmp_path / "scratch"}
    stop(3, flows.sort, *paths, **options)
    (scratch,) = (tmp_path / "scratch").iterdir()
    private = [scratch, *folder.glob("*.partial/work-*")]
    assert os.name == "nt" or {stat.S_IMODE(each.stat().st_mode) for each in private} == {0o700}
    scratch.rename(tmp_path / "elsewhere")
    assert resumed_units(paths, options) == 0


def test_a_chunk_lost_with_the_power_is_never_committed(keys):
    paths, options = keys
    stop(4, flows.sort, *paths, **options)
    next(paths[1].parent.glob("*.partial/*/result/*/values/c/1")).write_bytes(b"")
    with pytest.raises(StoreError):
        flows.sort(*paths, **options)
    assert resumed_units(paths, options) == 0


def test_a_kill_just_after_the_commit_does_not_leave_work_to_trust(keys, monkeypatch):
    paths, options = keys
    with monkeypatch.context() as patch:
        patch.setattr("outcore.flows.core._folders.Folders._remove", lambda *_: None)
        patch.setattr("outcore.chunked.fs._output.Output.remove_partial", lambda own: own.release())
        flows.sort(*paths, **options)
    assert resumed_units(paths, options, overwrite=True) == 0


def test_a_warm_start_resumes_with_its_degrees(answers, three, tmp_path):
    graph, out = answers.inputs / "graph.zarr", tmp_path / "out.zarr"
    options = {"start": flows.pagerank(graph, iterations=5, **three), "iterations": 7, **three}
    stop(3, flows.pagerank, graph, out, **options)
    assert list(tmp_path.glob("*.partial/*/scratch/checkpoints/*"))
    found = flows.pagerank(graph, out, **options).to_numpy()["pagerank"]
    np.testing.assert_allclose(found, answers["pagerank"]["pagerank"])


def test_a_new_snapshot_or_start_never_resumes(answers, three, tmp_path):
    CASES["pagerank"].prepare(answers.inputs, tmp_path)
    graph, out = tmp_path / "in" / "graph.zarr", tmp_path / "out.zarr"
    stop(2, flows.pagerank, graph, out, start={0: 1}, **three)
    assert not flows.pagerank(graph, out, start={1: 1}, **three).report.units_resumed
    stop(2, flows.pagerank, graph, out, overwrite=True, **three)
    flows.update(graph, delete=answers.inputs / "more.csv", **three)
    assert not flows.pagerank(graph, out, overwrite=True, **three).report.units_resumed


@pytest.mark.parametrize(
    ("flow", "flags", "keywords"),
    [
        ("bfs", "--source 1", {"source": 1}),
        ("sssp", "--source 1 --weight 2", {"source": np.int32(1), "weight": 2}),
        ("subgraph", "--around 1", {"around": 1}),
        ("pagerank", "--personalize 1", {"personalize": 1}),
        ("pagerank", "--personalize 1 --personalize 2", {"personalize": (1, "2")}),
        ("pagerank", "--restart-sets 1 --restart-sets 2", {"restart_sets": [1, 2]}),
    ],
)
def test_a_command_resumes_a_call(flow, flags, keywords, one, tmp_path, capsys):
    edges, out = tmp_path / "edges.csv", tmp_path / "out.zarr"
    edges.write_text("1,2,0.5\n2,3,1.5\n3,1,2.5\n")
    stop(2, getattr(flows, flow), edges, out, **keywords, **one)
    where = "--cluster", one["cluster"], "--device", one["device"]
    assert main([flow, str(edges), "-o", str(out), "--json", *where, *flags.split()]) == 0
    assert json.loads(capsys.readouterr().out)["units_resumed"]


def test_another_spelling_of_a_number_is_another_vertex(one, tmp_path):
    edges, out = tmp_path / "edges.csv", tmp_path / "out.zarr"
    edges.write_text("source,target\n7,a\n07,b\n")
    stop(2, flows.bfs, edges, out, source=7, **one)
    result = flows.bfs(edges, out, source="07", **one)
    assert result.to_arrow().to_pydict()["distance"] == [0, None, None, 1]
    assert not result.report.units_resumed


def test_an_iterator_is_never_taken_for_an_earlier_one(answers, one, tmp_path):
    paths = answers.inputs / "graph.zarr", tmp_path / "out.zarr"
    sets = iter([[0]]), iter([[1]])
    with stopping(1), suppress(OutputError):
        flows.pagerank(*paths, restart_sets=sets[0], **one)
    result = flows.pagerank(*paths, restart_sets=sets[1], overwrite=True, **one)
    assert result.top(1)[0][0] == 1 and not result.report.units_resumed


def test_text_that_widens_after_a_checkpoint_is_read_again(three, tmp_path):
    cells = [*map(str, range(30_000)), "0.5", *map(str, range(60_000))]
    (tmp_path / "x.csv").write_text("\n".join(["x", *cells]))
    arguments, options = (tmp_path / "x.csv", tmp_path / "x.zarr"), within("2MiB", three)
    kinds = []
    for after in (2, 10):
        stop(after, flows.export, *arguments, **options)
        (folder,) = tmp_path.glob("*.partial/*/scratch/checkpoints/*")
        kinds += map(str, Record(folder).get("latest").state.read.schema.types)
    assert kinds == ["int64", "double"]
    found = flows.export(*arguments, **options).to_numpy()
    np.testing.assert_array_equal(found, np.array(cells, float))


def test_a_bad_row_leaves_nothing(three, tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n" + "1,2\n" * 100_000 + "1,2,3\n")
    with dask.config.set({"outcore.checkpoint": 0}), pytest.raises(InputError, match="100002"):
        flows.export(tmp_path / "x.csv", tmp_path / "x.zarr", **within("2MiB", three))
    assert os.listdir(tmp_path) == ["x.csv"]
