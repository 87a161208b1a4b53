"""Data at rest: Matrix, Table and Graph stores, and the readers and writers of other formats."""

from .errors import BudgetError, InputError, OutcoreError, OutputError, StoreError
from .stores import Matrix, Table
from .stores.graph import Graph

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
