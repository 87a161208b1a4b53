"""Graph algorithms, a file for each, on the engine."""
