"""Labels that are lineages, such as k__Bacteria|p__Firmicutes, and one rank of them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from egm_core.arrays import Indices
from egm_core.data import checks
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.schema import TAXON_RANKS
from egm_core.data.table import Table
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

_SEPARATOR = re.compile(r"\s*[|;]\s*")
_SAMPLED_LABELS = 200  # From all over the table, since the highest ranks may come first.
_ROUNDED = 1e-3  # The relative error of a parent, whose children are rounded percentages.


def is_lineage(label: str) -> bool:
    return "|" in label or ";" in label


def are_lineages(labels: Sequence[str]) -> bool:
    sample = labels[:: len(labels) // _SAMPLED_LABELS + 1]
    return 2 * sum(map(is_lineage, sample)) > len(sample)


def are_nested(labels: Sequence[str]) -> bool:
    """Whether they are lineages, of which some begin others."""
    return are_lineages(labels) and bool((_parents(labels) >= 0).any())


def are_nested_in(column: Column) -> bool:
    return _holds_lineages(column) and are_nested(column.coded[0])


def _holds_lineages(column: Column) -> bool:
    lines = range(0, len(column.cells), len(column.cells) // _SAMPLED_LABELS + 1)
    return are_lineages(list(map(column.text, lines)))


def _cut(label: str, depth: int) -> str:
    ends = [found.start() for found in _SEPARATOR.finditer(label)]
    return label[: ends[depth - 1]] if depth <= len(ends) else label


def _depth(label: str) -> int:
    return len(_SEPARATOR.findall(label.rstrip(";| "))) + 1


def _parents(labels: Sequence[str]) -> Indices:
    """The position of each one's nearest ancestor, or -1."""
    positions = {label: k for k, label in enumerate(labels)}
    parents = np.full(len(labels), -1)
    for k, label in enumerate(labels):
        for found in _SEPARATOR.finditer(label):
            parents[k] = positions.get(label[: found.start()], parents[k])
    return parents


def _remainders(table: Table, parents: Indices) -> tuple[bool, bool]:
    """Whether each parent row holds at least its children's sum, and whether no more than that."""
    if not len(children := np.flatnonzero(parents >= 0)):
        return False, False
    cells = (table.row_index, table.column_index)
    counts = sparse.csr_array((np.nan_to_num(table.values), cells), table.shape)
    heads, head_of_child = np.unique(parents[children], return_inverse=True)
    adding = sparse.csr_array((np.ones(len(children)), (head_of_child, np.arange(len(children)))))
    sums = adding @ counts[children]
    stated = counts[heads]
    slack = _ROUNDED * stated + 0.1 * _ROUNDED * stated.sign()
    return bool((sums - stated - slack).max() <= 0), bool((stated - sums - slack).max() <= 0)


def _merged(table: Table, labels: Sequence[str]) -> Table:
    """Rows with the same new label add up, and those with an empty one are left out."""
    if table.row_covariates or table.cell_covariates or table.times or table.groups:
        raise UnreadableFileError(
            "Taxa of several ranks cannot be merged beside their covariates, groups or times. "
            "Leave those out, or choose the taxa with `where`."
        )
    rows, row_of_label = checks.numbered(labels, ("table",), ("",))
    kept = table.only(row_of_label[table.row_index] > 0)
    layers = table.layers and {name: _merged(own, labels) for name, own in table.layers.items()}
    rows_index = row_of_label[kept.row_index] - 1
    return replace(kept, rows=rows[1:], row_index=rows_index, layers=layers).added_up(("table",))


def at_rank(
    table: Table, rank: str, notes: list[Note], lineages: Sequence[str] | None = None
) -> Table:
    """With the taxa of one rank, on the side that has lineages. `lineages` may give the rows'."""
    if lineages is None and not are_lineages(table.rows):
        if not are_lineages(table.columns):
            raise UnreadableFileError(
                "`taxon_rank` needs lineages such as 'Bacteria;Firmicutes' as labels or in a "
                "column, and there are none. Leave it out."
            )
        turned = at_rank(table.transposed(), rank, notes).transposed()
        return _with_data_of_rows(turned, table)
    labels = table.rows if lineages is None else [text or "Unassigned" for text in lineages]
    depth = TAXON_RANKS.get(rank) or int(rank)
    depths = np.array(list(map(_depth, labels)))
    if depth > depths.max():
        raise UnreadableFileError(
            f"The lineages have at most {depths.max()} ranks, and {rank!r} is rank {depth}. Set "
            "`taxon_rank` to a higher one."
        )
    parents = _parents(labels)
    is_read = np.ones(len(labels), dtype=bool)
    if lineages is None and _remainders(table, parents)[0]:  # Then a taxon holds those below it.
        is_read = (depths >= depth) & ((parents < 0) | (depths[parents] < depth))
        message = f"Only the taxa of rank {depth} were read, without the ranks above and below."
        notes.append(Note(code="rank_chosen", message=message))
    cut = [_cut(label, depth) if read else "" for label, read in zip(labels, is_read, strict=True)]
    return _merged(table, cut)


def _with_data_of_rows(turned_back: Table, table: Table) -> Table:
    """Transposing loses what only rows can have."""
    return replace(turned_back.with_row_data_of(table), form=table.form)


def with_one_rank(roles: Roles, table: Table) -> Table:
    """That of `taxon_rank`. Without it, taxa that are the sum of those below them are left out."""
    if rank := roles.options.taxon_rank:
        beside = [column for column in roles["ignore"] if _holds_lineages(column)]
        is_labelled = are_lineages(table.rows) or are_lineages(table.columns)
        if is_labelled or not beside or roles["row"]:
            return at_rank(table, rank, roles.notes)
        return at_rank(table, rank, roles.notes, list(map(beside[0].text, range(len(table.rows)))))
    if roles.options.totals == "keep":
        return table
    if are_nested(table.rows):
        return _without_parents(roles, table, roles["id"] + roles["row"])
    if are_nested(table.columns):
        turned = _without_parents(roles, table.transposed(), roles["column"])
        return _with_data_of_rows(turned.transposed(), table)
    return table


def _without_parents(roles: Roles, table: Table, columns: list[Column]) -> Table:
    parents = _parents(table.rows)
    hold_children, hold_no_more = _remainders(table, parents)
    if not hold_children:
        return table
    heads = dict.fromkeys(table.rows[k] for k in np.unique(parents[parents >= 0]))
    shown = quoted([head[-100:] for head in heads], 3)
    if not (hold_no_more or roles.options.totals == "drop"):
        deepest = str(max(map(_depth, table.rows)))
        raise roles.doubt(
            f"{shown} may each be a subtotal of the taxa below it, and of others that are not "
            "listed. Choose a rank with `taxon_rank`, or set `totals` to 'drop' or 'keep'.",
            columns,
            *({"taxon_rank": deepest}, {"totals": "drop"}, {"totals": "keep"}),
        )
    message = f"Each of {shown} is a subtotal, and was left out. `taxon_rank` chooses a rank."
    roles.note("total_dropped", message)
    return _merged(table, ["" if label in heads else label for label in table.rows])
