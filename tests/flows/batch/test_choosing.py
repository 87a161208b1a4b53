"""`--only`, `--force`, the log, and steps of the user's own."""

import json
import re
from urllib.request import urlopen

import numpy as np
import pytest

from outcore import clusters, flows
from outcore.chunked import InputError
from outcore.clusters.monitor import dashboard_of
from outcore.flows.batch._ledger import Ledger
from outcore.flows.cli import main

FLOW = """
[steps]
sorted = {run = "sort", input = "keys.npy", out = "sorted.npy"}
final = {run = "export", input = "sum.csv", out = "sum.parquet"}

[steps.own]
run = "python"
call = "mine:add"
input = ["sorted.npy", "keys.npy"]
out = "sum.csv"
arguments = {scale = 2}
"""
MODULE = """
import numpy as np

def add(first, second, out, scale):
    np.savetxt(out, scale * (np.load(first) + np.load(second)), "%d", header="sum", comments="")
"""


@pytest.fixture
def path(flow, home):
    np.save(home / "keys.npy", [3, 1, 2])
    (home / "mine.py").write_text(MODULE)
    return flow(FLOW)


def sums(home):
    return flows.open(home / "sum.parquet").to_numpy().tolist()


def test_a_function_is_ordered_and_skipped_like_any_step(path, home, one):
    assert flows.run(path, **one).steps == {"sorted": "ran", "own": "ran", "final": "ran"}
    assert sums(home) == [8, 6, 10]
    assert set(flows.run(path, **one).steps.values()) == {"skipped"}
    (home / "mine.py").write_text(MODULE.replace("+", "*"))
    assert flows.run(path, **one).steps == {"sorted": "skipped", "own": "ran", "final": "ran"}
    assert sums(home) == [6, 4, 12]


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (MODULE + "    1 / 0", "ZeroDivisionError"),
        (MODULE + "    raise SystemExit(3)", "exited with 3"),
        (MODULE + "    out.unlink()", "did not write"),
        (MODULE.replace("add", "plus"), "has no function add"),
        (None, "no module mine"),
    ],
)
def test_a_function_that_fails_leaves_its_last_output(module, cause, path, home, one):
    flows.run(path, **one)
    before = (home / "sum.csv").read_text()
    (home / "mine.py").unlink()
    if module:
        (home / "mine.py").write_text(module.replace("scale *", "7 *"))
    report = flows.run(path, **one)
    assert cause in report.errors["own"] and report.steps["final"] == "blocked"
    assert (home / "sum.csv").read_text() == before and not [*home.glob("*.partial")]


def test_a_function_is_on_the_dashboard_and_out_of_the_json(path, home, one, capsys):
    (home / "mine.py").write_text(MODULE + "    print('done')")
    assert main(["run", str(path), "--cluster", one["cluster"], "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["ok"] and "done\n" in printed.err
    with (
        clusters.connect(one["cluster"]) as client,
        urlopen(f"{dashboard_of(client)}.json") as page,
    ):
        job = next(each for each in json.load(page)["jobs"] if each["title"] == "step own")
    assert (job["state"], job["stage"]) == ("finished", "mine:add")


def test_only_and_force(path, home, one):
    assert flows.run(path, only="sorted", **one).steps == {"sorted": "ran"}
    assert flows.run(path, only=["final", "own"], **one).steps == {"own": "ran", "final": "ran"}
    forced = {"sorted": "skipped", "own": "due", "final": "due"}
    assert flows.run(path, force="own", dry_run=True, **one).steps == forced
    assert [*flows.run(path, force="own", **one).steps.values()] == ["skipped", "ran", "ran"]
    with pytest.raises(InputError, match=r"no step 'owl'.*own"):
        flows.run(path, only="owl")


def test_the_log_and_the_exit_status_of_a_held_lock(path, one, capsys):
    words = ["run", str(path), "--cluster", one["cluster"], "--workers", "9", "--only", "sorted"]
    assert main(words) == 0
    lines = capsys.readouterr().err.splitlines()
    said = [re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}[+-]\d{4} (.*)", line)[1] for line in lines]
    assert said[0] == "sorted: started" and said[-1].startswith("sorted: ran in")
    assert said[1].startswith("outcore: sorted: --workers 9 is more than")
    with Ledger(path).locked():
        assert main(words) == 75
