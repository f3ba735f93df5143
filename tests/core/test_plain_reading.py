"""Files that can be read in two ways, and leads that must say which was taken."""

import numpy as np
import pytest

from egm_core import EgmError, Table, compare, fit, from_layers, from_rankings, read_table
from egm_core.output.brief import brief
from egm_core.output.look import Names
from tests import tables

RANKINGS = {"family": "bradley_terry", "layout": "rankings"}
STRONG = np.array([[40, 10, 5], [10, 30, 10], [5, 10, 40]])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "table.csv").write_text(text.replace(" ", "\n"))
        return read_table(path, **options)[0]

    return read


@pytest.mark.parametrize(
    ("text", "rankings"),
    [
        ("t,m,c 2,3,1 1,,2 3,2,1", ["ctm", "tc", "cmt"]),
        ("judge,t,m,c ann,2,3,1 bo,1,,2 cy,3,2,1", ["ctm", "tc", "cmt"]),
        ("1st,2nd,3rd 2,3,1 1,2, 3,2,1", ["231", "12", "321"]),
    ],
)
def test_numbers_are_ranks_or_items_as_the_header_says(read, text, rankings):
    found, wanted = read(text, **RANKINGS), from_rankings(rankings)
    assert (found.rows, found.columns) == (wanted.rows, wanted.columns)
    np.testing.assert_array_equal(found.dense(), wanted.dense())


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("V1,V2,V3 2,3,1 1,3,2", RANKINGS, "ranks or items"),
        ("t,m,c 2,3,1 1,1,3", RANKINGS, "3 does not hold the ranks"),
        ("t,m,c 1,2,3 2,1,3 1,3,2 3,2,1 1,2,3", {"family": "bradley_terry"}, "'rankings'"),
        ("row,column,layer,count A,x,p,1 B,y,p,2 a,x,q,3 b,y,q,4", {}, "'q' shares no .* rows"),
        ("row,column,layer,count a,X,p,1 b,Y,p,2 a,x,q,3 b,y,q,4", {}, "'q' shares no .* columns"),
    ],
)
def test_what_is_not_plain_is_refused(read, text, options, words):
    with pytest.raises(EgmError, match=words):
        read(text, **options)


def test_a_header_of_two_columns_may_have_an_empty_corner(read):
    found = read(",shade ann,dark bo,fair cy,dark", layout="records")
    assert (found.rows, found.columns) == (("ann", "bo", "cy"), ("shade:dark", "shade:fair"))


def test_a_two_mode_list_is_called_so(read):
    edges = read("person,event a,x a,y b,x c,y", family="network")
    assert edges.shape == (3, 2)
    lead = brief(fit(edges, family="network", dimensions=0), Names())[0]
    assert "two-mode network, with 3 nodes of one kind and 2 of another" in lead


def test_a_two_mode_matrix_with_one_set_of_labels_is_called_so():
    assert "two-mode" in fit(STRONG, family="network", two_mode=True, dimensions=0).brief


def test_the_lead_names_a_coefficient():
    table = Table.from_counts([[8, 2], [3, 6]]).with_cell_covariates(["z"], [[1], [0], [0], [0]])
    assert f"is {np.log(8):.3g} for z" in brief(fit(table, dimensions=0), Names())[0]


@pytest.mark.parametrize(("power", "strengths"), [(-0.05, [1, -20]), (0, [0, 1])])
def test_a_weak_first_layer_is_not_called_the_strongest(power, strengths):
    layers = {"weak": 50.0 * STRONG**power, "strong": STRONG}
    found = fit(from_layers({k: Table.from_counts(v) for k, v in layers.items()}), family="unidiff")
    assert found.details.strengths == pytest.approx(strengths, abs=1e-3)
    assert "weak_first_layer" in tables.codes(found)
    assert "strongest in strong and weakest in weak" in brief(found, Names())[0]


@pytest.mark.parametrize("family", ["quasi_symmetry", "shepard_luce"])
def test_a_comparison_has_the_free_model(family):
    found = compare(tables.table("hauser79"), family=family, folds=2, starts=1)
    free = [own.deviance for own in found.models if own.model.dimensions is None]
    assert free == pytest.approx([27.45], abs=0.01)  # R's glm, with gnm's Symm.


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "wordfish"},
        {"family": "quasi_symmetry", "dimensions": 1},
        {"family": "shepard_luce", "dimensions": 1, "geometry": "squared_distance"},
    ],
)
def test_maps_of_the_families_recover_a_cell_covariate(settings):
    x, z = np.linspace(-1, 1, 5), np.random.default_rng(0).normal(size=(5, 5))
    table = Table.from_counts(100 * np.exp(0.3 * z - (x[:, None] - x) ** 2 / 2))
    found = fit(table.with_cell_covariates(["z"], z.reshape(-1, 1)), **settings)
    assert found.coefficients.values == pytest.approx([0.3], abs=1e-5)
