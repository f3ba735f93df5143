"""A skew-symmetric plane beside quasi-symmetry or a tied map."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import EgmError, Restored, Table, fit, load
from egm_core.kernels import choice
from tests import tables

PAIRS = {"family": "quasi_symmetry", "skew": True}
TIED = {"tied_coordinates": True, "skew": True}
FREE = TIED | {"dimensions": 1, "diagonal": "free"}


# From logmult 0.7.4.
@pytest.mark.parametrize(
    ("name", "model", "deviance", "df", "association"),
    [
        ("hauser79", PAIRS, 2.425866, 1, 0.0312702),
        ("hauser79", FREE, 4.968058, 2, 0.0389665),
        ("occupational_status", TIED, 37.992084, 25, 0.144587),
        ("occupational_status", PAIRS | {"dimensions": 2}, 37.992084, 25, 0.144587),
    ],
)
def test_it_agrees_with_logmult(name, model, deviance, df, association):
    found = fit(tables.table(name), **model)
    assert (found.deviance, found.df) == (pytest.approx(deviance), df)
    assert found.skew.association == pytest.approx(association, rel=1e-4)


@pytest.mark.parametrize("model", [PAIRS, PAIRS | {"tied_effects": True}, FREE])
def test_a_saved_fit_has_the_reported_plane_in_its_rates(model, tmp_path):
    table = tables.table("occupational_status")
    fit(table, starts=2, **model).save(tmp_path / "fit")
    Restored(table, found := load(tmp_path / "fit"))
    cells = [(row, column) for row in table.rows for column in table.rows]
    logs = np.log(found.predict(cells=cells).cells).reshape(8, 8)
    u, v = np.transpose(found.skew.coordinates)
    gaps = np.subtract(found.rows.effects, found.columns.effects)
    assert_allclose(
        logs - logs.T, gaps[:, None] - gaps + 2 * (np.outer(v, u) - np.outer(u, v)), atol=1e-9
    )
    assert "Skew association" in found.summary()
    assert "skew association" in set(found.to_frame("coefficients")["term"])


@pytest.mark.parametrize("model", [PAIRS, FREE])
def test_neither_the_order_nor_the_method_moves_it(model, monkeypatch):
    table = tables.table("hauser79")
    one = fit(table, **model)
    monkeypatch.setattr(choice, "fits_densely", lambda _: False)
    other = fit(Table.from_counts(table.dense()[::-1, ::-1], table.rows[::-1]), starts=1, **model)
    assert (other.deviance, other.df) == (pytest.approx(one.deviance, abs=1e-4), one.df)
    assert_allclose(other.skew.coordinates[::-1], one.skew.coordinates, atol=5e-3)


def test_intervals_cover_a_known_circle():
    random, angles, scores = np.random.default_rng(0), np.arange(6) * np.pi / 3, []
    # Points on a circle of radius r have the variance r^2 / 2 in every direction.
    means = np.exp(6 + 0.4 * np.sin(angles[:, None] - angles))
    for _ in range(40):
        found = fit(
            random.poisson(means),
            starts=1,
            weighting="uniform",
            standard_errors="asymptotic",
            **PAIRS,
        )
        scores.append((found.skew.association - 0.2) / found.standard_errors.skew.association)
    assert abs(np.mean(scores)) < 0.45
    assert 0.7 < np.std(scores) < 1.3


def test_the_bootstrap_agrees_with_the_information():
    errors = [
        fit(
            tables.table("hauser79"), starts=1, standard_errors=kind, replicates=40, **FREE
        ).standard_errors.skew.association
        for kind in ("asymptotic", "bootstrap")
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.35)


def test_refusals_give_a_remedy():
    table = tables.table("hauser79")
    with pytest.raises(EgmError, match="Set `tied_coordinates`"):
        fit(table, skew=True)
    with pytest.raises(EgmError, match="three categories"):
        fit([[5, 2], [3, 7]], **PAIRS)
    with pytest.raises(EgmError, match="may have 300"):
        fit(np.ones((301, 301)), **TIED)
    with pytest.raises(EgmError, match="Ask for cells"):
        fit(table, starts=1, **FREE).predict([[1, 2, 3, 4, 5]])
