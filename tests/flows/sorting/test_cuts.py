import math
from functools import partial
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore.chunked.arrays._zarr import ChunkedArray
from outcore.clusters.memory._budget import Budget, attempt
from outcore.flows.sorting._cuts import cut_by_rank
from outcore.flows.sorting._plan import plan_sort
from outcore.flows.sorting._records import Records


@settings(max_examples=120)
@given(
    st.integers(1, 400),
    st.integers(1, 8),
    st.integers(1, 9),
    st.integers(1, 90),
    st.integers(1, 500),
)
def test_each_batch_holds_exactly_its_ranks(rows, step, steps, batch_rows, distinct):
    keys = np.random.default_rng(rows).integers(0, distinct, rows)
    runs = [np.sort(run) for run in np.split(keys, range(step * steps, rows, step * steps))]
    fences = np.concatenate([run[step - 1 :: step] for run in runs])
    merged, lengths = [], list(map(len, runs))
    load = loader(runs)
    for batch in cut_by_rank(lengths, step, batch_rows, np.argsort(fences, kind="stable")):
        _, in_order = load(batch)
        assert len(in_order) == batch.rows <= batch_rows + (2 * len(runs) + 2) * step
        assert batch.skip > 0 or not merged
        merged += list(in_order[batch.skip :][: len(batch.output)])
    assert merged == list(np.argsort(np.concatenate(runs), kind="stable"))


def loader(runs):
    keys, lengths = np.concatenate(runs), np.array(list(map(len, runs)))
    run = np.repeat(range(len(runs)), lengths)
    row = np.concatenate(list(map(np.arange, lengths)))

    def load(batch):
        """The batch's records, by their places in all the runs: as they are loaded, and sorted."""
        starts, stops = np.transpose(batch.ranges)
        assert ((starts >= 0) & (stops <= lengths)).all()
        places = np.flatnonzero((starts[run] <= row) & (row < stops[run]))
        return places, places[np.argsort(keys[places], kind="stable")]

    return load


def test_offsets_past_32_bits():
    run = 2147483647
    batches = cut_by_rank([run, run, 5], run, run, np.array([0, 1], "uint32"))
    outputs = [0, *(batch.output.stop for batch in batches)]
    assert outputs == [0, 2147483647, 4294967294, 4294967299]
    assert batches[-1].ranges[-1].tolist() == [0, 5]


@given(st.integers(10, 40), st.integers(25, 36), st.none() | st.integers(25, 36), st.integers(1, 9))
def test_plans_hold_their_largest_batch_within_the_budget(rows, host, gpu, workers):
    rows = (1 << min(rows, host + 8, (gpu or 99) + 8)) + 12345  # up to 2,000 times the budget
    keys = ChunkedArray.new(Path(), (rows,), (1 << 21,), np.dtype("uint64"))
    budget = Budget(1 << host, gpu and 1 << gpu, workers, threads=16)
    plan = attempt(partial(plan_sort, Records((keys,)), 8 * rows), budget)
    assert all(budget.holds(stage.buffers) for stage in plan.stages)
    loaded = [merge.batch_rows + (2 * merge.fan_in + 2) * merge.step for merge in plan.merges]
    assert max([plan.run_rows, *loaded]) <= plan.sorter.capacity <= 1 << 31
    assert math.prod(merge.fan_in for merge in plan.merges) >= plan.runs
    assert len(plan.merges) <= 1 or plan.runs > 100


@given(st.integers(1, 100), st.integers(32, 4096), st.booleans())
def test_a_table_twenty_times_the_budget_has_a_plan(columns, mebibytes, gpu):
    size = mebibytes << 20
    keys = ChunkedArray.new(Path(), (20 * size // (8 * columns),), (1 << 21,), np.dtype("float64"))
    planner = partial(plan_sort, Records((keys,) * columns), 8 * columns)
    assert attempt(planner, Budget(size, size if gpu else None, threads=16))
