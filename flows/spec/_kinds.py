"""The kinds of option. Each knows its flag, its check in Python, and its value in a batch file.

An option is declared in its parameter's annotation, as in `top: Annotated[int, Whole(...)] = 5`.
"""

import argparse
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field, replace
from inspect import Parameter
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, NoReturn, Self, get_args, get_origin
from uuid import UUID


@dataclass(frozen=True)
class Option:
    """Any value in Python, and text elsewhere. One with no `help` has no flag."""

    help: str = ""
    metavar: str | None = None
    _: KW_ONLY
    accepts: Callable[[Any], bool] | None = None  # a rule beyond its kind's
    wanted: str = ""  # that rule in words, to follow "Give"
    decides: bool = True  # whether work that was done with another value must be done again
    checked: bool = True  # False where the layer that parses the value refuses a bad one
    repeats: bool = False  # whether its flag may be given again, to make a list
    from_defaults: bool = True  # whether a batch flow's [defaults] may give it
    label: str = ""  # in messages, if not its flag
    # The rest comes from the parameter.
    name: str = ""
    type: Any = Any
    default: Any = None
    required: bool = False

    is_input: ClassVar[bool] = False  # whether it names data, whose content is what counts

    def of_parameter(self, name: str, type: Any, default: Any) -> Self:
        required = default is Parameter.empty
        default = None if required else default
        named = replace(self, name=name, type=type, default=default, required=required)
        return replace(named, label=self.label or f"--{named.key}")

    @property
    def key(self) -> str:
        """Its name in a batch file and, after `--`, on the command line."""
        return self.name.replace("_", "-")

    def check(self, value: Any) -> Any:
        """The value as the flow takes it, or an `InputError`."""
        may_be_none = self.type is Any or type(None) in get_args(self.type)
        if not self.checked or (value is None and may_be_none):
            return value
        return self._check(value)

    def _check(self, value: Any) -> Any:
        if self.accepts and not self.accepts(value):
            _refuse(f"{self.name}={value!r} will not do. Give {self.wanted}.")
        return value

    def canonical(self, value: Any) -> Any:
        """One form for values that mean the same, so that their jobs resume each other."""
        return value

    def flag(self) -> dict[str, Any]:
        """The keywords of `argparse`'s `add_argument`."""
        help = self.help if self.default is None else f"{self.help} (default: {self.default})"
        action = "append" if self.repeats else "store"
        return {"help": help, "metavar": self.metavar, "required": self.required, "action": action}

    def from_file(self, value: Any) -> Any:
        """A batch file's value as the flow takes it. Ledgers keep its digest, so it must stay."""
        return self._expect(type(value) is str and value != "", "text", value)

    def _expect(self, fits: bool, wanted: str, value: Any) -> Any:
        if not fits:
            _refuse(f"`{self.key}` must be {wanted}, and is {value!r}.")
        return value


@dataclass(frozen=True)
class Switch(Option):
    """True or False. None stands for its default, and text such as "false" is refused."""

    negatable: bool = False  # whether `--no-NAME` is a flag too

    def check(self, value: Any) -> Any:
        import numpy as np

        if value is None:
            return self.default
        if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
            _refuse(f"{self.name}={value!r} will not do. Give True or False.")
        return bool(value)

    def flag(self) -> dict[str, Any]:
        action = argparse.BooleanOptionalAction if self.negatable else "store_true"
        return {"help": self.help, "action": action}

    def from_file(self, value: Any) -> Any:
        return self._expect(type(value) is bool, "true or false", value)


class Switches(Switch):
    """A switch or, in Python, a sequence of them."""

    def check(self, value: Any) -> Any:
        import numpy as np

        for each in np.array(value, object).flat:
            super().check(each)
        return value


class SwitchOrFunction(Switch):
    def check(self, value: Any) -> Any:
        return value if callable(value) else super().check(value)


class Choice(Option):
    """One of the values of its `Literal` type."""

    @property
    def choices(self) -> tuple[str, ...]:
        members = self.type, *get_args(self.type)
        return next(get_args(each) for each in members if get_origin(each) is Literal)

    def _check(self, value: Any) -> Any:
        return choice(value, self.label, *self.choices)

    def flag(self) -> dict[str, Any]:
        return super().flag() | {"choices": self.choices}

    def from_file(self, value: Any) -> Any:
        return self._expect(value in self.choices, f"one of {', '.join(self.choices)}", value)


class ChoiceOrNumber(Choice):
    """One of the values of its `Literal` type, or a number that it `accepts`."""

    def _check(self, value: Any) -> Any:
        if isinstance(value, str) and value in self.choices:
            return value
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = None
        if number is None or isinstance(value, bool) or (self.accepts and not self.accepts(number)):
            choices = ", ".join(self.choices)
            _refuse(f"{self.label} {value} will not do. Give {choices} or {self.wanted}.")
        return number

    def flag(self) -> dict[str, Any]:
        return Option.flag(self)

    def from_file(self, value: Any) -> Any:
        return self._check(value)


class FloatType(Choice):
    """In Python, anything that NumPy takes for float32 or float64. The flow gets its name."""

    @property
    def choices(self) -> tuple[str, ...]:
        return "float32", "float64"

    def _check(self, value: Any) -> Any:
        import numpy as np

        try:
            if (name := np.dtype(value).name) in self.choices:
                return name
        except TypeError:
            pass
        _refuse(f"{self.label} {value} will not do. Choose float32 or float64.")


@dataclass(frozen=True)
class Whole(Option):
    """A whole number from `least` up, or one `among` a few, which `wanted` describes."""

    metavar: str | None = "N"
    least: int = 0
    among: Collection[int] = ()

    def _check(self, value: Any) -> Any:
        if not self.among:
            return whole_number(value, self.label, self.least)
        if value not in self.among or isinstance(value, bool):
            _refuse(f"{self.label} {value!r} will not do. Give {self.wanted}.")
        return int(value)

    def flag(self) -> dict[str, Any]:
        return super().flag() | {"type": int}

    def from_file(self, value: Any) -> Any:
        fits = type(value) is int and value >= self.least
        return self._expect(fits, f"a whole number from {self.least} up", value)


@dataclass(frozen=True)
class Number(Option):
    wanted: str = field(default="a number", kw_only=True)

    def _check(self, value: Any) -> Any:
        if not isinstance(value, Real) or (self.accepts and not self.accepts(value)):
            _refuse(f"{self.label} {value} will not do. Give {self.wanted}.")
        return float(value)

    def flag(self) -> dict[str, Any]:
        return super().flag() | {"type": float}

    def from_file(self, value: Any) -> Any:
        return float(self._expect(type(value) in (int, float), "a number", value))


class Name(Option):
    """Of one column or vertex."""

    def canonical(self, value: Any) -> Any:
        return value.hex() if isinstance(value, bytes) else _as_typed(value)

    def from_file(self, value: Any) -> Any:
        return self._expect(type(value) in (str, int), "text or a whole number", value)


@dataclass(frozen=True)
class NameOrFile(Name):
    """A column's name, or other data. Only the flow can tell, so it calls `Job.depends_on`."""

    decides: bool = field(default=False, kw_only=True)


class Size(Name):
    """Bytes, or text such as `8GiB`."""

    def from_file(self, value: Any) -> Any:
        from ...clusters.memory import parse_size

        parse_size(super().from_file(value), self.key)
        return value


class Names(Option):
    """Of columns or vertices: one, or a list."""

    def canonical(self, value: Any) -> Any:
        names = _as_typed(value)
        return [names] if self.repeats and isinstance(names, str) else names

    def from_file(self, value: Any) -> Any:
        if self.repeats and type(value) is not list:
            value = [value]
        return self._expect(_is_names(value), "text, a whole number or a list of them", value)


class ColumnTypes(Names):
    """`COL=TYPE` for each, or a table of them."""

    def from_file(self, value: Any) -> Any:
        if type(value) is not dict:
            return super().from_file(value)
        fits = all(type(each) is str for each in value.values())
        return self._expect(fits, 'like {zip = "string"}', value)


class Conditions(Option):
    """On a table's rows: one, or a list. Opening the input parses them."""

    def from_file(self, value: Any) -> Any:
        conditions = value if type(value) is list else [value]
        self._expect(all(type(each) is str for each in conditions), "text or a list of it", value)
        return conditions


class Cells(Option):
    """Values that a table may hold: one, or a list."""

    def from_file(self, value: Any) -> Any:
        cells = value if type(value) is list else [value]
        fits = all(type(each) in (str, int, float) for each in cells)
        return self._expect(fits, "text, a number or a list of them", value)


@dataclass(frozen=True)
class Data(Option):
    """A second input: a path or, in Python, an object. A batch step runs again if it changes."""

    metavar: str | None = "FILE"
    once: bool = False  # whether its flag is refused a second time, so that no file is passed over

    is_input: ClassVar[bool] = True

    def flag(self) -> dict[str, Any]:
        return super().flag() | ({"action": _StoreOnce} if self.once else {})


class Function(Option):
    """The user's own. What it did in an earlier run cannot be known, so no such run is resumed."""

    is_input: ClassVar[bool] = True


def whole_number(value: Any, option: str, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        _refuse(f"{option} {value} will not do. Give a whole number from {least} up.")
    return int(value)


def choice(value: Any, option: str, *allowed: str) -> str:
    if value not in allowed:
        _refuse(f"{option} {value} is not known. Choose from {', '.join(allowed)}.")
    return value


class _StoreOnce(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest, values) != values:
            parser.error(f"{option_string} was given twice")
        setattr(namespace, self.dest, values)


def _as_typed(names: Any) -> Any:
    """As a command line gives them: `7` and `"7"` name one column or vertex."""
    if isinstance(names, list | tuple):
        return [_as_typed(each) for each in names]
    return str(names) if isinstance(names, Integral | UUID) else names


def _is_names(value: Any) -> bool:
    return all(map(_is_names, value)) if isinstance(value, list) else type(value) in (str, int)


def _refuse(message: str) -> NoReturn:
    from ...chunked import InputError

    raise InputError(message)
