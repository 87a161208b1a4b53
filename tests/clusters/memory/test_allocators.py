"""A small budget changes the process's allocators for as long as any worker in it has one."""

import subprocess
import sys
from pathlib import Path

import pytest

OVERLAPPING = """
import pyarrow as pa
from outcore.clusters.memory import frugal_allocators

def settings():
    huge_pages = "THP_enabled:\\t1" in open("/proc/self/status").read()
    return pa.default_memory_pool().backend_name, huge_pages

before, first, second = settings(), frugal_allocators(), frugal_allocators()
first.__enter__(), second.__enter__()
first.__exit__(None, None, None)
assert settings() == ("system", False), settings()
second.__exit__(None, None, None)
assert settings() == before, settings()
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")
def test_workers_that_overlap_leave_the_process_as_it_was():
    subprocess.run([sys.executable, "-c", OVERLAPPING], check=True)
