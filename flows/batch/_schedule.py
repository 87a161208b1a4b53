"""`serve`: handing a flow's schedule to Prefect."""

import datetime
import os
from importlib.util import find_spec
from typing import Unpack

from ...chunked import InputError
from ...chunked.fs import as_path
from ..spec import Options, PathLike, flow
from ._runner import read_flow
from ._steps import steps_of


@flow("run a batch flow on its schedule, under Prefect", reads="flow file", is_job=False)
def serve(path: PathLike, **options: Unpack[Options]) -> None:
    """Run a batch flow on its schedule, under the Prefect server at `PREFECT_API_URL`.

    This needs outcore's `prefect` extra.

    Parameters
    ----------
    path : path
        A TOML file such as `run` takes, with a cron line as its `schedule`.
    **options
        Where to run, such as `device`, `cluster` and `memory`, in place of what the file says. See
        `flows.Options`.

    Returns
    -------
    None
        It returns only when interrupted.

    Examples
    --------
    >>> from outcore import flows
    >>> flows.serve("nightly.toml", memory="2GiB")  # doctest: +SKIP
    """
    file = read_flow(path, options)
    steps_of(file, datetime.date.today())
    if file.schedule is None:
        raise InputError(f'{file.path} has no schedule. Add one, such as schedule = "0 2 * * *".')
    if find_spec("prefect") is None:
        raise InputError("serve needs Prefect. Install outcore's prefect extra.")
    os.environ.setdefault("DO_NOT_TRACK", "1")  # read when Prefect is imported
    from ._prefect import serve_file

    where = {key: value for key, value in options.items() if key != "progress"}
    if scratch := options.get("scratch"):
        where["scratch"] = str(as_path(scratch))
    serve_file(file, where)
