"""Which odd tables each family must fit, and which it must refuse, with which cause."""

import json
import math

import numpy as np
import pytest
import scipy.io
from numpy.linalg import matrix_rank

from egm_core import (
    FAMILIES,
    InvalidModelError,
    InvalidTableError,
    Restored,
    Result,
    Table,
    contributions,
    fit,
    fitted_cells,
)
from tests.harness import fit_by_command
from tests.service.saved_files import EXPORT_CHECKS

SQUARE_FAMILIES = ("network", "bradley_terry", "quasi_symmetry", "shepard_luce")

NO_COUNTS = InvalidTableError, "Every count is zero or missing"
NO_PAIRS = InvalidTableError, "Every count off the diagonal is zero or missing"
ALL_OR_NONE = InvalidTableError, "is tied to all the others or to none"
SAME_SCORES = InvalidTableError, "Everyone has the same score on every item"
NOT_A_SCORE = InvalidTableError, "A score is a whole number"
ONE_CLASS = InvalidTableError, "There must be from 2 to 1,000 classes"
NO_SCALE = InvalidTableError, "at least two documents and two words"
NOT_SQUARE = InvalidModelError, "needs a square table"
NO_MAP = InvalidModelError, "`geometry` and `diagonal` apply only to a map"
NO_EFFECTS = InvalidModelError, "need column_effects on"


def g2(*pairs):
    """The deviance of (observed, fitted) pairs whose totals agree."""
    return 2 * sum(n * math.log(n / fitted) for n, fitted in pairs)


# Each table has, for each family, a refusal or the deviance and df of the model without a map.
# egm and discriminant then fit independence: row total x column total / total. categorical fits
# each variable's shares. A pair's wins, and an edge's rate, are free where no two pairs constrain
# each other. Wordfish always has its one dimension, which saturates a table of two rows.
NAN = np.nan
ODD_TABLES = {
    "zeros": (
        [[0, 0], [0, 0]],
        dict.fromkeys(SQUARE_FAMILIES, NO_PAIRS)
        | {"egm": NO_COUNTS, "discriminant": NO_COUNTS, "wordfish": NO_SCALE}
        | {"rasch": SAME_SCORES, "categorical": (0, 0)},
    ),
    "nothing observed": (
        [[NAN, NAN], [NAN, NAN]],
        dict.fromkeys(SQUARE_FAMILIES, NO_PAIRS)
        | dict.fromkeys(("egm", "discriminant", "categorical"), NO_COUNTS)
        | {"wordfish": NO_SCALE, "rasch": SAME_SCORES},
    ),
    "one cell": (
        [[5]],
        dict.fromkeys(SQUARE_FAMILIES, NO_PAIRS)
        | {"egm": (0, 0), "categorical": (0, 0), "discriminant": ONE_CLASS}
        | {"wordfish": NO_SCALE, "rasch": SAME_SCORES},
    ),
    "one row": (
        [[1, 2, 3]],
        dict.fromkeys(SQUARE_FAMILIES, NOT_SQUARE)
        | dict.fromkeys(("egm", "discriminant", "categorical", "network"), (0, 0))
        | {"wordfish": NO_SCALE, "rasch": SAME_SCORES},
    ),
    "only a diagonal": (
        [[1, 0], [0, 1]],
        dict.fromkeys(SQUARE_FAMILIES, NO_PAIRS)
        | dict.fromkeys(("egm", "discriminant"), (g2((1, 0.5)) * 2, 1))
        # Either person is as likely to pass either item, so all four answers had the chance 1/2.
        | {"categorical": (g2((1, 0.5)) * 4, 2), "rasch": (g2((1, 0.5)) * 4, 1)}
        | {"wordfish": (0, 0)},
    ),
    "fractions": (
        [[1.5, 0.5], [0.5, 1.5]],
        dict.fromkeys((*SQUARE_FAMILIES, "wordfish"), (0, 0))
        | dict.fromkeys(("egm", "discriminant"), (g2((1.5, 1), (0.5, 1)) * 2, 1))
        | {"categorical": (g2((1, 0.5)) * 4, 2), "rasch": NOT_A_SCORE},
    ),
    "a cycle of large counts": (
        [[0, 2e9, 1e9], [1e9, 0, 2e9], [2e9, 1e9, 0]],
        # All three are equal, so each of the six cells off the diagonal is fitted with 1.5e9.
        dict.fromkeys(SQUARE_FAMILIES, (g2((2e9, 1.5e9), (1e9, 1.5e9)) * 3, 1))
        | dict.fromkeys(("egm", "discriminant"), (g2((2e9, 1e9)) * 3, 4))
        | {"categorical": (g2((1, 1 / 3)) * 9, 12), "rasch": NOT_A_SCORE},
    ),
}


@pytest.mark.parametrize(
    ("name", "family"), [(name, family) for name, own in ODD_TABLES.items() for family in own[1]]
)
def test_an_odd_table_gets_its_closed_form_or_its_refusal(name, family):
    counts, outcomes = ODD_TABLES[name]
    table, settings = Table.from_counts(counts), {"family": family, "penalty": 0}
    if family in ("egm", "categorical", "discriminant", "network"):
        settings["dimensions"] = 0
    if family == "discriminant":
        table = table.with_covariates("rows", ["x"], [[k] for k in range(len(counts))])
    match outcomes[family]:
        case type() as error, words:
            with pytest.raises(error, match=words):
                fit(table, **settings)
        case deviance, df:
            result = fit(table, **settings)
            assert (result.deviance, result.df) == (pytest.approx(deviance, abs=1e-4), df)


def odd_request(family, seed):
    random = np.random.default_rng([seed, len(family)])
    n, m = random.integers(1, 8, 2)
    m = n if family in SQUARE_FAMILIES else m
    counts = random.poisson(random.choice([0.2, 1, 4]), (n, m)) * 1.0
    if random.random() < 0.25:  # Two parts that never meet.
        counts[: n // 2, m // 2 :] = counts[n // 2 :, : m // 2] = random.choice([0, np.nan])
    counts[random.random((n, m)) < random.choice([0, 0, 0.3])] = np.nan
    fields, settings = (
        FAMILIES[family].model_fields,
        {"family": family, "starts": 2, "max_iterations": 300},
    )
    choices = {
        "geometry": ["inner_product", "squared_distance", "distance"],
        "dimensions": [None, 0, 1, 2],
        "edges": ["count", "binary"],
        "directed": [True, False],
        "node_effects": [True, False],
        "column_effects": [True, True, False],
        "column_blocks": [None, random.integers(2, size=m).tolist()],
        "row_blocks": [None, random.integers(2, size=n).tolist()],
        "penalty": ["auto", "auto", 0, 0.5],
        "standard_errors": [None, "asymptotic", "asymptotic", "bootstrap"],
        "folds": [None, 2],
    }
    for name, values in choices.items():
        if name in fields or name in ("penalty", "standard_errors", "folds"):
            settings[name] = values[random.integers(len(values))]
    if settings.get("edges") == "binary":
        counts = counts.clip(0, 1)
    if settings.get("directed") is False:
        counts = np.maximum(counts, counts.T)
    if (
        family in ("egm", "bradley_terry", "wordfish")
        and settings["standard_errors"] != "bootstrap"
    ):
        counts *= random.choice([1, 1, 1e-7, 1e9])
    covariates = None
    if family == "discriminant" or (family == "egm" and random.random() < 0.3):
        covariates = random.integers(3, size=(n, 2))
    return counts, covariates, settings | {"replicates": 20}


def refusal_of(counts, covariates, settings):
    """The refusal that the model's definition calls for, or None if there is a fit."""
    family, positive = settings["family"], counts > 0
    if family == "rasch":
        return None if any(len(answers(item)) > 1 for item in counts.T) else SAME_SCORES
    if family == "wordfish":
        return None if min(positive.any(0).sum(), positive.any(1).sum()) > 1 else NO_SCALE
    if family == "network":
        return network_refusal(counts, settings)
    if family in SQUARE_FAMILIES:
        return square_refusal(positive, settings)
    if family == "categorical" or (family == "discriminant" and counts.shape[1] == 1):
        counts, variables = indicators(counts)
        if family == "discriminant" and len(variables) < 2:
            return ONE_CLASS
        settings = settings | {"column_blocks": variables}
    return map_refusal(counts, covariates, settings)


def answers(variable):
    return np.unique(variable[~np.isnan(variable)])


def indicators(records):
    """A column for each answer that was given, and the variable that each belongs to."""
    categories = [(k, answer) for k, own in enumerate(records.T) for answer in answers(own)]
    columns = [np.where(np.isnan(records[:, k]), NAN, records[:, k] == a) for k, a in categories]
    return np.reshape(columns, (-1, len(records))).T, [k for k, _ in categories]


def too_many(settings, most):
    wanted = settings["dimensions"] or 0
    return (InvalidModelError, f"can use at most {most}.") if wanted > most else None


def square_refusal(positive, settings):
    if settings.get("dimensions") is None:
        if settings.get("geometry", "distance") != "distance":
            return NO_MAP
        return None if (positive & ~np.eye(len(positive), dtype=bool)).any() else NO_PAIRS
    points = (positive | positive.T).any(axis=0).sum()
    return too_many(settings, points - 1) if points else NO_COUNTS  # n points span n - 1 axes.


def network_refusal(counts, settings):
    edges = np.where(np.eye(len(counts), dtype=bool), NAN, counts)
    if not (edges > 0).any():
        return NO_PAIRS
    # A sender or receiver with no edge, or with every binary edge, has an infinite effect.
    while settings["node_effects"]:
        finite = [
            (edges > 0).any(axis) & ((edges == 0).any(axis) | (settings["edges"] == "count"))
            for axis in (1, 0)
        ]
        if not (infinite := ~np.outer(*finite) & ~np.isnan(edges)).any():
            break
        edges[infinite] = NAN
    if not (points := (~np.isnan(edges) | ~np.isnan(edges.T)).any(axis=0).sum()):
        return ALL_OR_NONE
    has_origin = settings["geometry"] == "inner_product" and not settings["node_effects"]
    return too_many(settings, points - (not has_origin))


def map_refusal(counts, covariates, settings):
    """A map has no more dimensions than the rank that the effects leave to the interaction."""
    effects, geometry = settings["column_effects"], settings["geometry"]
    if settings.get("row_blocks") and not effects:
        return NO_EFFECTS
    if not (positive := counts > 0).any():
        return NO_COUNTS
    row_blocks, column_blocks = (
        np.array(settings.get(f"{side}_blocks") or [0] * size)
        for side, size in zip(("row", "column"), counts.shape, strict=True)
    )
    # A row is set aside where it has no count in a block. So is a column, if it has an effect.
    used = ~np.isnan(counts) & (positive @ (column_blocks[:, None] == column_blocks))
    rows, columns = positive.any(axis=1), (positive if effects else used).any(axis=0)
    points = np.eye(len(counts)) if covariates is None else np.c_[np.ones(len(counts)), covariates]
    if geometry == "distance" or (geometry == "squared_distance" and not effects):
        return too_many(settings, min(matrix_rank(points[rows]), columns.sum()))
    absorbed = (row_blocks[rows, None] == np.unique(row_blocks)) * float(effects)
    row_rank = matrix_rank(np.c_[points[rows], absorbed]) - matrix_rank(absorbed)
    return too_many(settings, min(row_rank, columns.sum() - len(set(column_blocks[columns]))))


@pytest.mark.parametrize("seed", [*range(12), 42, 74])
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "unidiff"])
def test_seeded_odd_data_gets_a_consistent_fit_or_the_refusal_that_is_due(family, seed, tmp_path):
    counts, covariates, settings = odd_request(family, seed)
    table = Table.from_counts(counts)
    if covariates is not None:
        table = table.with_covariates("rows", "ab", covariates)
    if refusal := refusal_of(counts, covariates, settings):
        with pytest.raises(refusal[0], match=refusal[1]):
            fit(table, **settings)
        return

    # Through the command, which also makes the exports.
    scipy.io.mmwrite(file := tmp_path / "counts.mtx", counts, symmetry="general")
    arguments = [f"--export={tmp_path}/result.{kind}" for kind in EXPORT_CHECKS]
    if covariates is not None:
        lines = "".join(f"{k},{a},{b}\n" for k, (a, b) in enumerate(covariates, 1))
        (tmp_path / "covariates.csv").write_text(f"row,a,b\n{lines}")
        arguments.append(f"--row-covariates={tmp_path}/covariates.csv")
    outcome = fit_by_command(file, *arguments, **settings)
    assert outcome.exit_code == 0, outcome.stderr
    own = Restored(table, result := Result.model_validate_json(outcome.stdout))
    again = sum(cell.deviance**2 for cell in fitted_cells(own)[0])
    assert again == pytest.approx(result.deviance, rel=1e-5, abs=1e-8 * result.total)
    assert result.df >= 0
    assert min(contributions(own).rows.deviance) >= 0
    for kind, check in EXPORT_CHECKS.items():
        check((tmp_path / f"result.{kind}").read_bytes(), json.loads(outcome.stdout))
