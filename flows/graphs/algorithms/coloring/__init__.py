"""Coloring: rank the vertices, list whom each must wait for, and let each commit when it can."""
