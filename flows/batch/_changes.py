"""The batches that an `update` step has yet to apply.

Each file is a batch, known by its name and a digest of its content. The graph's own snapshot lists
those that it has taken in, so the list cannot disagree with the edges.
"""

import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ...chunked import Graph, InputError
from ...chunked._files import files_under, open_buffered
from ...chunked._identity import identity
from ...chunked._parts import is_glob, matches, natural, parts_of, top_of
from ...chunked._store import is_zarr
from ._ledger import Ledger
from ._steps import Place, Step


class Change(NamedTuple):
    """One snapshot's worth."""

    files: dict[str, Path]  # by keyword
    batches: dict[str, str]


def pending_changes(step: Step, ledger: Ledger) -> list[Change]:
    """In order of what the wildcards stand for and, where that is equal, with deletions first."""
    if not (store := step.reads["input"].path).exists():
        raise InputError(f"{store} does not exist. Make it with import-graph.")
    applied = Graph.open(store)._chain[-1][1].batches
    turns = defaultdict[str, list[Change]](list)
    for role in filter(step.reads.__contains__, ("delete", "vertices", "insert")):
        for file, turn in _batches_at(place := step.reads[role]).items():
            name = place.name_of(file)
            if applied.get(f"{role} {name}") != (digest := _digest(file, name, ledger)):
                if not (changes := turns[turn]) or role in changes[-1].files:
                    changes.append(Change({}, {}))
                changes[-1].files[role], changes[-1].batches[f"{role} {name}"] = file, digest
    return [each for turn in sorted(turns, key=lambda t: natural(Path(t))) for each in turns[turn]]


def _batches_at(place: Place) -> dict[Path, str]:
    """Each file, with its turn. A folder's files share one, and so do all of a date's."""
    if not is_glob(pattern := place.path) and not pattern.exists():
        raise InputError(f"{pattern} does not exist. Check the path.")
    found = {}
    for match in sorted(matches(pattern), key=natural) if is_glob(pattern) else [pattern]:
        turn = "" if place.dated or match == pattern else _wild_part(pattern, match)
        found |= dict.fromkeys([match] if is_zarr(match) else parts_of(match), turn)
    links = {file for file in found if os.path.islink(str(file))}  # such as latest.csv
    real = {file.resolve() for file in found.keys() - links}
    return {f: turn for f, turn in found.items() if f not in links or f.resolve() not in real}


def _wild_part(pattern: Path, match: Path) -> str:
    """`7`, for `add/day-7.csv` as `add/day-*.csv`."""
    top = top_of(pattern)
    wanted, name = (each.relative_to(top).as_posix() for each in (pattern, match))
    before, *_, after = re.split(r"[*?[\]]", wanted)
    return name.removeprefix(before).removesuffix(after)


def _digest(path: Path, name: str, ledger: Ledger) -> str:
    """Of the content, since a copy or a `touch` is no new batch. An unchanged file is not read."""
    present = identity(path)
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
