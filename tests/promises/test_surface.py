"""A program that was written against a release works with every later one."""

from outcore import flows
from tests.promises.surface import PINNED, surface


def test_nothing_public_disappears():
    assert sorted(set(PINNED.read_text().splitlines()) - surface()) == []


def test_all_that_is_public_is_pinned():
    """If it is meant to be public for good, run `python -m tests.promises.surface`."""
    assert sorted(surface() - set(PINNED.read_text().splitlines())) == []


def test_a_report_keeps_its_keys(one):
    keys = "flow seconds device workers planned_bytes peak_bytes units units_resumed notices"
    edges = [[0, 1], [1, 2]]
    for flow, own in {
        flows.pagerank: "vertices edges iterations converged residuals",
        flows.components: "components largest",
        flows.color: "colors",
        flows.diameter: "effective_diameter",
        flows.cov: "variables observations",
        flows.sort: "rows",
    }.items():
        by = {"by": "0"} if flow is flows.sort else {}
        assert flow(edges, **by, **one).report.to_dict().keys() >= set(f"{keys} {own}".split())
