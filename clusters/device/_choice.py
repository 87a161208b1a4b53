"""The back end for a device. CuPy is imported only for a GPU."""

from ..memory import Device
from ._backend import Backend, CpuBackend


def backend_for(device: Device) -> Backend:
    if device == "cpu":
        return CpuBackend()
    from .cuda import CudaBackend

    return CudaBackend()
