"""Taking one step: whether it is due, and the call of its flow."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ... import flows
from ...chunked import InputError, OutputError
from ...chunked._identity import portable_identity
from ...chunked._open import bytes_at
from ...chunked._output import OWN
from ...chunked._snapshots import Snapshot, choose, folder_of
from ...chunked._store import is_zarr
from .._commands import WHERE
from .._report import Report
from ..graphs.updating._flow import COMPACT_AT, update_once
from ._changes import pending_changes
from ._ledger import Ledger
from ._steps import Place, Step

_NO_EFFECT = {*WHERE, "overwrite", "durable", "progress"}  # on a result


def is_due(step: Step, ledger: Ledger) -> bool:
    if step.command == "update":
        return bool(pending_changes(step, ledger))
    if step.out is None:  # what `verify` looks for leaves no trace in an identity
        return not step.in_place or ledger.steps.get(step.name, {}).get("recipe") != _recipe(step)
    made = ledger.outputs.get(step.out.name) or {}
    return (made.get("recipe"), made.get("identity")) != (
        _recipe(step),
        portable_identity(step.out.path),
    )


def take(step: Step, ledger: Ledger, connect: Callable[[], None]) -> Iterator[Report]:
    """Yields the report of each call that it makes."""
    graph, options = str(step.reads["input"].path), dict(step.options)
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


def _write(step: Step, place: Place, ledger: Ledger, connect: Callable[[], None]) -> Report:
    out, name, recipe, before = place.path, place.name, _recipe(step), dict(ledger.outputs)
    if not step.options.get("overwrite") and not _may_replace(place, ledger):
        raise OutputError(
            f"{out} exists, and this flow did not write it. Move it, or give the step "
            "overwrite = true."
        )
    if (newest := _newest(out)) and newest.batches:
        logging.getLogger("outcore").warning(
            "outcore: %s is imported again, and so loses the batches that updates applied (%s). "
            "Those that the flow names are applied again.",
            name,
            len(newest.batches),
        )
    ledger.outputs[name] = None  # first, since a kill may come just after the commit
    ledger.save()
    try:
        connect()
        last = ledger.path_of(ledger.steps.get(step.name, {}).get("out", name))
        report = _call(step, f"{out}{'/' * step.slash}", last)
    except Exception:
        ledger.outputs = before
        ledger.save()
        raise
    ledger.outputs[name] = {
        "recipe": recipe,
        "identity": portable_identity(out),
        "bytes": _file_bytes(out),
    }
    ledger.steps[step.name] = {"out": name}
    return report


def _may_replace(place: Place, ledger: Ledger) -> bool:
    """A copy of a file has another time, so its size must do. A store has an id."""
    if (present := portable_identity(place.path)) is None:
        return True
    if (made := ledger.outputs.get(place.name, {})) is None:
        return True
    size = _file_bytes(place.path)
    return made.get("identity") == present or (size is not None and made.get("bytes") == size)


def _file_bytes(path: Path) -> int | None:
    return None if is_zarr(path) else bytes_at(path)


def _call(step: Step, out: str, last: Path) -> Report:
    reads = {key: str(place.path) for key, place in step.reads.items()}
    own = {**step.options, "overwrite": OWN, "durable": True}
    call = partial(_flow(step), reads.pop("input"), out, **reads, **own)
    if step.warm and last.exists():
        with suppress(InputError):  # it may not suit the step now; any other fault comes again
            return call(start=str(last)).report
    return call().report


def _flow(step: Step) -> Any:
    return getattr(flows, step.command.replace("-", "_"))


def _recipe(step: Step) -> str:
    """All that decides the step's result. Ledgers keep it, so it must never change."""
    options = {key: value for key, value in step.options.items() if key not in _NO_EFFECT}
    inputs = {key: (place.name, _identity(place.path)) for key, place in step.reads.items()}
    described = json.dumps([step.command, options, inputs], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()


def _identity(path: Path) -> str | None:
    """Of an input. As an output, a graph is still its import's after any updates."""
    own, newest = portable_identity(path), _newest(path)
    return f"{own} {newest.id}" if newest else own


def _newest(path: Path) -> Snapshot | None:
    if not (path / "snapshots").is_dir() or not is_zarr(path):
        return None
    return Snapshot.read(folder_of(path, choose(path, None)))
