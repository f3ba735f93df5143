"""Layered tables: shared, scaled and separate maps, UNIDIFF, and panels with covariates."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from openpyxl import Workbook

from egm_core import EgmError, Restored, Table, compare, fit, from_layers, load, read_table
from egm_core.kernels import choice, jacobian
from egm_core.output import files
from egm_core.schema import limits
from tests.tables import GEOMETRIES, TABLES

COLOR, MOBILITY = (
    read_table(TABLES / f"{name}_layers.csv")[0] for name in ("color", "us_mobility")
)
TIED = {"dimensions": 1, "tied_coordinates": True, "diagonal": "free"}


def simulated(random, strengths, size=6, level=4.0, pattern=None):
    scores = np.linspace(-1, 1, size) / np.linspace(-1, 1, size).std()
    pattern = np.outer(scores, scores) if pattern is None else pattern
    margins = np.random.default_rng(0).normal(0, 0.3, (len(strengths), 2, size))
    return from_layers(
        (f"t{k}", random.poisson(np.exp(level + a[:, None] + b + strength * pattern)))
        for k, (strength, (a, b)) in enumerate(zip(strengths, margins, strict=True))
    )


# From logmult 0.7.4 and gnm 1.1-2. The third is also in Becker and Clogg (1989), Table 5.
@pytest.mark.parametrize(
    ("table", "model", "deviance", "df", "association"),
    [
        (COLOR, {"layer_association": "shared"}, 43.336414, 14, [[0.424155, 0.0899169]] * 2),
        (COLOR, {"dimensions": 1}, 236.479711, 17, [[0.499858], [0.443776]]),
        (
            COLOR,
            {"layer_association": "separate"},
            16.681433,
            4,
            [[0.464755, 0.111238], [0.415037, 0.0848494]],
        ),
        (MOBILITY, TIED | {"layer_association": "shared"}, 105.689306, 18, [[0.340562]] * 2),
        (MOBILITY, TIED, 93.46126, 17, [[0.307416], [0.367624]]),
        (MOBILITY, TIED | {"geometry": "squared_distance"}, 93.46126, 17, [[0.307416], [0.367624]]),
    ],
)
def test_maps_agree_with_logmult(table, model, deviance, df, association):
    found = fit(table, **model)
    assert (found.deviance, found.df) == (pytest.approx(deviance), df)
    assert_allclose(found.layers.association, association, rtol=1e-4)


def test_unidiff_agrees_with_gnm():
    found = fit(MOBILITY, family="unidiff", diagonal="free")
    assert (found.deviance, found.df) == (pytest.approx(52.21512), 10)
    assert_allclose(found.details.strengths, [1, 1.137695], rtol=1e-5)
    assert found.details.pattern[2][2] is None


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_scaled_parameters_put_into_the_formula_give_the_fitted_counts(geometry):
    counts = [layer.dense() for layer in MOBILITY.layers.values()]
    counts[0][1, 3], counts[1][4] = np.nan, 0
    found = fit(from_layers(zip("ba", counts, strict=True)), geometry=geometry, penalty=1, starts=2)
    x, y = (np.array(side.coordinates) for side in (found.rows, found.columns))
    cells = found.to_frame("cells")
    assert len(cells) == 44
    for cell in cells.itertuples():
        i, j = int(cell.row) - 1, int(cell.column) - 1
        weights = found.layers.association[found.layers.labels.index(cell.layer)]
        squares = np.dot(weights, (x[i] - y[j]) ** 2)
        own = {"inner_product": weights @ (x[i] * y[j]), "squared_distance": -squares / 2}
        effects = (
            found.rows.block_effects[cell.layer][i] + found.columns.block_effects[cell.layer][j]
        )
        interaction = own[geometry] if geometry in own else -np.sqrt(squares)
        assert np.log(cell.fitted) == pytest.approx(found.main_effect + effects + interaction)


def test_separate_maps_are_each_layers_own_best():
    model = {"geometry": "distance", "starts": 4, **TIED}
    whole = fit(MOBILITY, layer_association="separate", **model)
    parts = [fit(layer, **model) for layer in MOBILITY.layers.values()]
    assert whole.deviance == pytest.approx(sum(part.deviance for part in parts))
    assert whole.df == sum(part.df for part in parts)


def test_the_order_of_layers_and_labels_moves_nothing():
    layers = {
        name: Table.from_counts(own.dense()[::-1], own.rows[::-1], own.columns)
        for name, own in reversed(COLOR.layers.items())
    }
    one, other = (
        fit(own, dimensions=1, positive_labels=["Blue"]) for own in (COLOR, from_layers(layers))
    )
    assert_allclose(other.rows.coordinates[::-1], one.rows.coordinates, atol=1e-6)
    assert_allclose(other.layers.association[::-1], one.layers.association, atol=1e-6)
    assert one.rows.coordinates[COLOR.rows.index("Blue")][0] > 0


@pytest.mark.parametrize("model", [{}, {"layer_association": "separate"}, {"family": "unidiff"}])
def test_the_method_for_large_tables_agrees(model, monkeypatch):
    table = simulated(np.random.default_rng(1), [0.5, 0.3, 0.6])
    model = model if "family" in model else model | {"dimensions": 1}
    small = fit(table, starts=1, **model)
    monkeypatch.setattr(choice, "fits_densely", lambda _: False)
    large = fit(table, starts=1, **model)
    assert (large.deviance, large.df) == (pytest.approx(small.deviance), small.df)


def test_thirty_layers_of_forty_by_forty_give_back_their_strengths():
    truth = np.linspace(0.1, 0.5, 30)
    found = fit(simulated(np.random.default_rng(2), truth, 40), dimensions=1, weighting="uniform")
    assert found.df == 30 * 39**2 - (40 + 40 + 30 - 4)
    assert_allclose(np.ravel(found.layers.association), truth, atol=0.015)


def test_intervals_for_unidiffs_strengths_cover_the_truth():
    random, truth = np.random.default_rng(3), np.array([1, 0.6, 1.4])
    pattern, scores = random.normal(0, 0.6, (4, 4)), []
    for _ in range(40):
        table = simulated(random, truth, 4, 5, pattern)
        found = fit(table, family="unidiff", starts=1, standard_errors="asymptotic")
        scores.append(
            (found.details.strengths - truth)[1:] / found.standard_errors.details["strengths"][1:]
        )
    assert abs(np.mean(scores)) < 0.35
    assert 0.75 < np.std(scores) < 1.25


def test_the_bootstrap_and_the_jackknife_agree_with_the_information():
    errors = [
        fit(
            COLOR, dimensions=1, starts=1, overdispersion=False, standard_errors=kind, replicates=50
        ).standard_errors.layers.association
        for kind in ("asymptotic", "jackknife", "bootstrap")
    ]
    assert_allclose(errors[1:], errors[:1] * 2, rtol=0.3)


def test_the_negative_binomial_finds_its_dispersion():
    random, scores = np.random.default_rng(4), np.linspace(-1.5, 1.5, 10)
    means = (np.exp(4 + strength * np.outer(scores, scores)) for strength in (0.3, 0.6, 0.5))
    table = from_layers(enumerate(random.poisson(random.gamma(8, own / 8)) for own in means))
    found = fit(table, dimensions=1, distribution="negative_binomial", starts=1)
    assert 6 < found.dispersion < 14


def test_a_cell_that_is_empty_in_every_layer_is_fitted_exactly():
    counts = [[[9, 4, 0], [3, 8, 2], [1, 5, 7]], [[7, 6, 0], [2, 9, 4], [3, 2, 9]]]
    found = fit(
        from_layers(zip("ab", counts, strict=True)), family="unidiff", layer_association="shared"
    )
    fitted = np.ones((2, 3, 3))
    for axis in (0, 1, 2) * 200:  # Iterative proportional fitting of the three two-way margins.
        fitted *= np.sum(counts, axis, keepdims=True) / fitted.sum(axis, keepdims=True).clip(1e-300)
    cells = [(str(i + 1), str(j + 1), "ab"[k]) for k, i, j in np.ndindex(2, 3, 3)]
    assert_allclose(found.predict(cells=cells).cells, fitted.ravel(), rtol=1e-6)
    assert (found.estimator, found.df) == ("maximum_likelihood", 3)
    assert [note.code for note in found.notes] == ["empty_cells"]


def test_a_comparison_climbs_the_ladder():
    lines = compare(COLOR, starts=1, folds=2).models
    assert [line.name for line in lines[:3]] == [
        "Conditional independence",
        "Constant association",
        "UNIDIFF",
    ]
    assert [line.df for line in lines] == [24, 12, 11, 18, 17, 12, 14, 10, 4]
    assert all(line.held_out_deviance for line in lines)


@pytest.mark.parametrize("model", [{}, {"layer_association": "separate"}, {"family": "unidiff"}])
def test_a_saved_fit_predicts_draws_and_exports(model, tmp_path):
    found = fit(COLOR, starts=1, standard_errors="asymptotic", **model)
    found.save(tmp_path / "fit")
    again, cells = load(tmp_path / "fit"), found.to_frame("cells")
    Restored(again.table, again)
    predicted = again.predict(cells=cells[["row", "column", "layer"]]).to_frame()
    assert_allclose(predicted["predicted"], cells["fitted"])
    assert "Aberdeen" in files.EXPORTS["csv"](again).decode()
    assert "in 2 layers" in again.summary()
    assert b"<svg" in files.fit_picture(again._fit, "map", "svg")
    with pytest.raises(EgmError, match="a row, a column and a layer"):
        again.predict(cells=[("Blue", "Fair")])
    with pytest.raises(EgmError, match=r"has the layers|the term .pattern"):
        again.predict([[1, 2, 3, 4, 5]])


def test_sheets_and_a_named_column_give_the_same_layers():
    book, lines = Workbook(), ["place,eye,hair,n"]
    book.active.append(["Only a title"])
    for name, own in COLOR.layers.items():
        (sheet := book.create_sheet(name)).append(["", *own.columns])
        for row, counts in zip(own.rows, own.dense().tolist(), strict=True):
            sheet.append([row, *counts])
            lines += [f"{name},{row},{c},{n}" for c, n in zip(own.columns, counts, strict=True)]
    book.save(file := io.BytesIO())
    text = "\n".join(lines).encode()
    for data, roles in ((file.getvalue(), {"sheets_as_layers": True}), (text, {"layer": "place"})):
        table = read_table(data, **roles)[0]
        assert list(table.layers) == ["Caithness", "Aberdeen"]
        assert table.layers["Caithness"].dense()[0].tolist() == [326, 38, 241, 110, 3]
    with pytest.raises(EgmError, match="Only a workbook has sheets"):
        read_table(text, sheets_as_layers=True)


@pytest.mark.parametrize(
    ("table", "model", "place", "words"),
    [
        (COLOR, {"family": "wordfish"}, ("table", "layers"), "Fit one layer"),
        (COLOR, {"row_effects": False}, ("model", "row_effects"), "Leave `row_effects` out"),
        (COLOR, {"dimensions": 4}, ("model", "dimensions"), "on a 4 by 5 table"),
        (MOBILITY, {"skew": True, **TIED}, ("model", "skew"), "no layers"),
        (np.eye(3), {"family": "unidiff"}, ("table",), "has none"),
        (np.eye(3), {"layer_association": "shared"}, ("model", "layer_association"), "no layers"),
        (
            {"a": np.eye(3), "b": np.eye(2)},
            {},
            ("table", "layers", "b", "rows"),
            "lacks the rows '3'",
        ),
        ({"a": np.eye(2), "b": np.zeros((2, 2))}, {}, ("table", "layers", "b"), "no counts"),
        (dict.fromkeys(range(limits.MAX_LAYERS + 1), np.eye(2)), {}, ("table", "layers"), "1,000"),
    ],
)
def test_refusals_name_their_place(table, model, place, words):
    with pytest.raises(EgmError, match=words) as refusal:
        fit(from_layers(table) if isinstance(table, dict) else table, **model)
    assert refusal.value.faults[0][0] == place


@pytest.mark.parametrize("seed", range(12))
def test_odd_layers_get_a_fit_that_its_own_parameters_reproduce(seed):
    random = np.random.default_rng(seed)
    counts = random.poisson(random.choice([0.5, 4]), (2, size := random.integers(2, 6), size)) * 1.0
    counts[random.random(counts.shape) < random.choice([0, 0.3])] = np.nan
    counts[:, 0, 1] = 3
    model = {"geometry": GEOMETRIES[seed % 3], "tied_coordinates": seed % 5 < 2}
    if (kind := ("shared", "scaled", "separate", None)[seed % 4]) is None:
        model = {"family": "unidiff"}
    model |= {"layer_association": kind or "scaled", "diagonal": ("include", "free")[seed // 6 % 2]}
    table = from_layers(enumerate(counts))
    found = fit(table, starts=2, penalty=0.5, standard_errors="asymptotic", folds=2, **model)
    Restored(table, found)
    assert (found.to_frame("cells")["deviance"] ** 2).sum() == pytest.approx(
        found.deviance, abs=1e-8
    )
    assert 0 <= found.df < found.cells


def panel(random, n=7, years=4):
    """Flows whose errors last from year to year. Distance has the coefficient -1."""
    distance, lasting = random.normal(size=(n, n)), random.gamma(3, 1 / 3, (n, n))
    treaties = random.random((years, n, n)) < 0.4
    counts = random.poisson(np.exp(3 - distance + 0.3 * treaties) * lasting)
    values = np.stack(np.broadcast_arrays(distance, treaties), axis=-1).reshape(years, -1, 2)
    tables = (
        Table.from_counts(own).with_cell_covariates(["distance", "treaty"], z)
        for own, z in zip(counts, values, strict=True)
    )
    return from_layers(enumerate(tables)), counts.ravel(), values.reshape(-1, 2)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("ways", [[], ["pair"], ["unordered_pair"], ["row", "column"], ["layer"]])
def test_a_gravity_panel_has_the_textbook_sandwich(ways, large, monkeypatch):
    monkeypatch.setattr(jacobian, "_MOST_PARAMETERS", 0 if large else 2_500)
    table, counts, values = panel(np.random.default_rng(5))
    k, i, j = np.indices((4, 7, 7)).reshape(3, -1)
    design = np.hstack([values, np.eye(28)[7 * k + i], np.eye(28)[7 * k + j]])
    beta = np.linalg.lstsq(design, np.log(counts + 1))[0]
    for _ in range(20):
        means = np.exp(design @ beta)
        bread = np.linalg.pinv(design.T * means @ design, 1e-10)
        beta += bread @ design.T @ (counts - means)
    pulls = (design * (counts - means)[:, None] @ bread)[:, :2]

    def variances(groups):
        totals = np.array([pulls[groups == own].sum(axis=0) for own in np.unique(groups)])
        return len(totals) / (len(totals) - 1) * (totals**2).sum(axis=0)

    expected = {
        "": (pulls**2).sum(axis=0),
        "pair": variances(7 * i + j),
        "unordered_pair": variances(7 * np.minimum(i, j) + np.maximum(i, j)),
        "row column": variances(i) + variances(j) - variances(7 * i + j),
        "layer": variances(k),
    }[" ".join(ways)]
    found = fit(table, dimensions=0, standard_errors="robust", clusters=ways)
    assert found.df == 4 * 6**2 - 2
    assert_allclose(found.coefficients.values, beta[:2], rtol=1e-6)
    assert_allclose(found.standard_errors.coefficients.values, expected**0.5, rtol=5e-3)


def test_errors_clustered_by_pair_allow_for_errors_that_last():
    random, scores = np.random.default_rng(6), []
    for _ in range(25):
        table = panel(random, 20, 5)[0]
        fits = [
            fit(table, dimensions=0, standard_errors="robust", clusters=ways)
            for ways in (["pair"], [])
        ]
        scores.append(
            [
                (own.coefficients.values[0] + 1) / own.standard_errors.coefficients.values[0]
                for own in fits
            ]
        )
    clustered, plain = np.sqrt(np.mean(np.square(scores), axis=0))
    assert clustered < 1.7 < 2 < plain


def test_a_long_file_gives_each_layer_its_covariates_and_clusters_need_some():
    table, counts, values = panel(np.random.default_rng(7))
    lines = (
        f"{k},{i},{j},{n},{d},{t}"
        for (k, i, j), n, (d, t) in zip(np.ndindex(4, 7, 7), counts, values, strict=True)
    )
    text = "\n".join(["year,from,to,flow,distance,treaty", *lines]).encode()
    roles = {"row": "from", "column": "to", "count": "flow", "covariates": ["distance", "treaty"]}
    found = fit(text, layer="year", dimensions=0, **roles)
    assert_allclose(found.coefficients.values, fit(table, dimensions=0).coefficients.values)
    with pytest.raises(EgmError, match="Leave 'distance' out"):
        fit(table, family="unidiff", layer_association="shared")
    with pytest.raises(EgmError, match="the table has none"):
        fit(COLOR, standard_errors="robust", clusters=["pair"])
    with pytest.raises(EgmError, match="Every count is in one layer"):
        fit(table.layers["0"], standard_errors="robust", clusters=["layer"])
