"""Budgets, the buffers that a stage spends them on, and plans.

It uses no other folder of `clusters`.
"""

from ._allocators import allocators_for, return_freed_memory
from ._budget import (
    ALIGNMENT,
    NCCL_HOST_BYTES,
    Budget,
    Buffer,
    Buffers,
    CacheSpec,
    Device,
    Ring,
    aligned,
    attempt,
    fit,
    parse_size,
    power_of_two_below,
)
from ._limits import ResourcePool, core_pools, machine_name, memory_pools
from ._plan import Plan, Stage, shares, unit_count

__all__ = [
    "ALIGNMENT",
    "NCCL_HOST_BYTES",
    "Budget",
    "Buffer",
    "Buffers",
    "CacheSpec",
    "Device",
    "Plan",
    "ResourcePool",
    "Ring",
    "Stage",
    "aligned",
    "allocators_for",
    "attempt",
    "core_pools",
    "fit",
    "machine_name",
    "memory_pools",
    "parse_size",
    "power_of_two_below",
    "return_freed_memory",
    "shares",
    "unit_count",
]
