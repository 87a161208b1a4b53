"""Files to read, and an imitation of cuDF for machines that cannot run it."""

from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def text(folder, content, name="t.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


class Cells:
    """A column that is as lenient as cuDF's: an integer that overflows wraps around."""

    def __init__(self, values):
        self.values = list(values)
        whole = pd.Series(self.values, dtype=object).astype(str).str.fullmatch(r"[-+]?[0-9]+")
        self.str = SimpleNamespace(isinteger=lambda: whole)

    def astype(self, dtype):
        wrapped = {"int64": lambda cell: (int(cell) + 2**63) % 2**64 - 2**63, "str": str}
        return Cells(map(wrapped[dtype], self.values))

    def __eq__(self, other):
        return pd.Series(self.values, dtype=object) == pd.Series(other.values, dtype=object)

    def to_arrow(self):
        return pa.array([None if cell == "" else cell for cell in self.values])


class Frame:
    def __init__(self, table):
        self.table, self.iloc = table, self

    def __len__(self):
        return len(self.table)

    def __getitem__(self, where):
        part = self.table[where]
        return Frame(part) if isinstance(where, slice) else Cells(part.to_pylist())

    def to_arrow(self):
        return self.table


def read_csv(file, **options):
    frame = pd.read_csv(file, **options, encoding_errors="ignore")
    return Frame(pa.Table.from_pandas(frame))


def read_parquet(path, columns, row_groups, **_):
    return Frame(pq.ParquetFile(path).read_row_groups(row_groups, columns))


CUDF = SimpleNamespace(read_csv=read_csv, read_parquet=read_parquet)
