import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcore.chunked import BudgetError, InputError
from outcore.chunked.display._plain_text import show_size
from outcore.clusters.executor._survey import NO_CUPY, WorkerSurvey, budget_for
from outcore.clusters.memory._budget import Budget, Buffer, Buffers, Ring, fit, parse_size

GIB = 1 << 30


@pytest.mark.parametrize(
    ("text", "nbytes"), [("16GiB", 16 * GIB), ("400MB", 4e8), ("1.5 kib", 1536), (77, 77), ("9", 9)]
)
def test_sizes(text, nbytes):
    assert parse_size(text, "--memory") == nbytes


@pytest.mark.parametrize("text", ["lots", "GiB", "", "-1GB", 0, "12 parsecs", True, "1,5GB", "inf"])
def test_what_is_not_a_size(text):
    with pytest.raises(InputError, match=r"--memory .* is not a size"):
        parse_size(text, "--memory")


def test_the_cpu_counts_its_arrays_as_host_memory():
    parts = {"inbound": Ring(4, 1024), "arrays": (Buffer("a", (256,), "float64"),), "loose": 10}
    cpu, gpu = Buffers("cpu", **parts), Buffers("gpu", **parts)
    assert (cpu.host_bytes, cpu.gpu_bytes) == (4096 + 2048 + 10, 0)
    assert (gpu.host_bytes, gpu.gpu_bytes) == (4096 + 10, 3072 + 2048)


@given(st.integers(2000, 1 << 44), st.integers(2000, 1 << 44))
def test_a_refusal_names_budgets_that_do_and_are_nearly_the_least(host, gpu):
    def planner(budget):
        return "plan" if budget.memory >= host and budget.gpu_memory >= gpu else None

    with pytest.raises(BudgetError) as refusal:
        fit(planner, Budget(1000, 1000), "the job")
    named = re.search(r"at least --gpu-memory (\S+) --memory (\S+)\.$", str(refusal.value))
    for text, need in zip(named.groups(), (gpu, host), strict=True):
        assert need <= parse_size(text, "") <= 2.1 * need


def test_workers_on_one_host_and_one_card_share_them():
    surveys = [WorkerSurvey("a", 8, 64 * GIB, 64 * GIB, "card", 40 * GIB)] * 2
    assert budget_for(surveys, "auto", None, None, print) == Budget(16 * GIB, 16 * GIB, 2, 4)


def test_the_smallest_worker_decides_and_the_user_is_told():
    surveys = [
        WorkerSurvey("a", 8, 64 * GIB, GIB, no_card=NO_CUPY),
        WorkerSurvey("b", 2, 8 * GIB, 8 * GIB, no_card=NO_CUPY),
    ]
    notices = []
    assert budget_for(surveys, "auto", 4 * GIB, None, notices.append) == Budget(GIB, None, 2, 2)
    assert notices == [f"--memory 4GiB is more than is free; using {show_size(GIB)}."]


def test_the_gpu_never_falls_back_when_asked_for():
    surveys = [
        WorkerSurvey("a", 8, GIB, GIB, "card", GIB),
        WorkerSurvey("b", 8, GIB, GIB, no_card="it broke"),
    ]
    with pytest.raises(InputError, match="it broke"):
        budget_for(surveys, "gpu", None, None, print)
    notices = []
    assert budget_for(surveys, "auto", None, None, notices.append).device == "cpu"
    assert notices == ["running on the CPU: it broke."]
