"""The colours of a map's points: by block, by a variable of the table, or by the user's groups."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Indices
from egm_core.data import Table
from egm_core.data.reading import read_table
from egm_core.data.records import answers_of, text_of
from egm_core.families.shared.unlisted import Unlisted
from egm_core.output import curves, labels, surveys
from egm_core.output.look import Look, Variables
from egm_core.schema.base import Report
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.wording import counted

# Okabe and Ito's come first, which stay apart in colour blindness. All are dark enough for text.
PALETTE = (
    *("#0072b2", "#c04a00", "#008a63", "#b5569b", "#b07d00", "#3a9fd6"),
    *("#5d3a9b", "#7a8500", "#84513a", "#d6275b", "#00606b", "#e0752d"),
)
ROWS, COLUMNS = PALETTE[:2]
OVERLAY = "#111111"  # Covariates' arrows, and centroids.
# Greys, so that none is taken for a group's colour.
_UNGROUPED = "#444444"  # A side with no groups, beside one that has them.
_FAINT = "#8a8a8a"  # The same, if it is a crowd.
QUIET = "#999999"  # A cloud behind the rest.
_OTHERS = "#666666"  # The groups that the palette has no colour left for.
_NO_GROUP = "#aaaaaa"  # Labels that are in no group.
_MOST_UNASKED = 8  # Blocks, or groups of the table. More are coloured only on request.
_MOST_QUESTIONS = 60  # Of a survey. Its answers are named, so colours may come round again.
_MOST_OFFERED = 200
# What `group_by` may be, beside the name of a variable.
GROUPS = "groups"
BLOCKS = "blocks"
LAYERS = "layers"
NONE = "none"
_UNNAMED = "group"


class Group(Report):
    name: str
    colour: str


class Colouring(NamedTuple):
    title: str | None
    groups: list[Group]
    members: list[Indices | None]  # For each side, each label's place among the groups.
    named: int = 0  # So many groups are real ones. Those after them gather the rest.

    def plain(self, side: int, *, faint: bool = False) -> str:
        """The colour of a side that has no groups."""
        return (_UNGROUPED, _FAINT)[faint] if self.groups else (ROWS, COLUMNS)[side]


def heading(title: str | None) -> str | None:
    """For a legend. The model's own groupings, and a dict's, have no name worth printing."""
    return None if title in (GROUPS, BLOCKS, LAYERS, _UNNAMED) else title


UNCOLOURED = Colouring(None, [], [None, None])


def variables_in(groups: Any) -> Variables:
    """From a mapping of labels to groups, or from records: a file, a frame or a Table."""
    if groups is None:
        return {}
    if isinstance(groups, Mapping) or getattr(groups, "ndim", 2) == 1:
        if not hasattr(groups, "items"):
            raise InvalidModelError("Give each label's group, as a dict or a Series.", ("groups",))
        texts = {text_of(label): text_of(group) for label, group in groups.items()}
        name = text_of(getattr(groups, "name", None) or _UNNAMED)
        return {name: {label: group for label, group in texts.items() if group not in ("", "<NA>")}}
    if not isinstance(groups, Table):
        groups = read_table(groups, layout="records", row_labels=True)[0]
    if groups.form != "records":
        raise InvalidModelError(
            "The groups are a table of counts. Upload them with layout=records: a label and its "
            "group on each line.",
            ("groups",),
        )
    return _Answers(groups)


class _Answers(Mapping[str, Mapping[str, str]]):
    """A table's variables. Only the one that is asked for is read."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._names = dict.fromkeys(table.column_blocks or () if table.form == "records" else ())

    def __getitem__(self, name: str) -> Mapping[str, str]:
        if name not in self._names:
            raise KeyError(name)
        table = self._table
        answers = answers_of(self._table)
        chosen = table.only((np.array(table.column_blocks) == name)[table.column_index])
        chosen = chosen.only(chosen.values > 0)
        cells = zip(chosen.row_index.tolist(), chosen.column_index.tolist(), strict=True)
        return {table.rows[i]: answers[j] for i, j in cells}

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _Scores(_Answers):
    """A test's items, as the user gave them. The task's table lacks extreme persons and items."""

    def __init__(self, table: Table, given: Table) -> None:
        super().__init__(table)
        self._given = given

    def __getitem__(self, name: str) -> Mapping[str, str]:
        given = self._given
        if name in (records := _Answers(given)):
            return records[name]
        if name not in given.columns:
            return super().__getitem__(name)
        rows = np.arange(len(given.rows))
        scores = given.at(rows, np.full(len(rows), given.columns.index(name)))
        pairs = zip(given.rows, map(text_of, scores.tolist()), strict=True)
        return {person: score for person, score in pairs if score}


def _own_variables(fit: Restored) -> Variables:
    table = fit.design.task.table
    if list(table.rows) != fit.result.rows.labels:
        return {}
    model = fit.result.model.as_fitted()
    if curves.has_items(fit.result) and isinstance(model, Unlisted):
        return _Scores(table, model.with_absent(fit.given_table))
    return _Answers(table)


def _own_groups(fit: Restored) -> Mapping[str, str]:
    """Each row's, if the table has `groups`."""
    table = fit.design.task.table
    return dict(zip(table.rows, table.groups, strict=True)) if table.groups else {}


def _of_rows(fit: Restored, name: str) -> Mapping[str, str] | None:
    """The table's variable of that name, or its groups."""
    if name in (variables := _own_variables(fit)):
        return variables[name]
    return (_own_groups(fit) or None) if name == GROUPS else None


def _by_layer(fit: Restored) -> list[list[str | None]] | None:
    """If each layer has points of its own."""
    sides = fit.design.rows.fields, fit.design.columns.fields
    if sides[0].shares_points:
        return None
    return [[side.layers[layer] for layer in side.layer.tolist()] for side in sides]


def _block_count(result: Result) -> int:
    """Of the points that are drawn. A model with no plane shows its details instead."""
    sides = (result.rows, result.columns) if result.model.has_plane else ()
    return len({block for side in sides for block in side.blocks or ()})


def choices(fit: Restored, look: Look) -> list[str]:
    """What `group_by` may be, beside 'none'."""
    of_model = [BLOCKS] * (_block_count(fit.result) > 1) + [LAYERS] * bool(_by_layer(fit))
    of_table = [GROUPS] * bool(_own_groups(fit)) + list(_own_variables(fit))
    return list(dict.fromkeys([*look.groups, *of_model, *of_table]))[:_MOST_OFFERED]


def _is_map_of_questions(result: Result) -> bool:
    is_flat = result.dimensions < 2
    return not is_flat and surveys.is_survey(result) and 1 < _block_count(result) <= _MOST_QUESTIONS


def _default(fit: Restored, look: Look) -> str | None:
    if look.groups or len(_own_variables(fit)) == 1:
        return next(iter(look.groups or _own_variables(fit)))
    own = {*_own_groups(fit).values()}
    if own & look.colours.keys():
        return GROUPS
    if _is_map_of_questions(fit.result):
        return BLOCKS
    if 1 < len(own) <= _MOST_UNASKED:
        return GROUPS
    if _by_layer(fit):
        return LAYERS
    return BLOCKS if 1 < _block_count(fit.result) <= _MOST_UNASKED else None


def colouring(fit: Restored, look: Look) -> Colouring:
    """By what `group_by` names. The user's variables come before the table's and the model's."""
    name = look.group_by or _default(fit, look)
    sides = (fit.result.rows, fit.result.columns)
    found: list[Any]
    most = len(PALETTE)
    if name and (given := look.groups.get(name)) is not None:
        found = _matched(given, [side.labels for side in sides])
    elif name and (given := _of_rows(fit, name)) is not None:
        found = [list(map(given.get, sides[0].labels)), None]
    elif name in (None, NONE):
        with_colours([], look.colours)
        return UNCOLOURED
    elif name == BLOCKS and _block_count(fit.result):
        found = [side.blocks for side in sides]
        most = _MOST_QUESTIONS if _is_map_of_questions(fit.result) else most
    elif name == LAYERS and (layers := _by_layer(fit)):
        found = layers
    else:
        raise InvalidModelError(
            f"This fit has no {str(name)[:100]!r} to colour by. It has "
            f"{quoted([*choices(fit, look), NONE])}.",
            ("group_by",),
        )
    return _coloured(str(name), found, look.colours, most)


def _matched(given: Mapping[str, str], sides: list[list[str]]) -> list[Any]:
    """Where the sides have labels in common, as 1, 2, ... do, the groups are of the closer one."""
    shared = [given.keys() & side for side in sides]
    if not any(shared):
        raise InvalidModelError(
            f"The groups name none of the fit's labels. They begin {quoted(list(given)[:3])}, and "
            f"the fit's rows {quoted(sides[0][:3])}.",
            ("groups",),
        )
    likeness = [
        len(both) / (len(side) + len(given) - len(both))
        for both, side in zip(shared, sides, strict=True)
    ]
    least = max(likeness) if shared[0] & shared[1] else 0
    return [
        list(map(given.get, side)) if like and like >= least else None
        for side, like in zip(sides, likeness, strict=True)
    ]


def with_colours(names: Sequence[str], chosen: Mapping[str, str]) -> list[Group]:
    """Each has the colour that the user chose for it, or else one that they chose for no other."""
    texts = labels.shown(names)
    if unknown := sorted(chosen.keys() - {*names, *texts}):
        remedy = f"It has {quoted(names)}." if names else "Give it `groups` or `group_by`."
        raise InvalidModelError(
            f"`colours` names {quoted([name[:100] for name in unknown])}, and the picture has no "
            f"such group. {remedy}",
            ("colours",),
        )
    taken = set(chosen.values())
    usual = [PALETTE[k % len(PALETTE)] for k in range(len(names))]
    spare = cycle([colour for colour in PALETTE if colour not in {*taken, *usual}] or PALETTE)
    found = []
    for name, text, colour in zip(names, texts, usual, strict=True):
        free = next(spare) if colour in taken else colour
        found.append(Group(name=text, colour=chosen.get(name) or chosen.get(text) or free))
    return found


def _coloured(title: str, sides: list[Any], chosen: Mapping[str, str], most: int) -> Colouring:
    """The `most` largest groups get a colour each, and so does any that the user chose one for."""
    sizes = Counter(name for side in sides for name in side or ())
    unnamed = sizes.pop(None, 0)
    largest = {name for name, _ in sizes.most_common(most)}
    names = sorted(largest | (chosen.keys() & sizes), key=_natural)
    places: dict[str | None, int] = {name: k for k, name in enumerate(names)}
    rest = {}
    if more := len(sizes) - len(names):
        rest[counted(more, "other")] = _OTHERS
    if unnamed:
        places[None] = len(names) + len(rest)
        rest["no group"] = _NO_GROUP
    of_named = {name: colour for name, colour in chosen.items() if name not in rest}
    groups = with_colours(names, of_named)
    groups += [Group(name=name, colour=chosen.get(name, grey)) for name, grey in rest.items()]
    members = [side and np.array([places.get(name, len(names)) for name in side]) for side in sides]
    return Colouring(title, groups, members, len(names))


def _natural(name: str) -> list[tuple[int, str]]:
    """Group 2 comes before group 10."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", name)]
