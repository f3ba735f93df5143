"""The roles `time` and `neutral`: when each line took place, and whether on neutral ground."""

import re
from collections import Counter

import numpy as np

from egm_core.arrays import Mask
from egm_core.data.dates import UnreadableTimeError, is_date, text_of_serial
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.covariates import gaps_in
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import TEXT, is_number
from egm_core.data.records import text_of
from egm_core.data.time_scale import MISSING_TIME, are_dates, plain_numbers_as_times, read_times
from egm_core.data.times import Times
from egm_core.schema.errors import UnreadableFileError

_TRUE = re.compile(r"true|t|yes|y|1([.,]0+)?", re.I)
_FALSE = re.compile(r"false|f|no|n|0([.,]0+)?", re.I)
_DATE = re.compile(r"(?<![a-z])(date|datum|fecha)|Date|DATE|Datum|Fecha")
_LAST_SERIALS = range(30_000, 73_051)  # 1982 to 2099. The days of R, Stata and SAS are fewer.
_SAMPLED_LINES = 20  # Enough to tell that a column holds dates.


def check_time_applies(roles: Roles, layout: str) -> None:
    """Refuse what cannot go with the role `time`, or without it."""
    options = roles.options
    if not roles["time"]:
        if options.date_format:
            raise UnreadableFileError("`date_format` is for the role `time`. Set both, or neither.")
    elif layout in ("contests", "rankings"):
        if options.transpose:
            raise UnreadableFileError(f"With `time`, {layout} take no `transpose`. Leave it out.")
    elif roles["layer"] or options.sheets_as_layers:
        raise UnreadableFileError("A table cannot have both layers and `time`. Leave one out.")
    elif roles.expected == "contests":
        raise UnreadableFileError(
            "With `time`, each line is a contest. Give the players the roles `winner` and `loser`, "
            "or `first` and `second`."
        )
    elif roles.expected == "edges" or options.nodes:
        raise UnreadableFileError(
            "A network's points do not move. Leave `time` out, and choose a period with `where`."
        )
    elif roles["covariates"] and layout in ("wide", "records"):
        raise UnreadableFileError(
            "Rows that move take no covariates. Leave out `covariates` or `time`."
        )


def times_of_lines(roles: Roles) -> Times | None:
    """One for each of the frame's lines, if a column has the role."""
    return times_in(roles, roles["time"][0]) if roles["time"] else None


def times_in(roles: Roles, column: Column) -> Times:
    if (gaps := gaps_in(roles, column)).any():
        raise roles.fault(column, int(gaps.argmax()), MISSING_TIME)
    date_format = roles.options.date_format
    is_serial = not date_format and _holds_serials(roles, column)
    if not (column.words or date_format or is_serial) and (
        plain := plain_numbers_as_times(column.cells)
    ):
        return plain
    texts, which = column.coded
    if not date_format and TEXT not in column.kinds():
        numbers = np.empty(len(texts))  # They may have a decimal comma.
        numbers[which] = roles.numbers([column])[0]
        texts = tuple(map(text_of_serial if is_serial else text_of, numbers.tolist()))
    if is_serial:
        roles.note(
            "serial_dates",
            f"{roles.show([column])} was read as a spreadsheet's dates, so {column.text(0)} is "
            f"{texts[0][:10]}. To keep the numbers, give the column another name.",
        )
    try:
        times, roles.chosen["date_format"] = read_times(texts, date_format)
    except UnreadableTimeError as fault:
        raise roles.fault(column, int((which == fault.position).argmax()), fault.cause) from None
    if not are_dates(times) and holds_dates(column):
        line = int((~column.among(filter(is_date, column.coded[0]))).argmax())
        raise roles.fault(column, line, "is no date, as most of the others are. Correct it")
    return times.only(which)


def _holds_serials(roles: Roles, column: Column) -> bool:
    """Whether it is named for dates, and holds what a spreadsheet's are without their format."""
    if not _DATE.search(column.name) or TEXT in column.kinds():
        return False
    days = roles.numbers([column])[0]
    return bool(days.min() > 0 and _LAST_SERIALS.start <= days.max() < _LAST_SERIALS.stop)


def note_unused_dates(roles: Roles, layout: str) -> None:
    """Of a list that could have been read with `time`."""
    is_list = layout in ("contests", "rankings") or roles["row"]
    if roles["time"] or roles["layer"] or roles.expected == "edges" or not is_list:
        return
    unwanted = roles.given("ignore")
    skipped = [column for column in roles["ignore"] if column not in unwanted]
    if dated := [column for column in skipped if not column.is_constant and holds_dates(column)]:
        roles.note(
            "dates_not_used",
            f"{roles.show(dated)} holds dates, which were not used. To follow change over time, "
            "give it the role `time`.",
        )


def holds_dates(column: Column) -> bool:
    """Whether most of its first lines do. Of numbers, only those such as 20200106 count."""
    texts = Counter(map(column.text, range(len(column.cells))[:_SAMPLED_LINES]))
    dates = [text for text in texts if (text.isdecimal() or not is_number(text)) and is_date(text)]
    return 2 * sum(texts[text] for text in dates) > texts.total()


def find_neutral(roles: Roles) -> None:
    """A column called neutral has that role, unless it has another."""
    if not roles["neutral"]:
        roles.assign("neutral", *roles.named(re.compile("neutral"))[:1])


def neutral_of_lines(roles: Roles) -> Mask | None:
    """One for each of the frame's lines. A column that nobody asked for may prove unreadable."""
    if not roles["neutral"]:
        return None
    (column,) = roles["neutral"]
    neutral = column.matches(_TRUE)
    if (known := neutral | column.matches(_FALSE)).all():
        return neutral
    cause = "is not true or false, yes or no, or 1 or 0"
    if roles.options.neutral:
        raise roles.fault(column, int(known.argmin()), f"{cause}. Correct it")
    fault = roles.fault(column, int(known.argmin()), cause)
    roles.note("columns_skipped", f"{fault} So that column was not read.")
    roles.withdraw(column)
    return None
