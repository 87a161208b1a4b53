"""Which outcore this is. Installs from git share a number, so the code's digest goes with it."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def this_version() -> str:
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for layer in ("chunked", "clusters", "flows"):
        for file in sorted((root / layer).rglob("*.*")):
            if file.suffix in (".py", ".cu", ".cuh") and file.parent.name != "recipes":
                digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('outcore')}+{digest.hexdigest()[:8]}"
