"""Starting a cluster that admits only its owner, or joining one.

It may use every other folder of `clusters`.
"""

from ._connect import (
    client_for,
    client_kept,
    connect,
    device_for,
    is_here,
    list_ended,
    list_running,
)

__all__ = [
    "client_for",
    "client_kept",
    "connect",
    "device_for",
    "is_here",
    "list_ended",
    "list_running",
]
