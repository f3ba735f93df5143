"""A frame whose format says more of it than its columns do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from egm_core.data import checks, records
from egm_core.data.reading.frame import Frame, key_of
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.table import Table

ByColumn = Mapping[str, Mapping[str, str]]


@dataclass
class StatedFrame(Frame):
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Options that the format implies.
    aliases: ByColumn = field(default_factory=dict)  # What a value may be called, and its text.
    orders: ByColumn = field(default_factory=dict)  # Each answer's text and label, lowest first.

    @classmethod
    def of(cls, frame: Frame, **stated: Any) -> Self:
        return cls(**{part.name: getattr(frame, part.name) for part in fields(Frame)}, **stated)

    def completed(self, options: ReadOptions) -> ReadOptions:
        """With the format's defaults, and `where` in the columns' own texts."""
        unsaid = {
            name: value for name, value in self.defaults.items() if not getattr(options, name)
        }
        where = list(map(self._in_own_text, options.where))
        return options.model_copy(update=unsaid | {"where": where})

    def _in_own_text(self, condition: str) -> str:
        subject, _, wanted = condition.partition("=")
        for number, column in enumerate(self.columns, 1):
            aliases = self.aliases.get(column.name, {})
            if key_of(subject) in (column.key, str(number)) and wanted.strip() in aliases:
                return f"{subject}={aliases[wanted.strip()]}"
        return condition

    def in_stated_order(self, table: Table) -> Table:
        """Records with their answers in order, and under their labels. The user's order stands."""
        if table.form != "records" or not self.orders:
            return table
        answers = records.answers_by_variable(table)
        shown = []
        positions = []
        ordered = []
        for variable, given in answers.items():
            is_users = variable in table.ordered_variables
            order = {} if is_users else self.orders.get(variable, {})
            present = set(given)
            is_stated = present <= order.keys()
            arranged = [answer for answer in order if answer in present] if is_stated else given
            shown.append(tuple(map(order.__getitem__, arranged) if is_stated else arranged))
            positions.append(checks.positions(given, arranged))
            if is_stated or is_users:
                ordered.append(variable)
        block = checks.positions(table.column_blocks or (), answers)[table.column_index]
        codes = np.concatenate(positions)[table.column_index]
        result = records.in_blocks(table.rows, tuple(answers), shown, table.row_index, block, codes)
        return replace(result.with_row_data_of(table), ordered_variables=tuple(ordered))
