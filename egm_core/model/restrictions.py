"""Covariates and fixed values, from labels to arrays."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from egm_core.arrays import Floats, Indices, Mask, dense_if_at_most, ratio, sums
from egm_core.data import Covariates, Table
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.specification import FixedCoordinates, FixedEffects, Specification

DEPENDENT = 1e-7  # The share of a covariate's spread that least squares may leave in error.
_CONSTANT = 1e-12  # The share of its size by which a constant covariate may vary through rounding.
_FEWEST_DIGITS = 6  # Of a number that a program saved: C's %g. A shorter one was exact.
_MOST_DIGITS = 9  # They are enough to write any float32.
_FEWEST_DECIMALS = 3  # A number with fewer was measured so, and not rounded in saving.
_EXACT = 1e-14  # The relative error that reading and dividing leave in a double.
_SAMPLED = 1_000  # So many of a covariate's values show how it was rounded.
_MOST_ROUNDING = 1e-3  # Of its spread. A step that is coarser is the covariate's own unit.
_UNSEEN_ROUNDING = 1e-6  # Of its spread: what seven digits leave once a logarithm has hidden them.
_SPANNED = 1e-7  # What is left of a block's indicator, if the covariates span it.
_MOST_DENSE = 40_000  # Entries of a basis of scores. With fewer, a sparse product is the slower.
_NO_POINTS = FixedCoordinates()
_NO_EFFECTS = FixedEffects()
SIDES = ("rows", "columns")


def standardised(values: Floats) -> tuple[Floats, Floats, Floats]:
    """The columns centred and of unit length, so that units do not matter; their means; lengths."""
    means = values.mean(axis=0)
    lengths = np.linalg.norm(values - means, axis=0)
    lengths[lengths < _CONSTANT * np.linalg.norm(values, axis=0)] = 0
    return ratio(values - means, lengths), means, lengths


def basis_for(values: Floats, kept: Mask) -> tuple[Floats, Mask]:
    """An orthonormal basis of the constant and the covariates, and which of them add to it."""
    standard, _, lengths = standardised(values)
    rounding = ratio(rounding_of(values) * len(values) ** 0.5, lengths)
    constant = np.full((len(values), 1), len(values) ** -0.5)
    return independent_of(standard, constant, rounding, kept)


def rounding_of(values: Floats) -> Floats:
    """For each column, the most that saving it can have changed it, as a root mean square.

    Its digits show that. A bound from its size alone would drop exact values far from zero.
    """
    places = np.linspace(0, len(values) - 1, min(len(values), _SAMPLED)).astype(int)
    return np.array([_rounding(np.sort(column)[places]) for column in values.T])


def _rounding(values: Floats) -> float:
    """As `rounding_of`, for one column: from its significant digits, or its decimals."""
    sizes = np.abs(values[np.abs(values) > np.finfo(np.float32).tiny])
    if not len(sizes):
        return 0.0
    leading_units = 10 ** np.floor(np.log10(sizes))
    # Text of a few digits may have been written from a float32, and is then no finer than one.
    single_steps = 2 ** np.floor(np.log2(sizes)) * np.finfo(np.float32).eps
    steps = single_steps if _are_multiples(sizes, single_steps) else np.zeros(len(sizes))
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
        if _are_multiples(sizes, last_units := leading_units / 10 ** (digits - 1)):
            steps = np.maximum(last_units, single_steps)
            break
    # A whole step and not half of one, since the number may have been rounded more than once.
    by_digits = float(np.sqrt(np.sum(steps**2) / len(values)))
    decimals = next((k for k in range(_MOST_DIGITS + 1) if _are_multiples(sizes, 10.0**-k)), None)
    if decimals is None:
        return by_digits
    by_decimals = 10.0**-decimals / 2 if decimals >= _FEWEST_DECIMALS else 0.0
    return min(max(by_digits, by_decimals), _MOST_ROUNDING * float(values.std()))


def _are_multiples(sizes: Floats, steps: Floats | float) -> bool:
    multiples = sizes / steps
    return bool((np.abs(multiples - np.rint(multiples)) <= _EXACT * np.rint(multiples)).all())


def independent_of(
    columns: Floats, basis: Floats, rounding: Floats, kept: Mask
) -> tuple[Floats, Mask]:
    """Extend an orthonormal basis by each column that adds more to it than rounding could.

    No column is longer than about 1. `rounding` has the length of each one's rounding error. The
    `kept` count whatever their rounding, as long as they add anything.
    """
    used = np.zeros(columns.shape[1], dtype=bool)
    errors = np.diag(rounding)
    # How much of each column's rounding error is in each vector of the basis.
    basis_errors = np.zeros((len(rounding), basis.shape[1]))
    for k, column in enumerate(columns.T):
        error = errors[k]
        for _ in range(2):  # Once leaves rounding error in a nearly dependent column.
            shares = basis.T @ column
            column = column - basis @ shares
            error = error - basis_errors @ shares
        length = np.linalg.norm(column)
        least = DEPENDENT if kept[k] else max(_UNSEEN_ROUNDING, float(np.linalg.norm(error)))
        if length > least:
            basis = np.column_stack([basis, column / length])
            basis_errors = np.column_stack([basis_errors, error / length])
            used[k] = True
    return basis, used


def are_plainly_independent(columns: Floats, rounding: Floats) -> bool:
    """Whether `independent_of` is sure to use them all, and would with any further rows."""
    if len(columns) < columns.shape[1]:
        return False
    return bool(np.linalg.svdvals(columns)[-1] > max(_UNSEEN_ROUNDING, rounding.max()))


def covariates_for(
    table: Table, model: Specification
) -> tuple[Covariates | None, Covariates | None]:
    """The rows' and the columns'. Tied points follow the same ones."""
    rows = table.row_covariates
    columns = table.column_covariates
    if not model.tied_coordinates:
        return rows, columns
    if rows and columns and not np.array_equal(rows.values, columns.values):
        raise InvalidModelError(
            "Tied points have one set of covariates. Give them for the rows only.",
            ("table", "column_covariates"),
        )
    return (rows or columns,) * 2


def with_ties_applied(model: Specification) -> Specification:
    """What is fixed on one side of a tie is fixed on the other."""
    changes = {}
    for kind, tied in (("coordinates", model.tied_coordinates), ("effects", model.tied_effects)):
        if tied and (fixed := getattr(model, f"fixed_{kind}")):
            both = fixed.rows | fixed.columns
            if clashing := [label for label, value in fixed.rows.items() if both[label] != value]:
                raise InvalidModelError(
                    f"The {kind} are tied, but those of {quoted(clashing)} are fixed at two "
                    "values. Fix them for the rows only.",
                    ("model", f"fixed_{kind}"),
                )
            changes[f"fixed_{kind}"] = fixed.model_copy(update={"rows": both, "columns": both})
    return model.model_copy(update=changes) if changes else model


def fixed_dimensions(model: Specification) -> int | None:
    """The number of dimensions that the fixed points imply."""
    fixed = model.fixed_coordinates or _NO_POINTS
    lengths = [len(point) for side in SIDES for point in getattr(fixed, side).values()]
    return next(iter(lengths), None) if model.dimensions is None else model.dimensions


class Restriction(NamedTuple):
    """What holds one side's points."""

    # (lines, span): orthonormal columns that span the constant and the covariates.
    basis: Any = None  # Only one of scores may be sparse.
    fixed: Floats | None = None  # (dimensions, lines or span), NaN where free.
    # The basis is of known scores, with a slope for each block. It sets the map's origin and axes.
    scores: bool = False

    @property
    def known(self) -> bool:
        """Whether every coordinate is fixed."""
        return self.fixed is not None and not np.isnan(self.fixed).any()

    @property
    def n_fixed(self) -> int:
        return 0 if self.fixed is None else int((~np.isnan(self.fixed)).sum())

    def n_spanned(self, blocks: Indices) -> int:
        """How many independent shifts of whole blocks the basis allows."""
        present, sizes = np.unique(blocks, return_counts=True)
        if self.basis is None:
            return len(present)
        if self.scores:  # Each block has one vector of its own, which must be constant.
            return int(np.isclose(self.basis.sum(axis=0) ** 2, sizes, _SPANNED).sum())
        indicators = (blocks[:, None] == present) * 1.0
        outside = indicators - self.basis @ (self.basis.T @ indicators)
        return len(present) - int(np.linalg.matrix_rank(outside, tol=_SPANNED))

    def with_scores(self, scores: Floats, blocks: Indices, slopes: Floats | None) -> "Restriction":
        """Each line's point is its score times a slope that its block shares.

        `slopes`, (dimensions, lines), has those that are known, and NaN for the others.
        """
        _, firsts, numbers = np.unique(blocks, return_index=True, return_inverse=True)
        lengths = np.sqrt(sums(numbers, scores**2.0, len(firsts)))
        basis = csr_array((ratio(scores, lengths[numbers]), numbers, np.arange(len(scores) + 1)))
        fixed = None if slopes is None else slopes[:, firsts] * lengths
        return Restriction(dense_if_at_most(_MOST_DENSE, basis), fixed, scores=True)


class Fixed(NamedTuple):
    """One side's known values, NaN where free."""

    effects: Floats | None = None  # (lines,)
    points: Floats | None = None  # (dimensions, lines)

    def only(self, kept: Indices) -> "Fixed":
        """Of these lines. A field is None if nothing in it is fixed for them."""
        fields = (None if values is None else values[..., kept] for values in self)
        return Fixed(*(None if part is None or np.isnan(part).all() else part for part in fields))


def fixed_values(model: Specification, table: Table, side: str, blocked: bool) -> Fixed:
    """Of the "rows" or the "columns", which are `blocked` if their effects differ by block."""
    points = getattr(model.fixed_coordinates or _NO_POINTS, side)
    effects = getattr(model.fixed_effects or _NO_EFFECTS, side)
    if not (points or effects):
        return Fixed()
    position = {label: k for k, label in enumerate(getattr(table, side))}
    for field, given in (("fixed_coordinates", points), ("fixed_effects", effects)):
        if unknown := [label for label in given if label not in position]:
            raise InvalidModelError(
                f"The table's {side} do not include {quoted(unknown)}.", ("model", field, side)
            )
    if effects and (blocked or not getattr(model, f"{side[:-1]}_effects")):
        raise InvalidModelError(
            f"The {side}' effects are off or differ by block, so none can be fixed. "
            "Use offsets for what is known of them.",
            ("model", "fixed_effects", side),
        )
    if points and covariates_for(table, model)[SIDES.index(side)]:
        raise InvalidModelError(
            f"The {side}' points follow their covariates, so none can be fixed.",
            ("model", "fixed_coordinates", side),
        )
    dimensions = (fixed_dimensions(model) or 0) if points else 0
    fixed = np.full((1 + dimensions, len(position)), np.nan)
    for label, point in points.items():
        if len(point) != dimensions:
            raise InvalidModelError(
                f"{label!r} is given {len(point)} coordinates, but the map has {dimensions} "
                "dimensions. Use null for one that is free.",
                ("model", "fixed_coordinates", side, label),
            )
        fixed[1:, position[label]] = np.array(point, dtype=float)
    fixed[0, [position[label] for label in effects]] = list(effects.values())
    return Fixed(fixed[0], fixed[1:])
