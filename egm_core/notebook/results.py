"""A result and a comparison that keep their table, and so can show, draw, predict and be saved."""

import io
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from pydantic import BaseModel, PrivateAttr

from egm_core.analysis.predicting import predict
from egm_core.analysis.ranking import Summary
from egm_core.analysis.restoring import Restored, scorer_of
from egm_core.analysis.result import Result
from egm_core.data import Table
from egm_core.data.inputs import is_to_be_read
from egm_core.data.joined_covariates import without_joined
from egm_core.data.reading import Reading, ReadOptions
from egm_core.data.reading.schema import Decimal
from egm_core.fitted.prediction.fitted_map import CellsLeftOutError
from egm_core.fitted.prediction.predict import Prediction
from egm_core.fitted.prediction.scorer import ContestScorer, Scorer
from egm_core.fitted.residuals import Cell, Contributions, contributions, fitted_cells
from egm_core.notebook import frames, saving
from egm_core.notebook.frames import Library, library_of
from egm_core.notebook.source import Source
from egm_core.notebook.whole_numbers import Side, with_whole_numbers
from egm_core.output import files, listings, pages
from egm_core.output.brief import brief
from egm_core.output.exports import Dialect
from egm_core.output.look import Names
from egm_core.output.look_options import PaperOptions
from egm_core.output.predictions import prediction_columns
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, InvalidTableError, quoted
from egm_core.schema.validation import validated

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES_IN_A_VIEW = 10


class PaperChoices(TypedDict, total=False):
    title: str  # Empty text leaves it out.
    caption: str  # Empty text leaves it out.
    width: int  # In pixels, at 96 to the inch.


class LookChoices(PaperChoices, total=False):
    groups: Any  # Each label's, as a dict or a Series; or a frame or a file with several.
    group_by: str  # One of those, a variable of the table, 'groups', 'blocks', 'layers' or 'none'.
    items: Sequence[str]  # Those whose curves are drawn.
    labels: Sequence[str]  # Those that are named, or whose paths are drawn.
    colours: Mapping[Any, str]  # For some groups, #rrggbb or a colour's name.
    ellipses: bool
    row_title: str
    column_title: str


class Text(str):
    """It shows as itself when it is a cell's last value."""

    def __repr__(self) -> str:
        return self


class _WithSource(BaseModel):
    _source: Source = PrivateAttr()

    @property
    def table(self) -> Table:
        return self._source.table

    @property
    def reading(self) -> Reading | None:
        """How a file or a frame was read."""
        return self._source.reading

    def _page(self, lines: int) -> pages.Page:
        raise NotImplementedError

    def summary(self, lines: int = 20) -> Text:
        """The page that the command prints, with so many lines of each listing."""
        self._page(lines).print(the_rest=" in to_frame()", file=(text := io.StringIO()))
        return Text("\n".join(line.rstrip() for line in text.getvalue().splitlines()))

    def _repr_html_(self) -> str:
        return self._page(_LINES_IN_A_VIEW).html()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseModel) and self.__dict__ == other.__dict__

    __hash__ = None  # type: ignore[assignment]


def _plotted(drawing: files.Drawing, axes: "Axes | None") -> "Axes":
    from matplotlib import pyplot

    from egm_core.output.drawing.canvas import OnAxes, Paper, styled

    with styled(drawing.texts):
        first: Axes = drawing.draw(OnAxes(axes) if axes else Paper(pyplot.figure))
    return first


def _kind_of(path: saving.FilePath, *kinds: str) -> Any:
    if (kind := Path(path).suffix.lower()[1:]) not in kinds:
        raise InvalidModelError(f"Name a file that ends in .{', .'.join(kinds)}.", ("path",))
    return kind


def _dialect(decimal: Decimal) -> Dialect:
    return Dialect(validated(Decimal, decimal, ("decimal",)))


class Predicted(Prediction):
    _library: Library | None = PrivateAttr(None)
    _cells: Sequence[tuple[str, ...]] = PrivateAttr(())
    _numbered: Sequence[Side] = PrivateAttr(())

    @classmethod
    def of(
        cls,
        prediction: Prediction,
        cells: Sequence[tuple[str, ...]],
        library: Library | None,
        numbered: Sequence[Side] = (),
    ) -> "Predicted":
        """It warns of unknown labels, which a frame or an array of the answer would not show."""
        for note in prediction.notes:
            if note.code in ("unknown_labels", "impossible_answer"):
                warnings.warn(note.message, stacklevel=3)
        predicted = cls.model_construct(**dict(prediction))
        predicted._library = library
        predicted._cells = cells
        predicted._numbered = numbered
        return predicted

    def to_columns(self) -> dict[str, list[Any]]:
        """The new rows and columns, or else the fixtures or the cells."""
        return prediction_columns(self, self._cells)

    def to_frame(self, library: Library | None = None) -> Any:
        """The same as a frame."""
        columns = self.to_columns()
        if not self.fixtures:
            columns = with_whole_numbers(columns, self._numbered)
        return frames.as_frame(columns, library or self._library)


class FittedModel(_WithSource, Result):
    """What `fit` gives. It is a `Result`, with every field of one."""

    _restored: Restored | None = PrivateAttr(None)
    _ready: Scorer | None = PrivateAttr(None)

    @classmethod
    def of(cls, result: Result, source: Source) -> "FittedModel":
        fitted = cls.model_construct(None, **result.__dict__)
        fitted._source = source
        return fitted

    def __getstate__(self) -> dict[Any, Any]:
        private = {"_source": self._source, "_restored": None, "_ready": None}
        return super().__getstate__() | {"__pydantic_private__": private}

    @property
    def _fit(self) -> Restored:
        plain = Result.model_construct(**dict(self))  # No cycle keeps a large table alive.
        self._restored = self._restored or Restored.unchecked(self.table, plain)
        return self._restored

    @property
    def _scorer(self) -> Scorer:
        """Only a result of an earlier release needs its table for this."""
        self._ready = self._ready or (scorer_of(self) if self.scoring else self._fit.scorer)
        return self._ready

    def _page(self, lines: int) -> pages.Page:
        return pages.fit_page(self, self.reading, lines)

    def to_frame(
        self,
        part: str | None = None,
        library: Library | None = None,
        *,
        largest: int | None = None,
    ) -> Any:
        """Of the library that the data came from, or else pandas if it is installed.

        `part` is one of `frames.PARTS`, or 'rows', 'columns' or a part of the details, such as
        'items'. With `largest`, 'cells' has only so many, in order of their deviance residuals.
        """
        if largest is not None and part != "cells":
            raise InvalidModelError("largest is for the part 'cells'.", ("largest",))
        if part is None:  # Abilities, say, are on a scale of the family's own.
            mapped = self.dimensions and self.model.has_plane
            part = "details" if self.details and self.details.listings and not mapped else "points"
        if validated(str, part, ("part",)) not in frames.PARTS:
            columns = frames.listing(self, part)
        elif part != "cells":
            columns = getattr(frames, part)(self)
        elif largest is None:
            columns = frames.cells(self._fit)
        else:
            worst = fitted_cells(self._fit, "deviance", count=largest)[0]
            names = [name for name in Cell.model_fields if name != "layer" or self.layers]
            columns = {name: [getattr(cell, name) for cell in worst] for name in names}
        title = "rows" if part == "history" else part
        columns = with_whole_numbers(columns, self._source.numbered, title)
        return frames.as_frame(columns, library or self._source.library)

    @property
    def brief(self) -> Text:
        """What was fitted, how well, and what to beware of."""
        return Text(" ".join(brief(self, Names.of(self.reading))))

    @property
    def pictures(self) -> list[files.Picture]:
        """Those that this fit has. The first is the one that its field expects."""
        return files.pictures_of(self)

    def _drawing(
        self, kind: files.Picture, axes: tuple[int, int], choices: LookChoices
    ) -> files.Drawing:
        return files.fit_drawing(
            self._fit, kind, files.look_of(Names.of(self.reading), axes, **choices)
        )

    def plot(
        self,
        kind: files.Picture = "map",
        ax: "Axes | None" = None,
        axes: tuple[int, int] = (1, 2),
        **choices: Unpack[LookChoices],
    ) -> "Axes":
        """On `ax`, or in a new pyplot figure. `axes` are the map's two, counted from 1."""
        return _plotted(self._drawing(kind, axes, choices), ax)

    def save_plot(
        self,
        path: saving.FilePath,
        kind: files.Picture = "map",
        axes: tuple[int, int] = (1, 2),
        **choices: Unpack[LookChoices],
    ) -> None:
        """As .svg or .png, just as the service and the command draw it."""
        image = _kind_of(path, "svg", "png")
        Path(path).write_bytes(self._drawing(kind, axes, choices).saved(image))

    def export(self, path: saving.FilePath, decimal: Decimal = "point") -> None:
        """As .csv, .xlsx or .npz. With decimal commas, a CSV has semicolons between its fields."""
        kind = _kind_of(path, *files.EXPORTS)
        Path(path).write_bytes(files.fit_export(self, kind, _dialect(decimal)))

    def predict(
        self,
        rows: Any = None,
        *,
        columns: Any = None,
        cells: Any = None,
        blocks: dict[str, str] | None = None,
        offsets: dict[str, Any] | None = None,
        fixtures: Any = None,
        neutral: Any = None,
        cell_covariates: Any = None,
        time: Any = None,
        strict: bool = False,
        **roles: Any,
    ) -> Predicted:
        """New rows or columns, in any form that `fit` takes, or the value of (row, column) pairs.

        A frame is read with the fit's own roles, unless `roles` change them. With `strict`, an
        unknown label or an impossible answer is refused, and not left out.

        For contests, a frame or a file holds `fixtures`. `neutral` and `time` are one value, one
        for each fixture, or a column's name. `cell_covariates` has `names` and lines of `values`.
        """
        validated(ReadOptions, without_joined(roles))
        source = self._source
        scorer = self._scorer
        library = library_of(fixtures if rows is None else rows) or source.library
        if isinstance(scorer, ContestScorer) and fixtures is None and is_to_be_read(rows):
            rows, fixtures = None, rows
        if isinstance(scorer, ContestScorer) and fixtures is not None:
            fixtures = source.fixtures(fixtures, scorer, roles, neutral, cell_covariates, time)
            roles = {}
            neutral = cell_covariates = time = None
        if isinstance(time, str) and is_to_be_read(rows):  # Of rows that move, it is a role.
            roles = roles | {"time": time}
            time = None
        if roles and not (is_to_be_read(rows) or is_to_be_read(columns)):
            raise InvalidTableError(
                f"{quoted(sorted(roles))} is for a frame or a file of new rows or columns, and "
                "there is none."
            )
        notes: list[Note] = []
        if rows is not None:
            target = self.model.class_variable
            rows, notes = source.new(rows, scorer, "rows", roles, target, strict=strict)
        if columns is not None:
            columns, of_columns = source.new(columns, scorer, "columns", roles, strict=strict)
            notes = notes + of_columns
        pairs = None if cells is None else frames.pairs_in(cells)
        predict_from = partial(
            predict,
            rows=rows,
            columns=columns,
            cells=pairs,
            blocks=blocks,
            offsets=offsets,
            fixtures=fixtures,
            neutral=neutral,
            cell_covariates=cell_covariates,
            time=time,
            strict=strict,
        )
        try:
            found = predict_from(scorer)
        except CellsLeftOutError:
            self._ready = self._fit.scorer
            found = predict_from(self._ready)
        found.notes += notes
        library = library if fixtures else source.library
        return Predicted.of(found, pairs or (), library, source.numbered)

    def contributions(self) -> Contributions:
        """Each row's and column's share of the deviance, and of each axis."""
        return contributions(self._fit)

    def save(self, path: saving.FilePath) -> None:
        """With its table, for `egm_core.load`."""
        saving.save(path, self._source, [self])


class Comparison(_WithSource, Summary):
    """What `compare` gives. It is a `Summary`, with every field of one."""

    _fits: list[FittedModel | None] = PrivateAttr()

    @classmethod
    def of(cls, summary: Summary, results: Sequence[object], source: Source) -> "Comparison":
        comparison = cls.model_construct(**dict(summary))
        comparison._source = source
        comparison._fits = [
            FittedModel.of(r, source) if isinstance(r, Result) else None for r in results
        ]
        return comparison

    @property
    def fits(self) -> list[FittedModel | None]:
        """One for each of `models`, or None if it could not be fitted."""
        return [self._fits[line.fit] for line in self.models]

    @property
    def best(self) -> FittedModel:
        """The recommended one."""
        if self.recommended is None or not (best := self.fits[self.recommended]):
            raise InvalidModelError(f"No model is recommended. {self.reason}")
        return best

    def _page(self, lines: int) -> pages.Page:
        return pages.comparison_page(self, self.reading)

    def to_frame(self, library: Library | None = None) -> Any:
        listing = listings.comparison_listing(self)
        chosen = [k == self.recommended for k in range(len(self.models))]
        columns = {"model": listing.labels, **listing.columns, "recommended": chosen}
        return frames.as_frame(columns, library or self._source.library)

    def plot(self, ax: "Axes | None" = None, **choices: Unpack[PaperChoices]) -> "Axes":
        look = validated(PaperOptions, choices).plain_look()
        return _plotted(files.comparison_drawing(self, look), ax)

    def export(
        self, path: saving.FilePath, decimal: Decimal = "point", **choices: Unpack[PaperChoices]
    ) -> None:
        """As a chart in .svg or .png, or as .csv or .xlsx."""
        kind = _kind_of(path, "svg", "png", "csv", "xlsx")
        look = validated(PaperOptions, choices).plain_look()
        Path(path).write_bytes(files.comparison_file(self, kind, _dialect(decimal), look))

    def predict(self, rows: Any = None, **others: Any) -> Predicted:
        """By the recommended model."""
        return self.best.predict(rows, **others)

    def save(self, path: saving.FilePath) -> None:
        """With its table and every fit, for `egm_core.load`."""
        saving.save(path, self._source, self._fits, self)
