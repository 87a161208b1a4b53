"""Memory on a worker that outlasts a stage, and may outlast its job: a graph's partitions."""

from collections.abc import Sequence

from ..memory import Budget, Buffers
from ._choice import backend_for


class Cache:
    """The memory that `buffers.kept` asks for. A task that fills it says with what, in `filled`."""

    def __init__(self, buffers: Buffers) -> None:
        assert buffers.kept
        self.buffers, self.filled = Buffers(buffers.device, kept=buffers.kept), ""
        self.parts: Sequence[object] = ()  # what lies in its memory on the device, in order
        self.changes: tuple[str, ...] = ()  # those that tasks have made to them since, in order
        self.has_ids = False  # whether a task has filled `ids`
        self.lasting = buffers.kept.lasting
        self._backend = backend_for(buffers.device)
        try:
            memory = self._backend.allocate(buffers.kept.on_device)
            self.device, self.ids = memory[: buffers.kept.device], memory[buffers.kept.device :]
            self.pinned = self._backend.allocate_host(buffers.kept.pinned)
        except BaseException:
            self.close()
            raise

    def may_stay(self, stage: Buffers, budget: Budget) -> bool:
        """Whether the stage wants this very cache, or else has room for it in its job's budget."""
        if stage.kept:
            return (stage.device, stage.kept) == (self.buffers.device, self.buffers.kept)
        on_gpu = stage.gpu_bytes + self.buffers.gpu_bytes
        return self.buffers.host_bytes <= budget.spare_on_host(stage) and (
            budget.device == "cpu" or on_gpu <= budget.device_room
        )

    def close(self) -> None:
        self._backend.close()
        self.__dict__.clear()  # a traceback may keep this object alive
