"""A table with every kind of column."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

KEYS = ["group", "time", "day", "value", "flag", "url", "word", "kind"]


def events(rows, seed=0):
    random = np.random.default_rng(seed)

    def some_null(values, kind=None):
        return pa.array(values, kind, mask=random.random(rows) < 0.1)

    pages = random.zipf(1.3, rows) % 5000
    words = np.array(["", "a", "a\0", "ab", "Z", "é", "😀", "\uffff", "x" * 300], object)
    values = random.choice([0.0, -0.0, np.nan, 1e-42, np.inf, *random.random(50)], rows)
    return pa.table(
        {
            "group": some_null(random.integers(-3, 3, rows, "int16")),
            "time": pa.array(random.integers(-5000, 5000, rows), pa.timestamp("us", "UTC")),
            "day": pa.array(random.integers(-9, 9, rows, "int32"), pa.date32()),
            "value": some_null(values.astype("float32")),
            "flag": some_null(random.random(rows) < 0.5),
            "url": pa.array([f"https://example.org/a/long/path/{n}" for n in pages], pa.string()),
            "word": some_null(
                random.choice(words, rows, p=[0.124] * 8 + [0.008]), pa.large_string()
            ),
            "kind": pa.array(random.choice(["b", "a", "c"], rows), pa.string()).dictionary_encode(),
            "price": some_null([Decimal(int(n)) / 100 for n in pages], pa.decimal128(9, 2)),
            "row": np.arange(rows),
        }
    )


def plain(table):
    """Dictionaries decoded and floats as bits, so that equal means the same."""
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(place, field.name, table[place].cast(pa.string()))
        elif field.type == pa.float32():
            table = table.set_column(place, field.name, table[place].combine_chunks().view("int32"))
    return table


def arrow_sort(table, keys):
    """Arrow's stable sort. `keys` maps each column to whether it descends."""
    sortable = table.set_column(7, "kind", table["kind"].cast(pa.string()))
    order = [(name, "descending" if down else "ascending") for name, down in keys.items()]
    return table.take(sortable.sort_by(order)["row"])
