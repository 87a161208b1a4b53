import json
import signal
import subprocess
import time

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import BudgetError, InputError
from outcore.flows.cli import main
from tests.support import COMMAND, sized, within


def interrupt(after):
    def subscriber(event):
        if event.units_done >= after:
            raise KeyboardInterrupt

    return subscriber


@pytest.fixture
def interrupted(one, tmp_path):
    """A run that stopped with at least three units done."""
    values = np.random.default_rng(0).standard_normal(sized(one, (60, 600), (200, 900)))
    np.save(tmp_path / "x.npy", values)
    paths, options = (tmp_path / "x.npy", tmp_path / "out.zarr"), within("1MiB", one)
    with pytest.raises(KeyboardInterrupt):
        flows.cov(*paths, progress=interrupt(3), **options)
    assert not paths[1].exists()
    with pytest.raises(InputError, match="unfinished"):
        flows.open(tmp_path / "out.zarr.partial")
    return values, paths, options


def check(result, values, ddof=1):
    np.testing.assert_allclose(result.to_numpy(), np.cov(values.T, ddof=ddof), atol=1e-13)
    assert sorted(path.name for path in result.path.parent.iterdir()) == ["out.zarr", "x.npy"]
    return result.report.units_resumed


def test_other_workers_and_another_budget_keep_the_tiles(interrupted, three):
    values, paths, _ = interrupted
    kept = next(paths[1].parent.glob("*.partial/*/result/values/c/0/0"))
    written = kept.stat().st_mtime_ns
    check(flows.cov(*paths, **within("3MiB", three)), values)
    assert (paths[1] / "values" / "c" / "0" / "0").stat().st_mtime_ns == written


def test_a_changed_option_starts_again(interrupted):
    values, paths, options = interrupted
    assert check(flows.cov(*paths, ddof=0, **options), values, ddof=0) == 0


def test_a_changed_input_starts_again(interrupted):
    values, paths, options = interrupted
    np.save(paths[0], 2 * values)
    assert check(flows.cov(*paths, **options), 2 * values) == 0


def test_a_recorded_tile_that_was_lost_is_made_again(interrupted):
    values, paths, options = interrupted
    next(paths[1].parent.glob("*.partial/*/result/values/c/0/1")).unlink()
    assert check(flows.cov(*paths, **options), values) >= 2


def test_a_mistaken_budget_does_not_cost_the_finished_work(interrupted):
    values, paths, options = interrupted
    with pytest.raises(BudgetError):
        flows.cov(*paths, **within("1KiB", options))
    assert check(flows.cov(*paths, **options), values) >= 3


def test_a_tall_matrix_resumes_by_rows(three, tmp_path):
    values = np.random.default_rng(0).standard_normal((30_000, 4))
    np.save(tmp_path / "x.npy", values)
    paths = tmp_path / "x.npy", tmp_path / "out.zarr"
    with pytest.raises(KeyboardInterrupt):
        flows.cov(*paths, progress=interrupt(2), **three)
    assert check(flows.cov(*paths, workers=1, **three), values) >= 2


def test_an_input_that_changes_during_the_run_is_never_committed(one, tmp_path):
    np.save(tmp_path / "x.npy", np.eye(4))

    def meddle(event):
        if event.stage == "cov merge":
            np.save(tmp_path / "x.npy", np.eye(5))

    with pytest.raises(InputError, match="changed while"):
        flows.cov(tmp_path / "x.npy", tmp_path / "out.zarr", progress=meddle, **one)
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM"])
def test_a_killed_command_resumes(how, device, tmp_path, capsys):
    shape = (600, 1400) if device == "gpu" else (200, 1000)
    values = np.random.default_rng(0).standard_normal(shape)
    np.save(tmp_path / "x.npy", values)
    arguments = ["cov", tmp_path / "x.npy", "-o", tmp_path / "out.zarr", "--device", device]
    arguments += ["--memory", "2MiB", "--gpu-memory", "2MiB", "--json"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and len(list(tmp_path.glob("*/*/state/record/unit*"))) < 2:
            time.sleep(0.005)
        process.send_signal(getattr(signal, how))
        said = process.stderr.read()
    assert not (tmp_path / "out.zarr").exists()
    assert ("To resume" in said) == (how == "SIGTERM")
    assert "Traceback" not in said

    assert main(list(map(str, arguments))) == 0
    report = json.loads(capsys.readouterr().out)
    assert 2 <= report["units_resumed"] < report["units"]
    np.testing.assert_allclose(flows.open(tmp_path / "out.zarr")[:], np.cov(values.T), atol=1e-13)
