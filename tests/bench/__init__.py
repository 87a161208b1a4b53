"""Benchmarks: `python -m tests.bench NAME [--device gpu] [--quick]`. See docs/benchmarks.md."""
