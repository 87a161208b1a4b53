"""What a progress function raises comes back as itself, and the job can be resumed."""

import errno
import traceback

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import BudgetError, InputError
from tests.support import within

KEYS = np.random.default_rng(0).integers(0, 1000, 400_000)


@pytest.mark.parametrize(
    "kind", [FileNotFoundError, TimeoutError, InputError, BudgetError, StopIteration, ValueError]
)
def test_the_exception_comes_back_and_the_work_is_kept(kind, one, tmp_path):
    np.save(tmp_path / "keys.npy", KEYS)
    paths, options = (tmp_path / "keys.npy", tmp_path / "out.zarr"), within("2MiB", one)
    error, cause = kind("mine"), KeyError("why")

    def progress(event):
        if event.stage == "sort cuts":
            raise error from cause

    with pytest.raises(kind) as raised:
        flows.sort(*paths, progress=progress, **options)
    assert raised.value is error and (error.__cause__, error.__context__) == (cause, None)
    assert traceback.extract_tb(error.__traceback__)[-1].name == "progress"
    assert "To resume" in error.__notes__[0] and not paths[1].exists()
    result = flows.sort(*paths, **options)
    assert result.report.units_resumed
    np.testing.assert_array_equal(result.to_numpy(), np.sort(KEYS))


def test_it_stops_workers_that_would_run_for_ever(anywhere):
    def progress(event):
        if "iteration" in event.note:
            raise BrokenPipeError(errno.EPIPE, "mine")

    edges = KEYS.reshape(-1, 2)
    with pytest.raises(BrokenPipeError, match="mine"):
        flows.pagerank(edges, iterations=10**9, progress=progress, **anywhere)
    assert flows.pagerank(edges, iterations=1, **anywhere).rows == 1000  # they are free again
