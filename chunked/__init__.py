"""Data at rest: Matrix, Table and Graph stores, and the readers and writers of other formats."""

from ._errors import BudgetError, InputError, OutcoreError, OutputError, StoreError
from ._graph import Graph
from ._matrix import Matrix
from ._table import Table

__all__ = [
    "BudgetError",
    "Graph",
    "InputError",
    "Matrix",
    "OutcoreError",
    "OutputError",
    "StoreError",
    "Table",
]
