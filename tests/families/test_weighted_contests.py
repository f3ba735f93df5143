"""Weighted contests, rankings and choices, against likelihoods and sandwiches written out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from egm_core import (
    EgmError,
    compare,
    fit,
    from_choices,
    from_contests,
    from_layers,
    from_rankings,
    load,
    read_table,
)
from egm_core.data.packing import pack
from egm_core.kernels import jacobian
from egm_worker.requests import FitRequest
from tests.families.test_contests import ABILITIES, by_name, ranked, season
from tests.tables import codes

NAMES = np.array(list("abcdef"))


def weighted_season(seed=0, games=300):
    weights = np.random.default_rng(seed + 1_000).lognormal(0, 0.8, games)
    return season(seed, games).assign(w=weights)


def drawn_rankings(random, count):
    """Of four items each, with a weight."""
    offered = np.argsort(random.random((count, 6)), axis=1)[:, :4]
    order = np.argsort(-ABILITIES[offered] - random.gumbel(size=offered.shape), axis=1)
    return np.take_along_axis(offered, order, axis=1), random.lognormal(0, 0.8, count)


def centred(own):
    return np.append(own[:5], -own[:5].sum())


def written_out(log_chances, weights, size):
    """The weighted maximum, its log-likelihood and HC0's errors, all by differences."""
    weights = weights / weights.mean()
    steps = 1e-4 * np.eye(size)

    def scores(own):
        return (
            np.array([log_chances(own + step) - log_chances(own - step) for step in steps]) / 2e-4
        )

    best = optimize.minimize(lambda own: -weights @ log_chances(own), np.zeros(size))
    bends = [(scores(best.x + step) - scores(best.x - step)) @ weights / 2e-4 for step in steps]
    influences = np.linalg.solve(bends, scores(best.x) * weights)
    return best.x, -best.fun, np.linalg.norm(influences, axis=1)


@pytest.mark.parametrize("ties", ["half", "davidson"])
@pytest.mark.parametrize("has_terms", [False, True])
def test_contests_maximise_their_weighted_likelihood(ties, has_terms, either_method):
    games = weighted_season()
    i, j = (games[side].map("abcdef".index).to_numpy() for side in ("first", "second"))
    share = games["outcome"].to_numpy()

    def log_chances(own):
        gaps = centred(own)[i] - centred(own)[j]
        gaps = gaps + (own[5] + own[6] * games["z"].to_numpy() / 10 if has_terms else 0)
        if ties == "half":
            return share * special.log_expit(gaps) + (1 - share) * special.log_expit(-gaps)
        logs = special.log_softmax(np.outer(gaps, [0.5, 0, -0.5]) + np.array([0, own[-1], 0]), 1)
        return logs[np.arange(len(i)), (2 - 2 * share).astype(int)]

    size = 5 + 2 * has_terms + (ties == "davidson")
    best, log_likelihood, errors = written_out(log_chances, games["w"].to_numpy(), size)
    terms = {"covariates": "z", "order_effect": True} if has_terms else {}
    result = ranked(games, case_weight="w", ties=ties, standard_errors="robust", **terms)
    assert result.log_likelihood == pytest.approx(log_likelihood)
    assert_allclose(by_name(result, result.details.abilities)[:5], best[:5], atol=1e-4)
    found = by_name(result, result.standard_errors.details["abilities"])
    assert_allclose(found[:5], errors[:5], rtol=1e-3)
    if has_terms:
        assert result.tests[0].statistic == pytest.approx((best[6] / errors[6]) ** 2, rel=1e-2)

    effect = (games["w"] ** 2).mean() / games["w"].mean() ** 2
    assert result.details.design_effect == pytest.approx(effect)
    assert result.aic == pytest.approx(-2 * log_likelihood + 2 * size * effect)
    assert result.bic == pytest.approx(-2 * log_likelihood + size * effect * np.log(300 / effect))
    assert (result.p_value, result.noise.of_amounts) == (None, False)
    assert "no_test_of_fit" in codes(result)
    assert "Poisson" not in result.methods
    assert "by case" in result.methods


@pytest.mark.parametrize("n_stages", [1, 3])
def test_a_whole_ranking_or_a_choice_is_one_case(n_stages):
    orders, weights = drawn_rankings(np.random.default_rng(0), 150)

    def log_chances(own):
        abilities = centred(own)[orders]
        return sum(special.log_softmax(abilities[:, k:], 1)[:, 0] for k in range(n_stages))

    best, log_likelihood, errors = written_out(log_chances, weights, 5)
    table = from_rankings(NAMES[orders], case_weights=weights)
    if n_stages == 1:
        table = from_choices([(line[0], line) for line in NAMES[orders]], case_weights=weights)
    result = ranked(table, standard_errors="robust")
    assert result.log_likelihood == pytest.approx(log_likelihood)
    assert_allclose(by_name(result, result.details.abilities)[:5], best, atol=1e-4)
    assert_allclose(by_name(result, result.standard_errors.details["abilities"])[:5], errors, 1e-3)


def test_default_intervals_of_few_rankings_cover():
    random = np.random.default_rng(0)
    held = []
    for _ in range(100):
        orders, weights = drawn_rankings(random, 50)
        result = ranked(
            from_rankings(NAMES[orders], case_weights=weights), standard_errors="asymptotic"
        )
        ends = result.standard_errors.lower, result.standard_errors.upper
        lower, upper = (by_name(result, end.details["abilities"]) for end in ends)
        held.append((lower < ABILITIES) & (upper > ABILITIES))
    assert 0.92 < np.mean(held) < 0.98


def test_a_player_whose_only_game_is_fitted_exactly_is_not_taken_as_known():
    games = weighted_season()
    games.loc[300] = ["new", "a", 0.5, 0, 1]
    result = ranked(games, case_weight="w", standard_errors="asymptotic")
    # One game between equals has an error of 2, of which the centring leaves 6/7.
    assert result.standard_errors.details["abilities"][-1] == pytest.approx(12 / 7, rel=0.05)


def test_errors_of_too_many_players_for_one_matrix_are_the_same(monkeypatch):
    settings = {"case_weight": "w", "standard_errors": "asymptotic"}
    whole = ranked(weighted_season(), **settings).standard_errors.details["abilities"]
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0)
    probed = ranked(weighted_season(), **settings).standard_errors.details["abilities"]
    assert_allclose(probed, whole, rtol=0.15)


@pytest.mark.parametrize("penalty", ["auto", 2.0])
def test_the_unit_is_immaterial_a_count_is_a_frequency_and_0_leaves_out(penalty):
    games = weighted_season().assign(count=np.arange(300) % 3 + 1)
    repeated = games.loc[games.index.repeat(games["count"])].drop(columns="count")
    padded = pd.concat([games.assign(w=10 * games["w"]), season(1, 40).assign(w=0, count=2)])
    settings = {"case_weight": "w", "standard_errors": "asymptotic", "penalty": penalty}
    one, other = (ranked(frame.reset_index(drop=True), **settings) for frame in (repeated, padded))
    assert (one.deviance, one.log_likelihood) == pytest.approx(
        (other.deviance, other.log_likelihood)
    )
    for name in ("abilities", "quasi_errors"):
        assert_allclose(
            one.standard_errors.details[name], other.standard_errors.details[name], 1e-4
        )


def test_a_line_of_wins_is_so_many_cases():
    lines = pd.DataFrame(
        {"first": ["a"] * 2, "second": ["b"] * 2, "wins": [6, 1], "losses": [2, 3], "w": [1, 4]}
    )
    result = ranked(lines, case_weight="w", order_effect=False)
    assert np.subtract(*result.details.abilities) == pytest.approx(np.log(10 / 14))
    assert result.details.design_effect == pytest.approx(12 * (8 + 4 * 16) / 24**2)


def test_folds_hold_out_whole_cases():
    """Were a heavy contest split among folds, it would help to predict itself."""
    games = weighted_season()
    games.loc[:9, "w"] = 100
    result = ranked(games, case_weight="w", folds=5)
    assert result.held_out.deviance > -3 * result.log_likelihood
    models = [{}, {"order_effect": True}]
    games = season(0, 1_000, order=0.8).assign(w=np.arange(1_000) % 4 + 0.5)
    assert compare(games, family="bradley_terry", case_weight="w", models=models).recommended == 1


def test_every_way_in_keeps_the_weights(tmp_path):
    orders, weights = drawn_rankings(np.random.default_rng(0), 40)
    lines = NAMES[orders].tolist()
    choices = pd.DataFrame({"chosen": NAMES[orders[:, 0]], "offered": lines})
    in_requests = {
        "rankings": lines,
        "contests": [line[:2] for line in lines],
        "choices": choices.to_dict("records"),
    }
    frames = {
        "rankings": pd.DataFrame(lines, columns=["1st", "2nd", "3rd", "4th"]),
        "contests": pd.DataFrame(in_requests["contests"], columns=["winner", "loser"]),
    }
    for form, listed in in_requests.items():
        request = FitRequest(table={form: listed, "case_weights": weights.tolist()})
        expected = ranked(request.table.build(None), standard_errors="asymptotic")
        assert expected.details.design_effect > 1
        if form == "choices":
            table = from_choices(choices.assign(w=weights), case_weight="w")
        else:
            frame = frames[form].assign(w=weights)
            table = read_table(frame, family="bradley_terry", case_weight="w")[0]
        again = ranked(read_table(pack(table))[0], standard_errors="asymptotic")
        assert_allclose(*(one.standard_errors.details["abilities"] for one in (again, expected)))
        again.save(tmp_path / "fit.egm")
        cells = load(tmp_path / "fit.egm").to_frame("cells")
        assert (cells["deviance"] ** 2).sum() == pytest.approx(expected.deviance)


def test_what_weights_cannot_do_is_refused():
    pairs = [("a", "b"), ("b", "a"), ("a", "b")]
    table = from_contests(pairs, case_weights=[1, 2, 3])
    frame = pd.DataFrame(pairs, columns=["winner", "loser"]).assign(w=[1, -2, 3])
    refusals = {
        "contest 2 is -2": lambda: from_contests(pairs, case_weights=[1, -2, 3]),
        "ranking 3 is missing": lambda: from_rankings(pairs, case_weights=[1, 2, None]),
        "list of 3 numbers": lambda: from_contests(pairs, case_weights=[1, 2]),
        "Every case weight is 0": lambda: from_contests(pairs, case_weights=[0, 0, 0]),
        "holds '-2'": lambda: ranked(frame, case_weight="w"),
        "role `case_weight`": lambda: from_contests(pairs).with_case_weights([1, 2]),
        "'bradley_terry'": lambda: fit(table, dimensions=0),
        "layers do not take": lambda: from_layers({"one": table}),
        "The jackknife.*'asymptotic'": lambda: ranked(table, standard_errors="jackknife"),
        "The bootstrap.*'asymptotic'": lambda: ranked(table, standard_errors="bootstrap"),
        "`overdispersion`": lambda: ranked(table, overdispersion=True),
        "do not add up": lambda: read_table(
            pack(
                replace(
                    table, weighted_cases=table.weighted_cases._replace(weights=np.full(3, 2.0))
                )
            )
        ),
    }
    for words, attempt in refusals.items():
        with pytest.raises(EgmError, match=words):
            attempt()
