"""The batches that an `update` step has yet to apply.

Each file is a batch, known by its name and a digest of its content. The graph's own snapshot lists
those that it has taken in, so the list cannot disagree with the edges.
"""

import hashlib
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ...chunked import Graph, InputError
from ...chunked._files import files_under, open_buffered
from ...chunked._open import identity
from ...chunked._parts import is_glob, matches, natural, parts_of, top_of
from ...chunked._store import is_zarr
from ._ledger import Ledger
from ._steps import Step


class Change(NamedTuple):
    """One snapshot's worth."""

    files: dict[str, Path]  # by keyword
    batches: dict[str, str]


def pending_changes(step: Step, ledger: Ledger) -> list[Change]:
    """In order of what the wildcards stand for. Files for which that is equal go together."""
    if not (store := step.reads["input"]).exists():
        raise InputError(f"{store} does not exist. Make it with import-graph.")
    applied = Graph.open(store)._chain[-1][1].batches
    changes = defaultdict[str, Change](lambda: Change({}, {}))
    for role, pattern in step.reads.items():
        for file in _batches_at(pattern) if role != "input" else ():
            name = f"{role} {ledger.name_of(file)}"
            if applied.get(name) != (digest := _digest(file, ledger)):
                change = changes[_wild_part(pattern, file)]
                change.files[role], change.batches[name] = file, digest
    return [changes[key] for key in sorted(changes, key=lambda key: natural(Path(key)))]


def _batches_at(pattern: Path) -> list[Path]:
    if not is_glob(pattern) and not pattern.exists():
        raise InputError(f"{pattern} does not exist. Check the path.")
    found = matches(pattern) if is_glob(pattern) else [pattern]
    return [file for each in found for file in ([each] if is_zarr(each) else parts_of(each))]


def _wild_part(pattern: Path, file: Path) -> str:
    """`7` for `add/day-7.csv` as `add/day-*.csv`; and `day-7.csv` for it as part of `add`."""
    top = top_of(pattern)
    wanted, name = (each.relative_to(top).as_posix() for each in (pattern, file))
    if not is_glob(pattern):
        return name if file != top else ""
    before, *_, after = re.split(r"[*?[\]]", wanted)
    return name.removeprefix(before).removesuffix(after)


def _digest(path: Path, ledger: Ledger) -> str:
    """Of the content, since a copy or a `touch` is no new batch. An unchanged file is not read."""
    name, present = ledger.name_of(path), identity(path)
    known = ledger.digests.get(name, {})
    if known.get("identity", "") != present:
        whole = hashlib.sha256()
        files = sorted(files_under(path), key=str) if path.is_dir() else [path]
        for file in (each for each in files if each.name != "zarr.json"):  # which has a random id
            with open_buffered(file) as opened:
                while block := opened.read(1 << 20):
                    whole.update(block)
        known = ledger.digests[name] = {"identity": present, "digest": whole.hexdigest()[:32]}
    return known["digest"]
