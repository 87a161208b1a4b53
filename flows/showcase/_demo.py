"""`demo`: all three flows on made-up data larger than their budget, checked against NumPy."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ...chunked import OutcoreError
from ...chunked.display import show_size
from ...clusters.executor import count_gpus
from ..core import Report, Temporary
from ..graphs.algorithms import pagerank
from ..linalg.covariance import cov
from ..sorting import sort
from ..spec import Options, flow

_BUDGET = "16MiB"

Checked = tuple[Report, str, float, float]  # what was done, its error, and the most allowed


@flow("run and check all three flows on made-up data", reads="nothing", is_job=False)
def demo(*, say: Callable[[str], object] = print, **options: Unpack[Options]) -> dict[str, Any]:
    """Run `cov`, `pagerank` and `sort` out of core on made-up data, and check them against NumPy.

    A wrong answer raises an error.

    Parameters
    ----------
    say : callable, default=print
        It gets each line of the account.
    **options
        Where to run, such as `device`, `cluster` and `memory`. See `flows.Options`.

    Returns
    -------
    dict
        The `seconds`, `device` and `workers`, and each flow's report under `flows`.

    Examples
    --------
    >>> from outcore import flows
    >>> totals = flows.demo(say=lambda line: None)  # doctest: +SKIP
    >>> [report["flow"] for report in totals["flows"]]  # doctest: +SKIP
    ['cov', 'pagerank', 'sort']
    """
    options = {"memory": _BUDGET, **options}
    folder, random = Temporary(options.get("scratch")), np.random.default_rng(0)
    if options.get("device") != "cpu" and count_gpus()[0]:
        options = {"gpu_memory": _BUDGET, **options}
    say(f"Each input is 64MiB, and each worker's budget is {options.get('memory')}.")
    reports = []
    try:
        for run in (_covariance, _pagerank, _sort):
            report, what, error, allowed = run(random, folder.path / "input.npy", options)
            if not error <= allowed:
                raise OutcoreError(f"{report.flow} is wrong by {error:.1e}. Please report this.")
            held = f"{show_size(report.peak_bytes)} of memory"
            if report.peak_gpu_bytes:
                held += f" and {show_size(report.peak_gpu_bytes)} of GPU memory"
            say(f"\n{report.flow}: {what}")
            where = f"{report.seconds:.1f} s on the {report.device.upper()}"
            say(f"  {where}, in {report.units} units of work, holding {held}")
            say(f"  checked against NumPy: {f'within {error:.0e}' if error else 'exact'}")
            reports.append(report)
    finally:
        folder.remove()
    say("\nAll three answers are right.")
    return {
        "seconds": sum(report.seconds for report in reports),
        "device": reports[0].device,
        "workers": reports[0].workers,
        "flows": [report.to_dict() for report in reports],
    }


def _covariance(random: np.random.Generator, path: Path, options: Options) -> Checked:
    samples = random.standard_normal((8192, 2048), np.float32)
    samples += samples[:, :1] + 1000  # correlated, with a mean that ruins the one-pass formula
    np.save(path, samples)
    result = cov(path, **options)
    assert result.report
    error = np.abs(result.to_numpy() - np.cov(samples, rowvar=False)).max()
    what = f"8,192 x 2,048 float32, in {result.report.facts['passes']} passes"
    return result.report, what, float(error), 1e-4


def _pagerank(random: np.random.Generator, path: Path, options: Options) -> Checked:
    vertices = 100_000
    edges = (vertices * random.random((1 << 22, 2)) ** 3).astype(np.int64)  # a few large hubs
    np.save(path, edges * 1_000_003)
    result = pagerank(path, **options)
    assert result.report

    keys = np.sort(edges[:, 0] * vertices + edges[:, 1])
    sources, targets = np.divmod(keys[np.diff(keys, prepend=-1) > 0], vertices)
    present = np.bincount(edges.ravel(), minlength=vertices) > 0
    degrees, ranks = np.bincount(sources, minlength=vertices), present / present.sum()
    for _ in range(result.facts["iterations"]):
        sums = np.bincount(targets, (ranks / np.maximum(degrees, 1))[sources], vertices)
        ranks = 0.85 * sums + present * (0.15 + 0.85 * ranks[degrees == 0].sum()) / present.sum()
    error = np.abs(result.to_numpy()["pagerank"] - ranks[present]).sum()
    what = "{vertices:,} vertices and {edges:,} distinct edges, in {iterations} iterations"
    return result.report, what.format(**result.facts), float(error), 1e-10


def _sort(random: np.random.Generator, path: Path, options: Options) -> Checked:
    keys = random.integers(0, 1 << 64, 1 << 23, np.uint64)
    np.save(path, keys)
    result = sort(path, **options)
    assert result.report
    wrong = np.count_nonzero(result.to_numpy() != np.sort(keys))
    what = f"{len(keys):,} uint64, in {result.report.facts['runs']} runs and one merge"
    return result.report, what, float(wrong), 0
