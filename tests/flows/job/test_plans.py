"""A plan has the stages of every operation that a flow calls, or says that it has not."""

from functools import partial, wraps

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import within

ROWS = np.random.default_rng(0).normal(size=(40, 3))
EDGES = np.array([[0, 1], [1, 2], [2, 0], [2, 3]])


@pytest.fixture(scope="module")
def graph(one):
    return flows.import_graph(EDGES, undirected=True, **within("64MiB", one))


@pytest.mark.parametrize(
    ("flow", "data", "own", "whole"),
    [
        (flows.take, ROWS, {"permutation": np.arange(40)[::-1]}, True),
        (flows.cov, ROWS, {"by": np.arange(40) % 2}, True),
        (flows.import_matrix, ROWS, {}, True),
        (flows.independent_set, None, {}, True),
        (flows.import_graph, EDGES, {}, False),
        (flows.import_graph, np.c_[EDGES, [1, 2, 3, 4]], {"weight": 2}, False),
        (flows.cov, ROWS, {"top": 1}, False),
    ],
)
def test_a_plan_is_whole_or_says_so(flow, data, own, whole, graph, one):
    data, options = graph if data is None else data, own | within("64MiB", one)
    plan, ran = flows.plan(flow, data, **options), set()
    flow(data, progress=lambda event: ran.add(event.stage), **options)
    planned = {stage["name"] for stage in plan.to_dict()["stages"]}
    assert ran and (ran <= planned) == whole
    assert any("later stages" in each or "are then" in each for each in plan.remarks) != whole


def test_a_function_that_calls_flows_is_refused_and_not_run():
    calls = []

    def two_flows(data):
        calls.append(flows.sort(flows.cov(data), by=0))

    for function in two_flows, wraps(flows.cov)(lambda data: two_flows(data)), flows.info:
        with pytest.raises(InputError, match=r"flow's function|not a flow with a plan"):
            flows.plan(function, ROWS)
    assert not calls


def test_a_partial_of_a_flow_is_planned_as_the_flow(one):
    options = within("64MiB", one)
    plan = flows.plan(partial(flows.cov, ROWS, top=1), **options)
    assert plan.to_dict() == flows.plan(flows.cov, ROWS, top=1, **options).to_dict()
