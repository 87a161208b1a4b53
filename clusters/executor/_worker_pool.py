"""The workers that a job may use. Each is checked when it joins, and removed when it is lost."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Sequence
from concurrent.futures import Future, wait
from importlib import import_module
from typing import Any

from distributed import Client, Worker

from ...chunked import InputError, OutcoreError
from ..memory import Budget
from ._shared_storage import SharedFile, first_unseen
from ._survey import WorkerSurvey, ceiling_of
from ._version import this_version

POLL_SECONDS = 0.25
_WAIT_FOR_WORKERS = 60  # seconds


class WorkerPool:
    """The cluster's workers that have this version of outcore, and room for the job."""

    def __init__(
        self, client: Client, gpu: bool, most: int | None, notice: Callable[[str], None]
    ) -> None:
        self.client, self._gpu, self._most, self._notice = client, gpu, most, notice
        self.members: dict[str, WorkerSurvey] = {}
        self.budget: Budget | None = None  # that a newcomer must have room for
        self._shared_files: Callable[[], Sequence[SharedFile]] = tuple
        self._storage_checked = True
        self._passed_over: set[str] = set()
        self._suspects: set[str] = set()
        self._holds: Callable[[Budget], bool] = lambda free: True
        self.losses = 0
        self.wait_for_worker()

    def wait_for_worker(self) -> None:
        """Take in any newcomers. With no worker at all, wait for one: Dask may restart some."""
        deadline = time.monotonic() + _WAIT_FOR_WORKERS
        self.refresh()
        while not self.members:
            if time.monotonic() > deadline:
                raise OutcoreError("the cluster has no workers. Start some, and run this again.")
            self._notice("waiting for a worker to join the cluster.")
            time.sleep(POLL_SECONDS)
            self._suspects.clear()
            self._passed_over.clear()
            self.refresh()

    def refresh(self, add_new: bool = True) -> None:
        """Remove the workers that have left and, with `add_new`, add new ones."""
        alive = self._alive()
        for address in self.members.keys() - alive:
            self.remove(address, "it left the cluster")
        known = self.members.keys() | self._passed_over | self._suspects
        room = None if self._most is None else self._most - len(self.members)
        if add_new and (new := sorted(alive - known)[:room]):
            self._add_workers(new)

    def remove(self, address: str, how: str, for_good: bool = True) -> None:
        """Remove a lost worker and tell the user. With `for_good`, it may not join again."""
        if self.members.pop(address, None):
            self.losses += 1
            self._notice(f"the worker at {address} was lost ({how}). Its work goes to the rest.")
        if for_good:
            self._suspects.add(address)

    def expect(self, shared_files: Callable[[], Sequence[SharedFile]]) -> None:
        """Set the files that every worker must see as the client does."""
        self._shared_files, self._storage_checked = shared_files, False

    def check_shared_storage(self) -> None:
        """Raise if a worker does not see the files that were given to `expect`."""
        apart = [address for address in self.members if not address.startswith("inproc:")]
        if apart and not self._storage_checked:
            for address, unseen in self.ask(apart, first_unseen, self._shared_files()).items():
                if unseen:
                    raise OutcoreError(f"the worker at {address} {unseen}")
        self._storage_checked = True

    def make_room(self, holds: Callable[[Budget], bool]) -> bool:
        """Leave out the smallest workers, or some that share a host, until each has enough."""
        kept = sorted(self.members, key=lambda address: -self.members[address].free)
        while kept and not holds(ceiling_of([self.members[address] for address in kept])):
            kept.pop()
        if kept and len(kept) < len(self.members):
            self._notice(
                f"using {len(kept)} of the workers: the earlier run's plan needs the room."
            )
            self._passed_over |= self.members.keys() - kept
            self.members = {address: self.members[address] for address in sorted(kept)}
        if kept:
            self._holds = holds
        return bool(kept)

    def ask(
        self, addresses: Collection[str], function: Any, *arguments: Any, patience: float = 1e9
    ) -> dict[str, Any]:
        """Call a function on these workers, and return the answers of those that stay alive."""
        run: Any = self.client.run
        asked = {
            address: self.submit(run(function, *arguments, workers=[address], asynchronous=True))
            for address in addresses
        }
        deadline = time.monotonic() + patience
        while wait(asked.values(), POLL_SECONDS).not_done:
            alive = self._alive() if time.monotonic() < deadline else set()
            for address in asked.keys() - alive:
                if not asked[address].done():
                    asked.pop(address).cancel()
        answers = {}
        for address, answer in asked.items():
            try:
                answers[address] = answer.result()[address]
            except OSError:
                self._alive()  # unless it is the scheduler that has gone
                self.remove(address, "it does not answer")
        return answers

    def submit(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        """Start a coroutine on the client's event loop.

        Dask's blocking calls wait for ever on a worker that has gone.
        """
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)

    def _alive(self) -> set[str]:
        if self.client.status != "running":
            raise lost_scheduler()
        try:
            workers: Any = self.client.nthreads()
        except OSError:
            raise lost_scheduler() from None
        return set(workers)

    def _add_workers(self, addresses: Sequence[str]) -> None:
        gpu, ours, package = self._gpu, this_version(), __package__

        async def survey(dask_worker: Worker) -> Any:  # nested, and so sent by value
            remedy = f"and this is {ours}. Install the same one everywhere."
            try:
                module = await asyncio.to_thread(import_module, f"{package}._survey")
                if (theirs := import_module(f"{package}._version").this_version()) != ours:
                    return f"has outcore {theirs}, {remedy}"
                return await module.survey(gpu, dask_worker)
            except ImportError as error:
                return f"cannot import outcore ({error}), {remedy}"
            except Exception as error:  # such as CUDA's own
                return f"cannot be surveyed ({error!r}). See its log."

        answers = self.ask(addresses, survey, patience=_WAIT_FOR_WORKERS)
        self._passed_over.update(set(addresses) - answers.keys())
        for address, found in answers.items():
            fault = found if isinstance(found, str) else self._fault_of(address, found)
            if not fault and isinstance(found, WorkerSurvey):
                self.members[address] = found
            elif self.budget is None:
                raise InputError(f"the worker at {address} {fault}")
            else:
                self._passed_over.add(address)
                self._notice(f"the new worker at {address} is not used: it {fault}")

    def _fault_of(self, address: str, survey: WorkerSurvey) -> str | None:
        """Why a worker that joins a running job cannot be used, or None if it can."""
        if self.budget is None:
            return None
        near = [each for each in self.members.values() if each.host == survey.host]
        room, wanted = ceiling_of([survey, *near]), self.budget
        on_gpu = (room.gpu_memory or 0) >= (wanted.gpu_memory or 0)
        if room.memory < wanted.memory or not on_gpu or not self._holds(room):
            return "has less memory free than this job's budget."
        answers = self.ask(
            [address], first_unseen, self._shared_files(), patience=_WAIT_FOR_WORKERS
        )
        return answers.get(address, "does not answer.")


def lost_scheduler() -> OutcoreError:
    return OutcoreError("the Dask scheduler was lost, or cancelled this job. Check the cluster.")
