import json
import re
import subprocess
import sys

import numpy as np
import pytest

from outcore import flows
from outcore.clusters.executor._survey import count_gpus
from outcore.flows.cli import main
from tests.support import outcore


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    np.save("x.npy", random.standard_normal((600, 60)))
    np.save("keys.npy", random.integers(0, 99, 500_000))
    np.save("cube.npy", np.zeros((2, 2, 2)))
    np.save("words.npy", np.array([["a", "b"]]))
    (tmp_path / "e.txt").write_text("# from\tto\n10\t20\n")
    (tmp_path / "taken.csv").write_text("mine")

    def run(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return run


def test_help_imports_no_heavy_library():
    script = (
        "import sys; from outcore.flows.cli import main\n"
        "try: main(['pagerank', '--help'])\n"
        "finally: print({'dask', 'zarr', 'numba', 'pyarrow', 'numpy'} & {*sys.modules})"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--gpu-memory" in output
    assert output.endswith("set()\n")


def test_a_small_command_imports_no_library_that_it_does_not_use(tmp_path):
    (tmp_path / "e.txt").write_text("1 2\n2 3\n")
    script = (
        "import sys; from outcore.flows.cli import main; status = main()\n"
        "print(status, {'pandas', 'scipy.linalg', 'zarr'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", script, "bfs", "e.txt", "--source", "1", "--device", "cpu"]
    output = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    assert output.endswith("0 set()\n")


def test_without_an_output_a_short_view_is_printed(run):
    status, out, err = run("pagerank e.txt")
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()] == ["top", "vertex", "20", "10"]
    assert "vertices 2, edges 1" in err
    assert run("cov x.npy")[1].startswith("60 x 60 float64 matrix")
    assert run("sort keys.npy")[1].startswith("500,000 rows")


def test_json_is_one_object(run):
    run("import-graph e.txt -o g.zarr")
    _, out, err = run("pagerank g.zarr -o r.csv --json --memory 8MiB --device cpu")
    report = json.loads(out)
    expected = {"device": "cpu", "workers": 1, "units": 2, "units_resumed": 0, "converged": True}
    assert report.items() >= (expected | {"vertices": 2, "edges": 1}).items()
    assert 0 < report["peak_bytes"] <= report["planned_bytes"] <= 8 << 20
    assert err == ""
    described = json.loads(run("info g.zarr --json")[1])
    assert described.items() >= {"kind": "graph", "format_version": 2, "vertices": 2}.items()
    assert "rows: 600" in run("info x.npy")[1]


@pytest.mark.parametrize("command", ["pagerank", "import-graph", "cov", "sort --by 0", "export"])
def test_a_plan_for_text(command, run, tmp_path):
    (tmp_path / "e.txt").write_text("1\t2\n2\t3\n")
    before = set(tmp_path.iterdir())
    status, out, _ = run(f"{command} e.txt --plan -o out.zarr")
    assert (status, set(tmp_path.iterdir())) == (0, before)
    assert re.search(r"\n  (read input|sort) +1 +\d", out)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cov absent.zarr -o out.zarr", "absent.zarr does not exist"),
        ("cov cube.npy -o out.zarr", r"cube.npy has shape \(2, 2, 2\)"),
        ("sort words.npy -o out.zarr", "words.npy holds <U1"),
        ("pagerank x.npy -o out.zarr", "x.npy has shape"),
        ("sort keys.npy -o taken.csv", "taken.csv exists. Pass --overwrite"),
        ("sort keys.npy -o taken.csv/out.npy", "cannot be written"),
        ("sort keys.npy -o out.xlsx", "does not name a format"),
        ("sort keys.npy -o out.npy --memory much", "--memory much is not a size"),
        ("sort keys.npy -o out.npy --scratch taken.csv", "--scratch taken.csv"),
        ("pagerank e.txt --encoding klingon", "--encoding klingon"),
        ("cov x.npy -o out.zarr --memory 1KiB", "needs at least --memory"),
        ("info .", "files of several kinds"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(line, message, run, tmp_path):
    before = set(tmp_path.iterdir())
    status, out, err = run(line)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert re.search(message, err)
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "taken.csv").read_text() == "mine"


def test_overwrite_replaces_a_result_and_a_failed_run_does_not(run):
    run("cov x.npy -o out.zarr")
    assert run("cov keys.npy -o out.zarr --overwrite")[0] == 1
    assert flows.open("out.zarr").shape == (60, 60)
    assert run("cov out.zarr -o out.zarr --overwrite --durable")[0] == 0
    assert flows.open("out.zarr").facts["observations"] == 60


def test_device_gpu_never_falls_back(run):
    if count_gpus()[0]:
        pytest.skip("this machine has a card")
    status, _, err = run("sort keys.npy --device gpu")
    assert status == 1
    assert "--device gpu was asked for" in err


@pytest.mark.gpu
def test_the_demo(tmp_path):
    """`.ci/run` runs it on the CPU, from real installs."""
    demo = outcore("demo", "--json", "--device", "gpu", cwd=tmp_path)
    assert "All three answers are right" in demo.stderr
    reports = json.loads(demo.stdout)["flows"]
    assert [(r["flow"], r["device"]) for r in reports] == [
        (f, "gpu") for f in ("cov", "pagerank", "sort")
    ]
    assert list(tmp_path.iterdir()) == []
