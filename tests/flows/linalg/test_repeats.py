"""A running covariance counts each row once."""

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError
from outcore.flows.cli import main
from outcore.flows.io._row_digests import hash_numbers

ROWS = np.random.default_rng(0).normal(size=(160, 3))


def test_the_daily_command_run_twice(one, tmp_path, capsys):
    running, today = tmp_path / "cov.zarr", tmp_path / "today.npy"
    flows.cov(ROWS[:90], running, **one)
    np.save(today, ROWS[90:100])
    words = f"cov {today} --start {running} -o {running} --overwrite --cluster {one['cluster']}"
    assert [main(words.split()), main(words.split())] == [0, 1]
    assert "--allow-repeats" in capsys.readouterr().err
    for again in ROWS[:90], ROWS[90:130], ROWS[::-1], ROWS[20:70]:
        with pytest.raises(InputError, match="counted already"):
            flows.cov(again, start=running, **one)
    np.testing.assert_allclose(flows.open(running), np.cov(ROWS[:100].T))
    assert main([*words.split(), "--allow-repeats"]) == 0
    np.testing.assert_allclose(flows.open(running), np.cov(np.r_[ROWS[:100], ROWS[90:100]].T))


@pytest.mark.parametrize(("values", "rows"), [(3, 200), (35, 80_000)])
def test_rows_that_recur_by_chance_are_new(values, rows, one):
    answers = np.random.default_rng(0).integers(0, values, (2 * rows, 3))
    result = flows.cov(answers[rows:], start=flows.cov(answers[:rows], **one), **one)
    np.testing.assert_allclose(result, np.cov(answers.T))
    with pytest.raises(InputError, match="counted already"):
        flows.cov(answers[rows // 4 : rows], start=result, **one)


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_a_rows_hash_does_not_depend_on_its_blocks(dtype):
    values = (100 * ROWS).astype(dtype)
    whole = hash_numbers(values, 0)
    assert (hash_numbers(values[:, :1], 0) + hash_numbers(values[:, 1:], 1) == whole).all()
    assert len(set(whole.tolist())) == len(ROWS)
