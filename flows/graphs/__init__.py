"""Graphs: import into packed partitions, the engine that streams them, and PageRank."""
