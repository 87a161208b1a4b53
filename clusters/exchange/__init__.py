"""Trading values between workers, by Dask or by NCCL.

`nccl` is a door too, since importing it loads CuPy. It may use `device`, `memory` and `monitor`.
"""

from ._rendezvous import HANDLER, Mailbox, NcclFailed, Peers, Rendezvous, WorkerLost

__all__ = ["HANDLER", "Mailbox", "NcclFailed", "Peers", "Rendezvous", "WorkerLost"]
