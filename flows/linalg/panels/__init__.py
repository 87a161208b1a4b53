"""Any matrix on the device, a dense piece or a whole panel at a time.

Values cross the link as they are stored, and are made dense there: sparse rows are scattered, and
codes of 8 or 16 bits are looked up. It uses `chunked` and `clusters` only.
"""

from ._keeping import KeepingFeed, with_keeping
from ._plan import PiecePlan, plan_pieces, stored_bytes
from ._stream import DensePiece, Feed, fill_panel, stream_panels, stream_pieces

__all__ = [
    "DensePiece",
    "Feed",
    "KeepingFeed",
    "PiecePlan",
    "fill_panel",
    "plan_pieces",
    "stored_bytes",
    "stream_panels",
    "stream_pieces",
    "with_keeping",
]
