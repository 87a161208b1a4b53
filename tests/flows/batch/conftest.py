import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

EDGES = np.unique(np.random.default_rng(0).integers(0, 60, (300, 2)), axis=0)


@pytest.fixture
def home(tmp_path):
    """A flow's folder, with an awkward name, and an edge list in it."""
    (folder := tmp_path / "night [1] {ly}" / "edges").mkdir(parents=True)
    table = pa.table({"source": EDGES[:, 0], "target": EDGES[:, 1]})
    pyarrow.parquet.write_table(table, folder / "0.parquet")
    return folder.parent


@pytest.fixture
def flow(home):
    def written(text):
        (home / "nightly.toml").write_text(text)
        return home / "nightly.toml"

    return written
