"""The `outcore` command.

It uses `spec`, and imports a flow only to run it, so that `--help` is quick.
"""

from ._main import main

__all__ = ["main"]
