"""Memory that rows stay in."""

from ....clusters.device import Array


class Pool:
    """Hands out words from the top down, so that rows which are made last to first lie in order."""

    def __init__(self, memory: Array) -> None:
        self.words = memory[: len(memory) // 4 * 4].view("uint32")
        self._taken: list[tuple[int, int]] = []  # each one's start and stop, highest first

    def take(self, count: int) -> int | None:
        """Where so many words start, or None if no gap holds them."""
        top = len(self.words)
        for place, (start, stop) in enumerate([*self._taken, (0, 0)]):
            if top - stop >= count:
                if count:
                    self._taken.insert(place, (top - count, top))
                return top - count
            top = start
        return None

    def give_back(self, start: int, count: int) -> None:
        self._taken = [each for each in self._taken if not start <= each[0] < start + count]
