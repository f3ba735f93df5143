"""What is planted among the data is told by its values, under names that say nothing."""

import numpy as np
import pandas as pd
import pytest

from egm_core import EgmError, from_choices, from_rankings, read_table
from tests.files import cells_of, notes_on, read, text_of

RANKINGS = {"family": "bradley_terry"}


def counts(n, m, mean=300, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(mean * rng.lognormal(0, 0.5, (n, m)))


def scores(n, m, top=1, seed=0):
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=(n, 1)) + rng.normal(size=(n, m))
    return np.clip(np.rint((1 + levels / 1.5) * top / 2), 0, top).astype(int)


def grid(values, at=None, **more):
    """With further columns, at a position or at the end."""
    columns = [["kuka", *(f"r{i}" for i in range(len(values)))]]
    columns += [[f"c{j}", *own] for j, own in enumerate(values.T.tolist())]
    at = at or len(columns)
    columns[at:at] = [[name, *np.asarray(own).tolist()] for name, own in more.items()]
    return [list(line) for line in zip(*columns, strict=True)]


def text(lines):
    return text_of((), lines)


def turned(lines):
    return list(zip(*lines, strict=True))


X = counts(7, 6)
SUMS = X.sum(axis=1)
SUMMARIES = {
    "sum": {"Yhteensä": SUMS},
    "sum of rounded parts": {"Yhteensä": SUMS + np.array([1, 0, -1, 0, 1, 0, 0])},
    "mean": {"Ka": X.mean(axis=1).round(1)},
    "share": {"Osuus": (100 * SUMS / SUMS.sum()).round(2)},
    "sum and mean": {"Summa": SUMS, "Ka": X.mean(axis=1).round(2)},
    "two sums": {"A": X[:, :3].sum(axis=1), "B": X[:, 3:].sum(axis=1)},
}


@pytest.mark.parametrize("way", [list, turned])
@pytest.mark.parametrize("at", [1, None])
@pytest.mark.parametrize("kind", SUMMARIES)
def test_a_summary_is_no_count(kind, at, way):
    assert read(text(way(grid(X, at, **SUMMARIES[kind])))) == read(text(way(grid(X))))


@pytest.mark.parametrize("way", [list, turned])
@pytest.mark.parametrize(("n", "m"), [(7, 6), (6, 24), (60, 50)])
def test_a_sum_of_lines_that_stand_apart_is_no_count(n, m, way):
    values = counts(n, m, mean=3_000)
    with_sums = grid(values, 3, EU=values[:, 1:].sum(axis=1), EA=values[:, 1::2].sum(axis=1))
    assert read(text(way(with_sums))) == read(text(way(grid(values))))


def test_a_blank_level_that_sums_the_others_is_not_added():
    """As SQL's ROLLUP writes it."""
    layers = {"f": counts(4, 5), "m": counts(4, 5, seed=1)}
    layers[""] = layers["f"] + layers["m"]
    lines = [(i, j, k, own[i, j]) for k, own in layers.items() for i, j in np.ndindex(4, 5)]
    found = read(text_of("rcsn", lines), row="r", column="c", count="n")
    assert found == {(str(i), str(j)): layers[""][i, j] for i, j in np.ndindex(4, 5)}


@pytest.mark.parametrize("above", [True, False])
def test_subtotals_are_found_also_of_a_group_of_one(above):
    header, *clean = grid(X)
    lines = [header]
    for start, stop in ((0, 3), (3, 4), (4, 7)):
        subtotal = [[f"g{start}", *X[start:stop].sum(axis=0)]]
        lines += subtotal + clean[start:stop] if above else clean[start:stop] + subtotal
    assert read(text([*lines, ["maa", *X.sum(axis=0)]])) == read(text(grid(X)))


def test_totals_are_known_when_some_of_their_parts_are_left_out():
    lines = grid(X, Summa=SUMS)
    lines += [["Total", *X.sum(axis=0), X.sum()], ["Average", *X.mean(axis=0).round(), ""]]
    options = {"ignore": "c1", "where": "kuka!=r2"}
    assert read(text(lines), **options) == read(text(grid(X)), **options)


def listed(layers):
    return text_of(
        ["von", "nach", "jahr", "zahl"],
        (
            (f"r{i}", f"c{j}", year, n)
            for year, table in layers.items()
            for (i, j), n in np.ndenumerate(table)
        ),
    )


def test_a_level_that_sums_the_others_is_not_added_unless_it_is_asked_for():
    other = counts(7, 6, seed=1)
    roles = {"row": "von", "column": "nach", "count": "zahl"}
    data = listed({2020: X, 9999: X + other, 2021: other})
    both = read(text(grid(X + other)))
    assert read(data, **roles) == read(data, **roles, where="jahr=9999") == both
    assert read(data, **roles, where="jahr!=2021") == read(text(grid(X)))
    assert read(data, **roles, totals="keep") == {cell: 2 * n for cell, n in both.items()}
    assert list(read_table(data.encode(), **roles, layer="jahr")[0].layers) == ["2020", "2021"]


@pytest.mark.parametrize(("family", "top"), [("rasch", 1), ("categorical", 4)])
def test_scores_of_scales_and_names_of_cases_are_no_items(family, top):
    items = scores(80, 8, top)
    clean = read(text(grid(items)), family=family)
    planted = [
        {"Pisteet": items.sum(axis=1), "Ka": items.mean(axis=1).round(2)},
        {"A": items[:, ::2].sum(axis=1), "B": items[:, 1] + items[:, 3] + top - items[:, 5]},
        {"Posti": [f"p{k}@example.org" for k in range(80)]},
    ]
    for more in planted:
        assert read(text(grid(items, 3, **more)), family=family) == clean
    with_means = [*grid(items), ["Ka", *items.mean(axis=0).round(2)]]
    assert read(text(with_means), family=family) == clean


def test_a_total_among_listed_answers_is_no_item():
    items = scores(60, 6)
    roles = {"family": "rasch", "row": "kuka", "column": "mikä", "answer": "arvo"}
    clean, summed = (
        text_of(["kuka,mikä,arvo"], ((f"r{i}", f"c{j}", n) for (i, j), n in np.ndenumerate(own)))
        for own in (items, np.column_stack([items, items.sum(axis=1)]))
    )
    assert read(summed, **roles) == read(clean, **roles)


def test_moments_that_nearly_all_differ_are_no_answers():
    items = scores(30, 4)
    stamps = [f"01.03.2024 10:{max(k, 1):02}:11" for k in range(30)]
    found = read(text(grid(items, 1, Aikaleima=stamps)), family="categorical")
    assert found == read(text(grid(items)), family="categorical")


def test_numbers_that_all_differ_name_the_cases_wherever_they_stand():
    numbers = np.random.default_rng(0).permutation(900)[:30] + 100
    lines = [line[1:] for line in grid(scores(30, 4), 3, nro=numbers)]
    assert read_table(text(lines).encode(), family="rasch")[0].rows == tuple(map(str, numbers))


@pytest.mark.parametrize("seed", range(4))
def test_ordinary_tables_lose_nothing(seed):
    rng = np.random.default_rng(seed)
    for _ in range(12):
        n, m = rng.choice([3, 4, 6, 15, 40], 2)
        table = counts(n, m, rng.choice([1, 5, 100]), rng.integers(1000))
        assert read_table(text(grid(table)).encode())[0].shape == (n, m)
        items = scores(n + 5, m, rng.choice([1, 4]), rng.integers(1000))
        found = read_table(text(grid(items)).encode(), family="rasch")[0]
        assert (len(found.rows), len(set(found.column_blocks))) == items.shape


def test_coincidences_lose_nothing():
    for table in (np.outer([1, 2, 3], [110, 230, 370, 410, 590]), np.arange(40).reshape(5, 8)):
        assert read_table(text(grid(table)).encode())[0].shape == table.shape
    assert "possible_total" in notes_on(",a,b\nx,1,2\ny,2,0\nz,3,2\n")
    for tiny in ("q1,q2\nja,nein\nnein,nein\nmal,ja\n", "q1,q2,q3\n1,2,4\n3,5,4\n4,2,1\n"):
        table = read_table(tiny.encode(), family="categorical")[0]
        assert table.column_blocks[0] == "q1"


def test_something_common_is_counted_like_the_rest():
    sizes = np.arange(2, 10)[:, None]
    table = np.random.default_rng(0).poisson(sizes * [4000, 30, 90, 55])
    assert read_table(text(grid(table)).encode())[0].shape == table.shape


def test_a_table_that_is_mostly_blank_has_zeros_there():
    sparse = "x,a,b,c,d\np,3,,,\nq,,5,,1\nr,,,7,\n"
    assert None not in read(sparse).values()
    assert None in read(sparse.replace("7", "0")).values()
    assert None in read(sparse, blank="missing").values()
    assert None in read("x,a,b,c\na,,,\nb,4,,\nc,2,7,\n").values()  # Half of a symmetric table.


def ranked(n=12):
    rng = np.random.default_rng(0)
    return [rng.permutation(["fig", "lime", "pear", "plum"]).tolist() for _ in range(n)]


@pytest.mark.parametrize(
    "header", ["Erster,Zweiter,Dritter,Vierter", "First,Second,Third,Fourth", "1st,2nd,3rd,Last"]
)
@pytest.mark.parametrize("at", [0, 2, 4])
def test_every_place_counts_and_the_ranker_is_none(header, at):
    lines = [header.split(","), *ranked()]
    for k, line in enumerate(lines):
        line.insert(at, f"kind{k}" if k else "Wer")
    assert read(text(lines), **RANKINGS) == cells_of(from_rankings(ranked()))


def test_numbered_places_may_come_in_any_order_and_end_in_na():
    lines = [["rank3", "rank1", "rank2"], ["c", "a", "b"], ["NA", "b", "a"], ["a", "c", "b"]]
    assert read(text(lines), **RANKINGS) == cells_of(from_rankings(["abc", "ba", "cba"]))


def test_a_last_place_may_be_shared():
    choices = cells_of(from_choices([("b", "abcd"), ("d", "acd"), ("a", "abcd")]))
    options = RANKINGS | {"layout": "rankings"}
    assert read("a,b,c,d\n3,1,3,2\n1,4,4,4\n", **options) == choices
    assert read("a,b,c,d\n,1,,2\n1,,,\n", **options, unranked="last") == choices
    assert read("a,b,c,d\n0,1,0,2\n1,0,0,0\n", **options, unranked="last", missing=0) == choices


TAXA = """taxon,s1,s2
B,10,20
B|p1,6,5
B|p2,4,15
B|p1|g1,1,2
B|p1|g2,5,3
B|p2|g3,4,15
"""
PHYLA = {("B|p1", "s1"): 6, ("B|p1", "s2"): 5, ("B|p2", "s1"): 4, ("B|p2", "s2"): 15}


def test_one_rank_of_a_taxonomy_is_read():
    assert {row for row, _ in read(TAXA)} == {"B|p1|g1", "B|p1|g2", "B|p2|g3"}
    assert read(TAXA, taxon_rank=2) == read(TAXA, taxon_rank="phylum") == PHYLA
    leaves = [line.split(",") for line in TAXA.splitlines()[4:]]
    otus = text_of(["otu,s1,s2,taxonomy"], ((f"o{k}", *n, t) for k, (t, *n) in enumerate(leaves)))
    assert read(otus, taxon_rank=2) == PHYLA
    by_sample = text(turned([["sample", "s1", "s2"], *leaves]))
    assert read(by_sample, taxon_rank=2, transpose=True, delimiter=",") == PHYLA
    with pytest.raises(EgmError, match="at most 3 ranks"):
        read(TAXA, taxon_rank="genus")


def test_codes_are_merged():
    lines = [(f"m{k}", bill, k) for k in range(1, 10) for bill in ("b1", "b2")]
    votes = text_of(["member,bill,vote"], lines)
    by_hand = text_of(["member,bill,vote"], ((*own, "yyynnn"[k - 1]) for *own, k in lines[:12]))
    for recode in (["1..3=y", "4,5,6=n", "7..9="], {(1, 2, 3): "y", "4..6": "n", (7, 8, 9): None}):
        assert read(votes, family="categorical", recode=recode) == read(
            by_hand, family="categorical"
        )


def test_ticked_boxes_become_variables():
    data = 'id,has\na,"Milk, Tea (green, black)"\nb,Milk\nc,\n'
    assert set(read(data, family="categorical", ticked="has")) == {
        *(("a", "has:Milk:yes"), ("a", "has:Tea (green, black):yes")),
        *(("b", "has:Milk:yes"), ("b", "has:Tea (green, black):no")),
    }


def test_a_covariate_may_be_a_logarithm_and_its_gaps_left_out():
    sites = b"site,a,b,km\nw,1,2,1\nx,3,4,\ny,5,6,100\n"
    table = read_table(sites, log_covariates="km", skip_incomplete=True)[0]
    assert (table.rows, table.row_covariates.names) == (("w", "y"), ("log(km)",))
    assert table.row_covariates.values.ravel() == pytest.approx([0, 4.605170186])
    flows = "r,c,n,km\na,x,1,2\na,y,2,\nb,x,3,4\nb,y,4,9\n"
    roles = {"row": "r", "column": "c", "count": "n", "covariates": "km"}
    assert read(flows, **roles, skip_incomplete=True)["a", "y"] is None


@pytest.mark.parametrize(
    ("line", "code", "said"), [(-1, 99, {"missing": "99"}), (-3, 2.5, {"layout": "records"})]
)
def test_an_odd_respondent_near_the_end_is_no_tally(line, code, said):
    answers = scores(30, 6, top=3) * 1.0
    answers[line] = code
    table, _ = read_table(text(grid(answers)).encode(), family="categorical", **said)
    assert len(table.rows) == 30


def test_names_beside_numbers_are_labels_under_any_header():
    lines = [(f"p{k}", k % 2, k // 2 % 2) for k in range(8)]
    assert ("p7", "V2:1") in read(text_of(["V1", "V2", "V3"], lines), family="categorical")


def test_answers_whose_signs_cancel_are_read():
    assert len(read("id,a,b,c\nx,1,-1,0\ny,-1,0,1\nz,0,-1,1\n", family="categorical")) == 9


def test_a_few_scores_that_rise_are_no_labels():
    found = read("q1,q2,q3\n1,0,1\n3,0,0\n4,1,1\n", family="rasch")
    assert {column for _, column in found} >= {"q1:1", "q1:3", "q1:4"}


def test_ids_are_no_counts():
    lines = [(k + 1, "NS"[k % 2], "abc"[k % 3]) for k in range(12)]
    for name in ("id", "Kunde"):
        data = text_of([name, "region", "drink"], lines)
        assert read(data, layout="long") == read(data, layout="long", ignore=name)
        assert set(read(data, layout="long").values()) == {2}


def test_a_third_player_who_judges_makes_no_ranking():
    games = text_of(
        ["home,away,umpire,hg,ag"], ((*own[:3], 2, k % 2) for k, own in enumerate(ranked()))
    )
    assert read_table(games.encode(), **RANKINGS)[1].layout == "contests"


@pytest.mark.parametrize("at", [0, 4])
def test_a_chosen_item_beside_rankings_is_named_and_a_word_for_none_is_not(at):
    random = np.random.default_rng(0)
    items = ["tea", "milk", "cola", "water"]
    ranked = pd.DataFrame([random.permutation(items) for _ in range(30)], columns=list("abcd"))
    said = {"family": "bradley_terry", "layout": "rankings"}
    meant = cells_of(read_table(ranked, **said)[0])
    with pytest.raises(EgmError, match="list it in `missing`"):
        read_table(ranked.assign(c="no more", d="no more"), **said)
    ranked.insert(at, "bought", random.choice(items, 30))
    with pytest.raises(EgmError, match="'bought' are in another column") as refusal:
        read_table(ranked, **said)
    (remedy,) = refusal.value.doubts[0].remedies
    assert cells_of(read_table(ranked, **said, **remedy)[0]) == meant
