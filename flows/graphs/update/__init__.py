"""`update` and `compact`, which add a snapshot to a graph store.

It may use all the rest of `graphs`.
"""

from ._flow import BY_HAND, Delivery, compact, update, update_once

__all__ = ["BY_HAND", "Delivery", "compact", "update", "update_once"]
