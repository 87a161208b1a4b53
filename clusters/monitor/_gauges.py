"""How fast a task's data moves through the pipeline, and which stage holds the others up.

Time in which the device has nothing to do is charged to what it was waiting for: reading, writing
or the peers. The rest is the device's own, and the link's if that was busy for most of it.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, get_args

Step = Literal["read", "copy", "compute", "write", "exchange"]

_WINDOW_SECONDS = 3
_BUSY_LINK = 0.8
_MOST_POINTS = 200


class Gauges:
    """Counts the bytes moved and the time lost at each step of a task's pipeline."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.restart()

    def restart(self) -> None:
        """Reset the counts for the next task."""
        self._bytes, self._lost = Counter[Step](), Counter[Step]()
        self._began = time.perf_counter()
        self._earlier = deque([(self._began, Counter[Step](), Counter[Step]())])
        self.on_disk = 0  # bytes that each pass reads again
        self.residuals: Sequence[float] = ()  # of an iterative task, so far

    def count(self, step: Step, nbytes: int, lost: float = 0) -> None:
        """Add bytes, and any lost time, to a step.

        `lost` is the seconds for which the device waited on this step. Any thread may call.
        """
        with self._lock:
            self._bytes[step] += nbytes
            self._lost[step] += lost  # pyright: ignore[reportArgumentType]

    @contextmanager
    def waiting(self, step: Step, idle: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Charge the block's time to this step, if it leaves the device `idle`."""
        began = time.perf_counter()
        yield
        if idle():
            self.count(step, 0, time.perf_counter() - began)

    def seconds(self, link_rate: float) -> Counter[Step]:
        """The task's time so far, by step. There is none if no data has reached a kernel."""
        with self._lock:
            if not self._bytes["compute"]:
                return Counter()
            seconds = time.perf_counter() - self._began
            return _charged(seconds, self._lost, self._bytes["copy"], link_rate)

    def reading(self, link_rate: float) -> dict[str, Any]:
        """Each step's recent rate in bytes a second, and the step that limits the rest."""
        with self._lock:
            now, moved, lost = time.perf_counter(), self._bytes.copy(), self._lost.copy()
        self._earlier.append((now, moved, lost))
        while len(self._earlier) > 2 and now - self._earlier[1][0] > _WINDOW_SECONDS:
            self._earlier.popleft()
        then, moved_before, lost_before = self._earlier[0]
        seconds = max(now - then, 1e-9)
        rates = {step: (moved[step] - moved_before[step]) / seconds for step in get_args(Step)}
        shares = _charged(seconds, lost - lost_before, rates["copy"] * seconds, link_rate)
        count = len(self.residuals)
        shown = range(count - 1, -1, -(1 + count // _MOST_POINTS))
        return {
            "rates": rates,
            "limit": max(shares, key=shares.__getitem__) if moved["compute"] else None,
            "on_disk": self.on_disk,
            "residuals": [(index + 1, float(self.residuals[index])) for index in reversed(shown)],
        }


def _charged(seconds: float, lost: Counter[Step], copied: float, link_rate: float) -> Counter[Step]:
    """Share out a span of time, in which some was `lost` and some bytes were `copied`."""
    charged, own = lost.copy(), seconds - lost.total()
    step: Step = "copy" if 0 < _BUSY_LINK * own * link_rate <= copied else "compute"
    charged[step] = own  # pyright: ignore[reportArgumentType]
    return charged
