"""What a run did."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ...chunked import Graph, Matrix
from ...chunked.formats import Dataset
from ...clusters.monitor import StageReport


@dataclass(frozen=True)
class Report:
    """What a run did. A flow's result has it as `report`, and `--json` prints it.

    Attributes
    ----------
    flow : str
        The flow's name.
    seconds : float
        How long it took.
    device : {"cpu", "gpu"}
        Where it ran.
    workers : int
        The number of workers.
    planned_bytes, planned_gpu_bytes : int
        The most that the plan let one worker hold, in RAM and on its GPU.
    peak_bytes, peak_gpu_bytes : int
        The most that one worker was seen to hold.
    exchanged_bytes, nccl_bytes : int
        What workers sent one another in all, and the part that went from card to card.
    units, units_resumed : int
        The job's tasks, and those that an earlier run had finished or checkpointed.
    notices : tuple of str
        What was also logged, as warnings of the logger `outcore`.
    stages : tuple
        Each stage in turn, with its `name`, the seconds before it `began`, its `seconds`,
        `peak_bytes` and `peak_gpu_bytes`, the `resident_bytes` of a worker's whole process, and its
        `limit`: "read", "copy", "compute", "write", "exchange" or None.
    facts : mapping
        The flow's own figures, such as `vertices` or `iterations`.

    Examples
    --------
    >>> from outcore import flows
    >>> report = flows.sort([3, 1, 2]).report
    >>> report.flow, report.facts["rows"]
    ('sort', 3)
    """

    flow: str
    seconds: float
    device: str
    workers: int
    planned_bytes: int
    peak_bytes: int
    planned_gpu_bytes: int
    peak_gpu_bytes: int
    exchanged_bytes: int  # between workers, in all
    nccl_bytes: int  # those of them that went from card to card
    units: int
    units_resumed: int
    notices: tuple[str, ...]
    stages: tuple[StageReport, ...]
    facts: Mapping[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        fields = asdict(self)
        facts = fields.pop("facts")
        return {**fields, "notices": list(self.notices), "stages": list(fields["stages"]), **facts}


def facts_of(data: Dataset) -> dict[str, Any]:
    """The sizes that a report gives of a data set."""
    if isinstance(data, Graph):
        rules = {"undirected": data.undirected, "weighted": data.weighted}
        return {"vertices": data.vertices, "edges": data.edges, **rules, "snapshot": data.snapshot}
    return {
        "rows": data.rows,
        "columns": data.shape[-1] if isinstance(data, Matrix) else len(data.schema),
    }
