"""The options that say how a file or a frame is to be read, and the account of how it was."""

import codecs
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from egm_core.data.dates import checked_format
from egm_core.data.reading.hints import FamilyName
from egm_core.data.records import text_of
from egm_core.schema.base import Note, Report, Strict

Layout = Literal["wide", "long", "records", "pairs", "contests", "rankings"]
Decimal = Literal["point", "comma"]
Format = Literal[
    "text",
    "xlsx",
    "xls",
    "xlsb",
    "ods",
    "arrow",
    "spss",
    "stata",
    "preflib",
    "pajek",
    "gml",
    "graphml",
    "gexf",
    "konect",
    "pgn",
    "json",
    "parquet",
    "matrix_market",
    "10x_h5",
    "h5ad",
    "biom",
    "frame",
    "graph",
    "egm",
]

CONTEST_ROLES = (
    *("winner", "loser", "first", "second", "outcome"),
    *("first_score", "second_score", "first_wins", "second_wins", "draws"),
)
ROLES = (
    "row",
    "column",
    "count",
    "layer",
    "answer",
    *CONTEST_ROLES,
    "id",
    "ignore",
    "covariates",
    "case_weight",
    "group",
    "time",
    "neutral",
)

# How far down a lineage each is.
TAXON_RANKS = {"domain": 1, "kingdom": 1, "phylum": 2, "class": 3, "order": 4, "family": 5}
TAXON_RANKS |= {"genus": 6, "species": 7}

# Python lists these among its encodings, but they can yield what is not text.
_ESCAPES = ("unicode-escape", "raw-unicode-escape", "utf-7", "punycode", "idna")


def listed(value: Any) -> list[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(value) if several else [] if value is None else [value]


def _texts(value: Any) -> list[str]:
    return [text_of(item) for item in listed(value)]


def _one_or_more(value: Any) -> str | list[str] | None:
    return texts[0] if len(texts := _texts(value)) == 1 else texts or None


def _conditions(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, values in value.items() for text in _texts(values)]
    if not all("=" in text for text in _texts(value)):
        raise ValueError("Write a condition as COLUMN=VALUE or COLUMN!=VALUE")
    return _texts(value)


def _recodings(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{','.join(_texts(old))}={text_of(new)}" for old, new in value.items()]
    if not all("=" in text for text in _texts(value)):
        raise ValueError("Write it as OLD=NEW, such as 1..3=yea")
    return _texts(value)


def _taxon_rank(value: Any) -> str:
    rank = text_of(value).lower()
    if rank not in TAXON_RANKS and not re.fullmatch("[1-9][0-9]?", rank):
        raise ValueError(f"Give a rank's number from 1, or one of {', '.join(TAXON_RANKS)}")
    return rank


def _order(value: Any) -> list[str]:
    """One answer has no order, so a lone text is a list with commas."""
    texts = _texts(value)
    answers = [part.strip() for part in texts[0].split(",")] if len(texts) == 1 else texts
    if len(answers) == 1 or "" in answers or len(set(answers)) < len(answers):
        raise ValueError("List two or more answers from lowest to highest, each once")
    return answers


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or text in '"\r\n\0':
        raise ValueError("Give one character, or 'tab' or 'space'")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        if (known := codecs.lookup(name).name) not in _ESCAPES:
            return known.replace("-", "_")
    except (LookupError, ValueError):
        pass
    raise ValueError("Name an encoding of text, such as utf-8, cp1250 or shift_jis")


One = Annotated[str | None, BeforeValidator(_one_or_more)]
OneOrMore = Annotated[str | list[str] | None, BeforeValidator(_one_or_more)]
Several = Annotated[list[str], BeforeValidator(_texts)]


class ReadOptions(Strict):
    """Each is worked out unless given. A column is named by its header, or its number from 1."""

    family: FamilyName | None = None
    """What the table is for. It sets the layout that is expected."""
    layout: Layout | None = None
    """What a line holds. wide: a row of counts. long: row, column and count.
    records: one case's answers, or one answer. pairs: a row and a column, counted once.
    contests: two players and how they fared. rankings: items from best to worst."""
    row: OneOrMore = None
    """The column of a list that holds the row, the sender or the case. Several make one label."""
    column: OneOrMore = None
    """The one that holds the column, the receiver or the variable. Several make one label."""
    count: One = None
    """The column of counts. In contests and records, how many times the line occurs."""
    layer: OneOrMore = None
    """The column of a list that says which layer a line is of, such as its country or year."""
    by: OneOrMore = None
    """The column that splits the lines into parts, each for a fit of its own. May be repeated."""
    answer: One = None
    """The column of answers, where a line holds one case's answer to one variable."""
    winner: One = None
    """The column of winners."""
    loser: One = None
    """The column of losers."""
    first: One = None
    """The column of the player who is named first, such as the home team."""
    second: One = None
    """The column of the other player."""
    outcome: One = None
    """The column that says which of the two won."""
    first_won: OneOrMore = None
    """The outcome that means that the first player won. May be repeated."""
    second_won: OneOrMore = None
    """The outcome that means that the second player won. May be repeated."""
    tie: OneOrMore = None
    """The outcome that means a tie. May be repeated."""
    first_score: One = None
    """The column of the first player's score. The higher score wins."""
    second_score: One = None
    """The column of the second player's score."""
    first_wins: One = None
    """The column with the number of the pair's contests that the first player won."""
    second_wins: One = None
    """The column with the number that the second player won."""
    draws: One = None
    """The column with the number that were tied."""
    id: OneOrMore = None
    """The column of row labels in a wide table or records. Several make one label."""
    ignore: Several = []
    """A column to leave out. May be repeated."""
    covariates: Several = []
    """A column that is a covariate: of the cell in a list, and otherwise of the row. Text becomes
    indicators. May be repeated."""
    case_weight: One = None
    """The column of sampling weights, in records, scores, contests or rankings."""
    group: OneOrMore = None
    """The column of each case's group, in records or scores. Several make one label."""
    time: One = None
    """The column of numbers or dates that says when each line took place. Points then move."""
    neutral: One = None
    """The column that is true for contests in which neither side has the order effect."""
    date_format: Annotated[str, Field(max_length=100), AfterValidator(checked_format)] | None = None
    """How the dates of `time` are written: day_first, month_first, or a format of strptime's."""
    factors: Several = []
    """A covariate whose numbers are codes, and become indicators. May be repeated."""
    log_covariates: Several = []
    """A column whose natural logarithm is a covariate. May be repeated."""
    skip_incomplete: bool | None = None
    """Leave out the lines that lack a covariate, a weight or a group."""
    skip_self_pairs: bool | None = None
    """Leave out the lines that pair a player, a node or a label with itself."""
    recode: Annotated[list[str], BeforeValidator(_recodings)] = []
    """OLD=NEW changes an answer. OLD may be a list, 7,8,9, or a range, 1..3. An empty NEW is
    unanswered. May be repeated."""
    ticked: Several = []
    """A column of ticked boxes, such as Milk;Cheese. Each box becomes a variable. May be
    repeated."""
    unranked: Literal["absent", "last"] | None = None
    """Whether the items that a ranking leaves out took no part, or share its last place."""
    taxon_rank: Annotated[str, BeforeValidator(_taxon_rank)] | None = None
    """The rank at which lineages are read: its number from 1, or a name such as genus."""
    answer_order: Annotated[list[str], BeforeValidator(_order)] = []
    """The answers from lowest to highest, for all the variables whose answers are among them.
    Repeat it, or part them with commas."""
    where: Annotated[list[str], BeforeValidator(_conditions)] = []
    """COLUMN=VALUE or COLUMN!=VALUE: only such lines are read. May be repeated."""
    missing: Several = []
    """A value that means missing, such as 9. May be repeated."""
    not_missing: Several = []
    """A value that only looks as if it meant missing, such as NA. May be repeated."""
    blank: Literal["zero", "missing"] | None = None
    """What an empty count is; zero in a pivot table. With missing, a line of a list that lacks a
    label or an outcome is skipped."""
    absent: Literal["zero", "missing"] | None = None
    """What the cells are that a list or a sparse matrix leaves out; zero by default."""
    totals: Literal["drop", "keep"] | None = None
    """What to do with a row or column that looks like a total."""
    transpose: bool | None = None
    """Exchange the rows and the columns."""
    nodes: Several = []
    """A node of the network, even if it has no edge. May be repeated."""
    two_mode: bool | None = None
    """Whether the two ends of an edge are different kinds of node."""
    header: bool | None = None
    """Whether the first line holds names."""
    header_lines: Annotated[int, Field(ge=1, le=2)] | None = None
    """2 if a second line of names follows the first, as in a survey's grid; 1 if it is data."""
    row_labels: bool | None = None
    """Whether a wide table or records have row labels: in the first column, unless id says."""
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    """The character between fields, or 'tab' or 'space'."""
    encoding: Annotated[str, Field(max_length=100), AfterValidator(_encoding)] | None = None
    """Of text with no byte order mark. By default UTF-8, and failing that Windows-1252."""
    decimal: Decimal | None = None
    """The decimal mark."""
    sheet: Annotated[str, Field(max_length=100)] | None = None
    """The sheet of a workbook; by default the first that holds a table."""
    sheets_as_layers: bool | None = None
    """Read each of a workbook's sheets that holds a table as a layer."""
    matrix: Annotated[str, Field(max_length=1_000)] | None = None
    """Where an AnnData object has its counts: X, raw, or the name of one of its layers."""


class ColumnPreview(Report):
    """A column of the file, as it was found."""

    name: str
    """What the options call it."""
    role: str | None
    """The option that names it. Null for the counts of a wide table, and for answers."""
    holds: Literal["numbers", "text"]
    values: list[str]
    """The first five."""


class Doubt(Report):
    """One reason why a file was refused."""

    message: str
    columns: list[str] = []
    """Those in doubt, as the options call them."""
    line: int | None = None
    """The number of the line at fault, if one is. With one column, that is a cell."""
    values: list[str] = []
    """That line's fields, in the order of the preview."""
    options: list[str] = []
    """The names of the options that bear on it."""
    remedies: list[dict[str, Any]] = []
    """Ways to settle it, the likeliest first. Each is options to add: a list extends the one that
    was given, and any other value replaces it."""


class Reading(ReadOptions):
    """Every choice that was made, under the options' names. Null marks what does not apply."""

    model_config = ConfigDict(extra="ignore", json_schema_serialization_defaults_required=True)

    format: Format
    layout: Layout
    preview: list[ColumnPreview] = []
    """The first 100 columns of a file that has columns."""
    sheets: list[str] = []
    """A workbook's visible sheets, in order."""
    notes: list[Note] = []
