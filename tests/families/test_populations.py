"""A law for each population, against integrals written out here and against a known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.optimize import approx_fprime

import egm_core
from egm_core import EgmError, Options, Table
from egm_core.families import model_from
from egm_core.model.design import prepare
from egm_core.model.law import Law
from egm_core.solver.reduced import conditional, observed_information
from egm_core.solver.reduced.conditional import Conditional
from egm_core.solver.reduced.marginal import Marginal
from tests.tables import GEOMETRIES, interaction

ERRORS = {"standard_errors": "asymptotic"}
RASCH = {"family": "rasch"}
SLOPES = {"family": "rasch", "discriminations": True}
MODELS = {
    "rasch": RASCH,
    "slopes": SLOPES,
    "two scales": SLOPES | {"pattern": {str(k + 1): "ab"[k % 2] for k in range(8)}},
    "ordered": {"family": "categorical", "ordered": True, "dimensions": 2},
    **{
        geometry: {"family": "categorical", "dimensions": 1, "geometry": geometry}
        for geometry in GEOMETRIES
    },
}


def scored(abilities, random, items=8, top=1):
    """Partial credit, with thresholds from -1 to 1. `abilities` may have a column for each item."""
    steps = np.linspace(-1, 1, items)[:, None] + np.linspace(-0.5, 0.5, top) * (top > 1)
    logs = np.cumsum(abilities.reshape(len(abilities), -1, 1) - steps, axis=2)
    logs = np.concatenate([np.zeros((*logs.shape[:2], 1)), logs], axis=2)
    return (logs + random.gumbel(size=logs.shape)).argmax(axis=2) * 1.0


def sample(seed=0, n=400, weighted=True):
    """Three groups, a number and a text covariate, and two correlated traits."""
    random = np.random.default_rng(seed)
    groups = random.choice(["north", "east", "south"], n, p=[0.5, 0.3, 0.2])
    age = random.normal(40, 10, n)
    kind = random.choice(["a", "b", "c"], n)
    spread = np.where(groups == "south", 1.4, 1.0)
    common = 0.7 * (groups == "east") + 0.04 * (age - 40) + spread * random.normal(size=n)
    traits = 0.8 * common[:, None] + 0.9 * random.normal(size=(n, 2))
    table = Table.from_counts(scored(traits[:, np.arange(8) % 2], random, top=2))
    values = [list(pair) for pair in zip(age.tolist(), kind.tolist(), strict=True)]
    table = table.with_groups(groups).with_covariates("rows", ["age", "kind"], values)
    return table.with_case_weights(random.lognormal(0, 0.5, n)) if weighted else table


def integrated(result, table):
    """The weighted log-likelihood and the posterior moments, from the result's numbers alone."""
    law = result.law
    p = len(law.mean)
    z = np.linspace(-7, 7, 1001 if p == 1 else 41)
    weights = np.exp(-(z**2) / 2) * (z[1] - z[0])
    weights = np.prod(np.meshgrid(*[weights] * p), axis=0).ravel() / (2 * np.pi) ** (p / 2)
    z = np.stack(np.meshgrid(*[z] * p), axis=-1).reshape(-1, p)
    blocks = np.array(result.columns.blocks)
    y = np.array(result.columns.coordinates)
    geometry = getattr(result.model, "geometry", "inner_product")
    by_covariates = law.weights.intercept + table.row_covariates.values @ law.weights.slopes
    found = []
    for answers, group, mean in zip(table.dense(), table.groups, by_covariates, strict=True):
        k = law.groups.labels.index(group)
        centre = mean + law.groups.means[k] - law.mean
        nodes = centre + z @ np.linalg.cholesky(law.groups.covariances[k]).T
        rates = np.exp(result.columns.effects + interaction(geometry, nodes, y))
        given = [result.columns.labels.index(f"{j + 1}:{a:g}") for j, a in enumerate(answers)]
        joint = (rates / (rates @ (blocks[:, None] == blocks)))[:, given].prod(axis=1) * weights
        posterior = joint / joint.sum()
        found.append((np.log(joint.sum()), posterior @ nodes, posterior @ nodes**2))
    logs, means, squares = map(np.array, zip(*found, strict=True))
    return logs @ table.case_weights / table.case_weights.mean(), means, squares - means**2


@pytest.mark.parametrize("name", MODELS)
def test_the_reported_law_gives_the_likelihood_and_the_posteriors(name, tmp_path):
    table = sample()
    fit = egm_core.fit(table, **MODELS[name], starts=1, plausible_values=50, **ERRORS)
    log_likelihood, means, variances = integrated(fit, table)
    close = 0.3 if name == "distance" else 2e-3  # The distance's kink is rounded off.
    assert fit.estimator == "marginal"
    assert fit.log_likelihood == pytest.approx(log_likelihood, rel=close / 50)
    assert_allclose(fit.rows.coordinates, means, atol=close)
    assert [(test.term, test.df // fit.dimensions) for test in fit.tests] == [
        ("groups", 2),
        ("age", 1),
        ("kind", 2),
        ("all", 3),
    ]
    assert fit.tests[1].p_value < 0.01 < fit.tests[2].p_value
    assert (np.array(fit.standard_errors.law.weights["slopes"]) > 0).all()

    standard = (np.array(fit.details.plausible_values) - means[:, None]) / variances[:, None] ** 0.5
    assert (standard.mean(), standard.std()) == pytest.approx((0, 1), abs=0.03)

    fit.save(tmp_path / "fit.egm")
    placed = egm_core.load(tmp_path / "fit.egm").predict(table).rows
    assert_allclose(placed.coordinates, fit.rows.coordinates, atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_and_the_rows_scores_are_those_of_the_likelihood(name):
    task = model_from(MODELS[name]).translate(sample(n=60)).task
    problem = prepare(task, Options()).problem.solved()
    likelihood = Marginal(problem, Law.standard(problem.predictor.map.dimensions))
    phi = likelihood.plain() + np.random.default_rng(0).normal(0, 0.1, len(likelihood.free))
    assert_allclose(likelihood.loss(phi)[1], approx_fprime(phi, likelihood.value, 1e-7), atol=2e-4)
    scores = approx_fprime(phi, lambda at: likelihood.rows(at).log_likelihoods, 1e-7)
    scores *= problem.cells.case_weights[:, None]
    assert_allclose(likelihood.score_variance(phi), scores.T @ scores, atol=1e-3)


@pytest.mark.parametrize("at_once", [2_000_000, 1_000])
@pytest.mark.parametrize("name", MODELS)
def test_the_marginal_hessian_is_the_slope_of_its_gradient(name, at_once, monkeypatch):
    monkeypatch.setattr(observed_information, "_ENTRIES_AT_ONCE", at_once)
    problem = prepare(model_from(MODELS[name]).translate(sample(n=60)).task, Options()).problem
    likelihood = Marginal(problem.solved(), Law.standard(problem.predictor.map.dimensions))
    free = likelihood.free
    phi = likelihood.plain() + np.random.default_rng(0).normal(0, 0.3, len(free)) * free
    expected = approx_fprime(phi, lambda at: likelihood.loss(at)[1], 1e-7)
    assert_allclose(likelihood.hessian(phi)[free][:, free], expected[free][:, free], atol=2e-4)


@pytest.mark.parametrize(("items", "top"), [(2, 1), (4, 2), (150, 1), (5, 12)])
def test_the_conditional_information_of_like_items_is_hypergeometric(items, top):
    """With binomial effects, an item's score is a draw of `top` trials from all of a row's."""
    random = np.random.default_rng(0)
    scores = random.binomial(top, random.uniform(0.1, 0.9, (300, 1)), (300, items))
    task = model_from(RASCH).translate(Table.from_counts(scores)).task
    likelihood = Conditional(prepare(task, Options()).problem)
    layout = likelihood.layout
    points = layout.predictor.blank()
    column_scores = layout.predictor.map.restrictions[1].fixed[0]
    points.columns[0, 0] = np.log(special.binom(top, column_scores))
    phi = likelihood.phi(layout.pack(points)[0])
    points.columns[0, 0] = column_scores * (likelihood.problem.cells.columns.blocks == 0)
    harder = likelihood.phi(layout.pack(points, change=True)[0])
    shares = scores.mean(axis=1) / top
    variances = top * shares * (1 - shares) * (items - 1) * top / (items * top - 1)
    information = likelihood.information(phi, 0.0, robust=False)
    assert harder @ information @ harder == pytest.approx(variances.sum(), rel=1e-9)


def test_the_conditional_sandwich_has_each_rows_own_score():
    random = np.random.default_rng(0)
    scores = scored(random.normal(size=40), random, items=5, top=2)
    scores[::3, 0] = np.nan
    table = Table.from_counts(scores).with_case_weights(random.random(40))
    problem = prepare(model_from(RASCH).translate(table).task, Options()).problem
    phi = random.normal(0, 0.3, problem.layout.shared)
    rows = range(problem.cells.shape[0])
    each = np.array([Conditional(problem.of_rows(np.array([i]))).loss(phi)[1] for i in rows])
    assert_allclose(Conditional(problem).score_variance(phi), each.T @ each, atol=1e-9)


@pytest.mark.parametrize("at_once", [2_000_000, 500, 100])
def test_a_banks_conditional_information_is_the_slope_of_its_gradient(at_once, monkeypatch):
    monkeypatch.setattr(conditional, "_PIECE_ENTRIES", at_once)
    monkeypatch.setattr(conditional, "_CHANCES_AT_ONCE", at_once)
    random = np.random.default_rng(0)
    scores = scored(random.normal(size=200), random, items=12, top=2)
    scores[:, :3] = scores[:, :3].clip(max=1)
    scores[random.random(scores.shape) < 0.5] = np.nan
    task = model_from(RASCH).translate(Table.from_counts(scores)).task
    likelihood = Conditional(prepare(task, Options()).problem)
    phi = random.normal(0, 0.3, len(likelihood.free)) * likelihood.free
    expected = likelihood.differences(lambda at: likelihood.objective(at, 0.0)[1], phi)
    assert_allclose(likelihood.information(phi, 0.0, robust=False), expected, atol=1e-4)


def test_the_scale_is_that_of_the_abilities():
    table = sample(weighted=False)
    plain = egm_core.fit(table, **RASCH)
    assert sum(plain.details.difficulties) == pytest.approx(0, abs=1e-9)
    assert plain.law.mean == pytest.approx(plain.details.ability_mean)
    shares = np.array(plain.law.groups.sizes) / 400
    assert shares @ plain.law.groups.means == pytest.approx(plain.law.mean)
    groups = egm_core.fit(table, **SLOPES).law.groups
    assert groups.labels == ["east", "north", "south"]
    assert (groups.means[0], groups.covariances[0][0]) == (pytest.approx([0]), pytest.approx([1]))


def test_errors_and_tests_are_true_over_random_sizes():
    random = np.random.default_rng(0)
    misses = []
    p_values = []
    for _ in range(60):
        n = random.integers(200, 800)
        z, idle = random.normal(size=(2, n))
        is_b = random.random(n) < 0.4
        abilities = 0.5 * z + 0.6 * is_b + random.normal(size=n) * (1 + 0.3 * is_b)
        table = Table.from_counts(scored(abilities, random, items=random.integers(6, 15)))
        table = table.with_covariates("rows", ["z", "idle"], np.column_stack([z, idle]))
        table = table.with_groups(is_b * 1).with_case_weights(random.lognormal(0, 0.5, n))
        fit = egm_core.fit(table, **RASCH, **ERRORS)
        errors = fit.standard_errors.law
        estimates = [*fit.law.weights.slopes, *fit.law.groups.deviations]
        spreads = [*errors.weights["slopes"], *errors.groups.deviations]
        misses += list((np.ravel(estimates) - [0.5, 0, 1, 1.3]) / np.ravel(spreads))
        p_values.append(fit.tests[2].p_value)
    assert np.sqrt(np.mean(np.square(misses))) == pytest.approx(1, abs=0.15)
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.1)


def two_forms(gap, seed=0):
    random = np.random.default_rng(seed)
    later = np.arange(2000) % 2 == 1
    scores = scored(random.normal(size=2000) + gap * later, random, items=18)
    scores[later, :6] = scores[~later, -6:] = np.nan
    scores[random.random(scores.shape) < 0.04] = np.nan  # Some answers are left blank.
    return scores


def test_forms_whose_takers_differ_get_their_own_laws(tmp_path):
    scores = two_forms(gap=1)
    fit = egm_core.fit(scores, **RASCH, method="marginal")
    assert "law_for_each_form" in [note.code for note in fit.notes]
    assert fit.law.groups.sizes == [1000, 1000]
    assert np.diff(np.ravel(fit.law.groups.means)) == pytest.approx(1, abs=0.12)
    assert_allclose(fit.details.difficulties, np.linspace(-1, 1, 18), atol=0.2)
    fit.save(tmp_path / "fit.egm")
    placed = egm_core.load(tmp_path / "fit.egm").predict(scores[:4]).rows
    assert_allclose(placed.coordinates, fit.rows.coordinates[:4], atol=1e-4)
    assert egm_core.fit(scores, **RASCH, method="marginal", forms=False).law.groups is None


def test_forms_whose_takers_are_alike_share_one_law():
    assert egm_core.fit(two_forms(gap=0), **SLOPES).law.groups is None


def test_a_surveys_points_can_still_follow_covariates_exactly():
    table = sample(weighted=False)
    table = Table.from_counts(table.dense()).with_covariates(
        "rows", **table.row_covariates._asdict()
    )
    fit = egm_core.fit(table, family="categorical", dimensions=1, estimator="maximum_likelihood")
    weights = fit.rows.weights
    assert (fit.law, fit.model.row_points) == (None, "exact")
    assert_allclose(
        fit.rows.coordinates, weights.intercept + table.row_covariates.values @ weights.slopes
    )


def test_a_covariate_that_repeats_the_groups_has_no_slope():
    table = sample(weighted=False)
    values = np.column_stack([np.array(table.groups) == "east", table.row_covariates.values[:, 0]])
    fit = egm_core.fit(table.with_covariates("rows", ["east", "age"], values * 1.0), **RASCH)
    assert fit.law.weights.slopes[0] is None
    assert [test.term for test in fit.tests] == ["groups", "age", "all"]


@pytest.mark.parametrize("oddity", ["perfect", "alike", "pair"])
def test_an_odd_group_leaves_the_others_alone(oddity):
    random = np.random.default_rng(0)
    scores = scored(random.normal(size=600), random, items=10)
    alone = egm_core.fit(scores[30:], **RASCH, method="marginal")
    size = 2 if oddity == "pair" else 30
    scores[:30] = {"perfect": 1, "alike": [1] * 5 + [0] * 5, "pair": scores[:30]}[oddity]
    table = Table.from_counts(scores[30 - size :]).with_groups(["odd"] * size + ["usual"] * 570)
    fit = egm_core.fit(table, **RASCH, **ERRORS)
    assert fit.convergence.status == "converged"
    assert fit.law.groups.means[1] == pytest.approx(alone.law.mean, abs=0.03)
    assert fit.law.groups.covariances[1][0] == pytest.approx(alone.law.covariance[0], abs=0.06)
    assert oddity == "pair" or "group_at_a_limit" in [note.code for note in fit.notes]


@pytest.mark.parametrize("kind", ["jackknife", "bootstrap"])
def test_resampling_agrees_with_the_information(kind):
    table = sample(n=120, weighted=False)
    errors = [
        egm_core.fit(table, **RASCH, standard_errors=method, replicates=60).standard_errors.law
        for method in (kind, "asymptotic")
    ]
    assert_allclose(errors[0].groups.means, errors[1].groups.means, rtol=0.35)


def test_a_frame_with_roles_is_fitted_listed_and_predicted():
    table = sample(weighted=False)
    frame = pd.DataFrame(table.dense()).add_prefix("q")
    frame = frame.assign(region=table.groups, age=table.row_covariates.values[:, 0])
    fit = egm_core.fit(
        frame, **SLOPES, group="region", covariates="age", plausible_values=2, **ERRORS
    )
    lines = fit.to_frame("coefficients").set_index("term")
    assert lines.loc["group means", "label"].tolist() == ["east", "north", "south"]
    assert lines.loc["regression", "se"] > 0
    assert "draw_2" in fit.to_frame("details").columns
    assert_allclose(fit.predict(frame[:3]).rows.coordinates, fit.rows.coordinates[:3], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda t: t.with_groups(["one", *t.groups[1:]]), RASCH, "'one' has fewer"),
        (lambda t: t.with_groups(np.arange(400) // 1), RASCH, "past the limit of 200"),
        (lambda t: t.with_groups([None, *t.groups[1:]]), RASCH, "Row '1' has no group"),
        (lambda t: t, RASCH | {"method": "conditional"}, "need the marginal method"),
        (lambda t: t, {"family": "categorical", "estimator": "penalized"}, "to 'marginal'"),
        (lambda t: t, {"family": "wordfish"}, "`group_by`"),
        (lambda t: t, RASCH | {"forms": True}, "`forms` needs"),
        (lambda t: Table.from_counts(t.dense()), RASCH | {"plausible_values": 2}, "'marginal'"),
    ],
)
def test_what_has_no_law_is_refused(change, settings, message):
    with pytest.raises(EgmError, match=message):
        egm_core.fit(change(sample(weighted=False)), **settings)


def test_new_rows_need_the_fits_groups_and_covariates():
    table = sample(weighted=False)
    fit = egm_core.fit(table, **RASCH)
    new = Table.from_counts(table.dense()[:1])
    with pytest.raises(EgmError, match="Give each new row's in `groups`"):
        fit.predict(new)
    with pytest.raises(EgmError, match="is of 'west'"):
        fit.predict(new.with_groups(["west"]))
    with pytest.raises(EgmError, match="Give 'age'"):
        fit.predict(new.with_groups(["east"]))
