"""Shortest paths, by work on the edges of a frontier alone."""
