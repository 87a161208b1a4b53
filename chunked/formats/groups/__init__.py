"""Files that hold named arrays: HDF5, NetCDF-4 and Zarr groups, and AnnData and VCF Zarr in them.

It may use the modules of `formats` that open nothing, and every folder below that.
"""

from . import genotypes
from ._anndata import arrow_column, unique_names
from ._dispatch import open_node
from ._fields import UnnamedObservationsError, observation_axis, open_npy_field, unnamed_grid
from ._nodes import Node, hdf5_file_of

__all__ = [
    "Node",
    "UnnamedObservationsError",
    "arrow_column",
    "genotypes",
    "hdf5_file_of",
    "observation_axis",
    "open_node",
    "open_npy_field",
    "unique_names",
    "unnamed_grid",
]
