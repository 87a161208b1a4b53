"""The architecture page's flow is whole, and a careless one commits no wrong format."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcore import flows
from tests.support import within

PAGE = Path(__file__).resolve().parents[3] / "docs" / "architecture.md"
(CODE,) = re.findall(r"^```python\n(.*?)^```$", PAGE.read_text("utf-8"), re.M | re.S)
VALUES = np.random.default_rng(0).normal(5, size=(1000, 4))
READERS = {
    "o.csv": pd.read_csv,
    "o.parquet": pd.read_parquet,
    "o.npy": np.load,
    "o.zarr": lambda path: flows.open(path).to_numpy(),
}


def means_from(code):
    exec(code, names := {"__name__": "the_example"})
    return names["means"]


def test_it_is_short_and_has_a_whole_plan(three):
    assert len(CODE.splitlines()) < 60
    plan = flows.plan(means_from(CODE), VALUES, "o.csv", **within("16MiB", three)).to_dict()
    assert [stage["name"] for stage in plan["stages"]] == ["save input", "sum rows", "write csv"]
    assert not plan["remarks"]


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("extent", ["given", "forgotten"])
def test_each_format_has_the_means(name, extent, three, tmp_path):
    careless = CODE.replace(", Extent(columns, 1, 8 * columns)", "")
    assert careless != CODE
    np.save(tmp_path / "x.npy", VALUES)
    means = means_from(CODE if extent == "given" else careless)
    means(tmp_path / "x.npy", tmp_path / name, **within("16MiB", three))
    assert (tmp_path / name).is_dir() == (name == "o.zarr")
    np.testing.assert_allclose(np.ravel(READERS[name](tmp_path / name)), VALUES.mean(axis=0))
