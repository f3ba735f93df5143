"""A matrix whose rows and columns carry labels, and perhaps facts about them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Mask
from egm_core.data import checks
from egm_core.data.reading.formats.refusals import in_doubt
from egm_core.data.reading.frame import Column, Frame, joined
from egm_core.data.reading.layouts import lineages
from egm_core.data.reading.layouts.cases import refuse_transposed, with_case_data
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.roles import Roles, conditions, numbers_among, selected
from egm_core.data.reading.schema import ROLES, Reading, ReadOptions, listed
from egm_core.data.reading.words import NUMBER
from egm_core.data.table import Table
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, UnreadableFileError, marked, quoted

_FEATURE_TYPES = {"feature_type", "feature_types"}
_GENES = "Gene Expression"
_NOT_OF_MATRICES = ("answer_order", "recode", "ticked", "unranked", "skip_self_pairs")


class Side(NamedTuple):
    labels: Sequence[str] | None
    columns: Sequence[Column] = ()  # The facts that are asked for.
    names: Sequence[str] = ()  # Of all that there are.

    @staticmethod
    def asked_for(options: ReadOptions) -> set[str]:
        of_cases = (*listed(options.case_weight), *listed(options.group))
        return {
            *options.covariates,
            *options.factors,
            *options.log_covariates,
            *of_cases,
            *listed(options.id),
            *conditions(options.where),
            *_FEATURE_TYPES,
        }


@dataclass
class Annotated:
    counts: Any  # Dense, or SciPy sparse.
    rows: Side
    columns: Side
    source: dict[str, Any]  # Fields of the Reading.
    notes: list[Note] = field(default_factory=list)
    lineages: Sequence[str] | None = None  # The rows', such as "Bacteria;Firmicutes".


def chosen_matrix(
    matrices: Mapping[str, Callable[[], Any]], wanted: str | None
) -> tuple[str, Any, list[Note]]:
    """AnnData's X is often normalised, and the counts are then kept beside it."""
    name = wanted or "X"
    others = [other for other in matrices if other != "X"]
    if name not in matrices:
        raise UnreadableFileError(
            f"There is no matrix {name!r}. Set `matrix` to one of "
            f"{quoted(list(matrices)) or 'none'}."
        )
    matrix = matrices[name]()
    values = np.asarray(matrix.tocsr().data if hasattr(matrix, "tocsr") else matrix)
    if wanted or values.dtype.kind != "f" or not (np.floor(values) < values).any():
        return name, matrix, []
    doubt = "X holds fractions, so it may be normalised and not counts"
    if others:
        message = (
            f"{doubt}. Set `matrix` to the layer that has them, of {quoted(others)}, or to 'X'."
        )
        raise in_doubt(message, "matrix", [*others, "X"])
    return name, matrix, [Note(code="not_counts", message=f"{doubt}.")]


def read_annotated(data: Annotated, options: ReadOptions) -> tuple[Table, Reading]:
    applies = ("id", "covariates", "case_weight", "group", *data.source)
    if given := [name for name in _NOT_OF_MATRICES if getattr(options, name)]:
        raise UnreadableFileError(f"This is a matrix of numbers. Leave {marked(given)} out.")
    if roles := [role for role in ROLES if role not in applies and getattr(options, role)]:
        raise UnreadableFileError(f"This is a matrix, with no columns for {quoted(roles)} to name.")
    sides = (data.rows, data.columns)
    notes = list(data.notes)
    facts = [column for side in sides for column in side.columns]
    where = options.where + _only_genes(facts, options, notes)
    if unknown := Side.asked_for(options) - _FEATURE_TYPES - {column.name for column in facts}:
        there = quoted([name for side in sides for name in side.names], 30) or "none"
        raise UnreadableFileError(
            f"There is no annotation {quoted(sorted(unknown))}, only {there}."
        )
    counts = data.counts
    for size, side in zip(counts.shape, sides, strict=False):
        if any(len(column.cells) != size for column in side.columns):
            raise UnreadableFileError("The annotations and the matrix differ in length.")
    data = _labelled_by(data, listed(options.id))
    sides = (data.rows, data.columns)
    labels = [side.labels for side in sides]
    for axis, side in enumerate(sides):
        if (kept := _kept(side, where, options, notes)) is not None:
            counts = checks.as_sparse_floats(counts) if sparse.issparse(counts) else counts
            counts = counts[:, kept] if axis else counts[kept]
            labels[axis] = list(compress(side.labels or (), kept))
        _check_distinct(labels[axis] or (), side, ("rows", "columns")[axis])
    table = Table.from_counts(counts, *labels)
    if options.missing:
        gaps = np.isin(table.values, numbers_among(options.missing))
        table = replace(table, values=np.where(gaps, np.nan, table.values))
    if options.absent == "missing" and sparse.issparse(counts):
        table = replace(table, absent="missing")
    if options.taxon_rank:
        of_rows = dict(zip(data.rows.labels or (), data.lineages or (), strict=False))
        own = [of_rows[row] for row in table.rows] if of_rows else None
        table = lineages.at_rank(table, options.taxon_rank, notes, own)
    table = _with_covariates(table, data, options, notes)
    table = _with_weights_and_groups(table, data.rows, options)
    chosen = {
        "layout": "long" if sparse.issparse(counts) else "wide",
        "absent": table.absent,
        "row_labels": bool(data.rows.labels),
        "where": where,
        "notes": notes,
    }
    reading = Reading(**dict(options) | chosen | data.source)
    return table.transposed() if options.transpose else table, reading


def _kept(side: Side, where: list[str], options: ReadOptions, notes: list[Note]) -> Mask | None:
    """The lines that meet `where` and that `skip_incomplete` leaves, or None for all."""
    kept = selected({column.name: column for column in side.columns}, where)
    needed = {*options.covariates, *options.factors, *options.log_covariates}
    needed |= {*listed(options.case_weight), *listed(options.group)}
    columns = [column for column in side.columns if column.name in needed]
    if not (options.skip_incomplete and columns):
        return kept
    wanted = np.ones(len(columns[0].cells), dtype=bool) if kept is None else kept
    gaps = wanted & np.any([column.kinds() < NUMBER for column in columns], axis=0)
    if gaps.any():
        message = f"Left out for lack of a covariate, a weight or a group: {gaps.sum():,}."
        notes.append(Note(code="incomplete_skipped", message=message))
    complete: Mask = wanted & ~gaps
    return complete


def _labelled_by(data: Annotated, names: Sequence[str]) -> Annotated:
    """The annotations that `id` names label the side that has them. Several make one label."""

    def relabelled(side: Side) -> Side:
        levels = [column for name in names for column in side.columns if column.name == name]
        if not levels:
            return side
        labels, which = joined(levels)
        return side._replace(labels=[labels[k] for k in which.tolist()])

    return replace(data, rows=relabelled(data.rows), columns=relabelled(data.columns))


def _check_distinct(labels: Sequence[str], side: Side, noun: str) -> None:
    """Genes' names repeat, and their ids are then among the annotations."""
    if side.names and len(set(labels)) < len(labels):
        repeated = [label[:100] for label, times in Counter(labels).items() if times > 1]
        raise InvalidTableError(
            f"Labels must be unique, but the {noun} hold a duplicate: {quoted(repeated)}. Rename "
            "them, or set `id` to an annotation that tells them apart, of "
            f"{quoted(side.names, 30)}."
        )


def _with_covariates(
    table: Table, data: Annotated, options: ReadOptions, notes: list[Note]
) -> Table:
    """Each goes to the side that has it, and to the rows if both do."""
    left = {*options.covariates, *options.factors, *options.log_covariates}
    sides: dict[Literal["rows", "columns"], Side] = {"rows": data.rows, "columns": data.columns}
    for name, side in sides.items():
        if columns := [replace(column) for column in side.columns if column.name in left]:
            names = {column.name for column in columns}
            left -= names
            frame = _frame_of(columns, side, getattr(table, name), notes)
            kinds = ReadOptions(
                factors=list(names.intersection(options.factors)),
                log_covariates=list(names.intersection(options.log_covariates)),
            )
            roles = Roles(frame, kinds)
            table = table.with_covariates(name, **covariates_in(roles, columns)._asdict())
    return table


def _with_weights_and_groups(table: Table, rows: Side, options: ReadOptions) -> Table:
    if not (asked := {*listed(options.case_weight), *listed(options.group)}):
        return table
    columns = [replace(column) for column in rows.columns if column.name in asked]
    if lacking := asked - {column.name for column in columns}:
        raise UnreadableFileError(
            f"{quoted(sorted(lacking))} describes the columns, and `case_weight` and `group` "
            "describe the rows. Name an annotation of the rows."
        )
    of_cases = ReadOptions(
        case_weight=options.case_weight, group=options.group, transpose=options.transpose
    )
    roles = Roles(_frame_of(columns, rows, table.rows, []), of_cases)
    roles.take_given()
    refuse_transposed(roles, ("case_weight", "group"))
    return with_case_data(roles, table)


def _frame_of(columns: list[Column], side: Side, kept: Sequence[str], notes: list[Note]) -> Frame:
    """Some of a side's facts, with a line for each label that was kept."""
    if not set(kept) <= set(side.labels or ()):
        raise UnreadableFileError(
            "Taxa that are merged have no annotations. Leave those out, or `taxon_rank`."
        )
    frame = Frame(columns, np.arange(1, len(columns[0].cells) + 1), {}, notes, typed=True)
    frame.keep(checks.positions(kept, side.labels or ()))
    return frame


def _only_genes(facts: list[Column], options: ReadOptions, notes: list[Note]) -> list[str]:
    """Antibodies and guides are counted on another scale, and the field's tools leave them out."""
    for column in facts:
        if column.name in _FEATURE_TYPES - conditions(options.where).keys():
            others = [kind for kind in column.coded[0] if kind != _GENES]
            if 0 < len(others) < column.distinct:
                message = (
                    f"Only the genes were read, and not {quoted(others)}. `where` chooses, as in "
                    f"'{column.name}={others[0]}'."
                )
                notes.append(Note(code="features_skipped", message=message))
                return [f"{column.name}={_GENES}"]
    return []
