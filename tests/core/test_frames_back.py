"""A fit's frames join the user's own, and covariates may come in a frame of theirs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import egm_core
from egm_core import EgmError, fit

RNG = np.random.default_rng(0)
PERSONS = np.arange(101, 131)
SCORES = pd.DataFrame(RNG.integers(2, size=(30, 4)), columns=list("abcd")).assign(id=PERSONS)
COUNTS = pd.DataFrame(RNG.poisson(20, (5, 4)), pd.Index([7, 3, 5, 1, 9], name="site"), list("wxyz"))
SITES = pd.DataFrame({"site": [1, 3, 5, 7, 9, 11], "snow": [0.1, 0.9, 0.4, 0.7, 0.2, 0.5]})


def test_persons_and_items_each_have_a_frame_that_merges(tmp_path):
    fit(SCORES, family="rasch", id="id").save(tmp_path / "fit.egm")
    result = egm_core.load(tmp_path / "fit.egm")
    merged = SCORES.merge(result.to_frame("rows"), left_on="id", right_on="label")
    assert merged["abilities"].tolist() == result.details.abilities
    items = result.to_frame("items")
    assert items["label"].tolist() == list("abcd")
    assert items["difficulties"].tolist() == result.details.difficulties
    with pytest.raises(EgmError, match="'items'"):
        result.to_frame("persons")


@pytest.mark.parametrize("ids", [[1, 2, 2**62 + 1], ["1", "2", "3"], ["01", "2", "3"]])
def test_players_come_back_as_they_were_given(ids):
    games = pl.DataFrame({"winner": ids * 2, "loser": [*ids[1:], ids[0], ids[2], *ids[:2]]})
    assert sorted(fit(games, family="bradley_terry").to_frame()["label"]) == sorted(ids)


def test_cells_have_each_sides_own_type():
    cells = fit(COUNTS, dimensions=0).to_frame("cells")
    assert (
        cells.pivot(index="row", columns="column", values="observed").loc[7, "x"]
        == (COUNTS.loc[7, "x"])
    )


@pytest.mark.parametrize(
    "sites",
    [
        SITES,
        SITES.set_index("site"),
        SITES.set_index("site").rename_axis(None),
        pl.DataFrame(SITES.to_dict("list")),
        SITES.to_csv(index=False).encode(),
        {"names": ["snow"], "values": SITES[["snow"]].to_numpy(), "labels": SITES["site"]},
    ],
    ids=["column", "index", "bare index", "polars", "file", "dict"],
)
def test_covariates_of_their_own_are_matched_by_label(sites):
    table = fit(COUNTS, row_covariates=sites, dimensions=0).table
    assert table.row_covariates.values.ravel().tolist() == [0.7, 0.9, 0.4, 0.1, 0.2]


def test_new_rows_bring_their_covariates_in_the_same_way():
    joined = COUNTS.join(SITES.set_index("site"))
    options = {"dimensions": 1, "permutations": 0}
    expected = fit(joined, covariates="snow", **options).predict(joined[:2]).rows.coordinates
    result = fit(COUNTS, row_covariates=SITES, **options)
    assert np.allclose(result.predict(COUNTS[:2], row_covariates=SITES).rows.coordinates, expected)


def test_cells_covariates_are_matched_and_a_lacking_label_is_named():
    cells = COUNTS.stack().reset_index().iloc[::-1, :2].assign(far=np.arange(20.0) ** 2)
    long = COUNTS.stack().rename("n").reset_index().merge(cells)
    expected = fit(long, row="site", column="level_1", count="n", covariates="far", dimensions=0)
    result = fit(COUNTS, cell_covariates=cells, dimensions=0)
    assert result.deviance == pytest.approx(expected.deviance)
    with pytest.raises(EgmError, match="`row_covariates`: There are no covariates for '1'"):
        fit(COUNTS, row_covariates=SITES[1:])
