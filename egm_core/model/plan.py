"""The lines that are to be fitted, in their order, and all that is known of them.

Each term builds itself from a `Plan`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row, or_zero, sums
from egm_core.data.checks import Labels
from egm_core.model import restrictions
from egm_core.model.axis import Axis
from egm_core.model.cells import Cells
from egm_core.model.gathering import Gathered
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.restrictions import Restriction
from egm_core.model.setting_aside import observed_groups
from egm_core.model.task import Task
from egm_core.runtime.threads import Crew
from egm_core.schema.options import Options


class Side(NamedTuple):
    """The rows or the columns. Its arrays are over `axis.kept`."""

    axis: Axis
    has_effects: bool
    blocks: Indices | None  # Each line's block, if the side is partitioned.
    fixed_effects: Floats | None  # NaN where free.
    restriction: Restriction  # Of its points.
    offsets: Floats
    keys: Indices  # As in `cells.Lines`.


@dataclass(frozen=True)
class Plan:
    """What the terms are built from."""

    task: Task
    options: Options
    sides: tuple[Side, Side]
    layer_totals: Floats  # The count in each layer. A plain table is one layer.
    transposed: bool = False  # Then its rows are the table's columns.

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.sides[ROWS].axis, self.sides[COLUMNS].axis

    @property
    def kept(self) -> tuple[Indices, Indices]:
        """The fitted lines' positions among each side's labels."""
        return self.axes[ROWS].kept, self.axes[COLUMNS].kept

    @property
    def n_points(self) -> tuple[int, int]:
        """How many rows have a point in the map, and how many columns."""
        rows, columns = self.axes
        return int(rows.has_point.sum()), int(columns.has_point.sum())

    def oriented(self, cells: Cells) -> Self:
        """Transposed if the columns have more effects, since a kernel minimises out the rows'.

        Ties, layers, made-up rows and single answers to questions all keep the table's way round.
        """
        rows, columns = self.sides
        model = self.task.model
        tied = model.tied_coordinates or model.tied_effects
        if rows.axis.has_effect.size >= columns.axis.has_effect.size:
            return self
        are_answers = columns.blocks is not None and cells.most_in_a_group <= 1
        has_row_data = rows.axis.fields.layers or self.task.background or self.task.timeline
        if tied or has_row_data or rows.axis.noun is None or are_answers:
            return self
        return replace(self, sides=(columns, rows), transposed=True)

    def arranged(self, cells: Cells, crew: Crew) -> Cells:
        """From cells in the table's order, those of the kept lines in this plan's order."""
        cells = (cells.transposed if self.transposed else cells).take(*self.kept, crew)
        cells.rows.keys[:] = self.sides[ROWS].keys
        cells.columns.keys[:] = self.sides[COLUMNS].keys
        # Periods often share few columns.
        return cells.listed_if_sparse() if self.task.timeline else cells


def plan_for(task: Task, options: Options, gathered: Gathered, cells: Cells) -> Plan:
    """The plan the table's way round. `cells` are those that were not set aside."""
    model = task.model
    has_effect = observed_groups(cells)
    has_cells = [any_in_row(groups) for groups in has_effect]
    fitted = has_cells
    has_point = has_cells
    if model.tied_coordinates or model.tied_effects:
        on_either_side = has_cells[ROWS] | has_cells[COLUMNS]
        fitted = [on_either_side, on_either_side]
        if model.tied_coordinates:
            has_point = fitted
        if model.tied_effects:
            has_effect = on_either_side[:, None], on_either_side[:, None]
    by_label = [_by_label(fitted[side], gathered.labels[side]) for side in SIDES]
    rows, columns = (
        _side(side, task, gathered, by_label[side], has_point[side], has_effect[side])
        for side in SIDES
    )
    row_totals = cells.totals.sum(axis=1) + or_zero(gathered.free_diagonal)
    fields = gathered.fields[ROWS]
    return Plan(task, options, (rows, columns), sums(fields.layer, row_totals, fields.n_layers))


def _by_label(chosen: Mask, labels: Labels) -> Indices:
    """The positions of the chosen lines, in the order of their labels."""
    return np.array(sorted(np.flatnonzero(chosen).tolist(), key=labels.__getitem__))


def _side(
    side: int,
    task: Task,
    gathered: Gathered,
    kept: Indices,
    has_point: Mask,
    has_effect: Mask,
) -> Side:
    """Sort the `kept` lines by block, and pick out what is theirs. The masks are over all lines."""
    model = task.model
    keys = np.arange(len(kept)) * (len(gathered.table.columns) if side == ROWS else 1)
    # Tied sides must agree in their order, and a kernel needs it only for its rows.
    if ordering := gathered.partitions[ROWS if model.tied_coordinates else side]:
        by_block = np.argsort(ordering.numbers[kept], kind="stable")
        kept = kept[by_block]
        keys = keys[by_block]
    partition = gathered.partitions[side]
    blocks = partition.numbers[kept] if partition else None
    fixed = gathered.fixed[side].only(kept)

    covariates = gathered.covariates[side]
    restriction = Restriction(fixed=fixed.points)
    independent = None
    if covariates:
        always_kept = task.keeps(covariates.names)
        basis, independent = restrictions.basis_for(covariates.values[kept], always_kept)
        restriction = restriction._replace(basis=basis)

    axis = Axis(
        noun=task.nouns[side],
        labels=gathered.labels[side],
        fields=gathered.fields[side],
        partition=partition,
        covariates=covariates,
        independent=independent,
        kept=kept,
        has_point=gathered.fields[side].sharing(has_point)[kept],
        has_effect=has_effect[kept],
    )
    return Side(
        axis=axis,
        has_effects=(model.row_effects, model.column_effects)[side],
        blocks=blocks,
        fixed_effects=fixed.effects,
        restriction=restriction,
        offsets=gathered.offsets[side][kept],
        keys=keys,
    )
