"""SIGKILL for a worker or for a whole command, at a random moment of a flow."""

import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import dask.config
import psutil

from outcore import clusters
from outcore.chunked import InputError
from tests.faults.cases import CASES, assert_same
from tests.support import COMMAND

# Dask would retire a nanny whose worker happens to be dead again 15 seconds after a kill.
SETTINGS = {"outcore.checkpoint": 0.02, "distributed.deploy.lost-worker-timeout": "1d"}


class Killer:
    """Three worker processes, which Dask restarts, and each case's usual seconds on them."""

    def __init__(self, client, answers, folder, rng, **options):
        self._client, self._answers, self._rng, self._options = client, answers, rng, options
        self._folders = (folder / str(number) for number in range(10**6))
        self._seconds = {}

    @classmethod
    @contextmanager
    def started(cls, *arguments, **options):
        with dask.config.set(SETTINGS), clusters.connect(device="cpu", workers=3) as client:
            yield cls(client, *arguments, **options)

    def kill_worker(self, name):
        """Returns whether the job was still running."""
        case, moment, killed = CASES[name], self._moment(name), []
        victim = psutil.Process(self._rng.choice(self._ready()).pid)
        timer = threading.Timer(moment, lambda: killed.append(victim.kill()))
        case.prepare(self._answers.inputs, folder := next(self._folders))
        timer.start()
        try:
            case.run(self._answers.inputs, folder, **self._options)
        finally:
            timer.cancel()
            timer.join()
        self._check(name, folder)
        while killed and victim.pid in [nanny.pid for nanny in self._ready()]:
            time.sleep(0.05)
        return bool(killed)

    def kill_command(self, name):
        """Its workers outlive it, and the next run follows at once, on fewer of them."""
        case, inputs, moment = CASES[name], self._answers.inputs, self._moment(name)
        case.prepare(inputs, folder := next(self._folders))
        before = case.in_place and case.answer(folder)
        words = case.command(
            inputs, folder, cluster=self._client.scheduler.address, **self._options
        )
        settings = {**psutil.Process().environ(), "DASK_OUTCORE__CHECKPOINT": "0.02"}
        with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, env=settings) as process:
            while process.poll() is None and not any(folder.glob("*.partial")):
                time.sleep(0.002)
            with suppress(subprocess.TimeoutExpired):
                assert process.wait(moment) == 0, process.stderr.read()
            running = process.poll() is None
            process.kill()
        if not self._finished(case, folder, before):
            case.run(inputs, folder, workers=self._rng.randint(1, 3), **self._options)
            assert not any(folder.glob("*.partial/outcore.lock"))
        assert_same(case.answer(folder), self._answers[name])
        return running

    def _ready(self):
        """A nanny gives up on a worker that dies as it is starting."""
        nannies, deadline = list(self._client.cluster.workers.values()), time.monotonic() + 120
        assert len(nannies) == 3
        while any(nanny.process.status.name != "running" for nanny in nannies):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return nannies

    def _finished(self, case, folder, before):
        """Whatever opens must be the old graph, or else is taken for the answer."""
        try:
            found = case.answer(folder)
        except InputError:
            assert not case.in_place and not (folder / case.out).exists()
            return False
        if not before:
            return True
        with suppress(AssertionError):
            assert_same(found, before)
            return False
        return True

    def _moment(self, name):
        if name not in self._seconds:
            for _ in range(2):  # the first loads the kernels
                CASES[name].prepare(self._answers.inputs, folder := next(self._folders))
                result = CASES[name].run(self._answers.inputs, folder, **self._options)
            self._seconds[name] = result.report.seconds
            self._check(name, folder)
        return self._rng.uniform(0, self._seconds[name])

    def _check(self, name, folder):
        assert_same(CASES[name].answer(folder), self._answers[name])
        assert not any(folder.glob("*.partial"))
