"""What a run did."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Report:
    """Bytes are one worker's. `facts` are the flow's own, such as `vertices` or `iterations`."""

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
    facts: Mapping[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        fields = asdict(self)
        facts = fields.pop("facts")
        return {**fields, "notices": list(self.notices), **facts}
