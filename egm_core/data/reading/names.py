"""What people call their columns. The patterns match a name's key, unless they say otherwise."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

COUNT = re.compile(r"n|counts?|freq|frequency|frequencies|anzahl|häufigkeit|effectifs?|frecuencia")
AMOUNT = re.compile(r"weights?|values?|flows?|total|amount|abundance|number|times|wins|strength")
TIME = re.compile(r"(unix)?(time(stamp|set)?|ts(tamp)?|date(time)?)|year|month|week|day|round")
VARIABLE = re.compile(r"(item|question|variable|task|bill|roll(call)?|problem)(id|name|number|no)?")
CASE = re.compile(
    r"(user|person|student|subject|examinee|legislator|member|voter|rater)(id|name)?|icpsr"
)
ANSWER = re.compile(r"resp(onse)?|answer|vote|cast(code)?|(is)?correct")
SCORE = re.compile(r"(final|ft|fulltime|team)?(scores?|goals?|points?|pts|runs|g)(ft)?")
WINS = re.compile(
    r"n?(wins?|won|winner)(of|by)?(model|team|player)?|(model|team|player)(wins?|won)"
)
DRAWS = re.compile(r"(n|is|winner)?(ties?|tied|draws?|drawn)")
CHOSEN = re.compile(
    r"(match|game)?winner(name|id)?|winning(team|player|side)|choice|chosen|prefer\w*"
)
OUTCOME = re.compile(
    rf"{CHOSEN.pattern}|(match|game|final|fulltime)?(outcome|result)|ftr|res|verdict"
)
PLAYER = re.compile(r"(team|player|model|item|option|name|club|fighter|engine|system|p)?(name)?")
PLAYER_ID = re.compile(rf"{PLAYER.pattern}(id|code)")
NODE = re.compile(r"(node|vertex|country|station|user|gene|protein|label)?(id|name|code)?")
ANNOTATION = re.compile(
    r"remarks?|comments?|notes|footnotes?|taxonomy|(consensus)?lineage|description|annotation"
)

# Beside counts, these describe the rows. In a survey they may be variables.
BIOLOGY = re.compile(r"(gene|hgnc)?symbol|gene(name|(bio)?type)|biotype|sequence|taxon")
RANKS = re.compile(r"domain|kingdom|phylum|class|order|family|genus|species")
WHEN_OR_WHERE = re.compile(r"year|lat(itude)?|lon(g|gitude)?|lng")

# These match the name as it is written.
PERSON = re.compile(r"(.*[ _.])?id|(?-i:.*[a-z]I[dD])|person|respondent|participant|student", re.I)
ID = re.compile(rf"|#|no\.?|nr\.?|case|subject|row|index|name|unnamed: 0|{PERSON.pattern}", re.I)
TOTAL = re.compile(
    r"((grand|row|column|col)[ _.]?)?(totals?|sums?)( general| général| result)?:?"
    r"|summe|gesamt(summe|ergebnis)?|insgesamt|totaal|totale|totalt|somme|suma|σ",  # noqa: RUF001
    re.I,
)
ANY_TOTAL = re.compile(rf"(.*[ :])?({TOTAL.pattern}|sub-?total|ergebnis|result|all)([ :].*)?", re.I)
SUMMARY = re.compile(
    rf"{ANY_TOTAL.pattern}|(.* )?(mean|average|avg|(raw|sum|total)?_?scores?)( .*)?"
    "|.*(%|percent).*",
    re.I,
)
PIVOT_TOTAL = re.compile(r"grand total|total (general|général|result)|gesamtergebnis", re.I)

Sides = Sequence[tuple[str, str]]
HOME = (("home", "away"), ("home", "visitor"), ("home", "visiting"), ("home", "road"), ("h", "a"))
ORDERED = (("first", "second"), ("left", "right"), ("1", "2"), ("a", "b"), ("one", "two"))
PLAYERS = (*HOME, ("white", "black"), *ORDERED, ("team", "opponent"), ("player", "opponent"))
VERDICTS = (
    *(("winner", "loser"), ("winners", "losers"), ("winning", "losing"), ("won", "lost")),
    *(("win", "lose"), ("win", "loss"), ("w", "l"), ("chosen", "rejected"), ("better", "worse")),
    *(("victor", "loser"), ("winner", "defeated"), ("preferred", "rejected")),
    *(("sieger", "verlierer"), ("gewinner", "verlierer"), ("gagnant", "perdant")),
    *(("vainqueur", "perdant"), ("ganador", "perdedor")),
)
ENDS = (
    *(("from", "to"), ("source", "target"), ("src", "dst"), ("src", "dest"), ("row", "column")),
    *(("row", "col"), ("origin", "destination"), ("origin", "dest"), ("source", "destination")),
    *(("exporter", "importer"), ("sender", "receiver"), ("sender", "recipient"), ("ego", "alter")),
    *(("stimulus", "response"), ("actual", "predicted"), ("true", "predicted")),
    *(("document", "word"), ("document", "term"), ("doc", "word"), ("doc", "term")),
)

QUALTRICS = {"responseid", "durationinseconds", "recordeddate"}
# What programs write beside the data: the columns that identify the program, the one that holds
# the labels, and the others that are not data.
EXPORTS = (
    ({"geneid", "chr", "length"}, "geneid", "chr|start|end|strand|length"),
    ({"label", "group", "numotus"}, "group", "label|numotus"),
    ({"geneid", "length"}, "geneid", "(effective)?length"),
    (
        {"responseid", "startdate"},
        "responseid",
        "(start|end|recorded)date|status|ipaddress|progress|durationinseconds|finished|recipient.*"
        "|external(data)?reference|location(lat|long)itude|distributionchannel|userlanguage",
    ),
    (
        {"respondentid", "collectorid"},
        "respondentid",
        "collectorid|(start|end)date|(ip|email)address|(first|last)name|customdata1?",
    ),
)

_MOST_NAMES = 300  # More columns than this are a wide table's.


class Pair(NamedTuple):
    """Two columns whose keys differ only in a side, as home_score and away_score do."""

    first: int
    second: int
    stem: str  # What is left of either without its side.
    sides: tuple[str, str]


def pairs(keys: Sequence[str], sides: Iterable[tuple[str, str]]) -> Iterator[Pair]:
    positions = {key: k for k, key in enumerate(keys)} if len(keys) <= _MOST_NAMES else {}
    together = " ".join(positions)
    for one, other in (words for words in sides if words[0] in together and words[1] in together):
        for key, k in positions.items():
            for found in re.finditer(one, key[:100]):
                before = key[: found.start()]
                after = key[found.end() :]
                if (partner := positions.get(before + other + after)) is not None:
                    yield Pair(k, partner, before + after, (one, other))
