"""`fit_each`, and the fits that it gives."""

import codecs
import io
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from egm_core.analysis.guiding import guide_of
from egm_core.analysis.result import Result
from egm_core.data import Table
from egm_core.data.joined_covariates import with_joined, without_joined
from egm_core.data.reading import Reading
from egm_core.data.reading.schema import Decimal
from egm_core.data.records import text_of
from egm_core.notebook import saving
from egm_core.notebook.calls import fit_settings
from egm_core.notebook.frames import Library, in_library, library_of
from egm_core.notebook.pool import Outcome, Recipe, outcomes
from egm_core.notebook.progress import progress_bar
from egm_core.notebook.results import FittedModel
from egm_core.notebook.source import Source
from egm_core.notebook.splitting import GivenParts, Split, Values, joined_in, split, values_of
from egm_core.notebook.stacking import Heading, Member, Stack, StackedFrame
from egm_core.output.exports import Dialect
from egm_core.runtime.machine import all_cores
from egm_core.runtime.monitor import Host
from egm_core.schema.errors import EgmError, InvalidModelError
from egm_core.schema.progress import Progress
from egm_core.schema.validation import validated

FileKind = Literal["csv", "parquet", "xlsx"]

_Cores = Annotated[int, Field(strict=True, ge=1, le=1_024)] | None


class Fits(Mapping[Any, FittedModel | EgmError]):
    """From each part's value to its fit or its error, in order of first appearance.

    With several columns in `by`, a key is a tuple. A value may also be given as its text.
    """

    def __init__(
        self,
        values: Values,
        done: list[Outcome],
        source_of: Callable[[int], Source],
        reading: Reading | None,
        library: Library | None,
    ) -> None:
        self.reading = reading  # Of the whole.
        self._values = values
        self._done = done
        self._source_of = source_of
        self._library = library

    def __len__(self) -> int:
        return len(self._done)

    def __iter__(self) -> Iterator[Any]:
        first, *others = self._values.values()
        return zip(first, *others, strict=True) if others else iter(first)

    def __contains__(self, key: object) -> bool:
        return self._position(key) is not None

    def __getitem__(self, key: Any) -> FittedModel | EgmError:
        if (part := self._position(key)) is None:
            raise KeyError(key)
        outcome = self._done[part]
        if isinstance(outcome, EgmError):
            return outcome
        return FittedModel.of(Result.model_validate_json(outcome), self._source_of(part))

    def __repr__(self) -> str:
        failed = sum(isinstance(outcome, EgmError) for outcome in self._done)
        return f"Fits(by={list(self._values)}, succeeded={len(self) - failed}, failed={failed})"

    @cached_property
    def _positions(self) -> dict[Any, int]:
        by_text = {_as_text(key): part for part, key in enumerate(self)}
        return by_text | {key: part for part, key in enumerate(self)}

    def _position(self, key: Any) -> int | None:
        return self._positions.get(key, self._positions.get(_as_text(key)))

    def members(self) -> Iterator[Member]:
        """Each part's values, and its result as JSON or its error's message."""
        for part, outcome in enumerate(self._done):
            metadata = {name: values[part] for name, values in self._values.items()}
            if isinstance(outcome, bytes):
                yield Member(metadata, "succeeded", outcome)
            else:
                status = "canceled" if outcome.code == "canceled" else "failed"
                yield Member(metadata, status, error=str(outcome))

    def _stacked(self, part: StackedFrame) -> tuple[Heading, Stack]:
        stack = Stack.of(validated(StackedFrame, part, ("part",)), self.members())
        heading = Heading.of(part, stack)
        heading.metadata = {name: heading.metadata.get(name, {"str"}) for name in self._values}
        return heading, stack

    def to_frame(self, part: StackedFrame = "summary", library: Library | None = None) -> Any:
        """A line for each fit, or the fits' frames of that name one under another.

        The columns of `by` come first.
        """
        heading, stack = self._stacked(part)
        return in_library(heading.arrow(stack), library or self._library)

    def file(self, kind: FileKind, part: StackedFrame, dialect: Dialect) -> bytes:
        """What `export` writes."""
        heading, stack = self._stacked(part)
        if kind == "csv":
            text = heading.csv(None, dialect) + heading.csv(stack, dialect)
            return text if text.isascii() else codecs.BOM_UTF8 + text
        if kind == "xlsx":
            return heading.xlsx(stack)
        from pyarrow import parquet  # It is slow to import.

        parquet.write_table(heading.arrow(stack), written := io.BytesIO())
        return written.getvalue()

    def export(
        self, path: saving.FilePath, part: StackedFrame = "summary", decimal: Decimal = "point"
    ) -> None:
        """A frame as .csv, .parquet or .xlsx."""
        kind = validated(FileKind, Path(path).suffix.lower()[1:], ("path",))
        dialect = Dialect(validated(Decimal, decimal, ("decimal",)))
        Path(path).write_bytes(self.file(kind, part, dialect))


def _as_text(key: Any) -> Any:
    return tuple(map(text_of, key)) if isinstance(key, tuple) else text_of(key)


def source_of_part(
    parts: Split,
    completed: Callable[[Table], Table],
    roles: dict[str, Any],
    library: Library | None,
    part: int,
) -> Source:
    """New rows for a part's fit may have the columns of `by`, or lack them."""
    table, reading = parts.read(part)
    kept = {name: role for name, role in roles.items() if name != "by"}
    return Source(completed(table), reading, kept, library)


def fit_each(
    table: Any,
    *,
    align: bool = False,
    start_from: Result | None = None,
    progress: bool = True,
    cores: int | None = None,
    **settings: Any,
) -> Fits:
    """Fit each part of a frame or a file, as `by` splits it, or each of a dict's tables.

    `settings` are those of `fit`, and `by`. With `align`, each map is turned towards that of all
    the parts together.
    """
    completed = partial(with_joined, roles=joined_in(settings))
    roles, model, options = fit_settings(sample_of(table), without_joined(settings))
    cores = validated(_Cores, cores, ("cores",)) or all_cores()
    parts, reading = split(table, roles)
    recipe = Recipe(model, options, start_from, None, completed)
    done: list[Outcome] = []
    with progress_bar(progress) as show:
        if validated(bool, align, ("align",)):
            if isinstance(parts, GivenParts):
                raise no_whole()
            guide = guide_of(parts, model, options, Host(show), completed)
            recipe = recipe._replace(guide=guide)
        for outcome in outcomes(parts, recipe, cores):
            done.append(outcome)
            if show:
                show(counted(len(done), len(parts)))
    library = library_of(sample_of(table))
    source_of = partial(source_of_part, parts, completed, roles, library)
    return Fits(values_of(parts, table), done, source_of, reading, library)


def sample_of(table: Any) -> Any:
    """What tells whether the data take roles: the first of a dict's tables."""
    return next(iter(table.values()), None) if isinstance(table, Mapping) else table


def no_whole() -> InvalidModelError:
    message = "`align` needs the lines of one frame or file. Give those, with `by`."
    return InvalidModelError(message, ("align",))


def counted(done: int, planned: int) -> Progress:
    """For a bar that counts fits, and not one fit's starts."""
    return Progress(
        starts_done=done, starts_planned=planned, iterations=0, deviance=None, seconds=0
    )
