"""Layers taken on their own cells give what the whole stacked table gives."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import egm_core
from egm_core.families import AnyModel
from egm_core.kernels.base import Stage
from egm_core.kernels.dense.folded import FoldedKernel
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.design import prepare
from egm_core.schema.options import Options
from egm_core.schema.validation import validated

MODELS = [
    {"family": "unidiff"},
    {"family": "unidiff", "layer_association": "shared", "diagonal": "exclude"},
    {"family": "egm", "layer_association": "shared"},
    {"family": "egm", "layer_association": "separate", "dimensions": 1},
    {"family": "egm", "layer_association": "scaled", "geometry": "distance"},
    {"family": "egm", "layer_association": "scaled", "tied_coordinates": True},
    {"family": "egm", "layer_association": "shared", "geometry": "distance"},
]


def layered(counts):
    labels = [f"c{k}" for k in range(counts.shape[1])]
    tables = (egm_core.Table.from_counts(layer, labels, labels) for layer in counts)
    return egm_core.from_layers({str(k): table for k, table in enumerate(tables)})


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_a_newton_step_is_that_of_the_stacked_table(settings):
    random = np.random.default_rng(0)
    counts = random.poisson(6, (4, 6, 6)).astype(float)
    counts[1, :, 2] = counts[1, 2] = 0  # So that one layer is smaller.
    counts[2, 3, 4] = np.nan
    task = validated(AnyModel, settings, ()).translate(layered(counts)).task
    whole = DenseKernel(prepare(task, Options()).problem.solved())
    theta = random.normal(0, 0.3, (2, whole.layout.size))
    stage = Stage(0.5, 0.01)

    def step(kernel):
        at = kernel.evaluate(theta.copy(), stage)
        gradient, hessian = kernel.derivatives(at, stage)
        system = kernel.newton_system(hessian, stage, np.ones(theta.shape), np.full(2, 1e3))
        change = system.solve(-gradient)
        return at.objective, gradient, change, kernel.bend(at, change, stage)

    folded = FoldedKernel(whole, whole.predictor.effects.folding)
    for found, expected in zip(step(folded), step(whole), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_large_panel_has_the_coefficients_and_the_sandwich_of_its_regression():
    random = np.random.default_rng(1)
    size = 48
    layer, i, j = np.indices((3, size, size)).reshape(3, -1)
    z = random.normal(size=(len(i), 2))
    flows = random.poisson(np.exp(1 + z @ [0.4, -0.2]) * random.gamma(3, 1 / 3, len(i)))
    kept = (i != j) & ((layer != 1) | (j != 5))
    columns = {"i": i, "j": j, "year": layer, "y": flows, "a": z[:, 0], "b": z[:, 1]}
    result = egm_core.fit(
        pytest.importorskip("pandas").DataFrame(columns)[kept],
        **{"row": "i", "column": "j", "count": "y", "layer": "year", "absent": "missing"},
        covariates=["a", "b"],
        dimensions=0,
        standard_errors="robust",
    )

    one_layer = np.hstack([np.eye(size)[i[: size**2]], np.eye(size)[j[: size**2], 1:]])
    design = np.hstack([z, block_diag(*[one_layer] * 3)])[kept]
    design = design[:, design.any(axis=0)]
    counts = flows[kept]
    rates = counts + 1.0
    for _ in range(8):
        inverse = np.linalg.inv(design.T * rates @ design)
        parameters = inverse @ ((rates * np.log(rates) + counts - rates) @ design)
        rates = np.exp(design @ parameters)
    errors = np.linalg.norm(inverse[:2] @ design.T * (counts - rates), axis=1)
    assert result.coefficients.values == pytest.approx(parameters[:2], abs=1e-6)
    assert result.standard_errors.coefficients.values == pytest.approx(errors, rel=1e-4)
    assert result.df == design.shape[0] - design.shape[1]


@pytest.mark.parametrize(("second", "is_plain"), [(0.0, True), (1.0, False)])
def test_unidiff_makes_one_start_only_where_no_other_pattern_comes_near(second, is_plain):
    random = np.random.default_rng(2)
    patterns = random.normal(0, 0.3, (2, 8, 8))
    signs = np.resize([1, -1], (8, 1, 1))
    table = layered(random.poisson(np.exp(5 + patterns[0] + second * signs * patterns[1])))
    result = egm_core.fit(table, family="unidiff")
    assert (len(result.convergence.starts) == 1) == is_plain
    thorough = egm_core.fit(table, family="unidiff", starts=8)
    assert result.deviance == pytest.approx(thorough.deviance)
