"""Reading a flow's TOML file, and checking every key and value in it before anything runs."""

import datetime
import difflib
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from ...chunked import InputError, OutcoreError
from ...chunked.errors import first_line
from ...chunked.fs import as_path, is_remote
from ..spec import COMMON, WHERE, Option, PathLike, Switch, commands, whole_number
from ._history import ROLES

PYTHON = "python"  # a step that calls a function of the user's own
_STEP_COMMANDS = [*(name for name, spec in commands().items() if spec.is_job), PYTHON]
_TOP = "schedule", "timezone", "retries", "retry-delay", "defaults", "steps"
PERMITS = {  # keys that steps have, and their commands do not
    "import-graph": ["forget_updates"],
    "update": ["allow_repeats", "allow_late"],
}
_CRON = re.compile(r"@\w+|([\w*/,#?-]+\s+){4,5}[\w*/,#?-]+")


@dataclass(frozen=True)
class Entry:
    """A step as it is written. Its options are keywords, with `input` and any `out` among them."""

    name: str
    command: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class FlowFile:
    path: Path
    entries: tuple[Entry, ...]
    schedule: str | None
    timezone: str
    retries: int
    retry_delay: int

    @classmethod
    def read(cls, name: PathLike, overrides: Mapping[str, Any]) -> "FlowFile":
        """`overrides` take the place of the file's defaults, and of its steps' own values."""
        if is_remote(path := as_path(name)) or not path.is_file():
            raise InputError(f"{path} is not a local file. Give the flow's TOML file.")
        path = path.parent.resolve() / path.name  # one flow, by whatever link it is reached
        with naming(path):
            try:
                top = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
            except ValueError as error:
                raise InputError(f"it is not TOML in UTF-8: {first_line(error)}.") from None
            _refuse_unknown(top, _TOP, "the file")
            defaults, steps = (_table(top.get(key, {}), key) for key in ("defaults", "steps"))
            if not steps:
                raise InputError("it has no steps. Add a table such as [steps.rank].")
            with naming("[defaults]"):
                known = [key for each in _STEP_COMMANDS for key in _inherited(flags_of(each))]
                _refuse_unknown(defaults, known, "any command")
            entries = tuple(_entry(*step, defaults, overrides) for step in steps.items())
            retries = whole_number(top.get("retries", 2), "retries", 0)
            delay = whole_number(top.get("retry-delay", 60), "retry-delay", 0)
            return cls(path, entries, _schedule(top), _timezone(top), retries, delay)

    def date_at(self, moment: datetime.datetime) -> datetime.date:
        zone = datetime.UTC if self.timezone == "UTC" else ZoneInfo(self.timezone)
        return moment.astimezone(zone).date()


class _FunctionName(Option):
    """A function, as `module:function`."""

    def from_file(self, value: Any) -> Any:
        fits = type(value) is str and re.fullmatch(r"\w+(\.\w+)*:\w+", value)
        return self._expect(bool(fits), 'written like "module:function"', value)


class _Arguments(Option):
    """Keywords for a function."""

    def from_file(self, value: Any) -> Any:
        return self._expect(type(value) is dict, "a table, such as {days = 7}", value)


class _Paths(Option):
    """One path, or a list of them."""

    def from_file(self, value: Any) -> Any:
        return [
            Option.from_file(self, each) for each in (value if type(value) is list else [value])
        ]


def flags_of(command: str) -> dict[str, Option]:
    if command == PYTHON:
        call = _FunctionName(name="call", required=True, from_defaults=False)
        own = {"call": call, "arguments": _Arguments(name="arguments", from_defaults=False)}
        return own | {name: COMMON[name] for name in (*WHERE, "overwrite")}
    permits = {key: Switch(name=key) for key in PERMITS.get(command, ())}
    return commands()[command].flags | permits


@contextmanager
def naming(place: object) -> Iterator[None]:
    try:
        yield
    except OutcoreError as error:
        raise InputError(f"{place}: {error}") from None


def _entry(
    name: str, table: Any, defaults: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Entry:
    table = _table(table, f"steps.{name}")
    with naming(f"step {name}"):
        if (command := table.get("run")) not in _STEP_COMMANDS:
            if command is None:
                raise InputError('it has no key `run`. Add one, such as run = "pagerank".')
            hint = _closest(str(command), _STEP_COMMANDS) or f"Choose {', '.join(_STEP_COMMANDS)}."
            raise InputError(f"{command!r} is not a command that a step can run. {hint}")
        flags = flags_of(command)
        paths = (
            ["input", "out"] if command == PYTHON or commands()[command].has_output else ["input"]
        )
        own = [_key(each) for each in flags if each != "cluster"]
        if "cluster" in table:
            raise InputError("all steps run on one cluster, so put `cluster` in [defaults].")
        _refuse_unknown(table, ["run", *paths, *own], command)
        flags |= {path: Option(name=path) for path in paths}
        if command == PYTHON:
            flags["input"] = _Paths(name="input")
        inherited = _inherited(flags)
        keys = {key: value for key, value in defaults.items() if key in inherited} | table
        given = {key.replace("-", "_"): value for key, value in keys.items()}
        options = {key: flags[key].from_file(given[key]) for key in flags if key in given}
        required = [*paths, *(key for key, flag in flags.items() if flag.required)]
        if missing := [key for key in required if key not in options]:
            raise InputError(f"{command} needs the key `{_key(missing[0])}`.")
        if command == "update" and not options.keys() & set(ROLES):
            raise InputError("update needs `insert`, `delete`, `retract` or `vertices`.")
        for key, value in overrides.items():
            if key == "scratch" and value is not None:  # relative to the caller, not to the file
                value = str(as_path(value)).replace("{", "{{").replace("}", "}}")
            if value is not None:
                options[key] = COMMON[key].from_file(value) if key in WHERE else value
        return Entry(name, command, options)


def _schedule(top: Mapping[str, Any]) -> str | None:
    if "schedule" not in top:
        return None
    line = str(top["schedule"]).strip()
    fields = zip(line.split(), (59, 23, 31, 12, 7), strict=False)
    large = any(int(n) > most for part, most in fields for n in re.findall(r"(?<![/\d])\d+", part))
    if large or not _CRON.fullmatch(line):
        raise InputError(f'schedule {line!r} is not a cron line, such as "0 2 * * *".')
    return line


def _timezone(top: Mapping[str, Any]) -> str:
    try:
        return ZoneInfo(top["timezone"]).key if "timezone" in top else "UTC"
    except (KeyError, ValueError, TypeError, OSError):
        raise InputError(
            f'timezone {top["timezone"]!r} is not known. Write it like "Europe/Berlin".'
        ) from None


def _table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"`{name}` must be a table, such as [steps.rank] or [defaults].")
    return value


def _refuse_unknown(keys: Collection[str], known: Collection[str], owner: str) -> None:
    for key in keys:
        if key not in known:
            hint = _closest(key, known) or "Remove it."
            if owner != "the file" and key in _TOP:
                hint = "Move it above the first table."
            raise InputError(f"`{key}` is not a key of {owner}. {hint}")


def _closest(word: str, known: Collection[str]) -> str:
    return "".join(f"Did you mean `{each}`?" for each in difflib.get_close_matches(word, known, 1))


def _inherited(flags: Mapping[str, Option]) -> list[str]:
    """The keys that `[defaults]` may give."""
    return [_key(name) for name, flag in flags.items() if flag.from_defaults]


def _key(option: str) -> str:
    return option.replace("_", "-")
