"""A small budget changes the process's allocators for as long as any worker in it has one."""

import subprocess
import sys
from pathlib import Path

import pytest

OVERLAPPING = """
import pyarrow as pa
from outcore.clusters.memory import Budget, allocators_for

def settings():
    huge_pages = "THP_enabled:\\t1" in open("/proc/self/status").read()
    return pa.default_memory_pool().backend_name, huge_pages

before = settings()
with allocators_for(Budget(1 << 30)):
    assert settings() == before
first, second = allocators_for(Budget(32 << 20)), allocators_for(Budget(32 << 20))
first.__enter__(), second.__enter__()
first.__exit__(None, None, None)
assert settings() == ("system", False), settings()
second.__exit__(None, None, None)
assert settings() == before, settings()
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")
def test_workers_that_overlap_leave_the_process_as_it_was():
    subprocess.run([sys.executable, "-c", OVERLAPPING], check=True)
