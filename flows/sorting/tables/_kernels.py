"""The kernel that orders rows by their encoded keys, which `_cpu.py` and `_gpu.py` implement."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from ....clusters.device import Array
from ....clusters.memory import ALIGNMENT, Device
from . import _cpu
from ._gather import Bytes
from ._keys import encode_keys


class KeyKernels(Protocol):
    def order_keys(self, keys: Bytes, work: Array) -> np.ndarray:
        """The stable uint32 permutation that sorts one or more keys. Both are on the host.

        A GPU needs `work_bytes` of `work`, and the CPU none.
        """
        ...


def key_kernels(device: Device) -> KeyKernels:
    if device == "cpu":
        return _cpu
    from . import _gpu  # imports CuPy

    return _gpu


def work_bytes(rows: int, key_bytes: int) -> int:
    """The keys and their offsets, and two each of a word and a position for a row."""
    return key_bytes + 32 * rows + 8 * ALIGNMENT


def order_rows(arrays: Sequence[pa.Array], descending: Sequence[bool]) -> np.ndarray:
    """The stable uint32 permutation that sorts by these keys, found on the calling thread.

    NaN and then null go last. It takes the keys' own size again, and about 40 bytes a row.
    """
    if not len(arrays[0]):
        return np.empty(0, np.uint32)
    return _cpu.order_keys(Bytes.of(encode_keys(arrays, descending)), None)
