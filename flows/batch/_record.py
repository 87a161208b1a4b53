"""What one run of a batch flow did."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...chunked.display import printable
from ..core import Report

Status = Literal["ran", "skipped", "failed", "blocked", "due"]


@dataclass(frozen=True, repr=False)
class BatchReport:
    """What one run of a batch flow did. `flows.run` returns it.

    Attributes
    ----------
    ok : bool
        Whether the run reached its end with no step failed.
    finished : bool
        Whether it reached its end.
    steps : dict
        Each step's status by name, in the order taken: "ran", "skipped", "failed", "blocked" or, in
        a dry run, "due".
    errors : dict
        Each failed step's message.
    reports : dict
        A list of `Report` for each step that ran. An update has one for each batch.
    path : Path
        The flow's file.
    date, started : str
        The date that the run was for, and when it began, in UTC.
    seconds : float
        How long it took.
    record : Path or None
        Where this is kept, as JSON.

    Examples
    --------
    >>> from pathlib import Path
    >>> from outcore import flows
    >>> keys = flows.export([3, 1, 2], "keys.npy")
    >>> step = 'order = {run = "sort", input = "keys.npy", out = "sorted.npy"}'
    >>> _ = Path("nightly.toml").write_text("steps." + step)
    >>> report = flows.run("nightly.toml")
    >>> report.ok, report.reports["order"][0].facts["rows"]
    (True, 3)
    """

    path: Path  # of the flow's file
    date: str
    started: str
    record: Path | None  # where this is kept, as JSON
    seconds: float = 0.0
    finished: bool = False
    steps: dict[str, Status] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    reports: dict[str, list[Report]] = field(default_factory=dict)  # an update has one a batch

    @property
    def ok(self) -> bool:
        return self.finished and not self.errors

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        reports = {name: [each.to_dict() for each in own] for name, own in self.reports.items()}
        paths = {"path": str(self.path), "record": self.record and str(self.record)}
        return {**vars(self), **paths, "reports": reports, "ok": self.ok}

    def __repr__(self) -> str:
        lines = [f"{self.path.name} for {self.date}"]
        for name, status in self.steps.items():
            reason = f" ({self.errors.get(name)})" if status == "failed" else ""
            lines.append(f"  {name}: {status}{reason}")
        return "\n".join(map(printable, lines))
