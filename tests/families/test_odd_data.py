"""Every family, on seeded odd data, gives finite and consistent output or a reason."""

import numpy as np
import pytest

from egm_core import FAMILIES, EgmError, Restored, Result, Table, contributions, fit, fitted_cells
from egm_core.output.files import EXPORTS


def odd_request(family, seed):
    random = np.random.default_rng([seed, len(family)])
    n, m = random.integers(1, 8, 2)
    m = n if family in ("network", "bradley_terry", "quasi_symmetry", "shepard_luce") else m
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
    table = Table.from_counts(counts)
    if family == "discriminant" or (family == "egm" and random.random() < 0.3):
        table = table.with_covariates("rows", "ab", random.integers(3, size=(n, 2)))
    return table, settings | {"replicates": 20}


@pytest.mark.parametrize("seed", [*range(12), 42, 74])
@pytest.mark.parametrize("family", FAMILIES)
def test_odd_data_gets_a_consistent_fit_or_a_reason(family, seed):
    table, settings = odd_request(family, seed)
    try:
        result = fit(table, **settings)
    except EgmError as error:
        reason = str(error)
    else:
        own = Restored(table, Result.model_validate_json(result.model_dump_json()))
        again = sum(cell.deviance**2 for cell in fitted_cells(own)[0])
        assert again == pytest.approx(result.deviance, rel=1e-5, abs=1e-8 * result.total)
        assert result.df >= 0
        assert min(contributions(own).rows.deviance) >= 0
        assert all(export(result) for export in EXPORTS.values())
        return
    assert reason.endswith(".")
