"""What several test files need."""

import subprocess
import sys

import numpy as np
import zarr

COMMAND = [sys.executable, "-m", "outcore.flows.cli"]


def within(size, options):
    """The options, with both budgets set to `size`."""
    gpu = {"gpu_memory": size} if options["device"] == "gpu" else {}
    return {**options, "memory": size, **gpu}


def sized(options, cpu, gpu):
    """An input's size for the options' device. A GPU needs more to fill its tiles and batches."""
    return gpu if options["device"] == "gpu" else cpu


def plain_zarr(path, values, chunks, **keywords):
    values = np.asarray(values)
    array = zarr.create_array(
        path, shape=values.shape, dtype=values.dtype, chunks=chunks, **keywords
    )
    array[...] = values
    return path


def outcore(*arguments, **keywords):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)


def array_module(device):
    return __import__("cupy") if device == "gpu" else np


def to_host(array):
    return array.get() if hasattr(array, "get") else np.array(array)


def by_vertex(result, column=1):
    table = result.to_arrow()
    return dict(zip(table["vertex"].to_pylist(), table[column].to_pylist(), strict=True))
