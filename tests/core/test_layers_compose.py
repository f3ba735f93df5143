"""Layers with offsets, with blocks and with new lines."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import egm_core
from egm_core import EgmError, Table

LAYERS = ("early", "middle", "late")
ROWS = tuple("hbcdefga")
COLUMNS = tuple("ZTUVWXYS")
ASSOCIATIONS = ("shared", "scaled", "separate")
BLOCKS = {
    "columns": {"column_blocks": list("ppqqppqq")},
    "rows": {"row_blocks": list("mnmnmnmn")},
    "both": {"column_blocks": list("ppqqppqq"), "row_blocks": list("mnmnmnmn")},
}


def simulated(seed=0):
    random = np.random.default_rng(seed)
    x, y = random.normal(0, 0.8, (2, 8))
    effects = random.normal(4, 0.3, (3, 8, 1)) + random.normal(0, 0.3, (3, 1, 8))
    return random.poisson(np.exp(effects + np.multiply.outer([1, 0.7, 1.3], np.outer(x, y))))


def layered(counts, rows=ROWS, columns=COLUMNS):
    parts = (Table.from_counts(part, rows, columns) for part in counts)
    return egm_core.from_layers(dict(zip(LAYERS, parts, strict=False)))


def half_deviance(counts, logs):
    return np.sum(counts * (np.log(np.maximum(counts, 1)) - logs) - counts + np.exp(logs))


def by_hand(counts, association, row_blocks="x" * 8, column_blocks="x" * 8, offsets=0):
    """The deviance and the df in one dimension, from the formula and a general minimiser."""
    row_block, column_block = (
        np.unique(list(blocks), return_inverse=True)[1] for blocks in (row_blocks, column_blocks)
    )

    def logs(theta):
        alpha, beta, x, y, stretch = np.split(theta, [48, 96, 120, 144])
        x, y = (side.reshape(3, 8)[: 3 if association == "separate" else 1] for side in (x, y))
        stretch = stretch[:, None, None] if association == "scaled" else 1
        effects = alpha.reshape(3, 8, 2)[..., column_block] + beta.reshape(3, 2, 8)[:, row_block]
        return offsets + effects + stretch * x[:, :, None] * y[:, None]

    def slopes(theta):
        return np.array([logs(theta + 1e-20j * step).imag.ravel() * 1e20 for step in np.eye(147)])

    x, _, y = np.linalg.svd(np.log(counts[0] / np.outer(counts[0].sum(1), counts[0].sum(0))) + 9)
    theta = np.concatenate([np.full(96, 2.0), np.tile(x[:, 1], 3), np.tile(y[1], 3), np.ones(3)])
    best = minimize(
        lambda theta: half_deviance(counts, logs(theta)),
        theta,
        jac=lambda theta: slopes(theta) @ (np.exp(logs(theta)) - counts).ravel(),
        hess=lambda theta: (at := slopes(theta)) * np.exp(logs(theta)).ravel() @ at.T + np.eye(147),
        method="trust-exact",
    )
    return 2 * best.fun, counts.size - np.linalg.matrix_rank(slopes(best.x), 1e-7)


@pytest.mark.parametrize(("association", "sides"), list(itertools.product(ASSOCIATIONS, BLOCKS)))
def test_layers_take_blocks(association, sides, tmp_path):
    counts = simulated()
    model = {"dimensions": 1, "layer_association": association, **BLOCKS[sides]}
    fit = egm_core.fit(layered(counts), **model, standard_errors="asymptotic")
    deviance, df = by_hand(counts, association, **BLOCKS[sides])
    assert (fit.deviance, fit.df) == (pytest.approx(deviance, abs=1e-3), df)
    errors = np.array(fit.standard_errors.rows.coordinates, dtype=float)
    assert ((errors > 0) & (errors < 0.5)).all()
    # The stored numbers give the same fitted values, and the table's order has no influence.
    fit.save(tmp_path / "fit.egm")
    opened = egm_core.load(tmp_path / "fit.egm")
    cells = list(itertools.product(ROWS, COLUMNS, LAYERS))
    rates = np.reshape(opened.predict(cells=cells).cells, (8, 8, 3)).transpose(2, 0, 1)
    assert 2 * half_deviance(counts, np.log(rates)) == pytest.approx(fit.deviance)
    other = egm_core.fit(layered(counts), **model, starts=3, seed=5, geometry="squared_distance")
    assert_allclose(other.rows.coordinates, fit.rows.coordinates, atol=1e-4)
    assert other.deviance == pytest.approx(fit.deviance)


def test_effects_are_named_by_block_and_layer():
    fit = egm_core.fit(layered(simulated()), dimensions=1, **BLOCKS["columns"])
    assert list(fit.rows.block_effects) == [f"{b} ({layer})" for layer in LAYERS for b in "pq"]
    assert list(fit.columns.block_effects) == list(LAYERS)
    assert fit.columns.blocks == BLOCKS["columns"]["column_blocks"]


@pytest.mark.parametrize("association", ASSOCIATIONS)
def test_offsets_for_all_layers_and_for_one_are_added(association):
    counts = simulated(1)
    for_all, for_one = np.random.default_rng(2).normal(0, 0.1, (2, 8, 8))
    offsets = {
        "cells": for_all.tolist(),
        "rows": dict(zip(ROWS, range(8), strict=True)),
        "layers": {"middle": {"cells": for_one.tolist(), "columns": [0.5] * 8}},
    }
    fit = egm_core.fit(
        layered(counts), dimensions=1, layer_association=association, offsets=offsets
    )
    by_layer = np.array([for_all, for_all + for_one, for_all])
    deviance, df = by_hand(counts, association, offsets=by_layer)
    assert (fit.deviance, fit.df) == (pytest.approx(deviance, abs=1e-3), df)


def test_lists_follow_the_table_as_given_when_a_tie_reorders_its_columns():
    counts = simulated()
    offsets = np.random.default_rng(2).normal(0, 0.3, (8, 8))
    model = {"dimensions": 1, "diagonal": "exclude"}
    straight = egm_core.fit(
        layered(counts, ROWS, ROWS), **model, offsets={"cells": offsets.tolist()}
    )
    turned = layered(counts[..., ::-1], ROWS, ROWS[::-1])
    mirrored = egm_core.fit(turned, **model, offsets={"cells": offsets[:, ::-1].tolist()})
    assert mirrored.deviance == pytest.approx(straight.deviance)


@pytest.mark.parametrize("penalty", [0, 3])
@pytest.mark.parametrize("association", ASSOCIATIONS)
@pytest.mark.parametrize(
    "model",
    [
        {},
        {"geometry": "squared_distance"},
        {"geometry": "distance", "starts": 2},
        {"geometry": "distance", "tied_coordinates": True, "diagonal": "exclude", "starts": 2},
        {
            "offsets": {
                "layers": {"late": {"cells": (np.eye(8) / 2).tolist()}},
                "cells": [[0] * 8] * 8,
            }
        },
        BLOCKS["rows"],
        BLOCKS["columns"],
    ],
    ids=["product", "squared", "distance", "tied", "offsets", "row blocks", "column blocks"],
)
def test_a_fitted_line_that_is_placed_again_lands_on_its_own_point(model, association, penalty):
    """At a maximum, each point is the best given the others."""
    tied = "tied_coordinates" in model
    table = layered(simulated(), ROWS, ROWS if tied else COLUMNS)
    if model.get("geometry") == "distance":
        penalty += 0.5
    fit = egm_core.fit(table, dimensions=2, layer_association=association, penalty=penalty, **model)
    sides = ["rows"] if "column_blocks" in model else ["rows", "columns"]
    prediction = fit.predict(**dict.fromkeys(sides, table))
    for side in sides:
        placed = getattr(prediction, side)
        assert placed.labels == getattr(fit, side).labels
        assert_allclose(placed.coordinates, getattr(fit, side).coordinates, atol=2e-3)


def test_a_new_row_is_placed_from_the_layers_that_it_is_in():
    counts = simulated()
    fit = egm_core.fit(layered(counts), dimensions=1)
    y = np.array(fit.columns.coordinates)[:, 0]
    logs = fit.columns.block_effects["late"] + 0.7 * fit.layers.association[2][0] * y
    new = egm_core.from_layers({"late": Table.from_counts([50 * np.exp(logs)], ["new"], COLUMNS)})
    placed = fit.predict(rows=new).rows
    assert (placed.labels, placed.coordinates) == (["new"], [[pytest.approx(0.7)]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, table: fit.predict(rows=table.layers["late"]), "one or more of them"),
        (
            lambda fit, table: fit.predict(rows=egm_core.from_layers({"x": table.layers["late"]})),
            "no layer 'x'",
        ),
        (lambda _, table: egm_core.fit(table, offsets={"layers": {"x": {}}}), "no layer 'x'"),
        (
            lambda _, table: egm_core.fit(table.layers["late"], offsets={"layers": {"x": {}}}),
            "Leave `layers` out",
        ),
        (lambda _, table: egm_core.fit(table, offsets={"cells": [[0]]}), "8 by 8"),
        (lambda _, table: egm_core.fit(table, row_blocks=["a"]), "has 8 rows"),
    ],
)
def test_what_does_not_match_the_layers_is_refused(call, message):
    table = layered(simulated())
    with pytest.raises(EgmError, match=message):
        call(egm_core.fit(table, dimensions=1), table)


def test_a_penalised_row_is_placed_about_the_origin_of_its_own_block():
    table = Table.from_counts(simulated()[0], ROWS, COLUMNS)
    fit = egm_core.fit(table, penalty=3, **BLOCKS["rows"])
    assert_allclose(fit.predict(rows=table).rows.coordinates, fit.rows.coordinates, atol=1e-4)
