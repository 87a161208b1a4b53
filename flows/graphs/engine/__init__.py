"""The engine, which streams packed partitions past vectors with a value for each vertex.

It uses `core`, and nothing else of `graphs`.
"""

from ._driver import admit_engine, run_engine
from ._engine import Engine
from ._kernels import engine_kernels
from ._plan import EnginePlan, fits_device
from ._unpacked import REMOVED
from ._vectors import load_all, load_into
from ._workload import GimvStep, Vector, Workload

__all__ = [
    "REMOVED",
    "Engine",
    "EnginePlan",
    "GimvStep",
    "Vector",
    "Workload",
    "admit_engine",
    "engine_kernels",
    "fits_device",
    "load_all",
    "load_into",
    "run_engine",
]
