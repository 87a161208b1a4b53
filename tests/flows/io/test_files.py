"""Files through the command line: the public data sets, and text that needs care."""

import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io

from outcore import flows
from outcore.flows.cli import main
from tests.support import by_vertex, within


@pytest.fixture
def run(one, tmp_path, capsys):
    """`run(*words)` gives the report and the result, or else the error."""

    def command(*words):
        out = tmp_path / "out" / "out.zarr"
        flags = ["--cluster", one["cluster"], "--device", one["device"], "--overwrite", "--json"]
        status, printed = main([*map(str, words), *flags, "-o", str(out)]), capsys.readouterr()
        return printed.err if status else (json.loads(printed.out), flows.open(out))

    return command


@pytest.mark.parametrize(
    ("file", "facts", "ranks"),
    [
        ("wiki-Vote.txt", (7115, 103_689, 24), {4037: 0.0046071735, 15: 0.0036798641}),
        ("ca-GrQc.txt", (5242, 28_980, 355), {14265: 0.0014427588}),
        ("soc-sign-bitcoinalpha.csv.gz", (3783, 24_186, 5), {1: 0.0169897797}),
    ],
)
def test_snap(file, facts, ranks, shared, run):
    report, _ = run("components", shared / "snap" / file)
    assert (report["vertices"], report["edges"], report["components"]) == facts
    assert not report["notices"]
    top = run("pagerank", shared / "snap" / file)[1].top(len(ranks))
    assert dict(top) == pytest.approx(ranks, abs=1e-8)


@pytest.mark.parametrize(
    ("file", "vertices", "edges", "isolated"),
    [
        ("dimacs/myciel5.col", 47, 236, 0),
        ("dimacs/queen8_8.col", 64, 728, 0),
        ("dimacs/le450_5a.col", 450, 5714, 0),
        ("dimacs/DSJC125.5.col", 125, 3891, 0),
        ("dimacs/anna.col", 138, 493, 0),
        ("dimacs/homer.col", 561, 1628 + 1, 5),  # with its loop
        ("suitesparse/karate.mtx", 34, 78, 0),
        ("suitesparse/Erdos971.mtx", 472, 1314, 39),
        ("suitesparse/Ragusa16.mtx", 24, 81, 0),
        ("suitesparse/west0067.mtx", 67, 294, 0),
        ("suitesparse/lp_afiro.mtx", 51, 102, 0),
    ],
)
def test_declared_graphs(file, vertices, edges, isolated, shared, run):
    report, degrees = run("degrees", shared / file)
    alone = (degrees.to_numpy()[:, 1:].sum(axis=1) == 0).sum()
    assert (report["vertices"], report["edges"], alone) == (vertices, edges, isolated)


@pytest.mark.parametrize("name", ["karate", "Ragusa16", "lp_afiro"])
def test_a_matrix_market_file_is_also_a_matrix(name, shared, run):
    path = shared / "suitesparse" / f"{name}.mtx"
    expected = np.cov(scipy.io.mmread(path, spmatrix=False).toarray().T)
    np.testing.assert_allclose(run("cov", path)[1], expected, atol=1e-12)


def test_declared_weights_count_unless_they_are_turned_off(shared, run):
    path = shared / "suitesparse" / "west0067.mtx"
    assert "negative weight" in run("pagerank", path)
    assert run("pagerank", path, "--no-weighted")[0]["converged"]
    assert not run("import-graph", path, "--duplicates", "merge")[0]["weighted"]


@pytest.mark.parametrize("kind", ["directed", "undirected"])
def test_graphalytics_pairs(kind, shared, run):
    stem, flags = (
        shared / "graphalytics" / "example" / f"example-{kind}",
        [f"--{kind}"][kind == "directed" :],
    )
    for name, words in {
        "PR": ["pagerank", "--iterations", 2],
        "SSSP": ["sssp", "--weight", 2, "--source", 1 + len(flags)],
        "WCC": ["components"],
    }.items():
        found = by_vertex(run(words[0], f"{stem}.e", *words[1:], *flags)[1])
        expected = dict(np.loadtxt(f"{stem}-{name}").tolist())
        assert {v: np.inf if x is None else x for v, x in found.items()} == pytest.approx(
            expected, rel=1e-4
        )


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_nist_means_and_deviations(number, shared, run):
    path = shared / "nist" / f"NumAcc{number}.dat"
    header = path.read_text().split("Data: Y")[0]
    mean, deviation = re.findall(r"(?im)^sample (?:mean|standard dev).*?[:=] +([\d.]+)", header)
    assert re.search(r"line \d+|--skip-rows", run("cov", path))
    _, result = run("cov", path, "--skip-rows", header.count("\n") + 2)
    assert result.means[0] == pytest.approx(float(mean), rel=1e-14)
    assert result[0, 0] ** 0.5 == pytest.approx(float(deviation), rel=1e-7)


def test_longley(shared, run):
    path = shared / "nist" / "Longley.dat"
    assert "--skip-rows 60" in run("cov", path)
    matrix = run("cov", path, "--skip-rows", 60)[1].to_numpy()
    slopes = list(map(float, re.findall(r"B[1-6] +(-?[\d.E-]+) +[\d.]", path.read_text())))
    np.testing.assert_allclose(np.linalg.solve(matrix[1:, 1:], matrix[1:, 0]), slopes, rtol=1e-8)


@pytest.mark.parametrize(("file", "first"), [("penguins.csv", 0), ("penguins_raw.csv", 1)])
def test_penguins(file, first, shared, run):
    report, result = run("cov", shared / "tables" / file, "--missing", "pairwise")
    assert result[first + 2, first + 3] == pytest.approx(9824.416062149507, rel=1e-12)
    assert "'species'" in report["notices"][0].lower() or "more" in report["notices"][0]


EDGES = pd.DataFrame({"from": [10, 10, 2**62, 7], "to": [7, 2**62, 10, 7], "km": [0.5, 2.25, 1, 3]})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": False, "header": False, "sep": " "},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"sep": "\t", "quoting": 1},
        {"index_label": False, "sep": " ", "quoting": 2},
    ],
)
@pytest.mark.parametrize("name", ["e.csv", "E.TXT.BZ2"])
def test_an_edge_list_as_pandas_and_r_save_it(options, name, run, tmp_path):
    EDGES.rename(index=str).to_csv(tmp_path / name, **options)
    weight = "km" if options.get("header", True) else 2
    graph = run("import-graph", tmp_path / name, "--weight", weight)[1]
    rows = sorted(tuple(row.values()) for row in graph.to_arrow().to_pylist())
    assert rows == sorted(EDGES.itertuples(index=False, name=None))
    assert not run("import-graph", tmp_path / name)[0]["weighted"]


def test_a_late_change_of_type_is_handled_or_named_with_its_line(run, tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n" + "5,1\n" * 100_000 + "007,0.5\n")
    report, result = run("sort", path, "--by", "b")
    assert "line 100002: '007'" in report["notices"][0]
    assert result.to_arrow()[:2].to_pydict() == {"a": ["007", "5"], "b": [0.5, 1]}
    report, graph = run("import-graph", path)
    assert ("line 100002" in report["notices"][0], graph.ids().tolist()) == (
        True,
        ["0.5", "007", "1", "5"],
    )


@pytest.mark.parametrize("rows", [3, 50_000])
def test_an_odd_cell_never_makes_a_key_of_numbers_text(rows, run, tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n" + "9,9\n" * rows + '10,10\n"1,200",X\n')
    assert "'1,200' in" in run("sort", path, "--by", "a")
    assert f"'X' in row {rows + 2:,}" in run("sort", path, "--by", "b")
    _, result = run("sort", path, "--by", "b", "--types", "b=string")
    assert result.to_arrow()["b"][0].as_py() == "10"


def test_a_glob_is_expanded_and_never_takes_in_its_own_output(run, tmp_path):
    for part in 1, 2:
        np.savetxt(
            tmp_path / f"day{part}.csv", [[part + 4, 9]], "%d", ",", header="a,b", comments=""
        )
    assert run("import-graph", tmp_path / "day?.csv")[1].ids().tolist() == [5, 6, 9]
    with pytest.raises(flows.OutcoreError, match="inside the input"):
        flows.export(tmp_path / "*.csv", tmp_path / "all.csv")


def test_graphalytics_vertices_are_found_beside_the_edges(run, tmp_path):
    (tmp_path / "g [1].e").write_text("1 2\n")
    (tmp_path / "g [1].v").write_text("1\n2\n5\n")
    assert run("components", tmp_path / "g [1].e")[0]["components"] == 2


def test_a_sparse_matrix_keeps_its_size_and_weights_through_parquet(run, tmp_path, one):
    scipy.io.mmwrite(file := io.BytesIO(), scipy.sparse.coo_array([[0, 2.5, 0, 0]]))
    (tmp_path / "a.mtx").write_bytes(file.getvalue())
    flows.export(tmp_path / "a.mtx", tmp_path / "a.parquet", **one)
    distances = run("sssp", tmp_path / "a.parquet", "--source", 1)[1]
    assert by_vertex(distances) == {1: 0, 2: 2.5, 3: None, 4: None}


@pytest.mark.parametrize(
    "parts",
    [
        [["1", "2"], ["3"], ["0.5"], []],
        [["-1"], ["18446744073709551615"], ["", "4"]],
        [["9007199254740993"], ["0.5"], ["7"]],
        [["1"], ["", "x"], ["007", "a longer one"]],
    ],
)
def test_files_shared_among_workers_read_as_one_workers_do(parts, one, three, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for number, cells in enumerate([["5"] * 9000, *parts]):
        rows = (f"{10_000 * number + row},{cell}\n" for row, cell in enumerate(cells))
        (folder / f"{number}.csv").write_text("key,cell\n" + "".join(rows))
    three = within("1MiB", three)  # or else one worker would do it all
    alone, shared = (flows.sort(folder, by="key", **options) for options in (one, three))
    assert shared.to_arrow() == alone.to_arrow() and alone.rows == 9000 + sum(map(len, parts))
    assert flows.plan(flows.sort, folder, by="key", **three).to_dict()["stages"][0]["units"] == 3


def test_parquet_parts_shared_among_workers(three, tmp_path):
    values = np.random.default_rng(0).integers(0, 50, (900, 2))
    for number, band in enumerate(np.split(values, [0, 100, 700])):
        (folder := tmp_path / "parts" / f"day={number}").mkdir(parents=True)
        pq.write_table(pa.table({"a": band[:, 0], "b": band[:, 1]}), folder / "part.parquet")
    days = np.repeat([1, 2, 3], [100, 600, 200])
    found = flows.cov(tmp_path / "parts", **three).to_numpy()
    np.testing.assert_allclose(found, np.cov(np.c_[values, days].T))
    degrees = flows.degrees(tmp_path / "parts", duplicates="keep", **three).to_numpy()
    np.testing.assert_array_equal(degrees[:, 1], np.bincount(values[:, 1]))
