"""The manual: its examples run, its links resolve, and its store format is enough for a reader."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr

from outcore import chunked, clusters, flows
from outcore.flows.cli import main
from outcore.flows.cli._parser import build_parser
from outcore.flows.spec import commands
from tests import manual_inputs as inputs
from tests.bench import chart
from tests.chunked.stores.test_stores import decode_as_documented

ROOT = Path(__file__).resolve().parents[1]
PATHS = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
PAGES = {name: path.read_text("utf-8") for name, path in PATHS.items()}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

# Commands that are only parsed, and shell lines that are not ours.
NOT_RUN = re.compile(r"s3://|outcore (serve|demo)\b")
NOT_OURS = re.compile(r"pip install|-m tests\.bench|^export AWS_|prefect server start")


@pytest.fixture(scope="module")
def kept(device):
    with clusters.connect(device=device):
        yield


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    inputs.write_files(folder := tmp_path_factory.mktemp("manual"))
    return folder


def run_python(code, page, names):
    """As a notebook would, keeping each bare expression's value under its own text."""
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.Expr):
            text = ast.get_source_segment(code, statement)
            names[text] = eval(text, names)
        else:
            exec(compile(ast.Module([statement], []), f"an example in {page}", "exec"), names)


def run_shell(code):
    for line in code.splitlines():
        if not line or NOT_OURS.search(line):
            continue
        program, *arguments = shlex.split(re.sub(r"^(\w+=\S+ )+", "", line), comments=True)
        assert program == "outcore", line
        if NOT_RUN.search(line):
            build_parser().parse_args(arguments)
        else:
            assert main(arguments) == 0, line


def make_mail():
    run_python(BLOCK.findall(PAGES["tutorial"])[0][1], "tutorial", {})


def check_batch(_):
    leaders = pd.read_parquet("leaders.parquet")
    assert leaders["pagerank"].is_monotonic_decreasing and 99 in set(leaders["vertex"])
    assert Path("ranks/2026-01-31.zarr").is_dir() and Path("nightly.runs/ledger.json").is_file()


def check_coloring(names):
    assert flows.check_coloring("conflicts.csv", names["colors"]) == 0
    assert flows.check_coloring("mesh.zarr", "colors.parquet", distance=2) == 0


def check_covariance(names):
    both = np.r_[inputs.SAMPLES, inputs.TODAY]
    np.testing.assert_allclose(flows.open("cov.zarr").to_numpy(), np.cov(both.T))
    assert names["qda"].shape == (3, 3, 3) and names["lda"].shape == (8, 8)
    assert len(pd.read_parquet("network.parquet")) == 10 * len(inputs.GENES)


def check_graphs(names):
    assert names["near"].schema.names == ["vertex", "news", "sport"]
    unnamed = flows.pagerank(names["graph"], restart_sets=[30, [3, 4]])
    assert unnamed.schema.names == ["vertex", "30", "1"]
    distances = pd.read_parquet("distances.parquet").to_numpy().tolist()
    assert distances == [["Dijon", 195], ["Lyon", 0], ["Paris", 510]]


def check_layouts(names):
    targets = {target for source, target in inputs.EDGES.tolist() if source == 30}
    assert list(names["graph.neighbors(30)"]) == sorted(targets)


def check_outputs(names):
    picked = next(value for text, value in names.items() if text.startswith("xarray.open_zarr"))
    assert float(picked) == pytest.approx(inputs.PEOPLE.cov().loc["height", "weight"])


def check_pca(names):
    centred = inputs.SAMPLES - inputs.SAMPLES.mean(axis=0)
    np.testing.assert_allclose(names["scores"], centred @ names["model"].components.T)
    np.testing.assert_allclose(names["risk"][:] @ names["solution"].to_numpy(), 1)


def check_sorting(names):
    events = inputs.EVENTS
    order, before_bob = np.argsort(events["time"].to_numpy()), sum(events["user"] == "ann")
    np.testing.assert_array_equal(np.load("sorted-labels.npy"), inputs.LABELS[order])
    np.testing.assert_array_equal(names["ranks"].to_numpy(), np.argsort(order))
    assert names['events.searchsorted("bob")'] == before_bob
    assert names['events.between("ann", "bob")']["user"].to_pylist() == ["ann"] * before_bob


def check_tutorial(names):
    page = PAGES["tutorial"]
    shown = re.findall(r"^(\S.*)  # (.+)$", page, re.M)
    assert len(shown) == 8
    for expression, value in shown:
        assert names[expression] == ast.literal_eval(value), expression
    crossed = names['pd.crosstab(table["team"], table["community"])']
    assert str(crossed).split() == dict(BLOCK.findall(page))["text"].split()

    mail = pd.concat(map(pd.read_csv, Path("mail").iterdir()))
    graph = nx.from_pandas_edgelist(mail, "from", "to")
    labels = {person: min(part) for part in nx.connected_components(graph) for person in part}
    assert dict(names["parts"].to_pandas().to_numpy()) == labels
    modularity = nx.community.modularity(graph, names["teams"].values())
    assert names["groups"].report.facts["modularity"] == pytest.approx(modularity)
    assert pd.read_csv("groups.csv").to_dict() == names["table"].to_dict()


def check_updates(names):
    assert 99 in names["flows.pagerank(graph, start=ranks)"].to_arrow()["vertex"].to_pylist()
    assert names["flows.pagerank(graph, snapshot=0)"].to_numpy() == pytest.approx(
        names["ranks"].to_numpy()
    )


CHECKS = {
    "batch": check_batch,
    "coloring": check_coloring,
    "covariance": check_covariance,
    "graphs": check_graphs,
    "layouts": check_layouts,
    "outputs": check_outputs,
    "pca": check_pca,
    "sorting": check_sorting,
    "tutorial": check_tutorial,
    "updates": check_updates,
}


@pytest.mark.parametrize("page", [page for page in PAGES if re.search("```(py|sh)", PAGES[page])])
def test_the_examples_run(page, device, kept, files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("nightly.toml").write_text(dict(reversed(BLOCK.findall(PAGES["batch"])))["toml"])
    names = inputs.make_stores(page)
    if page == "README":
        make_mail()
    for language, code in BLOCK.findall(PAGES[page]):
        if language == "python" and (device == "gpu" or not re.search('cupy|"gpu"', code)):
            run_python(code, page, names)
        elif language == "sh":
            run_shell(code)
    if page in CHECKS:
        CHECKS[page](names)


def test_the_readmes_first_result_is_what_the_tutorials_files_give(
    kept, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    make_mail()
    (_, command), (_, shown), *_ = BLOCK.findall(PAGES["README"])
    run_shell(command)
    assert shown in capsys.readouterr().out


def test_the_reference_has_an_example_of_each_command():
    examples = "".join(code for kind, code in BLOCK.findall(PAGES["reference"]) if kind == "sh")
    assert set(re.findall(r"^outcore (\S+)", examples, re.M)) == set(commands())


@pytest.mark.parametrize("package", [flows, clusters, chunked], ids=lambda each: each.__name__)
def test_the_reference_has_each_public_name(package):
    spans = re.findall(r"`(?:\w+\.)?(\w+)[^`]*`", BLOCK.sub("", PAGES["reference"]))
    assert set(package.__all__) <= set(spans)


def test_the_reference_has_the_exit_statuses_right(kept, files):
    command = ["pagerank", str(files / "edges.txt.gz"), "--damping"]
    assert main([*command, "2"]) == 1
    with pytest.raises(SystemExit, match=r"^2$"):
        main([*command, "much"])


@pytest.mark.parametrize("device", ["cpu"], indirect=True)  # a GPU's names two budgets
def test_a_refusal_reads_as_shown_and_its_budget_will_do(kept, tmp_path, monkeypatch, capsys):
    """The size that it names depends on the input and the device."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", inputs.SAMPLES)
    shown = dict(BLOCK.findall(PAGES["clusters"]))["text"].rpartition(" ")[0]
    assert main(["cov", "x.npy", "--memory", "1KiB"]) == 1
    budget = re.search(rf"{re.escape(shown)} (\w[\w.]*B)", capsys.readouterr().err)[1]
    assert main(["cov", "x.npy", "--memory", budget]) == 0


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", PAGES[page]))


def anchors_of(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for name, anchor in links_of(page):
        target = PATHS[page].parent / name if name else PATHS[page]
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(\w+)\.md\)", PAGES["README"], re.M)
    assert sorted([*listed, "README"]) == sorted(PAGES)


@pytest.mark.parametrize("page", sorted(set(PAGES) - {"README"}))
def test_a_page_opens_with_its_task_and_ends_with_its_limits(page):
    assert PAGES[page].split("\n\n")[1][0] not in "`|#"
    assert re.findall(r"^## (.*)", BLOCK.sub("", PAGES[page]), re.M)[-1] == "Limits"


def test_the_readmes_speeds_stand_in_the_benchmarks():
    speed = PAGES["README"].partition("## Speed")[2].partition("## Limits")[0]
    cells = [cell for row in re.findall(r"^\|.*", speed, re.M) for cell in row.split("|")[3:]]
    figures = set(re.findall(r"\d[\d.]*\d", " ".join(cells)))
    assert figures and figures <= set(re.findall(r"\d[\d.]*\d", PAGES["benchmarks"]))


def test_the_chart_has_the_figures_of_the_tables():
    drawn = re.findall(r">([\d.]+(?:x| times as long))</text>", chart.CHART.read_text("utf-8"))
    assert drawn == [caption for device in chart.ROWS for *_, caption in chart.bars(device)]


# A reader that knows only zarr-python, NumPy and docs/formats.md.


def open_store(path, kind):
    store = zarr.open_group(path, mode="r")
    about = store.attrs["outcore"]
    assert (about["kind"], about["version"]) == (kind, 2)
    return store, about


def read_table(path):
    store, about = open_store(path, "table")
    table = {}
    for column in about["columns"]:
        arrays = {name: store[column["group"]][name][:] for name in column["arrays"]}
        if column["type"] == "text":
            data, places = arrays["values"].tobytes(), arrays["offsets"]
            values = [data[places[i] : places[i + 1]].decode() for i in range(len(places) - 1)]
        else:
            values = arrays["values"].tolist()
        valid = arrays.get("validity", np.ones(len(values), bool))
        table[column["name"]] = [v if ok else None for v, ok in zip(values, valid, strict=True)]
    return table


def read_ids(path, chain):
    """The id of each vertex number."""
    ids = {}
    for snapshot in chain:
        if snapshot.attrs["vertices"] == "all":
            ids = {}
        if snapshot.attrs["vertices"]:
            listed = snapshot["ids"][:].tolist()
            if open_store(path, "graph")[1]["labelled"]:
                (labels,) = read_table(path / snapshot.path / "labels").values()
                listed = [labels[place] for place in listed]
            ids.update(zip(snapshot["numbers"][:].tolist(), listed, strict=True))
    return ids


def read_edges(path, number):
    store, about = open_store(path, "graph")
    base = store[f"snapshots/{number}"].attrs["base"]
    chain = [store[f"snapshots/{each}"] for each in range(base, number + 1)]
    layers, removed = [chain[0]["in"]], set()
    for delta in chain[1:]:
        layers += [delta[f"inserted/{k}"] for k in range(delta.attrs["inserted"])]
        for k in range(delta.attrs["removed"]):
            removed.update(delta[f"removed/{k}"][:].tolist())
    ids, edges, start = read_ids(path, chain), [], 0
    for layer in layers:
        for name, count, rows, *_ in layer["partitions"][:].tolist():
            ends = decode_as_documented(layer[str(name)][:], count, rows)
            weights = layer[f"weights/{name}"][:].tolist()
            for position, ((s, t), weight) in enumerate(zip(ends, weights, strict=True), start):
                if position not in removed and (s <= t or not about["undirected"]):
                    edges.append((ids[s], ids[t], weight))
            start += -(-count // 512) * 512
    assert len(edges) == chain[-1].attrs["edges"]
    return edges


def test_the_format_page_is_enough_to_read_a_matrix(kept):
    result = flows.cov(inputs.WINE, by="cultivar")
    store, about = open_store(result.path, "matrix")
    assert (about["names"], about["classes"]) == ([*result.names], [*result.classes])
    assert about["facts"] == result.facts
    assert sorted(about["statistics"]) == ["counts", "mean_errors", "means", "variances"]
    np.testing.assert_array_equal(store["values"][:], result.to_numpy(), strict=True)
    np.testing.assert_array_equal(store["means"][:], result.means, strict=True)
    np.testing.assert_array_equal(store["variances"][:], result.variances, strict=True)


def test_the_format_page_is_enough_to_read_a_table(kept, tmp_path):
    columns = {
        "key": [3, 1, None, 2],
        "a/b": ["é", None, "", 'a,"b"\n'],
        "flag": [True, False, None, True],
        "share": [0.5, 1.5, 2.5, 3.5],
    }
    result = flows.sort(pa.table(columns), tmp_path / "t.zarr", by="key", compress=True)
    assert read_table(result.path) == result.to_arrow().to_pydict()
    assert read_table(result.path / "first-keys") == {"key": [1]}


@pytest.mark.parametrize(("name", "undirected"), [(int, False), ("v{}".format, True)])
def test_the_format_page_is_enough_to_read_a_graph(name, undirected, kept):
    def table(edges):
        return pd.DataFrame(
            [(name(s), name(t), weight) for s, t, weight in edges], columns=["s", "t", "w"]
        )

    def tidy(edges):
        return sorted((*(sorted(ends) if undirected else ends), w) for *ends, w in edges)

    edges = np.random.default_rng(0).integers(1, 400, (1300, 3)).tolist()
    graph = flows.import_graph(table(edges), weight="w", undirected=undirected)
    new = [(-5, 7, 0.1), (7, 1000, 2.5), (8, 8, 1.0)]
    flows.update(graph, insert=table(new), delete=table(edges[:20]))
    flows.update(graph, insert=table([(9, 7, 4.0)]), delete=table(new[1:2]))
    assert open_store(graph.path, "graph")[0]["snapshots/2"].attrs["base"] == 0
    for snapshot in range(3):
        batches = chunked.Graph.open(graph.path, snapshot).batches(1 << 20)
        expected = [row.values() for batch in batches for row in batch.to_pylist()]
        assert tidy(read_edges(graph.path, snapshot)) == tidy(expected)
