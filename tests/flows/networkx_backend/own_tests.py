"""Run NetworkX's own tests of the functions that we cover, on our back end.

`python -m tests.flows.networkx_backend.own_tests` runs them all. Given parts of their modules'
names, it runs only those. NetworkX itself answers any call that the back end declines.
"""

import os
import sys

import pytest

from outcore import clusters

MODULES = [
    "centrality.tests.test_betweenness_centrality",
    "centrality.tests.test_degree_centrality",
    "centrality.tests.test_eigenvector_centrality",
    "centrality.tests.test_harmonic_centrality",
    "coloring.tests.test_coloring",
    "community.tests.test_leiden",
    "components.tests.test_connected",
    "components.tests.test_strongly_connected",
    "components.tests.test_weakly_connected",
    "link_analysis.tests.test_hits",
    "link_analysis.tests.test_pagerank",
    "shortest_paths.tests.test_generic",
    "shortest_paths.tests.test_unweighted",
    "shortest_paths.tests.test_weighted",
    "tests.test_cluster",
    "tests.test_core",
    "tests.test_dag",
    "tests.test_mis",
]


class OnlyOurCalls:
    """Lets NetworkX do what we have no function for, and counts the tests that reach ours."""

    def __init__(self):
        self.calls, self.outcomes = [], {"passed": 0, "declined": 0, "failed": 0}

    def pytest_collection_finish(self):
        from outcore.flows import networkx_backend

        for name in networkx_backend.__all__:
            if not name.startswith("convert"):
                setattr(networkx_backend, name, self.counted(getattr(networkx_backend, name)))

    def counted(self, function):
        def call(*arguments, **keywords):
            self.calls.append("passed")
            try:
                return function(*arguments, **keywords)
            except NotImplementedError:
                self.calls[-1] = "declined"
                raise

        return call

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.outcomes["failed"] += 1
        elif report.when == "call" and self.calls:
            self.outcomes["passed" if "passed" in self.calls else "declined"] += 1
        self.calls.clear()


def main(parts):
    os.environ.update(NETWORKX_TEST_BACKEND="outcore", NETWORKX_FALLBACK_TO_NX="1")
    os.environ.pop("PYTEST_ADDOPTS", None)  # the calls are counted in this process
    wanted = [name for name in MODULES if not parts or any(part in name for part in parts)]
    modules, counter = [f"networkx.algorithms.{name}" for name in wanted], OnlyOurCalls()
    with clusters.connect(device="cpu"):
        words = ["-c", os.devnull, "-p", "no:cacheprovider", "-o", "addopts=", "-q", "--tb=short"]
        status = pytest.main([*words, "--pyargs", *modules], [counter])
    print("tests that reached outcore:", counter.outcomes)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
