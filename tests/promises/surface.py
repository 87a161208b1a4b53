"""The public API and the command's flags, a fact to a line. Run this module to pin new ones."""

import dataclasses
import inspect
from pathlib import Path

from outcore import chunked, clusters, flows
from outcore.flows.cli._parser import build_parser

PINNED = Path(__file__).with_name("surface.txt")
_SPECIAL = {"__getitem__", "__len__", "__array__", "__fspath__", "_repr_html_"}


def surface():
    facts = set(_of_commands())
    for package in chunked, clusters, flows:
        for name in package.__all__:
            thing, title = getattr(package, name), f"{package.__name__.split('.')[1]}.{name}"
            facts.update((_of_class if inspect.isclass(thing) else _of_function)(title, thing))
    return facts


def _of_function(title, function):
    """What must be given is one fact, so that a new required argument breaks it."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    yield f"{title}({', '.join(p.name for p in named if p.default is p.empty)})"
    for place, each in enumerate(parameters):
        if each not in named:
            yield f"{title} takes {'**' if each.kind is each.VAR_KEYWORD else '*'}{each.name}"
        elif each.default is not each.empty:
            default = "a function" if callable(each.default) else repr(each.default)
            where = "" if each.kind is each.KEYWORD_ONLY else f" in place {place}"
            yield f"{title} takes {each.name}={default}{where}"


def _of_class(title, kind):
    public = {*chunked.__all__, *flows.__all__, "ValueError", "Exception"}
    bases = [base for base in kind.__mro__[1:] if base.__name__ in public]
    yield from (f"{title} derives from {base.__name__}" for base in bases)
    if issubclass(kind, Exception):
        return
    if issubclass(kind, tuple):
        yield f"{title} unpacks as {', '.join(kind._fields)}"
    fields = {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    names = set(kind.__annotations__) if issubclass(kind, dict) else {*dir(kind), *fields}
    for name in names - set(dir(tuple) if issubclass(kind, tuple) else ()):
        if not name.startswith("_") or name in _SPECIAL:
            member = getattr(kind, name, None)
            if inspect.isroutine(member) and callable(member) and not name.startswith("_"):
                yield from _of_function(f"{title}.{name}", member)
            else:
                yield f"{title}.{name}"


def _of_commands():
    (commands,) = build_parser()._subparsers._group_actions
    for name, parser in commands.choices.items():
        needed = [(a.option_strings or [a.metavar])[0] for a in parser._actions if a.required]
        yield " ".join(["outcore", name, "needs", *(needed or ["nothing"])])
        for action in parser._actions:
            for flag in action.option_strings:
                for value in action.choices or ["" if action.nargs == 0 else "VALUE"]:
                    yield f"outcore {name} {flag} {value}".rstrip()


if __name__ == "__main__":
    pinned = set(PINNED.read_text().splitlines())
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned | surface())))
