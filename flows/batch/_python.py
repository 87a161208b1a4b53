"""A step that calls a function of the user's own: `run = "python"`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ...chunked import InputError, OutputError
from ...chunked.formats import is_glob
from ...chunked.fs import OWN, WORK, Output, is_remote, is_zarr, remove
from ._steps import CODE, Step


def call_function(step: Step) -> None:
    """The function writes beside the step's output, which is replaced only if it returns."""
    assert step.out
    inputs = [place.path for key, place in step.reads.items() if key != CODE]
    for path in inputs:
        if not is_glob(path) and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    output = Output(str(step.out.path), OWN, durable=True, format=step.out.path.suffix)
    output.begin()
    try:
        remove(work := output.partial / f"{WORK}python")  # a killed run's
        work.mkdir()
        built = work / output.path.name
        with _function_of(step) as function:
            paths = (str(path) if is_remote(path) else path for path in inputs)
            function(*paths, built, **step.options.get("arguments", {}))
        if not (built.is_file() or is_zarr(built)):
            raise OutputError(
                f"{step.options['call']} did not write a file or a Zarr store at the path that it "
                "was given after its inputs."
            )
        output.commit(built)
    except SystemExit as stop:
        raise InputError(f"{step.options['call']} exited with {stop.code!r}. Return.") from None
    finally:
        output.remove_partial()


@contextmanager
def _function_of(step: Step) -> Iterator[Callable[..., Any]]:
    name, _, attribute = step.options["call"].partition(":")
    with (
        _own_module(name, step.reads[CODE].path)
        if CODE in step.reads
        else _installed(name) as found
    ):
        if not callable(function := getattr(found, attribute, None)):
            raise InputError(f"the module {name} has no function {attribute}. Check `call`.")
        yield function


@contextmanager
def _installed(name: str) -> Iterator[ModuleType]:
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"there is no module {name} beside the flow's file, and none is installed."
        ) from None
    yield module


@contextmanager
def _own_module(name: str, file: Path) -> Iterator[ModuleType]:
    """Run the file afresh: a module that Python has cached may be older, or another flow's."""
    module, folder = ModuleType(name), str(file.parents[name.count(".")])
    module.__file__, module.__package__ = str(file), name.rpartition(".")[0]
    displaced, sys.modules[name] = sys.modules.get(name), module
    sys.path.insert(0, folder)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        yield module
    finally:
        with suppress(ValueError):
            sys.path.remove(folder)
        sys.modules.pop(name, None)
        if displaced:
            sys.modules[name] = displaced
