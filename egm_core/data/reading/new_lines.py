"""A file or a frame of new rows or columns, read as the fitted one was.

A few lines cannot show which column is which, so the fit's choices hold wherever they can.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from egm_core.data.reading.formats.unpacking import MOST_BYTES
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.hints import hints_for
from egm_core.data.reading.layouts import row_labels
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.reader import open_data, read_opened
from egm_core.data.reading.schema import ROLES, Reading, ReadOptions, listed
from egm_core.data.table import Table
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted
from egm_core.schema.validation import validated

Choices = dict[str, Any]  # Fields of `ReadOptions`.

# These describe one file, or which of its lines and nodes were wanted.
_OF_ONE_FILE = (
    *("delimiter", "encoding", "decimal", "sheet", "sheets_as_layers", "header_lines"),
    *("where", "nodes", "totals", "skip_incomplete"),
)
_OF_ITS_SHAPE = ("layout", "row_labels", "blank", "absent", "answer_order")
_NAMING_COLUMNS = (*ROLES, "by", "factors", "log_covariates", "ticked")
# These speak of the lines as a sample to be fitted.
_NOTES_ON_A_SAMPLE = (
    "covariate_indicators",
    "constant_covariate",
    "odd_columns",
    "read_as_records",
)
_MAY_BE_CODES = {"8", "9", "77", "88", "97", "98", "99"}
_OF_A_LIST = ("row", "column", "answer", "count", "layer")  # A list is alike if it has them all.


class FitsReading(NamedTuple):
    """What a fit can tell of how its new lines are to be read."""

    choices: Choices  # Those that were made for its own file, if it came from one.
    variables: Sequence[str] = ()  # What its columns of answers are called.
    counted: Sequence[str] = ()  # And those of counts.


def choices_of(reading: Reading | None) -> Choices:
    if not reading or reading.format == "egm":
        return {}
    return reading.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)


def read_new_lines(
    data: Any,
    fitted: FitsReading,
    given: Choices,
    most_bytes: int = MOST_BYTES,
    *,
    strict: bool = False,
) -> tuple[Table, list[Note]]:
    """`given` override the fit's choices. With what the reader has to say of the file.

    Unless it is `strict`, remarks beside the numbers are passed over.
    """
    inherited = {name: value for name, value in fitted.choices.items() if name not in _OF_ONE_FILE}
    of_opening = {name: inherited[name] for name in ("header", "matrix") if name in inherited}
    opened = open_data(data, validated(ReadOptions, of_opening | given), most_bytes)
    if isinstance(opened, Frame):
        choices = _NewFrame(opened, inherited, fitted, given).choices(strict=strict)
    else:  # A table that egm saved whole takes none.
        choices = {} if isinstance(opened, bytes) else _for_a_matrix(inherited)
    options: ReadOptions = validated(ReadOptions, choices | given)
    if isinstance(opened, Frame) and options.covariates and (cases := _cases(opened, options)):
        return cases, _of_use(opened.notes)
    table, reading = read_opened(opened, options)
    return table, _of_use(reading.notes)


def _of_use(notes: list[Note]) -> list[Note]:
    return [note for note in notes if note.code not in _NOTES_ON_A_SAMPLE]


def _for_a_matrix(inherited: Choices) -> Choices:
    """Such as AnnData's. Its annotations have roles only if the fitted file's did."""
    names = ["transpose", "absent", "missing", "matrix", "taxon_rank"]
    if not (inherited.get("id") or inherited.get("row")):
        names += ["covariates", "factors", "log_covariates", "group"]
    return {name: inherited[name] for name in names if name in inherited}


class _NewFrame:
    """Which of the fit's choices hold for it."""

    def __init__(
        self, frame: Frame, inherited: Choices, fitted: FitsReading, given: Choices
    ) -> None:
        self._frame = frame
        self._inherited = inherited
        self._given = given
        self._hints = hints_for(given.get("family"))
        self._variables = set(fitted.variables)
        self._headings = self._variables | set(fitted.counted)
        is_a_list = any(inherited.get(role) or given.get(role) for role in ("row", "column"))
        if frame.named and not is_a_list:
            self._respell()
        self._finder = Roles(frame, ReadOptions())
        self._taken = {c for role in ROLES for c in self._columns(given.get(role)).values()}
        self._named = {role: self._present(role) for role in _NAMING_COLUMNS}

    def _respell(self) -> None:
        """A heading that differs from one of the fit's in case or spaces alone becomes that."""
        names = {column.name for column in self._frame.columns}
        strangers = _by_key(names - self._headings)
        lacking = _by_key(self._headings - names) if strangers else {}
        spellings = {name: lacking[key] for key, name in strangers.items() if key in lacking}
        for column in self._frame.columns:
            column.name = spellings.get(column.name, column.name)
        if spellings:
            message = f"{quoted([*spellings])} was taken for {quoted([*spellings.values()])}."
            self._frame.notes.append(Note(code="headings_matched", message=message))

    def _columns(self, names: Any) -> dict[str, Column]:
        """Those of them that it has."""
        found = {name: _found(self._finder, str(name)) for name in listed(names)}
        return {name: column for name, column in found.items() if column}

    def _present(self, role: str) -> list[str]:
        """Its columns that the file has. A number must not make labels of the fit's own."""
        may_be_the_fits = role not in ("id", "ignore") or not self._frame.named
        return [
            name
            for name, column in self._columns(self._inherited.get(role)).items()
            if column not in self._taken and (may_be_the_fits or column.name not in self._headings)
        ]

    def choices(self, *, strict: bool) -> Choices:
        inherited = self._inherited
        named = dict(self._named)
        # New rows need no weights and no part, but may come with them.
        named["ignore"] = [*named["ignore"], *named.pop("case_weight"), *named.pop("by")]
        settled = {
            name: value
            for name, value in inherited.items()
            if name not in (*_NAMING_COLUMNS, *_OF_ITS_SHAPE, "matrix")
        }
        layout = inherited.get("layout") or self._plain_layout()
        if self._is_alike(layout):
            settled["not_missing"] = [*inherited.get("not_missing", ()), *self._high_answers()]
            settled |= {name: inherited[name] for name in _OF_ITS_SHAPE if name in inherited}
            settled |= {"layout": layout, "totals": "keep"}
            if not inherited.get("row"):
                settled["row_labels"] = self._has_labels()
                remarks = [] if strict else self._remarks(layout, bool(settled["row_labels"]))
                named["ignore"] += remarks
        else:
            named = {
                role: names for role, names in named.items() if role not in ("id", *_OF_A_LIST)
            }
        return settled | {role: names for role, names in named.items() if names}

    def _high_answers(self) -> list[str]:
        """Among a few lines a 9 looks like a code for no answer. Not if the fit has that answer."""
        answers = (label.rpartition(":")[2] for label in self._headings - self._variables)
        return sorted(_MAY_BE_CODES.intersection(answers)) if self._variables else []

    def _plain_layout(self) -> str:
        """For a fit that came from no file."""
        has_variables = any(column.name in self._variables for column in self._frame.columns)
        return "records" if has_variables or self._hints.expected == "records" else "wide"

    def _is_alike(self, layout: str) -> bool:
        """Whether it has the fitted file's layout. If not, it is read afresh."""
        inherited = self._inherited
        given = self._given
        named = self._named
        if given.get("layout") not in (None, layout):
            return False
        if inherited.get("row"):
            return all(r in given or named[r] == listed(inherited.get(r)) for r in _OF_A_LIST)
        if any(role in given for role in ("row", "column", "answer")):
            return False
        has_its_columns = any(column.name in self._headings for column in self._frame.columns)
        has_its_labels = inherited.get("transpose") and named["id"]
        return (
            bool(has_its_columns or named["covariates"] or has_its_labels) or not self._frame.named
        )

    def _free(self) -> list[Column]:
        """The columns that have no role."""
        named = self._columns([name for names in self._named.values() for name in names])
        taken = self._taken | set(named.values())
        return [column for column in self._frame.columns if column not in taken]

    def _has_labels(self) -> bool | None:
        """Whether its first free column labels the rows. None if some column has the role `id`."""
        had_labels = self._inherited.get("row_labels")
        if self._named["id"] or self._given.get("id"):
            return None
        if not self._frame.named:
            return had_labels
        first = next(iter(self._free()), None)
        if not first or first.name in self._headings:
            return False
        # Otherwise it may hold a new word's counts.
        is_an_id = not first.name or row_labels.numbers_the_lines(first)
        return bool(first.holds_text or is_an_id or had_labels)

    def _remarks(self, layout: str, has_labels: bool) -> list[str]:
        """Columns of text that the fit lacks, where it takes numbers. They get a note."""
        takes_numbers = layout == "wide" or self._hints.has_scores or self._hints.is_by_case
        if not (takes_numbers and self._frame.named) or self._inherited.get("transpose"):
            return []
        others = (
            column for column in self._free()[has_labels:] if column.name not in self._headings
        )
        names = [self._finder.name_of(column) for column in others if column.holds_text]
        if names:
            message = f"Columns not read: {quoted(names, 20)}."
            self._frame.notes.append(Note(code="columns_skipped", message=message))
        return names


def _by_key(names: set[str]) -> dict[str, str]:
    """Those that no other shares its letters with."""
    keys = {name: "".join(name.casefold().split()) for name in names}
    times = Counter(keys.values())
    return {key: name for name, key in sorted(keys.items()) if times[key] == 1}


def _found(finder: Roles, name: str) -> Column | None:
    try:
        return finder.find(name, "")
    except UnreadableFileError:
        return None


def _cases(frame: Frame, options: ReadOptions) -> Table | None:
    """The rows of a file that has only labels and covariates."""
    with_roles = sum(len(listed(getattr(options, role))) for role in ROLES)
    if options.layout not in ("wide", "records") or with_roles + 1 < len(frame.columns):
        return None
    roles = Roles(frame, options.model_copy(update={"where": []}))
    roles.take_given()
    if options.row_labels and not roles["id"]:
        roles.assign("id", *roles.free[:1])
    if roles.free:
        return None
    roles.options = options
    roles.take_given()
    rows = row_labels.labels_of(roles)
    covariates = covariates_in(roles, roles["covariates"])
    table = Table.from_counts(np.zeros((len(rows), 1)), rows, [""])
    return table.with_covariates("rows", **covariates._asdict())
