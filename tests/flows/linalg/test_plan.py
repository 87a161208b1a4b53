from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcore.chunked.arrays._append import chunks_for
from outcore.chunked.arrays._zarr import ChunkedArray
from outcore.clusters.memory._budget import Budget, attempt
from outcore.flows.linalg.covariance._plan import plan_cov
from outcore.flows.linalg.covariance._shape import Shape

GIB, FLOAT32 = 1 << 30, np.dtype("float32")


def plan(rows, columns, budget):
    chunks = chunks_for((columns,), FLOAT32)
    source = ChunkedArray.new(Path(), (rows, columns), chunks, FLOAT32)
    return attempt(partial(plan_cov, Shape(source, (rows,), False, FLOAT32, FLOAT32), None), budget)


@given(
    st.integers(2, 10**6),
    st.integers(1, 4000),
    st.integers(22, 32),
    st.none() | st.integers(22, 32),
    st.integers(1, 5),
)
def test_units_cover_the_triangle_once_within_the_budget(rows, columns, host, gpu, workers):
    budget = Budget(1 << host, gpu and 1 << gpu, workers, threads=8)
    made = plan(rows, columns, budget)
    assert all(budget.holds(stage.buffers) for stage in made.stages)
    covered = Counter()
    for unit in made.units():
        for _, span in (each for part in unit.parts for each in made.parts[part].segments):
            covered.update(dict.fromkeys(unit.tiles, len(span)))
    assert covered == {(i, j): rows for i in range(made.strips) for j in range(i + 1)}


@pytest.mark.parametrize(
    ("rows", "columns", "gpu", "passes"),
    [(65_536, 32_768, 60, 1), (32_768, 100_000, 16, 2), (10**9, 256, 1, 1)],
)
def test_the_input_is_read_few_times(rows, columns, gpu, passes):
    assert plan(rows, columns, Budget(16 * GIB, gpu * GIB, threads=16)).passes == passes


@pytest.mark.parametrize(
    ("rows", "columns", "gpu", "passes", "depth"),
    [(131_072, 32_768, 8, 1, 34), (50_000, 100_000, 1, 11, 3), (5000, 100_000, 2, 7, 3)],
)
def test_waiting_integers_take_only_spare_room(rows, columns, gpu, passes, depth):
    int8, float64 = np.dtype("int8"), np.dtype("float64")
    source = ChunkedArray.new(Path(), (rows, columns), chunks_for((columns,), int8), int8)
    shape = Shape(source, (rows,), False, float64, float64, method="integers")
    made = plan_cov(shape, None, Budget(8 * GIB, gpu * GIB, threads=16))
    assert made.passes == passes and made.stages[0].buffers.inbound.depth >= depth


def test_a_tall_matrix_is_split_by_rows_and_a_wide_one_by_tiles():
    budget = Budget(16 * GIB, 16 * GIB, workers=8, threads=16)
    tall, wide = plan(16_000_000, 256, budget), plan(10_000, 100_000, budget)
    assert (len(tall.parts), tall.passes) == (8, 1)
    assert len(wide.parts) == 1
    assert wide.stages[0].units == 6  # the next step up, 10, would leave two for a second round
