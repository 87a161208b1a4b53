"""`FlowSpec`: all that is declared of a flow, read from its function's signature."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from ._kinds import Option
from ._options import WHERE, GraphOptions, Options, VertexOptions

F = TypeVar("F", bound=Callable[..., Any])
Reads = Literal["data", "store", "graph store", "flow file", "nothing"]

_CALL = "call"  # the keyword under which a `Call` travels with the options, to the flow's `Job`
_OF_OUTPUT = "overwrite", "durable", "compression", "part_size", "partition_by"


def _type_of(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _option(name: str, annotation: Any, default: Any = None) -> Option:
    declared = get_args(annotation)[1] if get_origin(annotation) is Annotated else Option()
    return declared.of_parameter(name, _type_of(annotation), default)


def _options_of(shared: type) -> dict[str, Option]:
    hints = get_type_hints(shared, include_extras=True)
    return {name: _option(name, hint) for name, hint in hints.items()}


_SHARED = {shared: _options_of(shared) for shared in (Options, GraphOptions, VertexOptions)}
COMMON = _SHARED[Options]
OF_EDGES = {name: each for name, each in _SHARED[GraphOptions].items() if name not in COMMON}


@dataclass(frozen=True)
class FlowSpec:
    """The Python checks, the flags, the batch keys and the resume fingerprint come from this."""

    name: str  # the command's
    summary: str  # for `--help`. A flow with none is for Python only
    reads: Reads  # a flow that reads a "graph store" changes it in place
    signature: inspect.Signature
    is_job: bool  # whether a call is one `Job`

    @property
    def function_name(self) -> str:
        return self.name.replace("-", "_")

    @property
    def result(self) -> Any:
        """The class of what it returns, or a union of them."""
        return self.signature.return_annotation

    @property
    def has_output(self) -> bool:
        return "out" in self.signature.parameters

    @property
    def needs_output(self) -> bool:
        return self.has_output and self.signature.parameters["out"].default is not None

    @property
    def in_place(self) -> bool:
        return self.reads == "graph store"

    @property
    def writes(self) -> bool:
        return self.has_output or self.in_place

    @functools.cached_property
    def own(self) -> dict[str, Option]:
        """The options that its signature names."""
        return {
            name: _option(name, parameter.annotation, parameter.default)
            for name, parameter in self.signature.parameters.items()
            if name not in ("data", "path", "out", "options")
        }

    @property
    def of_edges(self) -> dict[str, Option]:
        """The options of import, if it takes an edge list, and any of a result by vertex."""
        (shared,) = get_args(self.signature.parameters["options"].annotation)
        return {name: each for name, each in _SHARED[shared].items() if name not in COMMON}

    @property
    def common(self) -> dict[str, Option]:
        """Those of the common options that mean something to it."""
        if self.reads != "data" and not self.of_edges:
            return {name: each for name, each in COMMON.items() if name in WHERE}
        unused = set[str]() if self.has_output else set[str](_OF_OUTPUT)
        if self.in_place:
            unused.add("snapshot")
        if not self.writes:
            unused.add("reader")
        return {name: each for name, each in COMMON.items() if name not in unused}

    @property
    def flags(self) -> dict[str, Option]:
        """The options of its command, which are also the keys of its batch step."""
        options = self.common | self.of_edges | self.own
        return {name: each for name, each in options.items() if each.help}

    def checked(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        """A call's arguments by name, with the defaults. A `Call` is among them, for the `Job`."""
        known = COMMON | self.of_edges | self.own
        try:
            bound = self.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.function_name}() {error}") from None
        bound.apply_defaults()
        values = dict(bound.arguments)
        shared = values.pop("options")
        if unknown := shared.keys() - known.keys():
            raise TypeError(f"{self.function_name}() has no option {min(unknown)!r}")
        for name, option in self.own.items():
            values[name] = option.check(values[name])
        for name, value in shared.items():
            known[name].check(value)
        values |= shared  # as they were given: a batch flow's `overwrite` is more than True
        return values | {_CALL: Call(self, values)} if self.is_job else values


@dataclass(frozen=True)
class Call:
    """A flow, and the checked arguments that it was called with."""

    spec: FlowSpec
    arguments: Mapping[str, Any]
    planning: bool = False  # whether the job is to stop where work would start

    @staticmethod
    def among(options: Options) -> "Call | None":
        """The one that `flow` has put among a function's `**options`."""
        return cast(Call | None, options.get(_CALL))

    def to_plan(self) -> dict[str, Any]:
        """The keywords with which the flow's function only plans this call."""
        return {**self.arguments, _CALL: replace(self, planning=True)}

    def deciding(self) -> list[tuple[Option, Any]]:
        """The options that decide the result, with their values. `Job` adds how text is read."""
        options = self.spec.own | self.spec.of_edges
        return [(each, self.arguments.get(name)) for name, each in options.items() if each.decides]


def flow(summary: str = "", *, reads: Reads = "data", is_job: bool = True) -> Callable[[F], F]:
    """Declare a flow. With a `summary` it is also a command, and a batch step if it `is_job`.

    The function takes `data`, perhaps `out`, its own options, and `**options: Unpack[Options]`, or
    `GraphOptions`, or `VertexOptions` if it has a row for each vertex. It is called with checked
    values, and hands `options` to its `Job`.
    """

    def declare(function: F) -> F:
        signature = inspect.signature(function)
        spec = FlowSpec(function.__name__.replace("_", "-"), summary, reads, signature, is_job)

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return function(**spec.checked(*arguments, **keywords))

        declared: Any = function if reads == "flow file" else call  # its steps are checked
        plain = [
            p.replace(annotation=_type_of(p.annotation)) for p in signature.parameters.values()
        ]
        declared.spec, declared.__signature__ = spec, signature.replace(parameters=plain)
        return declared

    return declare


def spec_of(function: Any) -> FlowSpec:
    return function.spec
