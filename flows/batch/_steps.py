"""A flow's steps on one date: their paths, and the order that those paths put them in."""

import datetime
import graphlib
import os
import re
import string
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import combinations
from pathlib import Path
from typing import Any

from ...chunked import InputError
from ...chunked.formats import could_match
from ...chunked.fs import PARTS, as_path, format_of, is_remote, is_within
from ..spec import NameOrFile, Option, commands
from ._file import PERMITS, PYTHON, Entry, FlowFile, flags_of, naming

CODE = "code"  # among what a Python step reads: its module, if that lies beside the flow's file
_DATA_SUFFIXES = ".npy", ".zarr", ".parquet", ".csv", ".tsv", ".txt", ".gz", ".bz2", ".zst"
_DATA_SUFFIXES += ".jsonl", ".ndjson", ".arrow", ".feather"


@dataclass(frozen=True)
class StepPath:
    """A path of a step."""

    path: Path
    home: Path | None  # the flow's folder, where the path is relative to it or inside it
    dated: bool

    def name_of(self, path: Path) -> str:
        """For this path or one that it stands for: a name that survives a move of the flow."""
        return Path(os.path.relpath(path, self.home)).as_posix() if self.home else str(path)

    @property
    def name(self) -> str:
        return self.name_of(self.path)


@dataclass(frozen=True)
class Step:
    name: str
    command: str
    options: Mapping[str, Any]  # all but `reads` and `out`
    reads: Mapping[str, StepPath]  # by keyword, with `input` first
    out: StepPath | None  # None where it changes its input, or only checks it
    slash: bool  # whether `out` is a folder of parts
    warm: bool  # whether it starts from its own last output
    permits: frozenset[str]  # those of its command's `PERMITS` that are true
    needs: tuple[str, ...] = ()
    period: tuple[str, ...] = ()  # the paths with {date} that it reads, also through other steps
    undated: tuple[str, ...] = ()  # the keywords of what it reads that no date decides
    dated: bool = False  # whether its output, or one that is made from it, is one date's
    latest: bool = False  # whether it only shows the latest of another step's dated outputs
    snapshot: int | None = None  # of its input, in a backfill

    @property
    def in_place(self) -> bool:
        return self.command != PYTHON and commands()[self.command].in_place

    def could_name(self, key: str, name: str) -> bool:
        """Whether its path for `key` could stand for this file, on some date."""
        place = self.reads.get(key)
        return bool(place and fnmatch(name, re.sub(r"\d+", "*", place.name) + "*"))


def steps_of(file: FlowFile, date: datetime.date) -> list[Step]:
    """Each after those that it needs, and otherwise as in the file."""
    with naming(file.path):
        outputs = {entry.options.get("out") for entry in file.entries}
        steps = [_step(entry, file.path.parent, date, outputs) for entry in file.entries]
        for first, second in combinations(steps, 2):
            if first.out and second.out and _overlap(first.out.path, second.out.path):
                raise InputError(
                    f"steps {first.name} and {second.name} have one output, {first.out.path}. "
                    "Give each its own."
                )
        needs = {step.name: _needs(step, steps) for step in steps}
        try:
            graphlib.TopologicalSorter(needs).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            if len(cycle) == 2:
                raise InputError(f"step {cycle[0]} reads its own output: a cycle.") from None
            raise InputError(
                f"the steps {' -> '.join(cycle)} are a cycle: each needs the one before."
            ) from None
    ordered: dict[str, Step] = {}
    while len(ordered) < len(steps):
        ready = (s for s in steps if s.name not in ordered and ordered.keys() >= set(needs[s.name]))
        step = next(ready)
        ordered[step.name] = replace(step, needs=needs[step.name])
    return _with_dates(list(ordered.values()))


def place_of(written: str, folder: Path, date: datetime.date) -> StepPath:
    text = os.path.expanduser(_dated(written, date))
    path = as_path(text if "://" in text else os.path.join(folder, text))
    near = not is_remote(path) and (not os.path.isabs(text) or is_within(path, folder))
    return StepPath(path, folder if near else None, "{date" in written)


def _with_dates(steps: list[Step]) -> list[Step]:
    """Follow the date through the outputs that lack it in their paths."""
    known: dict[str, Step] = {}
    varying: list[Step] = []  # those whose one output is made anew for each date
    for step in steps:
        needed = [known[name] for name in step.needs]
        period = {place.name for place in step.reads.values() if place.dated}
        period.update(name for other in needed if other.out for name in other.period)
        undated = tuple(
            key
            for key, place in step.reads.items()
            if not place.dated
            and not any(s.out and _reaches(place.path, s.out.path, s.slash) for s in varying)
        )
        known[step.name] = replace(step, period=tuple(sorted(period)), undated=undated)
        follows = len(undated) < len(step.reads) or any(other.in_place for other in needed)
        if follows and step.out and not step.out.dated:
            varying.append(step)
    changing: set[str] = set()  # the steps that change a graph, or lead to one that does
    for step in reversed(steps):
        feeds = any(other.dated and step.name in other.needs for other in known.values())
        dated = step.out is not None and (step.out.dated or feeds)
        if step.in_place or any(step.name in known[name].needs for name in changing):
            changing.add(step.name)
        shows = any(out and out.dated for out in (known[name].out for name in step.needs))
        latest = shows and not dated and step.name not in changing
        known[step.name] = replace(known[step.name], dated=dated, latest=latest)
    return list(known.values())


def _step(entry: Entry, folder: Path, date: datetime.date, outputs: Collection[Any]) -> Step:
    def located(written: str) -> StepPath:
        return place_of(written, folder, date)

    with naming(f"step {entry.name}"):
        options, flags = dict(entry.options), flags_of(entry.command)
        out = options.pop("out", None)
        if entry.command == PYTHON:
            return _python_step(entry.name, options, located(out), located)
        if warm := entry.command == "pagerank" and options.get("start") == out:
            del options["start"]
        if options.get("scratch"):
            options["scratch"] = str(located(options["scratch"]).path)
        names = [key for key, flag in flags.items() if _names_a_file(flag, options.get(key))]
        if len(seeds := options.get("personalize", ())) == 1 and _is_file(
            seeds[0], folder, outputs
        ):
            names, options["personalize"] = [*names, "personalize"], seeds[0]
        reads = {key: located(options.pop(key)) for key in ("input", *names) if key in options}
        slash = out is not None and format_of(_dated(out, date)) == PARTS
        permits = frozenset(k for k in PERMITS.get(entry.command, ()) if options.pop(k, False))
        written = out and located(out)
        return Step(entry.name, entry.command, options, reads, written, slash, warm, permits)


def _python_step(
    name: str, options: dict[str, Any], out: StepPath, located: Callable[[str], StepPath]
) -> Step:
    if is_remote(out.path):
        raise InputError("a Python step's `out` must be local. Export it in a later step.")
    inputs = enumerate(options.pop("input"))
    reads = {f"input {number}" if number else "input": located(path) for number, path in inputs}
    module = options["call"].partition(":")[0].replace(".", "/")
    if (code := located(f"{module}.py")).path.is_file():
        reads[CODE] = code
    return Step(name, PYTHON, options, reads, out, False, False, frozenset())


def _names_a_file(option: Option, value: object) -> bool:
    if isinstance(option, NameOrFile):
        return str(value).lower().endswith(_DATA_SUFFIXES)
    return option.is_input


def _is_file(seed: object, folder: Path, outputs: Collection[Any]) -> bool:
    """Otherwise it is an id, which may well look like a file's name."""
    if not isinstance(seed, str) or not seed.lower().endswith(_DATA_SUFFIXES):
        return False
    return seed in outputs or "{date" in seed or os.path.exists(os.path.join(folder, seed))


def _dated(text: str, date: datetime.date) -> str:
    try:
        if all(field in (None, "date") for _, field, _, _ in string.Formatter().parse(text)):
            return text.format(date=date)
    except (ValueError, KeyError, IndexError, AttributeError):
        pass
    raise InputError(f"{text!r} may have {{date}} or {{date:%Y/%m}} in it. Double other braces.")


def _needs(step: Step, steps: list[Step]) -> tuple[str, ...]:
    """Steps that change one graph keep the file's order, and its readers wait for them all."""

    def feeds(other: Step) -> bool:
        written = other.reads["input"] if other.in_place else other.out
        if written is None:
            return False
        if step.in_place and other.in_place and _overlap(written.path, step.reads["input"].path):
            return steps.index(other) < steps.index(step)
        return any(_reaches(each.path, written.path, other.slash) for each in step.reads.values())

    return tuple(other.name for other in steps if feeds(other))


def _reaches(read: Path, written: Path, parts: bool) -> bool:
    if is_remote(read) != is_remote(written):
        return False
    made = [written, written / "part-0.parquet"] if parts else [written]
    return _overlap(read, written) or any(could_match(read.resolve(), m.resolve()) for m in made)


def _overlap(first: Path, second: Path) -> bool:
    first, second = first.resolve(), second.resolve()
    return is_within(first, second) or is_within(second, first)
