"""Budgets, the buffers that a stage spends them on, plans, and the allocators that serve them.

It uses no other folder of `clusters`.
"""

from ._allocators import allocators_for, release_decoders_memory, return_freed_memory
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
from ._process_setting import ProcessSetting

__all__ = [
    "ALIGNMENT",
    "NCCL_HOST_BYTES",
    "Budget",
    "Buffer",
    "Buffers",
    "CacheSpec",
    "Device",
    "Plan",
    "ProcessSetting",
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
    "release_decoders_memory",
    "return_freed_memory",
    "shares",
    "unit_count",
]
