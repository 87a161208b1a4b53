"""Paths, local or on S3, and outputs that appear whole or not at all.

It uses no other folder.
"""

from ._files import (
    advise,
    as_path,
    copy_file,
    copy_files,
    draft_of,
    each_file_under,
    files_under,
    is_remote,
    is_within,
    is_zarr,
    map_file,
    names_in,
    naming,
    open_buffered,
    open_native,
    open_raw,
    remove,
    replacing,
    settle,
    stamp,
    statuses_under,
    sync,
    sync_all,
    walk,
    write_json,
)
from ._output import OWN, PARTS, WORK, Output, format_of
from ._permissions import Permissions, join
from ._s3 import S3Path
from ._s3_output import S3Output

__all__ = [
    "OWN",
    "PARTS",
    "WORK",
    "Output",
    "Permissions",
    "S3Output",
    "S3Path",
    "advise",
    "as_path",
    "copy_file",
    "copy_files",
    "draft_of",
    "each_file_under",
    "files_under",
    "format_of",
    "is_remote",
    "is_within",
    "is_zarr",
    "join",
    "map_file",
    "names_in",
    "naming",
    "open_buffered",
    "open_native",
    "open_raw",
    "remove",
    "replacing",
    "settle",
    "stamp",
    "statuses_under",
    "sync",
    "sync_all",
    "walk",
    "write_json",
]
