"""The request for a model of categorical answers, and its task."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import StrictBool, model_validator

from egm_core.arrays import Mask, listed, sums
from egm_core.data import Table, checks
from egm_core.data.reading.hints import Hints
from egm_core.data.records import as_records, only_variables
from egm_core.families.base import Family, with_notes
from egm_core.families.categorical.details import CategoricalDetails
from egm_core.families.categorical.ordered import Steps, notes_on_order
from egm_core.families.categorical.rotation import Rotation
from egm_core.families.shared.answer_scoring import AnswerScorer
from egm_core.families.shared.answers import check_weighted_answers, shares_correct
from egm_core.families.shared.periods import InPeriods
from egm_core.families.shared.populations import Populated
from egm_core.families.shared.unlisted import Unlisted
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.plausible import plausible_values
from egm_core.fitted.prediction.scorer import Scorer
from egm_core.fitted.translation import Interpretation, Translation
from egm_core.model.checks import DEFAULT_DIMENSIONS
from egm_core.model.task import Task
from egm_core.model.terms.scored import along_scores
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.options import Options
from egm_core.schema.specification import Dimensions, FixedCoordinates, Geometry, Specification

# With fewer answers than this, all of them can differ by chance.
_FEWEST_FOR_AN_ID = 8


class Categorical(InPeriods, Populated, Unlisted, Family):
    """Records of categorical answers: a point for each row, and one for each category."""

    title = "Categorical"
    hints = Hints(expected="records", has_answers=True)
    takes_categories = True
    takes_case_weights = True
    takes_groups = True
    takes_time = True

    family: Literal["categorical"] = "categorical"
    geometry: Geometry = Geometry.INNER_PRODUCT
    """How a row's point and a category's interact."""
    dimensions: Dimensions | None = None
    """Dimensions of the map. By default 2, or fewer if the data allow no more."""
    column_effects: StrictBool = True
    """Fit an effect for each category."""
    fixed_coordinates: FixedCoordinates | None = None
    """Points that are known, such as anchor legislators'."""
    ordered: StrictBool = False
    """Put each question's answers on a line, a step apart, as those of a rating scale are."""
    rotation: Rotation | None = None
    """Of ordered answers' factors. By default oblimin, which lets them be correlated."""
    row_points: Literal["drawn", "exact"] | None = None
    """Whether a row's point is drawn about what its covariates give, or is exactly that.

    By default it is drawn, unless the options ask for another estimator than the marginal one.
    """

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.rotation and not self.ordered:
            raise ValueError("`rotation` is for ordered answers. Set `ordered`, or leave it out")
        is_plain = self.geometry is Geometry.INNER_PRODUCT and self.column_effects
        if self.ordered and (not is_plain or self.fixed_coordinates or self.row_points == "exact"):
            raise ValueError(
                "`ordered` is an inner product with free effects and drawn rows. Leave `geometry`, "
                "`column_effects`, `fixed_coordinates` and `row_points` out"
            )
        return self

    @property
    def words(self) -> str:
        if not self.ordered:
            return super().words
        rotated = f", rotated by {self.rotation}," * (self.rotation not in (None, "none"))
        return f"multidimensional generalised partial credit model{rotated}"

    def under(self, options: Options) -> Self:
        is_joint = options.estimator in ("maximum_likelihood", "penalized")
        if is_joint and self.ordered:
            raise InvalidModelError(
                "`ordered` needs the marginal estimator. Leave `estimator` out.",
                ("options", "estimator"),
            )
        is_joint |= options.estimator == "auto" and options.penalty != "auto"
        if self.row_points or self.ordered or not is_joint:
            return self
        return self.model_copy(update={"row_points": "exact"})

    def as_fitted(self) -> Self:
        """Before `row_points` existed, they were exact."""
        exact = self.row_points or ("drawn" if self.ordered else "exact")
        return super().as_fitted().model_copy(update={"row_points": exact})

    def scorer(self, result: Reported, estimates: Estimates) -> Scorer:
        return AnswerScorer(result, estimates, self.unlisted)

    def _translate(self, table: Table) -> Translation:
        settled, notes = self.settled_for(table)
        table, variable_notes = _without_ids(settled._as_answers(table))
        notes += variable_notes
        check_weighted_answers(table)
        row_points = (self.row_points or "drawn") if table.row_covariates else None
        settled = settled.model_copy(update={"row_points": row_points})
        model = Specification(**self.model_dump(include=set(Specification.model_fields)))
        task = Task(
            table,
            model,
            nouns=("row", "category"),
            samplings=("rows", "poisson"),
            reports_draws=True,
        )
        translation = Translation(settled, task, _interpret)
        if self.ordered and table.has_time:
            raise InvalidModelError(
                "Rotated factors have no one drift. Leave `ordered` out, or for a rating scale set "
                "`family` to 'rasch' with `discriminations`.",
                ("model", "ordered"),
            )
        if self.ordered:
            translation = settled._on_lines(translation)
        else:
            notes += notes_on_order(table)
        if row_points == "exact" and (table.groups or self.forms):
            raise InvalidModelError(
                "Points that follow their covariates exactly have no law for groups to differ in. "
                "Set `estimator` to 'marginal', or give the groups as a covariate.",
                ("table", "groups"),
            )
        translation = with_notes(translation, notes)
        return translation if row_points == "exact" else self.with_laws(translation)

    def _on_lines(self, translation: Translation) -> Translation:
        """For ordered answers."""
        task = translation.task
        steps = Steps.of(task.table)
        if task.table.column_covariates:
            message = "Ordered answers' points follow their order. Leave `column_covariates` out."
            raise InvalidModelError(message, ("table", "column_covariates"))
        most = max(len(steps.variables) // 2, 1)
        if (self.dimensions or 0) > most:
            raise InvalidModelError(
                f"A factor needs two variables, and there are {len(steps.variables)}. Set "
                f"`dimensions` to {most} or fewer.",
                ("model", "dimensions"),
            )
        rotation = self.rotation or "oblimin"

        def loadings(fit: Fit) -> dict[str, Any]:
            return {"loadings": listed(steps.slopes(fit.columns.coordinates))}

        def interpret(fit: Fit) -> Interpretation:
            fields = {"variables": steps.variables, **loadings(fit)} if fit.dimensions else {}
            return _interpret(fit, **fields)

        dimensions = min(DEFAULT_DIMENSIONS, most) if self.dimensions is None else self.dimensions
        task = replace(
            task,
            model=task.model.model_copy(update={"dimensions": dimensions}),
            method="marginal",
            adapt_map=partial(along_scores, steps.scores),
            reframe=partial(steps.frame, rotation),
        )
        model = self.model_copy(update={"rotation": rotation})
        return translation._replace(model=model, task=task, interpret=interpret, estimated=loadings)

    def _as_answers(self, table: Table) -> Table:
        return as_records(self.with_absent(table))


def _interpret(fit: Fit, **of_ordered: Any) -> Interpretation:
    overall, by_variable = shares_correct(fit)
    details = CategoricalDetails(
        share_correct=overall,
        share_correct_by_variable=by_variable,
        plausible_values=plausible_values(fit),
        **of_ordered,
    )
    return details, []


def _without_ids(table: Table) -> tuple[Table, list[Note]]:
    """Leave out the variables on which no two rows agree, and note any that are doubtful."""
    variables, variable_of_column = checks.numbered(table.column_blocks or (), ("table",))
    column_totals = sums(table.column_index, np.nan_to_num(table.values), len(variable_of_column))
    n_answers = sums(variable_of_column, column_totals, len(variables))
    n_categories = sums(variable_of_column, column_totals > 0, len(variables))
    may_be_id = (n_answers >= _FEWEST_FOR_AN_ID) & (table.form == "records")
    is_id = may_be_id & (n_categories == n_answers)
    if is_id.all():
        raise InvalidTableError(
            "No two rows share an answer to any variable, so there is nothing to map. If these "
            "are counts or measurements, change `family` or group them.",
            ("table",),
        )

    def naming(code: str, which: Mask, text: str) -> list[Note]:
        names = [variables[k] for k in np.flatnonzero(which)]
        return [Note(code=code, message=f"{text}: {quoted(names, 20)}.")] if names else []

    notes = naming(
        "id_variable", is_id, "A variable on which no two rows agree is an id, and was left out"
    )
    notes += naming(
        "many_categories",
        may_be_id & ~is_id & (n_categories > n_answers / 2),
        "A variable with nearly as many categories as answers may be an id or a measurement, "
        "and can distort the map. Group its answers or leave it out",
    )
    notes += naming(
        "unanimous",
        n_categories == 1,
        "A variable that everyone answered alike says nothing, and its point means nothing",
    )
    if is_id.any():
        table = only_variables(table, {variables[k] for k in np.flatnonzero(~is_id)})
    return table, notes
