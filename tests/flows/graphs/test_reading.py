"""An edge list is read as its writer meant, or refused with the option that settles the doubt."""

import gzip
import io

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse

from outcore import flows
from outcore.chunked import InputError
from outcore.chunked.formats._open import open_dataset
from outcore.chunked.formats._options import TextOptions
from outcore.flows.graphs.build._ends import ends_by_name
from tests.support import by_vertex, within


def edges_of(graph):
    return sorted(zip(*graph.to_arrow().to_pydict().values(), strict=True))


@pytest.fixture
def file(tmp_path):
    def write(content, name="e.txt"):
        data = content.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


@pytest.fixture(params=["text", "Parquet", "frame"])
def table(request, file, tmp_path):
    """The same CSV text, as each kind of input."""

    def make(content):
        if request.param == "text":
            return file(content)
        frame = pd.read_csv(io.StringIO(content))
        frame.to_parquet(path := tmp_path / "e.parquet")
        return frame if request.param == "frame" else path

    return make


@pytest.mark.parametrize(
    ("header", "ends"),
    [
        ("weight,target,source", "source,target"),
        ("To,From", "From,To"),
        ("n,ToNodeId,FromNodeId", "FromNodeId,ToNodeId"),
        ("n,dstid,srcid", "srcid,dstid"),
        (":TYPE,:END_ID,:START_ID", ":START_ID,:END_ID"),
        ("dst_ip,src_ip,src_port,dst_port", "src_ip,dst_ip"),
        ("pair_id,right_id,left_id,score", "right_id,left_id"),
        ("key,id2,id1", "id2,id1"),
        ("v,u", "v,u"),
        ("source_id,target_id,from,to", "source_id,target_id"),
        ("from_date,to_date,source,target", "source,target"),
        ("n,src_id,dst_id,src_kind,dst_kind", "src_id,dst_id"),
        ("user,item,source,start,end,x1,x2,a,b", None),
        ("time,src_ip,dst_ip", InputError),
        ("user,friend,from_date,to_date", None),
        ("target,source_id", "source_id,target"),
        ("time,receiver,sender,src_port,dst_port", "sender,receiver"),
        ("to_port,from_port", "from_port,to_port"),
        ("n,src,dst,from,to", InputError),
        ("from_date,to_date,src_id,dst_id", "src_id,dst_id"),
    ],
)
def test_which_names_are_the_ends(header, ends):
    names = header.split(",")
    if ends is InputError:
        with pytest.raises(InputError, match="--source-column"):
            ends_by_name("e", names, names[:2])
    else:
        pair = ends_by_name("e", names, names[:2])
        assert (pair and ",".join(pair[:2])) == ends


def test_named_ends_are_found_wherever_they_stand(table, one):
    data = table("weight,target,n,source\n5,2,7,1\n6,3,9,2\n")
    assert edges_of(flows.import_graph(data, weight="weight", **one)) == [(1, 2, 5), (2, 3, 6)]
    assert edges_of(flows.import_graph(data, source_column="target", **one)) == [(2, 1), (3, 2)]
    data = table("pair_id,left_id,right_id,score\n1,10,11,0.9\n2,11,12,0.8\n")
    assert by_vertex(flows.components(data, **one)) == {10: 10, 11: 10, 12: 10}


@pytest.mark.parametrize(
    ("content", "ends"),
    [
        ("n,x,y\n1,10,11\n2,11,12\n", "xy"),
        ("n,x,y,w\n" + "".join(f"{n},{n // 3},{n * 7 % 5},0.5\n" for n in range(6)), "xy"),
        ("edge_id,x,y\n77,ann,bob\n31,cy,dan\n", "xy"),
        ("x,type,y\nA,pp,B\nC,pp,D\n", "xy"),
        ("x,type,y\nA,likes,B\nB,knows,C\n", "xy"),
        ("timestamp,x,y\n1000,1,2\n1005,3,4\n", "xy"),
        ("when,x,y\n2024-01-01,a,b\n2024-01-01,c,d\n", "xy"),
        ("topic,x,y\ntax,ann,bob\ntax,bob,cy\n", "xy"),
        ("weight,x,y\n3,1,2\n3,5,6\n", "xy"),
        ("x,y,z\n0,1,0\n1,0,1\n0,1,0\n", "xy"),
        ("x,y,from,to\n1,2,2020-01-01,2021-01-01\n", "xy"),
        ("x,y," + ",".join(f"c{n}" for n in range(16)) + "\n" + ",".join("7" * 18), "xy"),
    ],
)
def test_doubtful_ends_must_be_named(content, ends, table, one):
    data, frame = table(content), pd.read_csv(io.StringIO(content))
    with pytest.raises(InputError, match="--source-column"):
        flows.import_graph(data, header=True, **one)
    if isinstance(data, pd.DataFrame):
        named = flows.import_graph(data, source_column=ends[0], target_column=ends[1], **one)
        assert edges_of(named) == sorted(set(zip(frame["x"], frame["y"], strict=True)))


@pytest.mark.parametrize(
    "content",
    [
        "round,user1,user2\n7,1,2\n7,3,4\n",
        "target,regulator\nA,B\nB,C\n",
        "head,relation,tail\n1,0,2\n3,1,4\n2,0,3\n",
        "drug,target,source\naspirin,COX1,drugbank\nibuprofen,COX2,chembl\n",
    ],
)
def test_names_that_leave_two_readings(content, file, one):
    with pytest.raises(InputError, match="--source-column"):
        flows.import_graph(file(content), **one)


@pytest.mark.parametrize(
    "content",
    [
        "id,parent,depth\n1,0,1\n2,1,2\n3,1,2\n",
        "child,parent,kind\na,root,file\nb,root,dir\n",
        "user,item,rating\n" + "".join(f"{n},{n * 7 % 4},3\n" for n in range(6)),
        "col0,col1,col2\n5,1,7\n2,1,9\n",
    ],
)
def test_names_that_leave_one_reading(content, file, one):
    frame = pd.read_csv(io.StringIO(content)).iloc[:, :2]
    expected = sorted(frame.itertuples(index=False, name=None))
    assert edges_of(flows.import_graph(file(content), **one)) == expected


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_a_header_that_numpy_wrote_as_a_comment(delimiter, one, tmp_path):
    path, rows = tmp_path / "e.txt", [[1, 2], [5, 3]]
    np.savetxt(path, rows, "%d", delimiter, header=f"target{delimiter}source")
    with pytest.raises(InputError, match="--header"):
        flows.import_graph(path, **one)
    assert edges_of(flows.import_graph(path, header=True, **one)) == [(2, 1), (3, 5)]


def test_gephi_says_that_edges_are_undirected(file, one):
    path = file("Source,Target,Type,Id\n5,2,Undirected,0\n")
    assert by_vertex(flows.bfs(path, source=2, **one)) == {2: 0, 5: 1}


def test_a_labelled_adjacency_matrix(file, one):
    with pytest.raises(InputError, match="adjacency matrix"):
        flows.import_graph(file(",a,b,c\na,0,2,0\nb,2,1,1\nc,0,1,0\n"), **one)


def test_weights_do_not_settle_the_ends(one):
    rows = np.array([[1, 10, 11, 0.9], [2, 11, 12, 0.8]])
    with pytest.raises(InputError, match="number the rows"):
        flows.import_graph(rows, weight=3, **one)


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"{n} {n * 5 % 7} 0.5\n" for n in range(1, 8)),
        "".join(f"{n} {(n + 1) % 6} {n + 3}\n" for n in range(6)),
        "".join(f"{n} 0 1\n" for n in range(1, 8)),
        "n1 n0 3\nn2 n0 4\n",
        "0,1\n5,6\n",
        "2,1\n1,2\n",
        "2 3\n1 2\n3 1\n",
        "4 3\n0 1\n1 2\n2 5\n",
        "3 2\n0 1\n1 3\n",
    ],
)
def test_ordinary_lists_pass(content, file, one):
    rows = [tuple(line.replace(",", " ").split()[:2]) for line in content.splitlines()]
    found = edges_of(flows.import_graph(file(content), **one))
    assert [tuple(map(str, edge)) for edge in found] == sorted(rows)


def test_a_first_row_of_text(file, one):
    graph = flows.import_graph(file("target_id,source_id\nann,bob\n"), **one)
    assert (edges_of(graph), graph.report.notices) == ([("bob", "ann")], ())
    assert edges_of(flows.import_graph(file("u,v\nv,w\n"), **one)) == [("u", "v"), ("v", "w")]
    for content in ("ann,bob\ncy,dan\n", "root,1\n5,6\n"):
        with pytest.raises(InputError, match="--header or --no-header"):
            flows.import_graph(file(content), **one)
        assert flows.import_graph(file(content), header=False, **one).edges == 2


@pytest.mark.parametrize("content", ["ann,red\nbob,blue\n", "user\nann\n"])
def test_a_first_row_of_vertices_is_never_guessed_at(content, file, one):
    with pytest.raises(InputError, match=r"--vertices.*header"):
        flows.import_graph([("a", "b")], vertices=file(content), **one)


@pytest.mark.parametrize("missing", ["", "NULL", "\\N", "nan"])
def test_a_missing_id_joins_nothing(missing, file, one):
    pairs = pa.table({"source": ["a", "b"], "target": [missing, missing]})
    for data in [pairs, *([file(f"source,target\na,b\nb,{missing}\n")] if missing else [])]:
        with pytest.raises(InputError, match="--na-values"):
            flows.components(data, **one)
    assert flows.import_graph(pairs, na_values=[], **one).vertices == 3


def test_which_ids_are_missing(one):
    pairs = [("NA", "US"), ("US", "?"), ("US", "7")]
    assert flows.import_graph(pairs, **one).vertices == 4
    for missing in ("?", "7"):
        with pytest.raises(InputError, match=r"missing|has no id"):
            flows.import_graph(pairs, na_values=missing, **one)
    with pytest.raises(InputError, match=r"missing|has no id"):
        flows.import_graph(np.array([[1, 2], [3, -1]]), na_values=-1, **one)
    assert flows.import_graph(nx.Graph([("null", "None")]), **one).vertices == 2


def test_an_update_may_use_the_ids_that_its_graph_has(one, tmp_path):
    graph = flows.import_graph([("a", "null")], tmp_path / "g.zarr", na_values=[], **one)
    with pytest.raises(InputError, match="--na-values"):
        flows.update(graph, insert=[("a", "NULL")], **one)
    changed = flows.update(graph, delete=[("a", "null")], insert=[("b", "null")], **one)
    assert edges_of(changed) == [("b", "null")]


@pytest.mark.parametrize("form", ["object", ".npz", ".mtx", ".parquet"])
def test_mirrored_entries_are_one_edge(form, one, tmp_path):
    data = matrix = scipy.sparse.csr_array([[0, 1], [1, 1.0]])
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    scipy.io.mmwrite(tmp_path / "a.mtx", matrix, symmetry="general")
    if form != "object" and not (data := tmp_path / f"a{form}").exists():
        flows.export(matrix, data, **one)
    ranks = by_vertex(flows.pagerank(data, undirected=True, **one))
    expected = nx.pagerank(nx.from_scipy_sparse_array(matrix), tol=1e-10)
    assert list(ranks.values()) == pytest.approx(list(expected.values()), abs=1e-6)


def test_mirrors_meet_beyond_the_memory(anywhere):
    random = np.random.default_rng(0)
    rows, columns = np.divmod(random.choice(400 * 400, 60_000, replace=False), 400)
    matrix = scipy.sparse.coo_array(((rows + 1) * (columns + 1) / 7, (rows, columns)))
    graph = flows.import_graph(matrix, undirected=True, **within("3MiB", anywhere))
    expected = scipy.sparse.triu(matrix.maximum(matrix.T)).tocoo()
    assert edges_of(graph) == sorted(zip(expected.row, expected.col, expected.data, strict=True))


def test_a_mirror_may_be_in_many_entries(one):
    """Repeated entries add up, and these span several pieces of the pass."""
    count = 20_000
    rows = np.r_[np.zeros(count, int), np.ones(count // 2, int)]
    matrix = scipy.sparse.coo_array((rows + 1.0, (rows, 1 - rows)))
    graph = flows.import_graph(matrix, undirected=True, **within("3MiB", one))
    assert sum(weight for *_, weight in edges_of(graph)) == count


def test_mirrors_that_differ(one):
    matrix = scipy.sparse.csr_array([[0, 0.3], [0.5, 0]])
    with pytest.raises(InputError, match=r"0.3 at \(0, 1\) and 0.5 at \(1, 0\)"):
        flows.pagerank(matrix, undirected=True, **one)
    assert by_vertex(flows.degrees(matrix, undirected=True, **one)) == {0: 1, 1: 1}
    matrix[1, 0] = 0.1 + 0.2
    assert edges_of(flows.import_graph(matrix, undirected=True, **one)) == [(0, 1, 0.3)]


def test_mirrors_in_an_update(one, tmp_path):
    graph = flows.import_graph([[0, 2, 4.0]], tmp_path / "g.zarr", weight=2, undirected=True, **one)
    matrix = scipy.sparse.csr_array([[0, 3.0], [3, 1]])
    assert edges_of(flows.update(graph, insert=matrix, **one)) == [(0, 1, 3), (0, 2, 4), (1, 1, 1)]
    gone = flows.update(graph, delete=matrix, **one)
    assert (edges_of(gone), gone.report.facts["absent"]) == ([(0, 2, 4)], 0)


@pytest.mark.parametrize("remark", ["% sym unweighted\n% 1 2 2", "# Undirected graph: a.txt"])
def test_a_file_that_says_it_is_undirected(remark, file, one, tmp_path):
    path = file(f"{remark}\n5 2\n")
    assert by_vertex(flows.bfs(path, source=2, **one)) == {2: 0, 5: 1}
    directed = flows.import_graph(path, tmp_path / "g.zarr", undirected=False, **one)
    assert not directed.undirected
    with pytest.raises(InputError, match="has undirected edges"):
        flows.update(directed, insert=path, **one)


def test_the_sides_of_a_bipartite_file_must_not_share_ids(file, one):
    with pytest.raises(InputError, match=r"bipartite.*--skip-rows 1"):
        flows.components(path := file("% bip unweighted\n1 2\n2 1\n"), **one)
    assert flows.import_graph(path, skip_rows=1, **one).vertices == 2
    assert flows.import_graph(file("% bip unweighted\n1 3\n2 4\n"), **one).vertices == 4


def test_weights_in_braces_are_never_dropped_in_silence(file, one):
    path = file("5 2 {}\n2 7 {'color': 'r', 'weight': 3}\n")
    for flow in (flows.import_graph, flows.pagerank):
        with pytest.raises(InputError, match="braces"):
            flow(path, **one)
    assert flows.components(path, **one).facts["components"] == 1
    assert flows.pagerank(path, weighted=False, **one).facts["edges"] == 2
    assert flows.import_graph(path, duplicates="merge", **one).edges == 2
    assert flows.import_graph(file("5 2 {'color': 'r'}\n"), **one).report.notices == ()


def test_graphalytics_edges_without_their_vertices(file, one):
    with pytest.raises(InputError, match="--vertices"):
        flows.import_graph(path := file("1 2\n", "g.e"), **one)
    assert flows.import_graph(path, vertices=[3], **one).vertices == 3
    assert flows.import_graph(path, source_column=0, target_column=1, **one).vertices == 2


@pytest.mark.parametrize("name", ["roads.gr", "roads.gr.gz", "roads.txt"])
def test_dimacs_roads(name, file, one):
    path = file("c roads\np sp 4 3\nc\na 1 2 5\na 2 3 7\na 3 2 7\n", name)
    assert by_vertex(flows.sssp(path, source=2, **one)) == {1: None, 2: 0, 3: 7, 4: None}
    assert edges_of(flows.import_graph(path, undirected=True, **one)) == [(1, 2, 5), (2, 3, 7)]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.adjlist", "1 2\n2 3\n", "NetworkX adjacency list"),
        ("a.txt", "#a.py\n# GMT Mon Jan  1 00:00:00 2024\n# \n1 2 3\n2 3\n3\n", "adjacency list"),
        ("a.graph.gz", "3 3\n2 3\n1 3\n1 2\n", "METIS"),
        ("a.txt", "% a path\n4 2\n2\n1 3\n2\n\n", "METIS"),
        ("a.txt", "3 2 1\n2 5\n1 5 3 7\n2 7\n", "METIS"),
        ("a.net", '*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2\n', "Pajek"),
        ("a.txt", "% by hand\n*network roads\n*vertices 2\n*arcs\n1 2\n", "Pajek"),
        ("a.gr", "p tw 3 2\n1 2\n2 3\n", "DIMACS file of the kind `p tw`"),
        ("a.gr", "p sp 3 2\na 1 2 5\n", "declares 2 edges, and has 1"),
        ("a.gr", "p sp 3 1\na 1 4 5\n", "outside the declared"),
    ],
)
def test_other_formats_are_named(name, content, said, file):
    with pytest.raises(InputError, match=said):
        list(open_dataset(file(content, name)).batches(1 << 16))


def test_a_plain_list_may_have_any_extension(file):
    spaced = TextOptions.parse({"delimiter": "space"})
    for name, options in [("a.graph", spaced), ("a.net", None), ("a.gr", None)]:
        assert len(open_dataset(file("1 2\n2 3\n", name), options).schema) == 2
    assert open_dataset(file("c\np edge 3 1\ne 1 2\n", "a.clq")).network.undirected


@pytest.mark.parametrize(
    ("top", "rows"),
    [
        ("4 3", ["0 1", "1 2", "2 3"]),
        ("% counts\n3 4", ["1 2", "2 3", "4 3"]),
        ("13 12", [f"{n + a} {n + 1 - a}" for n in range(12) for a in (0, 1)]),
        ("3 3 2", ["1 2 0.5", "3 1 7"]),
        ("5001 5000", [f"{n} {n + 1}" for n in range(5000)]),
    ],
)
def test_a_line_of_counts(top, rows, file, one):
    path, skip = file("\n".join([top, *rows])), len(top.splitlines())
    with pytest.raises(InputError, match=f"line of counts.*--skip-rows {skip},.*--no-header"):
        flows.import_graph(path, **one)
    assert flows.import_graph(path, skip_rows=skip, **one).edges == len(rows)
    assert flows.import_graph(path, header=False, **one).edges == len(rows) + 1


def test_a_plan_reads_no_ids(file, one):
    for data, options in [(file("0 1\n1 2\n2 3\n"), {}), (np.ones((5, 4), int), {"weight": 3})]:
        assert flows.plan(flows.import_graph, data, **options, **one).planned_bytes > 0


def test_an_id_that_starts_as_a_comment_does(file, one):
    graph = flows.import_graph(file("source,target\n#py,ann\nann,#py\n"), **one)
    assert edges_of(graph) == [("#py", "ann"), ("ann", "#py")]
    path = file("source,target\nann,bob\n# see,below\n")
    with pytest.raises(InputError, match="--no-comments"):
        flows.import_graph(path, **one)
    assert flows.import_graph(path, comments=False, **one).edges == 2


def test_a_batch_s_ends_are_found_by_name(one, tmp_path):
    graph = flows.import_graph([[1, 2]], tmp_path / "g.zarr", **one)
    with pytest.raises(InputError, match="--source-column"):
        flows.update(graph, insert=pa.table({"target": [4], "gene": [3]}), **one)
    batch = pa.table({"dst_id": [4], "src": [3]})
    assert edges_of(flows.update(graph, insert=batch, **one)) == [(1, 2), (3, 4)]


def test_an_id_of_several_lines(file, one):
    path = file('source,target\na,"b\nc,d"\n')
    with pytest.raises(InputError, match="--no-quotes"):
        flows.import_graph(path, **one)
    assert edges_of(flows.import_graph(path, quotes=True, **one)) == [("a", "b\nc,d")]
