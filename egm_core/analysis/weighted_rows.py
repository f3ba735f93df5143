"""What a result says of rows that have case weights, and the points of those that have none."""

from dataclasses import replace

import numpy as np

from egm_core.analysis.restoring import scorer_of
from egm_core.analysis.result import Result
from egm_core.arrays import Indices
from egm_core.data import Table
from egm_core.data.row_data import design_effect
from egm_core.fitted.fit import Fit
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.new_lines import Placed
from egm_core.fitted.prediction.portions import Circumstances
from egm_core.fitted.prediction.scorer import MapScorer
from egm_core.model.design import Design
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, quoted
from egm_core.schema.uncertainty import CaseWeights, StandardErrors


def weights_of(design: Design) -> CaseWeights | None:
    if (weights := design.task.table.case_weights) is None:
        return None
    cases = int(np.count_nonzero(weights))
    effect = design_effect(weights)
    return CaseWeights(cases=cases, design_effect=effect, effective_cases=cases / effect)


def words_on_weights(weights: CaseWeights | None) -> str:
    """What follows the estimator in a methods section."""
    if not weights:
        return ""
    return (
        " The cases were weighted, with weights scaled to a mean of 1. Kish's design effect is "
        f"{weights.design_effect:.3g}, which leaves {weights.effective_cases:,.0f} effective cases "
        f"of {weights.cases:,}."
    )


def sources_by_case(errors: StandardErrors) -> dict[str, str]:
    """How each method finds the errors of weighted cases, for a methods section."""
    return {
        "asymptotic": "a sandwich by case",
        "robust": "a sandwich by case",
        "jackknife": "the jackknife of whole cases",
        "bootstrap": f"{errors.replicates} bootstrap samples of the weighted cases, with "
        "bias-corrected percentile intervals",
    }


def place_weightless_rows(result: Result, fit: Fit, table: Table) -> None:
    """Give the rows of weight 0 the points of new rows, in place. `table` is the user's own."""
    weights = fit.design.task.table.case_weights
    if weights is None or weights.all():
        return
    rows = np.flatnonzero(weights == 0)
    newcomers = _of_rows(table, rows)
    message = f"A case of weight 0 is left out of the fit: {quoted(newcomers.rows)}."
    if fit.dimensions:
        blocks = {}
        if result.rows.blocks:
            blocks = {table.rows[row]: result.rows.blocks[row] for row in rows}
        try:
            placed = _in_its_map(result, newcomers, blocks)
        except EgmError as refusal:
            message += f" It has no point, because `predict` needs more than its answers: {refusal}"
        else:
            assert placed
            message += " It is placed as a new row would be."
            for row, point in zip(rows, placed.coordinates, strict=True):
                result.rows.coordinates[row] = point
    result.notes.append(Note(code="zero_weight", message=message))


def _in_its_map(result: Result, rows: Table, blocks: dict[str, str]) -> Placed | None:
    scorer = scorer_of(result)
    assert isinstance(scorer, MapScorer)
    findings = Findings()
    with np.errstate(all="ignore"):
        rows = scorer.new_rows(rows, findings)
        return scorer.in_map(rows, None, Circumstances(findings, blocks))[0]


def _of_rows(table: Table, rows: Indices) -> Table:
    """Some ascending rows, with their covariates and groups and without their weights."""
    table = table.only(np.isin(table.row_index, rows))
    covariates = table.row_covariates
    return replace(
        table,
        rows=tuple(table.rows[row] for row in rows),
        row_index=rows.searchsorted(table.row_index).astype(np.int32),
        row_covariates=covariates and covariates._replace(values=covariates.values[rows]),
        groups=table.groups and tuple(table.groups[row] for row in rows),
        case_weights=None,
    )
