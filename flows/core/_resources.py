"""What a job runs on: its executor or, for a plan, a supposed budget."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from ...clusters.executor import Executor, supposed_budget
from ...clusters.launch import client_for, device_for, is_here, list_ended
from ...clusters.memory import Budget, parse_size
from ...clusters.monitor import (
    JobListing,
    bar_for,
    carrying_errors,
    dashboard_of,
    raise_subscriber_error,
)
from ...clusters.resume import Pinned
from ..spec import Options


class Resources:
    """The cluster starts when `executor` is first needed, and stops with `stack`."""

    def __init__(
        self,
        flow: str,
        options: Options,
        planning: bool,
        stack: ExitStack,
        notice: Callable[[str], None],
    ) -> None:
        self._flow, self._options, self.planning = flow, options, planning
        self._stack, self._notice = stack, notice
        stack.push(raise_subscriber_error)  # first in, so that all else has stopped by then
        self.listing, self._sought_cluster = JobListing(flow), False
        stack.push(self._list_refusal)
        self._device, self._workers = options.get("device", "auto"), options.get("workers")
        self.memory, self._gpu_memory = (
            size if (size := options.get(name)) is None else parse_size(size, flag)
            for name, flag in (("memory", "--memory"), ("gpu_memory", "--gpu-memory"))
        )

    @cached_property
    def supposed(self) -> bool:
        """Whether this is a plan for workers that are not there."""
        if not self.planning or self._workers is None:
            return False
        device = "gpu" if self._gpu_memory and self._device == "auto" else self._device
        return not is_here(self._options.get("cluster"), device, self._workers)

    @cached_property
    def budget(self) -> Budget:
        if self.supposed and self._workers:
            return supposed_budget(self._workers, self._device, self.memory, self._gpu_memory)
        return self.executor.budget

    @cached_property
    def executor(self) -> Executor:
        device, workers = ("cpu", None) if self.supposed else (self._device, self._workers)
        address, subscriber = self._options.get("cluster"), self._options.get("progress")
        self._sought_cluster = True
        client = self._stack.enter_context(client_for(address, device, workers))
        link = None if self.planning else dashboard_of(client)
        if link:
            self._stack.enter_context(self.listing.shown(client))
        if callable(subscriber):
            subscriber = carrying_errors(subscriber)
        elif subscriber := bar_for(subscriber, link):
            self._stack.callback(subscriber.close)
        executor = Executor(
            client,
            self._flow,
            self.listing.timeline,
            device=device_for(client, device),
            workers=workers,
            memory=None if self.supposed else self.memory,
            gpu_memory=None if self.supposed else self._gpu_memory,
            notice=self._notice,
            subscriber=subscriber,
        )
        self._stack.callback(executor.end, executor.job)
        return executor

    def _list_refusal(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """A job that fails before it needs its cluster is listed there too."""
        if isinstance(error, Exception) and not self._sought_cluster and not self.planning:
            list_ended(self.listing, self._options.get("cluster"), error)

    def takes_on(self, earlier: Pinned) -> bool:
        """Default budgets leave some memory free. An earlier run's plans may have that too."""

        def holds(free: Budget) -> bool:
            on_gpu = self.budget.gpu_memory and free.gpu_memory
            gpu_memory = on_gpu and min(on_gpu, self._gpu_memory or on_gpu)
            memory = min(free.memory, self.memory or free.memory)
            return earlier.fits(replace(free, memory=memory, gpu_memory=gpu_memory))

        return self.executor.pool.make_room(holds)
