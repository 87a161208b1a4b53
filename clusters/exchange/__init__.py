"""Trading values between workers, by Dask or by NCCL.

`nccl` is a door too, since importing it loads CuPy. It may use `device`, `memory` and `monitor`.
"""

from ._meeting import HANDLER, Lost, Mailbox, Meeting, NcclFailed, Peers

__all__ = ["HANDLER", "Lost", "Mailbox", "Meeting", "NcclFailed", "Peers"]
