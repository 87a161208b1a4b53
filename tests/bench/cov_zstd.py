"""The `cov` benchmark, from an array with zarr-python's default codec."""

from tests.bench import cov


def run(bench):
    cov.run(bench, compressed=True)
