"""Points that move, against a posterior written out here and against a known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.optimize import minimize

import egm_core
from egm_core import EgmError, Table, from_contests, from_periods, from_rankings
from egm_core.schema import limits
from tests.tables import GEOMETRIES, interaction

CONTESTS = {"family": "bradley_terry"}
FOOTBALL = CONTESTS | {"ties": "davidson", "order_effect": True}
ERRORS = {"standard_errors": "asymptotic"}


def paths(random, owners, times, drift, axes=1):
    """(times, owners, axes): random walks from a standard normal law."""
    steps = random.normal(0, drift, (times, owners, axes))
    steps[0] = random.normal(size=(owners, axes))
    return steps.cumsum(axis=0)


def season(seed=0, players=6, times=5, games=150, drift=0.3):
    """Contests with a home advantage of 0.5, a covariate of 0.4 and Davidson's nu of 0.8."""
    random = np.random.default_rng(seed)
    truth = paths(random, players, times, drift)[..., 0]
    time = random.integers(times, size=games)
    first = random.integers(players, size=games)
    second = (first + random.integers(1, players, size=games)) % players
    neutral = random.random(games) < 0.3
    z = random.normal(size=games)
    gaps = truth[time, first] - truth[time, second] + 0.5 * ~neutral + 0.4 * z
    logs = np.column_stack([-gaps / 2, np.full(games, np.log(0.8)), gaps / 2])
    outcome = (logs + random.gumbel(size=logs.shape)).argmax(axis=1)
    columns = {"first": first, "second": second, "time": time, "neutral": neutral, "z": z}
    return pd.DataFrame(columns | {"outcome": outcome}), truth


def contests(games, **more):
    listed = zip(
        map("p{:02}".format, games["first"]),
        map("p{:02}".format, games["second"]),
        games.outcome / 2,
        strict=True,
    )
    covariates = {"names": ["z"], "values": games[["z"]].to_numpy()}
    return from_contests(
        list(listed),
        cell_covariates=covariates,
        times=games.time.tolist(),
        neutral=games.neutral.tolist(),
        **more,
    )


def history_of(fit):
    history = fit.history
    owners = np.array([int(label[1:]) for label in history.labels])
    return owners, np.array(history.times), np.array(history.coordinates), np.array(history.errors)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_paths_are_the_mode_of_the_posterior(weighted):
    games, _ = season()
    weights = np.random.default_rng(1).lognormal(0, 0.5 * weighted, len(games))
    table = contests(games, case_weights=weights if weighted else None)
    fit = egm_core.fit(table, **FOOTBALL, drift=0.3, **ERRORS)
    owners, times, abilities, errors = history_of(fit)
    effective = weights * weights.sum() / (weights @ weights)

    first, second, time, neutral, z, outcome = (games[name].to_numpy() for name in games)

    def loss(theta):
        at, (order, slope, log_nu) = theta[:30].reshape(6, 5), theta[30:]
        gaps = at[first, time] - at[second, time] + order * ~neutral + slope * z
        logs = special.log_softmax(
            np.column_stack([-gaps / 2, 0 * gaps + log_nu, gaps / 2]), axis=1
        )
        prior = (np.diff(at) ** 2).sum() / 0.3**2 + (
            at[:, 0] ** 2
        ).sum() / fit.history.newcomer_spread**2
        return prior / 2 - effective @ logs[np.arange(len(games)), outcome]

    best = minimize(loss, np.zeros(33), method="BFGS", tol=1e-6).x
    assert_allclose(abilities[:, 0], best[5 * owners + times], atol=1e-3)
    details = fit.details
    shared = [details.order_effect, *fit.coefficients.values, np.log(details.tie_parameter)]
    assert_allclose(shared, best[30:], atol=1e-3)
    assert_allclose(np.sort(details.abilities), np.sort(abilities[times == 4, 0]))

    steps = 1e-3 * np.eye(33)
    hessian = [
        [
            loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b)
            for a in steps
        ]
        for b in steps
    ]
    hessian = np.array(hessian) / 4e-6
    own_path = [np.linalg.inv(hessian[k : k + 5, k : k + 5]).diagonal() for k in range(0, 30, 5)]
    assert_allclose(errors[:, 0], np.sqrt(own_path)[owners, times], rtol=0.01)
    found = [fit.standard_errors.details["order_effect"], *fit.standard_errors.coefficients.values]
    assert_allclose(found, np.sqrt(np.linalg.inv(hessian).diagonal()[30:32]), rtol=0.08)
    assert [test.term for test in fit.tests] == ["z"]


def test_the_drift_and_the_errors_are_true_over_random_leagues():
    random = np.random.default_rng(0)
    ratios = []
    misses = []
    for seed in range(8):
        drift, players, times = random.uniform(0.15, 0.4), *random.integers([15, 6], [40, 20])
        games, truth = season(seed, players, times, players * times * random.integers(5, 20), drift)
        fit = egm_core.fit(contests(games), **FOOTBALL)
        owners, moments, abilities, errors = history_of(fit)
        gaps = pd.Series(abilities[:, 0] - truth[moments, owners])
        misses += list((gaps - gaps.groupby(moments).transform("mean")) / errors[:, 0])
        ratios.append(fit.drift / drift)
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)
    assert np.mean(np.abs(misses) < 1.96) == pytest.approx(0.95, abs=0.025)


def test_no_drift_holds_the_points_still():
    owners, _, abilities, _ = history_of(egm_core.fit(contests(season()[0]), **FOOTBALL, drift=0))
    assert (pd.Series(abilities[:, 0]).groupby(owners).std() < 1e-6).all()


def test_rankings_of_two_are_contests():
    games = season()[0].query("outcome != 1")
    pairs = np.where(
        games[["outcome"]] == 2, games[["first", "second"]], games[["second", "first"]]
    )
    listed = [[f"p{k}" for k in pair] for pair in pairs]
    fits = [
        egm_core.fit(form(listed, times=games.time.tolist()), **CONTESTS, drift=0.3, **ERRORS)
        for form in (from_contests, from_rankings)
    ]
    for field in ("coordinates", "errors"):
        assert_allclose(*(getattr(fit.history, field) for fit in fits), atol=0.02)
    assert_allclose(*(fit.standard_errors.details["abilities"] for fit in fits), atol=0.02)


def test_one_who_left_long_ago_has_no_rank():
    games, _ = season(times=12, games=600)
    games = games[(games.time < 4) | ((games["first"] != 2) & (games["second"] != 2))]
    details = egm_core.fit(contests(games), **FOOTBALL).details
    assert [rank is None for rank in details.ranks] == details.absent
    assert sorted(filter(None, details.ranks)) == [1, 2, 3, 4, 5]


def test_too_many_times_are_gathered(monkeypatch):
    games, _ = season(times=200, games=2000, drift=0.05)
    whole = egm_core.fit(contests(games), **FOOTBALL, drift=0.05)
    monkeypatch.setattr(limits, "MAX_HISTORY", 240)
    fit = egm_core.fit(contests(games), **FOOTBALL, drift=0.05)
    assert 120 < len(fit.history.labels) <= 240
    assert "times_gathered" in [note.code for note in fit.notes]
    assert_allclose(fit.details.abilities, whole.details.abilities, atol=0.1)


def test_a_refit_starts_from_the_earlier_paths():
    games, _ = season(players=30, times=20, games=5000)
    earlier = egm_core.fit(contests(games[games.time < 19]), **FOOTBALL)
    cold, warm = (
        egm_core.fit(contests(games), **FOOTBALL, start_from=start) for start in (None, earlier)
    )
    assert warm.convergence.iterations < cold.convergence.iterations
    assert_allclose(warm.details.abilities, cold.details.abilities, atol=0.03)


def in_periods(tables):
    rows = [f"r{k}" for k in range(tables.shape[1])]
    return from_periods(
        {
            time: Table.from_counts(table, rows, map(str, range(table.shape[1])))
            for time, table in enumerate(tables)
        }
    )


def counts(seed, geometry="inner_product", axes=1, drift=0.15, clumping=1):
    random = np.random.default_rng(seed)
    truth = paths(random, 14, 10, drift, axes)
    y = random.normal(0, 0.4 if geometry == "inner_product" else 1, (40, axes))
    logs = interaction(geometry, truth.reshape(-1, axes), y).reshape(10, 14, 40)
    logs -= special.logsumexp(logs, axis=2, keepdims=True)
    return in_periods(clumping * random.poisson(300 / clumping * np.exp(logs))), truth


def aligned(fit, truth):
    """Each entry's miss in its errors, and the true points' unit, after the best affine map."""
    owners, times, points, errors = history_of(fit)
    design = np.column_stack([truth[times, owners], np.ones(len(owners))])
    moves = np.linalg.lstsq(design, points)[0]
    return (points - design @ moves) / errors, np.sqrt((moves[:-1] ** 2).sum() / len(points.T))


@pytest.mark.parametrize(
    ("geometry", "axes", "clumping"),
    [*((geometry, 2, 1) for geometry in GEOMETRIES), ("inner_product", 1, 4)],
)
def test_a_moving_map_follows_the_truth(geometry, axes, clumping, tmp_path):
    table, truth = counts(0, geometry, axes, clumping=clumping)
    fit = egm_core.fit(table, geometry=geometry, dimensions=axes, **ERRORS)
    misses, unit = aligned(fit, truth)
    assert fit.convergence.status == "converged"
    assert fit.drift / unit == pytest.approx(0.15, rel=0.25)
    assert np.sqrt(np.mean(misses**2)) == pytest.approx(1, abs=0.3)
    last = np.array(fit.history.times) == 9
    order = np.argsort(fit.rows.labels)
    assert_allclose(np.array(fit.rows.coordinates)[order], np.array(fit.history.coordinates)[last])
    assert_allclose(
        np.array(fit.standard_errors.rows.coordinates)[order], np.array(fit.history.errors)[last]
    )

    fit.save(tmp_path / "fit.egm")
    opened = egm_core.load(tmp_path / "fit.egm")
    cells = opened.to_frame("cells")
    assert 2 * special.kl_div(cells.observed, cells.fitted).sum() == pytest.approx(fit.deviance)
    assert (
        opened.predict(cells=[("r1", "3")]).cells == opened.predict(cells=[("r1 (9)", "3")]).cells
    )


def test_a_drift_that_is_given_is_in_the_reported_coordinates():
    table, _ = counts(1, axes=2)
    chosen = egm_core.fit(table, dimensions=2, positive_labels=["r3"])
    given = egm_core.fit(table, dimensions=2, positive_labels=["r3"], drift=chosen.drift)
    assert_allclose(given.history.coordinates, chosen.history.coordinates, atol=0.02)
    assert given.history.coordinates[given.history.labels.index("r3")][0] > 0


@pytest.mark.parametrize(
    "model",
    [
        {"family": "rasch"},
        {"family": "rasch", "discriminations": True},
        {"family": "categorical", "dimensions": 1},
    ],
    ids=["rasch", "slopes", "categorical"],
)
def test_people_who_are_tested_again_move(model, tmp_path):
    random = np.random.default_rng(0)
    truth = paths(random, 150, 6, 0.3)
    difficulties = np.linspace(-1.5, 1.5, 20)
    fit = egm_core.fit(
        in_periods((random.logistic(size=(6, 150, 20)) < truth - difficulties) * 1), **model
    )
    misses, unit = aligned(fit, truth)
    assert fit.drift / unit == pytest.approx(0.3, rel=0.25)
    assert np.sqrt(np.mean(misses**2)) == pytest.approx(1, abs=0.15)
    if model == {"family": "rasch"}:
        assert np.polyfit(difficulties, fit.details.difficulties, 1)[0] == pytest.approx(
            1, abs=0.05
        )
        assert len(fit.details.abilities) == 150
    fit.save(tmp_path / "fit.egm")
    placed = egm_core.load(tmp_path / "fit.egm").predict(
        Table.from_counts([[1] * 10 + [0] * 10], ["new"], map(str, range(20)))
    )
    assert abs(placed.rows.coordinates[0][0]) < 1


def test_a_fit_with_time_stops_at_its_limit():
    fit = egm_core.fit(
        contests(season(players=30, times=20, games=5000)[0]), **FOOTBALL, time_limit=1e-4
    )
    assert (fit.convergence.status, len(fit.history.labels)) == ("time_limit", 600)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("plain", {"drift": 0.1}, "`drift` needs time"),
        ("counts", {"dimensions": 0}, "nothing can move"),
        ("counts", {"family": "network"}, "takes no time"),
        ("counts", {"family": "bradley_terry"}, "`periods` are for counts"),
        ("counts", {"offsets": {"columns": [0] * 40}}, "Leave `offsets` out"),
        ("counts", {"folds": 3}, "`backtest_from`"),
        ("contests", {"family": "egm"}, "not of contests"),
        ("contests", CONTESTS | {"standard_errors": "bootstrap"}, "Set it to 'asymptotic'"),
        ("contests", CONTESTS | {"penalty": 1}, "Leave `penalty` out"),
    ],
)
def test_what_makes_no_sense_with_time_is_refused(kind, settings, message):
    tables = {"plain": [[1, 2], [3, 4]], "counts": counts(0)[0], "contests": contests(season()[0])}
    with pytest.raises(EgmError, match=message):
        egm_core.fit(tables[kind], **settings)
