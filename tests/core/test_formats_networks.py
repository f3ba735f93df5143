"""Files of networks, rankings and games."""

import io

import networkx as nx
import numpy as np
import pytest

from egm_core import EgmError, TableTooLargeError, fit, from_rankings, read_table
from egm_core.schema import limits
from tests.files import cells_of, notes_on, read, tarball, text_of

WRITERS = [nx.write_graphml, nx.write_gml, nx.write_gexf, nx.write_pajek]
ARCS = {("Ash Lane", "Brook"): 2, ("Brook", "Cove"): 3, ("Cove", "Brook"): 5}


def written(write, graph):
    write(graph, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("write", WRITERS)
def test_arcs_keep_their_weights_and_a_lone_node_stays(write):
    graph = nx.DiGraph((*ends, {"weight": weight}) for ends, weight in ARCS.items())
    graph.add_node("Dell")
    data = written(write, graph)
    assert read(data, family="network") == ARCS
    assert read_table(data)[0].rows == ("Ash Lane", "Brook", "Cove", "Dell")


@pytest.mark.parametrize("write", WRITERS)
def test_the_karate_club_has_78_ties_with_no_direction(write):
    data = written(write, nx.Graph(list(nx.karate_club_graph().edges)))
    result = fit(data, family="network", dimensions=0)
    assert (result.model.directed, sum(result.details.out_degrees)) == (False, 2 * 78)


@pytest.mark.parametrize("write", WRITERS[:3])
def test_nodes_marked_as_two_kinds_give_one_by_the_other(write):
    graph = nx.davis_southern_women_graph()
    graph.graph.clear()
    table = read_table(written(write, graph), family="network")[0]
    assert (table.shape, table.dense().sum()) == ((18, 14), 89)


@pytest.mark.parametrize("write", WRITERS[:3])
def test_a_network_file_that_is_cut_inside_a_line_is_refused_by_name(write):
    data = written(write, nx.path_graph(12))
    with pytest.raises(EgmError, match=r"GraphML|GML|GEXF"):
        read_table(data[: data.rindex(b"11") - 1])


@pytest.mark.quick
def test_gml_may_list_an_edge_twice_and_call_its_weight_value():
    nodes = 'node [ id 1 label "a" age 3 ] node [ id 2 label "b" age 5 ]'
    edges = "edge [ source 1 target 2 value 4 ] " * 2
    text = f'Creator "a program"\ngraph\n[\n directed 1 {nodes} {edges}]'
    assert read(text) == {("a", "b"): 8}
    covariates = read_table(text.encode(), covariates="age")[0].row_covariates
    assert covariates.values.tolist() == [[3], [5]]


def test_graphml_past_its_limit_or_with_entities_is_refused(monkeypatch):
    data = written(nx.write_graphml, nx.path_graph(4))
    with pytest.raises(EgmError, match="entities"):
        read_table(data.replace(b"<graphml", b'<!DOCTYPE g [<!ENTITY a "b">]><graphml'))
    monkeypatch.setattr(limits, "MAX_GRAPH_PARTS", 6)
    with pytest.raises(TableTooLargeError):
        read_table(data)


def test_pajek_may_mix_arcs_edges_and_lists():
    text = (
        '*Network x\n*vertices 4\n1 "a b"\n2 c\n*Arcs\n1 2 2 c Red\n*Edges\n2 3\n*Arcslist\n4 1 2\n'
    )
    assert read(text) == {
        **{("a b", "c"): 2, ("c", "3"): 1, ("3", "c"): 1, ("4", "a b"): 1, ("4", "c"): 1}
    }


@pytest.mark.parametrize("body", ["*Matrix\n1 0 2\n0 3 0\n", "*Edges\n1 3\n5 1 2\n2 4 3\n"])
def test_pajek_says_how_many_nodes_are_of_the_first_kind(body):
    assert read(f"*Vertices 5 2\n{body}") == {("1", "3"): 1, ("1", "5"): 2, ("2", "4"): 3}


def test_pajek_that_claims_too_many_nodes_is_refused():
    with pytest.raises(TableTooLargeError):
        read_table(b"*Vertices 999999999999\n*Arcs\n1 2\n")


def test_konects_symmetric_edges_run_both_ways():
    text = "% sym positive\n% 4 4 4\n1 2 3 1e9\n2 3 1 1e9\n3 3 2 1e9\n"
    expected = {("1", "2"): 3, ("2", "1"): 3, ("2", "3"): 1, ("3", "2"): 1, ("3", "3"): 2}
    assert read(text, family="network") == expected
    assert read(text.replace("sym", "asym"), family="network").keys() < expected.keys()
    bundle = tarball({"x/out.x": text.encode(), "x/meta.x": b"name: x", "x/README.x": b"x"})
    assert read(bundle, family="network") == expected


@pytest.mark.parametrize("n_events", [3, 4])
def test_konects_two_kinds_of_node_stay_apart(n_events):
    pairs = [(i, j) for i in range(1, 5) for j in range(1, n_events + 1) if (i + j) % 3]
    data = ("% bip unweighted\n" + text_of(None, pairs, " ")).encode()
    result = fit(data, family="network", dimensions=0)
    assert (result.model.two_mode, sum(result.details.out_degrees)) == (True, len(pairs))
    assert len(result.columns.labels) == n_events


def test_ends_of_two_kinds_that_are_both_numbered_from_one_are_asked_about():
    pairs = [(1, 1), (1, 2), (2, 1), (3, 2), (3, 1)]
    text = text_of(["person_id", "event_id"], pairs).encode()
    with pytest.raises(EgmError, match="`two_mode`"):
        read_table(text, family="network")
    assert read_table(text, family="network", two_mode=True)[0].shape == (3, 2)
    assert read_table(text, family="network", two_mode=False)[0].shape == (3, 3)
    for header in (["source", "target"], ["u", "v"], ["citing", "cited"], ["id1", "id2"]):
        assert read_table(text_of(header, pairs).encode(), family="network")[0].shape == (3, 3)


NAMES = "# DATA TYPE: soi\n# NUMBER VOTERS: 12\n" + "".join(
    f"# ALTERNATIVE NAME {k}: {name}\n" for k, name in enumerate(["fig", "7", "count"], 1)
)
ORDERS = "6: 1,2,3\n4: 3, 1\n2: 2\n"
OLD = "3\n1,fig \n2,7 \n3,count \n12,12,3\n" + ORDERS.replace(": ", ",")


@pytest.mark.parametrize("text", [NAMES + ORDERS, OLD])
def test_preflibs_orders_are_rankings_with_their_counts(text):
    assert read(text) == cells_of(from_rankings([["fig", "7", "count"], ["count", "fig"]], [6, 4]))
    assert "2 voters" in notes_on(text)["lines_skipped"]


def test_preflibs_tie_for_last_place_is_no_choice():
    """Six chose fig from all three, and six chose 7 and then fig."""
    table = read_table((NAMES + "6: 1,{2,3}\n6: 2,1,3\n").encode())[0]
    chosen = dict(zip(table.columns, np.nansum(table.dense(), axis=0), strict=True))
    assert (chosen, len(table.rows)) == ({"fig": 12, "7": 6, "count": 0}, 2)
    assert read(NAMES + "6: 1\n6: 2,1\n", unranked="last") == cells_of(table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NAMES + "6: 1,2,3\n", "cut short"),
        (NAMES + "12: {1,2},3\n", "Line 6 .* tie"),
        (NAMES + "12: 1,4\n", "item 4"),
        (NAMES + "12: 1 2\n", "Line 6"),
        (NAMES.replace("soi", "wmd"), "no rankings"),
    ],
)
def test_a_faulty_preflib_file_is_refused(text, cause):
    with pytest.raises(EgmError, match=cause):
        read_table(text.encode())


def game(white, black, result, date="2024.03.01"):
    tags = {"Event": "?", "Date": date, "White": white, "Black": black, "Result": result}
    moves = f'1. e4 {{ [%clk 0:03:00]\n[White "x"] }} e5 ; [Black "y"]\n2. Nf3 {result}\n\n'
    return "".join(f'[{name} "{value}"]\n' for name, value in tags.items()) + "\n" + moves


def test_pgn_gives_white_black_and_the_result():
    games = [("A, a", "B", "1-0"), ("B", "C", "0-1", "2023.??.??"), ("C", "A, a", "1/2-1/2")]
    text = "".join(game(*one) for one in [*games, ("B", "C", "*")])
    listed = 'first,second,result\n"A, a",B,1\nB,C,0\nC,"A, a",0.5\n'
    assert read(text) == read(listed, family="bradley_terry")
    assert "contests_unplayed" in notes_on(text)
    times = read_table(text.encode(), time="Date")[0].meetings.times
    assert times.labels == ("2023-01-01", "2024-03-01")


def test_a_pgn_game_with_no_result_is_refused_with_its_line():
    with pytest.raises(EgmError, match="line 11 has no tag 'Result'"):
        read_table((game("A", "B", "1-0") + '[White "A"]\n[Black "B"]\n').encode())
