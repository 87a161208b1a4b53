"""A flow's file is checked whole, and its steps are ordered by their paths."""

import os

import pytest

from outcore import flows
from outcore.chunked import InputError


def step(name, run="sort", **keys):
    lines = (f"{key.replace('_', '-')} = {value}" for key, value in keys.items())
    return "\n".join([f"[steps.{name}]", f'run = "{run}"', *lines, ""])


GOOD = step("first", input='"edges"', out='"a.zarr"')
PATHS = {"input": '"a.zarr"', "out": '"b.zarr"'}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (step("b", **PATHS, decending="true"), "step b: `decending` .* Did you mean `descending`"),
        (step("b", **PATHS) + 'gpu_memory = "1GB"', "Did you mean `gpu-memory`"),
        (step("b", **PATHS, damping=0.5), "`damping` is not a key of sort"),
        (step("b", "pagernak", **PATHS), "Did you mean `pagerank`"),
        (step("b", "run", **PATHS), "not a command that a step can run"),
        (step("b", **PATHS, unique='"yes"'), "`unique` must be true or false"),
        (step("b", "pagerank", **PATHS, iterations=1.5), "must be a whole number"),
        (step("b", "color", **PATHS, method='"best"'), "one of greedy, luby"),
        (step("b", **PATHS, memory='"lots"'), "memory lots is not a size"),
        (step("b", **PATHS, cluster='"tcp://a:1"'), r"put `cluster` in \[defaults\]"),
        (step("b", "bfs", **PATHS), "bfs needs the key `source`"),
        (step("b", input='"a.zarr"'), "needs the key `out`"),
        (step("b", "update", input='"a.zarr"'), "update needs `insert`"),
        (step("b", input='"a.zarr"', out='"b.xlsx"'), "does not name a format"),
        (step("b", input='"{day}.csv"', out='"b.zarr"'), "may have {date}"),
        (step("b", input='"edges"', out='"x/../a.zarr"'), "first and b have one output"),
        (step("b", input='"edges"', out='"a.zarr/b.csv"'), "one output"),
        (step("b", input='"*.csv"', out='"b.csv"'), "step b reads its own output"),
        (step("b", input='"a.zarr"', out='"edges/more.parquet"'), "first -> b -> first"),
        ('[defaults]\nmemroy = "1GB"', r"\[defaults\]: `memroy` .* `memory`"),
        ('schedule = "0 2 * * *"', "Move it above the first table"),
        ("[step.b]", "Did you mean `steps`"),
        ("[steps.b]\ninput = 'a'", "no key `run`"),
        ("[steps.first]", "not TOML.*twice"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_mistake_is_named_before_anything_runs(text, said, flow, home):
    with pytest.raises(InputError, match=said) as raised:
        flows.run(flow(GOOD + text))
    assert "nightly.toml" in str(raised.value)
    assert sorted(os.listdir(home)) == ["edges", "nightly.toml"]


@pytest.mark.parametrize(
    "line",
    ['schedule = "nightly"', 'schedule = "0 24 * * *"', 'timezone = "Berlin"', "retries = -1"],
)
def test_the_schedule_is_checked_too(line, flow):
    with pytest.raises(InputError, match=line.split()[0]):
        flows.run(flow(f"{line}\n{GOOD}"), dry_run=True)


def test_a_file_as_windows_saves_it(home):
    (home / "a.toml").write_bytes(GOOD.replace("\n", "\r\n").encode("utf-8-sig"))
    assert flows.run(home / "a.toml", dry_run=True).steps == {"first": "due"}


def test_paths_order_the_steps(flow):
    text = step("all", input='"ranks/*/*.parquet"', out='"all.zarr"')
    text += step("rank", "pagerank", input='"g.zarr"', out='"ranks/{date:%Y.%m}/"')
    text += step("change", "update", input='"g.zarr"', insert='"pairs"')
    text += step("tidy", "compact", input='"./g.zarr/"')
    text += step("graph", "import-graph", input='"edges"', out='"g.zarr"')
    text += step("pairs", "cov", input='"x.npy"', out='"pairs/"', top=3)
    order = list(flows.run(flow(text), dry_run=True).steps)
    assert order == ["graph", "pairs", "change", "tidy", "rank", "all"]
