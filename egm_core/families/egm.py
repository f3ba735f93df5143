"""The model itself."""

from collections.abc import Hashable
from typing import Literal, get_args

from pydantic import StrictBool

from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.families.base import EFFECTS, Family
from egm_core.families.shared import layers, predicting_answers
from egm_core.families.shared.answers import check_weighted_answers, shares_correct
from egm_core.families.shared.periods import InPeriods
from egm_core.families.shared.skew import with_skew
from egm_core.families.unidiff import Unidiff
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.likelihoods import of_counts
from egm_core.model.task import Task
from egm_core.model.terms import GEOMETRIES, Effects, Margin
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.parameters import Side
from egm_core.schema.specification import LayerAssociation, Specification

_LAYERS_DIMENSIONS = (1, 2)  # Of the maps in a comparison of layers. Each is tried in three ways.


class IndicatorDetails(Details):
    """For a binary table that has a single 1 in each row of each block. Other tables have none."""

    pictures = ("items",)

    family: Literal["egm"] = "egm"
    share_correct: float
    """The share of the 1s that have the highest rate in their row and block."""
    share_correct_by_block: dict[str, float | None]

    def data_in_words(self, rows: Side, columns: Side) -> str | None:
        return predicting_answers.cases_and_variables(rows, columns)

    def fit_in_words(self) -> str:
        return predicting_answers.share_in_words(self.share_correct)


class Model(InPeriods, Specification, Family):
    """log rate = offset + main effect + row effect + column effect + interaction."""

    takes_cell_covariates = True
    takes_layers = True
    takes_time = True
    takes_case_weights = True
    in_name = ("family", "geometry", *EFFECTS)
    hints = Hints(may_have_layers=True)

    family: Literal["egm"] = "egm"
    layer_association: LayerAssociation | None = None
    """Of layers: one map, one whose axes each layer scales (the default), or a map each."""
    skew: StrictBool = False
    """Beside tied coordinates, add a plane for flows that go round in a circle."""

    def _translate(self, table: Table) -> Translation:
        check_weighted_answers(table)
        if table.case_weights is not None and self.distribution != "poisson":
            raise InvalidModelError(
                "Weighted cases give single answers, which cannot be clumped. Leave `distribution` "
                "out.",
                ("model", "distribution"),
            )
        if table.layers and self.skew:
            message = "A skew plane takes no layers. Fit one layer, or leave `skew` out."
            raise InvalidModelError(message, ("model", "skew"))
        if table.layers:
            association = self.layer_association or "scaled"
            task = layers.task_for(table, self, association)
            model = self.model_copy(update={"layer_association": association})
            return Translation(model, task, view=layers.view_of(task))
        if self.layer_association:
            raise InvalidModelError(
                "This table has no layers. Leave `layer_association` out, or give the file's "
                "column of layers the role `layer`.",
                ("model", "layer_association"),
            )
        task = Task(table, self, likelihood=of_counts(self))
        return Translation(self, with_skew(task, "square") if self.skew else task, _interpret)

    def ladder(self, table: Table) -> list[Family]:
        """For layers: no association, one pattern, its strength by layer, and then the maps."""
        if not table.layers:
            return super().ladder(table)
        kinds = [self.layer_association] if self.layer_association else get_args(LayerAssociation)
        common = self.model_dump(include={"diagonal", "distribution", "dispersion"})
        maps = [
            self.model_copy(update={"dimensions": dimensions, "layer_association": kind})
            for dimensions in _LAYERS_DIMENSIONS
            for kind in kinds
        ]
        return [
            self.model_copy(update={"dimensions": 0}),
            Unidiff(layer_association="shared", **common),
            Unidiff(**common),
            *maps,
        ]

    @property
    def reports_main_effect(self) -> bool:
        return self.main_effect

    @property
    def name(self) -> str:
        """As in the papers: m, a and b are the effects, and 1 is one that is left out."""
        effects = zip("mab", EFFECTS, strict=True)
        letters = "".join(letter if getattr(self, name) else "1" for letter, name in effects)
        return f"EGM-{GEOMETRIES[self.geometry].abbreviation}-({letters})"

    @property
    def essence(self) -> Hashable:
        """Geometries that the free effects make equivalent have the same solved form."""
        if self.fixed_effects:
            return self.model_dump_json()
        # The table's size has no bearing on that, so any will do.
        margins = (Margin(2, self.row_effects), Margin(2, self.column_effects))
        effects = Effects(margins, self.main_effect, self.tied_effects)
        geometry = GEOMETRIES[self.geometry]
        term = geometry(effects, self.dimensions != 0, tied=self.tied_coordinates)
        other_fields = self.model_dump_json(exclude={"geometry", "main_effect"})
        return type(term.solved()), effects.scales, other_fields


def _interpret(fit: Fit) -> Interpretation:
    """Only an indicator table has details."""
    design = fit.design
    cells = design.cells.transposed if design.transposed else design.cells.unweighted
    if cells.totals.max() != 1 or cells.counts.min() != 1:
        return None, []
    overall, by_block = shares_correct(fit)
    return IndicatorDetails(share_correct=overall, share_correct_by_block=by_block), []
