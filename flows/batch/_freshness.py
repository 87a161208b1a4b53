"""Whether a step is out of date: what it was made from, against what it would be made from now."""

import hashlib
import json
from typing import Any

from ...chunked.formats import content_digest, identity, portable_identity
from ...chunked.stores.graph import Snapshot, choose, folder_of
from ..spec import WHERE
from ._history import is_graph
from ._ledger import Ledger
from ._steps import Step, StepPath

_NO_EFFECT = {*WHERE, "overwrite", "durable", "progress"}  # on a result


def is_due(step: Step, ledger: Ledger) -> bool:
    """For any step but an update."""
    if step.out is None:  # what `verify` looks for leaves no trace in an identity
        return not step.in_place or ledger.steps.get(step.name, {}).get("recipe") != recipe_of(step)
    made = ledger.outputs.get(step.out.name)
    if not made or made["identity"] != portable_identity(step.out.path):
        return True
    # A `touch` has a step run again, unless that would replace a graph and all its snapshots.
    by_content = step.command == "import-graph" and "contents" in made
    if not by_content and made["recipe"] != recipe_of(step):
        return True
    present = origin_of(step, ledger)
    if "contents" not in made:  # by an older release
        made |= present
    return any(made[key] != present[key] for key in ("settings", "contents"))


def origin_of(step: Step, ledger: Ledger) -> dict[str, Any]:
    """What the ledger keeps of how an output is made."""
    names = {key: place.name for key, place in step.reads.items()}
    contents = {key: _content_of(place, ledger) for key, place in step.reads.items()}
    return {"recipe": recipe_of(step), "settings": _digest(step, names), "contents": contents}


def recipe_of(step: Step) -> str:
    """All that decides the step's result. Ledgers keep it, so it must never change."""
    inputs = {}
    for key, place in step.reads.items():
        own = portable_identity(place.path)
        if is_graph(place.path):  # as an output, it is still its import's after any updates
            number = choose(place.path, step.snapshot if key == "input" else None)
            own = f"{own} {Snapshot.read(folder_of(place.path, number)).id}"
        inputs[key] = place.name, own
    return _digest(step, inputs)


def _digest(step: Step, inputs: dict[str, Any]) -> str:
    options = {key: value for key, value in step.options.items() if key not in _NO_EFFECT}
    described = json.dumps([step.command, options, inputs], sort_keys=True, default=str)
    return hashlib.sha256(described.encode()).hexdigest()


def _content_of(place: StepPath, ledger: Ledger) -> str | None:
    """It is read only if its status has changed since it last was."""
    present, known = identity(place.path), ledger.contents.get(place.name, {})
    if known.get("identity", "") != present:
        known = {"identity": present, "digest": content_digest(place.path)}
        ledger.contents[place.name] = known
    return known["digest"]
