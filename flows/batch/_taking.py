"""Taking one step: whether it is due, and the call of its flow."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ... import flows
from ...chunked import OutputError
from ...chunked._open import identity
from ...chunked._output import OWN
from ...chunked._snapshots import Snapshot, choose, folder_of
from ...chunked._store import is_zarr
from .._commands import WHERE
from .._report import Report
from ..graphs.updating._flow import COMPACT_AT, update_once
from ._changes import pending_changes
from ._ledger import Ledger
from ._steps import Step

_NO_EFFECT = {*WHERE, "overwrite", "durable", "progress"}  # on a result


def is_due(step: Step, ledger: Ledger) -> bool:
    if step.command == "update":
        return bool(pending_changes(step, ledger))
    if step.out is None:
        return ledger.steps.get(step.name, {}).get("recipe") != _recipe(step)
    made = {"recipe": _recipe(step), "identity": _identity(step.out, updates=False)}
    return made["identity"] is None or ledger.outputs.get(ledger.name_of(step.out)) != made


def take(step: Step, ledger: Ledger, connect: Callable[[], None]) -> Iterator[Report]:
    """Yields the report of each call that it makes."""
    graph, options = str(step.reads["input"]), dict(step.options)
    if step.command == "update":
        share = options.pop("compact_at", COMPACT_AT)
        for files, batches in pending_changes(step, ledger):
            connect()
            insert, delete, vertices = map(files.get, ("insert", "delete", "vertices"))
            own: Any = options | {"vertices": vertices}
            if report := update_once(graph, batches, insert, delete, share, own).report:
                yield report
    elif step.out is None:
        connect()
        outcome = _flow(step)(graph, **options)
        ledger.steps[step.name] = {"recipe": _recipe(step)}  # as it has left its input
        yield getattr(outcome, "report", outcome)
    else:
        yield _write(step, step.out, ledger, connect)
    ledger.save()


def _write(step: Step, out: Path, ledger: Ledger, connect: Callable[[], None]) -> Report:
    name, recipe = ledger.name_of(out), _recipe(step)
    if claimed := name not in ledger.outputs:
        if _identity(out) and not step.options.get("overwrite"):
            raise OutputError(
                f"{out} exists, and this flow did not write it. Move it, or give the step "
                "overwrite = true."
            )
        ledger.outputs[name] = None  # first, since a kill may come just after the commit
        ledger.save()
    reads = {key: str(path) for key, path in step.reads.items()}
    last = ledger.path_of(ledger.steps.get(step.name, {}).get("out", name))
    if step.warm and last.exists():
        reads["start"] = str(last)
    if (newest := _newest(out)) and newest.batches:
        logging.getLogger("outcore").warning(
            "outcore: %s is imported again, and so loses the batches that updates applied "
            "(%s). Those that the flow names are applied again.",
            name,
            len(newest.batches),
        )
    try:
        connect()
        own = {**step.options, "overwrite": OWN, "durable": True}
        result = _flow(step)(reads.pop("input"), f"{out}{'/' * step.slash}", **reads, **own)
    except Exception:
        if claimed and not out.exists():
            del ledger.outputs[name]
            ledger.save()
        raise
    ledger.outputs[name] = {"recipe": recipe, "identity": _identity(out, updates=False)}
    ledger.steps[step.name] = {"out": name}
    return result.report


def _flow(step: Step) -> Any:
    return getattr(flows, step.command.replace("-", "_"))


def _recipe(step: Step) -> str:
    """All that decides the step's result. Ledgers keep it, so it must never change."""
    options = {key: value for key, value in step.options.items() if key not in _NO_EFFECT}
    inputs = {key: _identity(path) for key, path in step.reads.items()}
    described = json.dumps([step.command, options, inputs], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()


def _identity(path: Path, updates: bool = True) -> str | None:
    """None where there is nothing. A graph is still its import's output after any `updates`."""
    own, newest = identity(path), updates and _newest(path)
    return f"{own} {newest.id}" if newest else own


def _newest(path: Path) -> Snapshot | None:
    if not (path / "snapshots").is_dir() or not is_zarr(path):
        return None
    return Snapshot.read(folder_of(path, choose(path, None)))
