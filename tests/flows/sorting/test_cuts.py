from functools import partial
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore.chunked._zarr import ChunkedArray
from outcore.clusters._budget import Budget, attempt
from outcore.flows.sorting._cuts import merge_batches
from outcore.flows.sorting._plan import SortPlan, plan_sort
from outcore.flows.sorting._records import Records


@settings(max_examples=300)
@given(
    st.integers(1, 400),
    st.integers(1, 8),
    st.integers(1, 9),
    st.integers(1, 90),
    st.integers(1, 500),
)
def test_each_batch_holds_exactly_its_ranks(rows, step, steps, batch_rows, distinct):
    plan = SortPlan(rows, step, step * steps, batch_rows, step, ())
    keys = np.random.default_rng(rows).integers(0, distinct, rows)
    runs = np.concatenate([np.sort(run) for run in np.split(keys, range(0, rows, plan.run_rows))])
    merged = []
    for batch in merge_batches(plan, np.argsort(runs[step - 1 :: step], kind="stable")):
        loaded = np.concatenate([np.arange(*span) for span in batch.ranges])
        assert len(loaded) == batch.rows <= batch_rows + (2 * plan.runs + 2) * step
        merged += list(
            loaded[np.argsort(runs[loaded], kind="stable")][batch.skip :][: len(batch.output)]
        )
    assert merged == list(np.argsort(runs, kind="stable"))


def test_offsets_past_32_bits():
    run = 2147483647
    plan = SortPlan(2 * run + 5, run, run, run, run, ())
    batches = merge_batches(plan, np.array([0, 1], "uint32"))
    assert [batch.output.start for batch in batches] == [0, 2147483647, 4294967294]
    assert batches[-1].ranges[-1].tolist() == [4294967294, 4294967299]


@given(st.integers(10, 36), st.integers(28, 36), st.none() | st.integers(28, 36), st.integers(1, 9))
def test_plans_hold_their_largest_batch_within_the_budget(rows, host, gpu, workers):
    rows = (1 << min(rows, host + 4, (gpu or 99) + 4)) + 12345
    keys = ChunkedArray.new(Path(), (rows,), (1 << 21,), np.dtype("uint64"))
    budget = Budget(1 << host, gpu and 1 << gpu, workers, threads=16)
    plan = attempt(partial(plan_sort, Records((keys,)), 8), budget)
    assert all(budget.holds(stage.buffers) for stage in plan.stages)
    (capacity,) = plan.stages[-1].buffers.arrays[0].shape
    loaded = plan.batch_rows + (2 * plan.runs + 2) * plan.fence_step
    assert max(plan.run_rows, loaded) <= capacity <= 1 << 31


@given(st.integers(1, 100), st.integers(32, 4096), st.booleans())
def test_a_table_twenty_times_the_budget_has_a_plan(columns, mebibytes, gpu):
    size = mebibytes << 20
    keys = ChunkedArray.new(Path(), (20 * size // (8 * columns),), (1 << 21,), np.dtype("float64"))
    planner = partial(plan_sort, Records((keys,) * columns), 8 * columns)
    assert attempt(planner, Budget(size, size if gpu else None, threads=16))
