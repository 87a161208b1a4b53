"""`subgraph`: some of a graph's vertices and the edges among them, as a store of their own.

It uses `algorithms`, `build` and `engine`.
"""

from ._flow import subgraph

__all__ = ["subgraph"]
