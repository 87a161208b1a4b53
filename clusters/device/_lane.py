"""One direction of a pipeline: its transfer buffers, and the threads that fill or empty them."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle

from ..memory import Ring
from ._backend import Array, Event
from ._spares import Spares


def resolved(event: Event = None) -> Future[Event]:
    future: Future[Event] = Future()
    future.set_result(event)
    return future


@dataclass
class Slot:
    """One transfer buffer."""

    memory: Array
    copied: Event = None  # on the host: the end of the last copy from it
    # Where kernels use it: the end of its last use, which is known once that has been queued.
    free: Future[Event] = field(default_factory=resolved)


class Lane:
    """Kernels take `turns` at the slots on the device or, with none there, at the host's."""

    def __init__(
        self, ring: Ring, host: Callable[[int], Array], device: Callable[[int], Array] | None
    ) -> None:
        self.size = ring.size
        self.host = [Slot(host(ring.size)) for _ in range(ring.slots)]
        on_device = [Slot(device(ring.size)) for _ in range(ring.device_slots)] if device else []
        self.turns = cycle(on_device or self.host)
        self.ahead = max(len(self.host), len(on_device))  # how many arrays may be on their way
        self.threads = ThreadPoolExecutor(max(1, ring.slots), "outcore")
        self.borrow = Spares(self.host).borrow  # there is one for each of the threads
