"""SPSS's and Stata's data files, which pyreadstat reads."""

import re
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.data.reading.formats.isolated import parsed_apart
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.formats.value_labels import Variable, labelled_frame
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.words import tidy
from egm_core.data.records import text_of
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

_SIGNATURES = {
    "sav": re.compile(rb"\$FL[23].{61}\0", re.S),
    "por": re.compile(rb".{40}ASCII SPSS PORT FILE|.{440,480}SPSSPORT", re.S),
    # Before Stata 13: the format's number, the order of bytes, and a 1.
    "dta": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
}
_SPSS_DATE = re.compile(r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR")
_STATA_DATE = re.compile(r"%-?(?:t([cCdwmqh])|d)")
_SPSS_ORIGIN = np.datetime64("1582-10-14", "s")
_STATA_ORIGIN = np.datetime64("1960-01-01", "s")
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}  # In a month, a quarter and a half year.
_STATA_WEEKS = 52  # In every year: the last one is longer.
_DAY = 86_400
_FARTHEST_SECONDS = 3e11  # Past the year 9999, from either origin.


def package_suffix(data: bytes) -> str | None:
    """The ending that such a file's name usually has, if it is one."""
    return next((suffix for suffix, start in _SIGNATURES.items() if start.match(data)), None)


def read_package(suffix: str, data: bytes, options: ReadOptions, most_bytes: int) -> StatedFrame:
    package = "Stata" if suffix == "dta" else "SPSS"
    if data.startswith(b"<stata_dta>") and b"</stata_dta>" not in data[-100:]:
        raise UnreadableFileError("The Stata file is cut short. Copy it again, or save it again.")
    encoding = options.encoding and options.encoding.replace("_", "-")  # As iconv spells it.
    try:
        found = parsed_apart("variables", f"{package} file", data, most_bytes, suffix, encoding)
    except UnreadableFileError as error:
        if not re.search("encod|decode|byte sequence|character set", str(error)):
            raise
        raise UnreadableFileError(
            f"The {package} file's text is not in the encoding that is stated for it. Set "
            "`encoding`, such as to cp1252 or cp1250."
        ) from None
    if not found or len({len(variable["codes"]) for variable in found}) > 1:
        raise UnreadableFileError(f"The {package} file has no whole cases. Save it again.")
    unlabelled = [variable["name"] for variable in found if variable.pop("lacks_labels")]
    frame = labelled_frame([_variable(**variable) for variable in found], options)
    frame.source = {"format": package.lower(), "encoding": options.encoding}
    if unlabelled:
        message = f"The file lacks the value labels of {quoted(unlabelled)}. It may be cut short."
        frame.notes.append(Note(code="labels_lacking", message=message))
    return frame


def _variable(
    name: str,
    values: list[Any],
    codes: Any,
    is_text: bool,
    display: str,
    labels: dict[Any, str],
    missing: list[tuple[Any, Any]],
) -> Variable:
    """From what `native_process.variables` gives."""

    def code_of(value: Any) -> Any:
        """Stata's missing values .a to .z come as letters, among numbers."""
        if isinstance(value, str):
            return tidy(value) if is_text else f".{value}"
        return value

    def is_missing(value: Any) -> bool:
        if isinstance(value, str) and not is_text:
            return True
        ranges = (ends for ends in missing if isinstance(ends[0], str) == is_text)
        return value is not None and any(low <= value <= high for low, high in ranges)

    coded = list(map(code_of, values))
    declared = {text_of(code_of(value)) for value in values if is_missing(value)}
    named = {code_of(value): tidy(label or "") for value, label in labels.items()}
    if not is_text and (_SPSS_DATE.match(display) or _STATA_DATE.match(display)):
        numbers = np.array([None if is_missing(value) else value for value in values], float)
        coded = _dates(numbers, display)
        return Variable(tidy(name), coded, np.asarray(codes), False, {}, set())
    return Variable(tidy(name), coded, np.asarray(codes), not is_text, named, declared)


def _dates(numbers: Floats, display: str) -> list[Any]:
    """pyreadstat knows only a few of the formats that show a number as a date."""
    known = np.abs(numbers) < 1_000 * _FARTHEST_SECONDS
    numbers = np.where(known, numbers, 0)
    stata = _STATA_DATE.match(display)
    origin = _STATA_ORIGIN if stata else _SPSS_ORIGIN
    seconds = _stata_seconds(numbers, stata[1] or "d") if stata else numbers
    known &= np.abs(seconds) < _FARTHEST_SECONDS
    moments = origin + np.where(known, seconds, 0).round().astype("timedelta64[s]")
    dates: list[Any] = np.where(known, moments, np.datetime64("NaT", "s")).tolist()
    return dates


def _stata_seconds(numbers: Floats, unit: str) -> Floats:
    """Since 1960, at the start of each period. `unit` is the letter after %t."""
    if unit in "cC":
        return numbers / 1_000
    if unit == "d":
        return np.floor(numbers) * _DAY
    weeks = np.zeros(len(numbers))
    if unit == "w":
        years, weeks = np.divmod(np.floor(numbers), _STATA_WEEKS)
        months = 12 * years
    else:
        months = np.floor(numbers) * _STATA_MONTHS[unit]
    months = np.clip(months, -1e6, 1e6)  # Far past any date, and far from an overflow.
    starts = _STATA_ORIGIN.astype("datetime64[M]") + months.astype("timedelta64[M]")
    seconds: Floats = (starts - _STATA_ORIGIN).astype(float) + 7 * _DAY * weeks
    return seconds
