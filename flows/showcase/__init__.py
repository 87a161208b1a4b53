"""`demo`, which runs and checks the three main flows.

It may use any flow.
"""

from ._demo import demo

__all__ = ["demo"]
