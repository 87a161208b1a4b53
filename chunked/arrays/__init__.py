"""Arrays as `Source`s: Zarr and `.npy` by the direct path, views of them, and their conventions.

It may use `fs`.
"""

from ._append import COMPRESSED_CHUNK_BYTES, Appender, chunks_for
from ._bfloat16 import Bfloat16, open_zarr
from ._chunk_files import OwedCheck, check_chunk, checksum_of, joined_checksum
from ._codes import Coding, coding_of
from ._conventions import (
    NETCDF_MARK,
    RANGE_ATTRIBUTES,
    decoded,
    hdf5_attributes,
    netcdf_fill,
    restated,
)
from ._flattened import Flattened, Sliced
from ._foreign_zarr import check_array, open_plain, zarr_attributes
from ._gaps import Filled, Present, WithGaps, markers_in, numbers_among, with_markers
from ._kept_rows import KeptRows, RowMask
from ._metadata import (
    CHECKSUMS,
    attributes_of,
    change_group,
    check,
    damaged_metadata,
    intact,
    read_layout,
    read_metadata,
    write_array,
    write_group,
)
from ._npy import NpyArray, NpyField, write_npy
from ._once import Once
from ._raw import pooled, staging_bytes
from ._sources import (
    BATCH_BYTES,
    Ones,
    RowNumbers,
    Source,
    as_2d,
    ceil_div,
    read_all,
    spans,
    whole_grains,
)
from ._sparse import MOST_COLUMNS, CsrArray, SparseBand, scatter
from ._tiled import Tiled
from ._verbatim import Region, VerbatimRead
from ._views import ColumnOf, Joined, Layers, Picked, Transposed, View, transposed
from ._zarr import CHUNK_BYTES, ChunkedArray, Index, save_array, unchecked

__all__ = [
    "BATCH_BYTES",
    "CHECKSUMS",
    "CHUNK_BYTES",
    "COMPRESSED_CHUNK_BYTES",
    "MOST_COLUMNS",
    "NETCDF_MARK",
    "RANGE_ATTRIBUTES",
    "Appender",
    "Bfloat16",
    "ChunkedArray",
    "Coding",
    "ColumnOf",
    "CsrArray",
    "Filled",
    "Flattened",
    "Index",
    "Joined",
    "KeptRows",
    "Layers",
    "NpyArray",
    "NpyField",
    "Once",
    "Ones",
    "OwedCheck",
    "Picked",
    "Present",
    "Region",
    "RowMask",
    "RowNumbers",
    "Sliced",
    "Source",
    "SparseBand",
    "Tiled",
    "Transposed",
    "VerbatimRead",
    "View",
    "WithGaps",
    "as_2d",
    "attributes_of",
    "ceil_div",
    "change_group",
    "check",
    "check_array",
    "check_chunk",
    "checksum_of",
    "chunks_for",
    "coding_of",
    "damaged_metadata",
    "decoded",
    "hdf5_attributes",
    "intact",
    "joined_checksum",
    "markers_in",
    "netcdf_fill",
    "numbers_among",
    "open_plain",
    "open_zarr",
    "pooled",
    "read_all",
    "read_layout",
    "read_metadata",
    "restated",
    "save_array",
    "scatter",
    "spans",
    "staging_bytes",
    "transposed",
    "unchecked",
    "whole_grains",
    "with_markers",
    "write_array",
    "write_group",
    "write_npy",
    "zarr_attributes",
]
