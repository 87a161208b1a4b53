"""Batch flows: the steps that a TOML file names, run once or on its schedule."""
