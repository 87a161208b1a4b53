"""What `limited by` says when each step is slowed in turn."""

import time
from functools import partial

import numpy as np
import pytest

from outcore import flows
from outcore.clusters.device._pipeline import Load
from outcore.clusters.exchange._rendezvous import Mailbox
from outcore.clusters.executor import _workspace
from outcore.clusters.monitor._gauges import Gauges
from tests.clusters.device.test_backends import INT64, LateCopies, workspace

PAUSE, VALUES = 0.02, 1000


class SlowLink(LateCopies):
    """A card whose copies in take `PAUSE` each, and which knows it."""

    link_rate = 8 * VALUES / PAUSE

    def copy_in(self, host, device, after):
        self._queues[0].submit(time.sleep, PAUSE)
        return super().copy_in(host, device, after)

    def is_idle(self):
        return False


@pytest.mark.parametrize("slow", ["read", "copy", "compute", "write"])
def test_each_step_of_the_pipeline(slow, monkeypatch):
    def step(name, values):
        time.sleep(PAUSE if name == slow else 0)

    backend = SlowLink() if slow == "copy" else LateCopies()
    monkeypatch.setattr(_workspace, "backend_for", lambda device: backend)
    with workspace("gpu", slots=2) as space:
        for piece in space.pipeline.feed([Load((VALUES,), INT64, partial(step, "read"))] * 12):
            with space.pipeline.emit((1,), INT64, partial(step, "write")):
                step("compute", piece)
        space.pipeline.drain()
        assert space.gauges.reading(backend.link_rate)["limit"] == slow
        assert space.usage().seconds.most_common(1)[0][0] == slow


def test_a_slow_exchange(three, monkeypatch):
    edges = np.random.default_rng(0).integers(0, 5000, (300_000, 2))
    graph, post = flows.import_graph(edges, memory="2MiB", **three), Mailbox.post
    flows.pagerank(graph, iterations=1, **three)  # so that nothing is left to compile

    def post_late(self, *arguments):
        self._loop.add_callback(self._loop.call_later, 0.1, post, self, *arguments)

    monkeypatch.setattr(Mailbox, "post", post_late)
    (stage,) = flows.pagerank(graph, iterations=3, **three).report.stages
    assert (stage.name, stage.limit) == ("pagerank", "exchange")


@pytest.mark.parametrize(
    ("lost", "copied", "limit"),
    [({}, 70, "compute"), ({}, 90, "copy"), ({"read": 0.45, "write": 0.4}, 1, "read")],
)
def test_the_limit_is_where_most_time_goes(lost, copied, limit, monkeypatch):
    monkeypatch.setattr("time.perf_counter", iter([0, 1]).__next__)
    gauges = Gauges()
    gauges.count("copy", copied)
    gauges.count("compute", copied)
    for step, seconds in lost.items():
        gauges.count(step, 5, seconds)
    reading = gauges.reading(link_rate=100)
    monkeypatch.undo()
    assert (reading["limit"], reading["rates"]["copy"]) == (limit, copied)
