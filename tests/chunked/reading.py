"""Files to read, and an imitation of cuDF for machines that cannot run it."""

from types import SimpleNamespace
from unittest.mock import Mock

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
        return pd.Series(self.values, dtype=object) == getattr(other, "values", other)

    def to_arrow(self):
        return pa.array([None if cell == "" else cell for cell in self.values])


class Frame:
    def __init__(self, table):
        self.table = table

    def __len__(self):
        return len(self.table)

    def __getitem__(self, name):
        return Cells(self.table[name].to_pylist())


def read_csv(file, **options):
    frame = pd.read_csv(file, **options, encoding_errors="ignore")
    return Frame(pa.Table.from_pandas(frame))


def read_parquet(options):
    (path,), ([groups],) = options.source, options.set_row_groups.call_args.args
    table = pq.ParquetFile(path).read_row_groups(groups, *options.set_column_names.call_args.args)
    return SimpleNamespace(
        tbl=SimpleNamespace(table=table, num_rows=table.__len__),
        column_names=lambda include_children: table.column_names,
    )


def options_builder(source):
    builder = Mock()
    builder.use_pandas_metadata().ignore_missing_columns().build().source = source
    return builder


def slices(decoded, span):
    return [SimpleNamespace(to_arrow=decoded.table[slice(*span)].rename_columns)]


PARQUET = SimpleNamespace(
    read_parquet=read_parquet, ParquetReaderOptions=SimpleNamespace(builder=options_builder)
)
CUDF = SimpleNamespace(  # and pylibcudf
    read_csv=read_csv,
    io=SimpleNamespace(parquet=PARQUET, SourceInfo=list),
    copying=SimpleNamespace(slice=slices),
)
