"""A family is a translation into the one model, and of the answer back into its field's terms."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

from pydantic import ConfigDict

from egm_core.data import Table
from egm_core.data.reading.hints import Hints
from egm_core.data.records import as_pairs
from egm_core.data.repeats import added_up_notes
from egm_core.data.row_data import weights_on_counts
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.fitted_map import FittedMap
from egm_core.fitted.prediction.scorer import MapScorer, Scorer
from egm_core.fitted.translation import Interpretation, Translation
from egm_core.schema import limits
from egm_core.schema.base import Note, Strict
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import Options
from egm_core.schema.specification import Geometry

DEFAULT = "egm"  # The family of a model that names none.
MAP_FIELDS = ("geometry", "tied_coordinates", "layer_association")  # With no map they do nothing.
EFFECTS = ("main_effect", "row_effects", "column_effects")
_COMPARED_DIMENSIONS = range(4)  # Tried if a comparison names none.


def _require_name(schema: dict[str, Any]) -> None:
    """Only the default family may leave its name out, so no request fits two of them."""
    if schema["properties"]["family"].get("const") != DEFAULT:
        schema["required"] = ["family"]


def with_notes(translation: Translation, notes: list[Note]) -> Translation:
    """The translation, with these notes before the others on any fit."""

    def interpret(fit: Fit) -> Interpretation:
        details, others = translation.interpret(fit)
        return details, [*notes, *others]

    return translation._replace(interpret=interpret) if notes else translation


def two_variables_as_pairs(table: Table) -> Table:
    """Records of two variables, such as winner and loser, as a square table. Others as they are."""
    if table.form == "records" and len(set(table.column_blocks or ())) == 2:
        return as_pairs(table)
    return table


class Family(Strict):
    """A subclass narrows `family` to its own name, and its docstring describes it to users."""

    model_config = ConfigDict(json_schema_extra=_require_name)

    takes_cell_covariates: ClassVar[bool] = False
    takes_layers: ClassVar[bool] = False
    takes_case_weights: ClassVar[bool] = False
    takes_weighted_cases: ClassVar[bool] = False  # Those of contests, rankings or choices.
    takes_time: ClassVar[bool] = False
    takes_groups: ClassVar[bool] = False
    takes_categories: ClassVar[bool] = False  # Whether a bare matrix holds them, and not numbers.
    is_free_without_map: ClassVar[bool] = False  # Whether no dimensions is a model of its own.
    title: ClassVar[str] = ""  # Its name in a picture.
    has_plane: ClassVar[bool] = True  # Whether two of its dimensions make a map, or two scales.
    has_edges: ClassVar[bool] = False  # Whether its counts are lines between its points.
    reports_a_matrix: ClassVar[bool] = False  # Whether its details have a number for each cell.
    in_name: ClassVar[tuple[str, ...]] = ("family",)  # The fields that `name` stands for.
    hints: ClassVar[Hints] = Hints()  # How a file is read when this family is named.

    family: str

    @classmethod
    def numbers_by_cell(cls, n_rows: int, n_columns: int) -> int:
        """How many numbers a result has for the cells of such a table, beside those by line."""
        is_reported = cls.reports_a_matrix and n_rows <= limits.MAX_SQUARE_REPORT
        return n_rows * n_columns if is_reported else 0

    @property
    def takes_dimensions(self) -> bool:
        """Whether users choose the size of its map. A family says so by having the field."""
        return "dimensions" in type(self).model_fields

    @property
    def chosen_dimensions(self) -> int | None:
        """None if they are left open, and 0 if the family offers no choice."""
        dimensions: int | None = dict(self).get("dimensions", 0)
        return dimensions

    @property
    def declines_map(self) -> bool:
        """Whether it could have had a map, and asks for none."""
        return self.takes_dimensions and self.chosen_dimensions == 0

    @property
    def chosen_geometry(self) -> Geometry | None:
        """None if the family offers no choice."""
        return dict(self).get("geometry")

    @property
    def reports_main_effect(self) -> bool:
        """Whether the overall level is a figure that its users asked for."""
        return False

    @property
    def class_variable(self) -> str | None:
        """The variable that it predicts, and that new records may therefore lack."""
        return None

    @property
    def dimensions_by_item(self) -> dict[str, list[str]]:
        """Of a test: the names of those that each item measures. Empty if there is only one."""
        return {}

    def data_in_words(self, n_rows: int, n_columns: int) -> str | None:
        """What it fits, if its fields alone say that. Otherwise its details may."""
        return None

    def under(self, options: Options) -> Self:
        """With what the options settle filled in."""
        return self

    def beside(self, others: Sequence["Family"]) -> "Family":
        """With what it leaves open settled so that it can be ranked among these."""
        return self

    def in_dimensions(self, dimensions: int) -> Self:
        """The same model with a map of another size. In none, it forgets the kind of map."""
        fields = type(self).model_fields
        changes: dict[str, Any] = {}
        if "dimensions" in fields:
            changes["dimensions"] = dimensions
            if not dimensions:
                changes |= {name: fields[name].default for name in MAP_FIELDS if name in fields}
        return self.model_copy(update=changes)

    def ladder(self, table: Table) -> list["Family"]:
        """The models to compare, simplest first, if this one leaves its dimensions open."""
        maps: list[Family] = [
            self.model_copy(update={"dimensions": dimensions})
            for dimensions in _COMPARED_DIMENSIONS
        ]
        return [*maps, self] if self.is_free_without_map else maps

    def baseline(self) -> Self | None:
        """With every effect and no map: what a comparison measures its maps against, if any."""
        if not self.takes_dimensions:
            return None
        effects = {name: True for name in EFFECTS if name in type(self).model_fields}
        return self.model_copy(update={"dimensions": 0, **effects})

    def as_fitted(self) -> "Family":
        """As a result means it. One from before a field existed did without that field."""
        return self

    def scorer(self, result: Reported, estimates: Estimates) -> Scorer:
        """What predicts from a result of this model. `estimates` have a line for each layer."""
        return MapScorer(FittedMap(result, estimates))

    def translate(self, table: Table) -> Translation:
        """Raise an EgmError if the table does not suit the family."""
        if table.cell_covariates and not self.takes_cell_covariates:
            raise InvalidModelError(
                "This model takes no cell covariates. Leave them out, or set `family` to 'egm'.",
                ("table", "cell_covariates"),
            )
        if table.layers and not self.takes_layers:
            raise InvalidModelError(
                "This model takes no layers. Fit one layer, or set `family` to 'egm' or 'unidiff'.",
                ("table", "layers"),
            )
        if table.case_weights is not None and not self.takes_case_weights:
            raise weights_on_counts()
        if table.weighted_cases and not self.takes_weighted_cases:
            raise InvalidModelError(
                "This model takes no case weights of contests, rankings or choices. Leave "
                "`case_weights` or the role `case_weight` out, or set `family` to 'bradley_terry'.",
                ("table", "case_weights"),
            )
        if table.groups and not self.takes_groups:
            raise InvalidModelError(
                "Only 'rasch' and 'categorical' give each group a law. Leave `groups` out of the "
                "table. To colour a picture by group, give the picture `groups` and `group_by`.",
                ("table", "groups"),
            )
        parts = table.layers.values() if table.layers else [table]
        repeats = sum(part.repeats for part in parts if part.absent == "missing")
        if table.has_time and not self.takes_time:
            raise InvalidModelError(
                "This model takes no time. Leave that out, or set `family` to 'bradley_terry', "
                "'egm', 'wordfish', 'categorical' or 'rasch'.",
                ("table", "times"),
            )
        translation = self.over_time(table, self._translate(table))
        return with_notes(translation, added_up_notes(repeats))

    def over_time(self, table: Table, translation: Translation) -> Translation:
        """With the rows' points moving, if the table has time and `_translate` left that out."""
        return translation

    @abstractmethod
    def _translate(self, table: Table) -> Translation:
        """The family's own part of `translate`, after the checks that all families share."""

    @property
    def name(self) -> str:
        """What it is called in a comparison."""
        return self.title or self.family

    @property
    def words(self) -> str:
        """What it is called in a methods section."""
        return f"{self.title} model" if self.title else "exponential geometric model"

    @property
    def essence(self) -> Hashable:
        """Models that share this have the same fit."""
        return self.model_dump_json()

    @property
    def outcomes(self) -> Hashable:
        """What it takes an observation to be, if its models group those in different ways.

        Then only likelihoods compare, and only those of models that share this.
        """
        return None

    def refuse_covariates(self, table: Table) -> None:
        """For a model with no map: raise if the rows or the columns have covariates."""
        if table.row_covariates or table.column_covariates:
            raise InvalidModelError(
                f"This {self.family} model has no points for covariates to place. Leave them out.",
                ("table", "row_covariates" if table.row_covariates else "column_covariates"),
            )

    def refuse_cell_covariates(self, table: Table) -> None:
        """For a family that takes them only with a map: raise if the cells have covariates."""
        if table.cell_covariates:
            raise InvalidModelError(
                "Without dimensions, this model takes no cell covariates. Set `dimensions`, or "
                "leave them out.",
                ("table", "cell_covariates"),
            )

    def square(self, table: Table) -> Table:
        """The table with the same labels on both sides, or an EgmError if it cannot have them."""
        table = two_variables_as_pairs(table)
        if table.form in ("records", "choices"):
            raise InvalidModelError(
                f"This model needs a square table of counts, not {table.form}.",
                ("table",),
            )
        return table.squared("This model", ("table",))
