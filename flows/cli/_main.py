"""Running a command: a thin call of the function of the same name."""

import atexit
import gc
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from importlib import import_module
from typing import Any, NoReturn

from ... import flows
from ._parser import build_parser

_STOPPING_SECONDS = 15
_TRY_LATER = 75  # EX_TEMPFAIL


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Without `argv` it is this process's own, and the process ends with it."""
    with _starting() if argv is None else nullcontext():
        arguments = vars(build_parser().parse_args(argv))
        from ...chunked import OutcoreError
        from ...chunked.errors import AlreadyRunning

        getattr(flows, arguments["command"].replace("-", "_"))  # imports it

    # Dask prints a traceback for a lost scheduler, which has a message of ours.
    logging.getLogger("distributed.client").addFilter(lambda log: not log.exc_info)
    # A scheduler's SIGTERM gets the same orderly stop as Ctrl-C.
    heeded = (n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN)
    previous = {each: signal.signal(each, _interrupt) for each in heeded}
    try:
        return _run(arguments.pop("command"), arguments)
    except BrokenPipeError:  # the reader has gone; Python's last flush must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OutcoreError, OSError) as error:
        _complain(str(error), error)
        return _TRY_LATER if isinstance(error, AlreadyRunning) else 1
    except KeyboardInterrupt as interrupt:
        _complain("interrupted.", interrupt)
        return 130
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


@contextmanager
def _starting() -> Iterator[None]:
    """Keep the garbage collector away from what is imported, and from all that is left at the exit.

    Searching the libraries' objects for cycles would take a quarter of a small command's time.
    """
    gc.disable()
    try:
        yield
        _import_numba_without_scipy()
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)


def _import_numba_without_scipy() -> None:
    """Before its first kernel Numba imports all of `scipy.linalg`, just to see whether its
    `np.convolve` could use BLAS. No kernel convolves, so it is told that there is none."""
    if (blas := "scipy.linalg.cython_blas") not in sys.modules:
        sys.modules[blas] = None  # pyright: ignore[reportArgumentType]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules[blas]


def _interrupt(*_: object) -> NoReturn:
    """An orderly stop may wait for ever on storage that has hung. Any stop is safe to resume."""

    def give_up() -> None:
        _print("outcore: interrupted, and did not stop in time. Run this again to resume.", True)
        os._exit(130)

    timer = threading.Timer(_STOPPING_SECONDS, give_up)
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt


def _run(command: str, arguments: dict[str, Any]) -> int:
    function = getattr(flows, command.replace("-", "_"))
    as_json, planning = arguments.pop("json", False), arguments.pop("plan", False)
    if command == "demo":
        facts = function(say=lambda line: _print(line, as_json), **arguments)
        view = None
    elif command == "serve":
        function(**arguments)
        facts, view = {}, None
    elif command == "run":
        # What a Python step prints must not spoil the JSON.
        with _log_with_times() as say, redirect_stdout(sys.stderr if as_json else sys.stdout):
            view = function(say=say, **arguments)
        facts, view = view.to_dict(), view if "dry_run" in arguments else None
    elif command == "info":
        facts = function(**arguments)
        view = "\n".join(f"{name}: {_brief(value)}" for name, value in facts.items())
    elif command == "verify":
        facts = function(**arguments).to_dict()
        view = _printable(f"{arguments['data']}: all {facts['chunks']:,} chunks are sound.")
    elif planning:
        view = flows.plan(function, **arguments)
        facts = view.to_dict()
    else:
        result = function(**arguments)
        facts = result.report.to_dict()
        view = None if "out" in arguments else result
        if not as_json:
            _print(_summary(facts, arguments.get("out")), aside=True)
    if as_json:
        _print(json.dumps(facts))
    elif view is not None:
        _print(str(view))
    return int(command == "run" and not facts["ok"])


@contextmanager
def _log_with_times() -> Iterator[Callable[[str], None]]:
    """Print notices, and the lines given to the function that this yields, after the time."""
    log, handler = logging.getLogger("outcore"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.addHandler(handler)
    try:
        yield lambda line: handler.emit(logging.makeLogRecord({"msg": _printable(line)}))
    finally:
        log.removeHandler(handler)


def _summary(report: dict[str, Any], out: str | None) -> str:
    counted = (
        "observations",
        "variables",
        "classes",
        "rows",
        "columns",
        "vertices",
        "edges",
        "iterations",
    )
    counted += ("components", "reached", "colors", "inserted", "repeated", "deleted", "absent")
    counted += ("new_vertices", "pruned")
    counts = ", ".join(
        f"{name.replace('_', ' ')} {report[name]:,}" for name in counted if name in report
    )
    if "effective_diameter" in report:
        counts += f", effective diameter {report['effective_diameter']:.2f}"
    line = (
        f"{report['flow']}: {counts}; {report['seconds']:.1f} s on the {report['device'].upper()}"
    )
    if report["units_resumed"]:
        line += f"; resumed {report['units_resumed']} of {report['units']} units"
    if not out and report["flow"].startswith("import"):
        line += "; nothing was kept, since there is no -o"
    return f"{line}; wrote {out}" if out else line


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{name} ({kind})" for name, kind in value.items()]
    if isinstance(value, list):
        more = f" and {len(value) - 20:,} more" if len(value) > 20 else ""
        return _printable(", ".join(map(str, value[:20]))) + more
    return "-" if value is None else _printable(str(value))


def _complain(message: str, error: BaseException) -> None:
    for line in (f"outcore: {message}", *getattr(error, "__notes__", ())):
        _print(_printable(line), aside=True)


def _printable(text: str) -> str:
    from ...chunked.display import printable  # not before, since --help must be quick

    return printable(text)


def _print(text: str, aside: bool = False) -> None:
    stream = sys.stderr if aside else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
