"""Refusals whose advice takes the user's own knowledge: followed, each gives the table meant.

Those that carry their remedies as data are in test_reading_advice.py. In a file here, a slash ends
a line.
"""

import pytest

from egm_core import EgmError, read_table
from tests.files import cells_of, workbook

RASCH = {"family": "rasch"}
SURVEY = {"family": "categorical"}
GAMES = {"family": "bradley_terry"}
RANKED = GAMES | {"layout": "rankings"}
LIST = {"row": "r", "column": "c", "count": "n"}
ANSWERS = SURVEY | {"row": "r", "column": "c", "answer": "n"}
SIDES = GAMES | {"first": "a", "second": "b"}
WIDE = "k,x,y/a,1,2/b,3,4"
LONG = "r,c,n/a,x,1/a,y,2/b,x,3/b,y,4"
YEARS = "r,c,n,t/a,x,1,1/a,y,2,1/b,x,3,1/b,y,4,1/a,x,7,2"
WON = "winner,loser/ann,bo/bo,cy"
DATED = "winner,loser,t/ann,bo,1/bo,cy,2"
ASKED = "id,q,w/a,no,1/b,yes,2"
ORDER = ["no", "yes"]
TAXA = "k,x,y,z/B|p,1,2,5/B|q,3,4,7"
MANY_BOXES = ";".join(f"b{k}" for k in range(101))

COUNTS = {("a", "x"): 1, ("a", "y"): 2, ("b", "x"): 3, ("b", "y"): 4}
WINS = {("ann", "bo"): 1, ("bo", "cy"): 1}
SAID = {("a", "q:no"): 1, ("b", "q:yes"): 1}
SAID_TOO = SAID | {("a", "w:1"): 1, ("b", "w:2"): 1}
SCORES = {("a", "q:0"): 1, ("b", "q:1"): 1}
LISTED = {(row, f"{column}:{n}"): 1 for (row, column), n in COUNTS.items()}
MOVING = {(f"{row} (1)", column): n for (row, column), n in COUNTS.items()}
A_OVER_B = "1st,2nd,3rd/a,b,/a,b,"

# The file, what was said, words of the advice, and the table. Then what is done: options to set or
# with None to leave out, or a correction to the file.
CASES = [
    # The file itself.
    ("k:x:y/a:1:2/b:3:4", {}, "set `delimiter`", COUNTS, {"delimiter": ":"}),
    (
        WIDE.replace("/", "\n").encode("utf-16-le"),
        {},
        "Set `encoding`",
        COUNTS,
        {"encoding": "utf-16-le"},
    ),
    ("k,9,5/a,1,2", {}, "Set `header`", {("a", "9"): 1, ("a", "5"): 2}, {"header": True}),
    ('k,x,y/"a,1,2/b,3,4', {}, "close the quote", COUNTS, ('"', "")),
    ("k,x,y/a,1,2/b,3,4,5/c,0,0", {}, "same number", COUNTS, (",5", "")),
    (
        workbook([["k", "x", "y"], ["a", 1, 2], ["b", 3, 4]]),
        {"sheet": "z"},
        "has 'Sheet'",
        COUNTS,
        {"sheet": "Sheet"},
    ),
    (
        WIDE,
        {"sheets_as_layers": True},
        "Leave `sheets_as_layers` out",
        COUNTS,
        {"sheets_as_layers": None},
    ),
    (YEARS, LIST | {"by": "t"}, "one part with `where`", COUNTS, {"by": None, "where": "t=1"}),
    # Roles and options.
    (LONG, LIST | {"row": "z"}, "There are 'r', 'c'", COUNTS, {"row": "r"}),
    (
        LONG.replace("r,c", "r,r"),
        {"row": "r"},
        "number of one",
        COUNTS,
        {"row": "1", "column": "2", "count": "n"},
    ),
    (LONG, LIST | {"ignore": "n"}, "Remove one", COUNTS, {"ignore": None}),
    (YEARS, LIST | {"where": "t=3"}, "holds '1'", COUNTS, {"where": "t=1"}),
    (LONG, LIST | {"layout": "wide"}, "or set `layout`", COUNTS, {"layout": "long"}),
    (WIDE, {"layout": "wide", "unranked": "last"}, "Remove it", COUNTS, {"unranked": None}),
    ("r,c,n,z/a,x,1,u/a,y,2,v/b,x,3,v/b,y,4,u", {"row": "r"}, "Set the roles", COUNTS, LIST),
    (LONG, {"layout": "long", "ignore": "c"}, "Set the roles", COUNTS, LIST | {"ignore": None}),
    # Counts.
    ("k;x;y/a;1,0;2/b;3;4", {"decimal": "point"}, "set `decimal`", COUNTS, {"decimal": "comma"}),
    (LONG.replace("3", "3x"), {}, "Correct it", COUNTS, ("3x", "3")),
    ("r,c,n/a,,1", LIST, "Fill it in", {("a", "x"): 1}, (",,", ",x,")),
    (WIDE.replace("b", "a"), {}, "Rename it", COUNTS, ("a,3", "b,3")),
    (WIDE, {"taxon_rank": 1}, "Leave it out", COUNTS, {"taxon_rank": None}),
    (
        TAXA,
        {"taxon_rank": 3, "ignore": "z"},
        "a higher one",
        {("B", "x"): 4, ("B", "y"): 6},
        {"taxon_rank": 1},
    ),
    (
        TAXA,
        {"taxon_rank": 1, "covariates": "z"},
        "Leave those out",
        {("B", "x"): 4, ("B", "y"): 6},
        {"covariates": None, "ignore": "z"},
    ),
    (LONG + "/c,x,-", LIST, "Write 0", COUNTS, ("-", "0")),
    # Answers.
    (
        "q1,q2/" + "/".join(f"{own},no" for own in "abcdef"),
        SURVEY,
        "Set `row_labels`",
        {(str(k), said): 1 for k, own in enumerate("abcdef", 1) for said in (f"q1:{own}", "q2:no")},
        {"row_labels": False, "layout": "records"},
    ),
    (
        ASKED,
        SURVEY | {"answer_order": ["lo", "hi"]},
        "List those",
        SAID_TOO,
        {"answer_order": ORDER},
    ),
    (
        ASKED,
        SURVEY | {"answer_order": ["No", "yes"]},
        "Spell them alike",
        SAID_TOO,
        {"answer_order": ORDER},
    ),
    (
        ASKED,
        SURVEY | {"answer_order": ["no", "so"]},
        "Add those",
        SAID_TOO,
        {"answer_order": ["no", "so", "yes"]},
    ),
    ("id,q/a,ei/b,joo", RASCH, "in `answer_order`", SCORES, {"answer_order": ["ei", "joo"]}),
    ("id,q/a,ei/b,joo", RASCH, "with `recode`", SCORES, {"recode": ["ei=0", "joo=1"]}),
    (
        ASKED,
        SURVEY | {"case_weight": "w", "transpose": True},
        "Leave one",
        SAID,
        {"transpose": None},
    ),
    (ASKED, SURVEY | {"case_weight": "q"}, "name another column", SAID, {"case_weight": "w"}),
    (ASKED.replace("2", "-2"), SURVEY | {"case_weight": "w"}, "Correct it", SAID, ("-2", "2")),
    (
        ASKED.replace("2", "NA"),
        SURVEY | {"group": "w"},
        "in `not_missing`",
        SAID,
        {"not_missing": "NA"},
    ),
    (ASKED, SURVEY | {"ticked": "w", "ignore": "w"}, "no other role", SAID, {"ticked": None}),
    (
        ASKED.replace("2", MANY_BOXES),
        SURVEY | {"ticked": "w"},
        "with `ignore`",
        SAID,
        {"ticked": None, "ignore": "w"},
    ),
    (
        "id,q,w/a,no,1/b,yes,.5",
        SURVEY | {"count": "w"},
        "whole number",
        SAID,
        {"count": None, "case_weight": "w"},
    ),
    (
        "q,w/no,1/yes,2",
        SURVEY | {"row_labels": True, "ignore": "w"},
        "`row_labels` to false",
        {("1", "q:no"): 1, ("2", "q:yes"): 1},
        {"row_labels": False},
    ),
    (LONG, SURVEY | {"row": "r"}, "Give the case the role", LISTED, ANSWERS),
    (LONG, SURVEY | {"id": "r", "column": "c"}, "leave `id` out", LISTED, ANSWERS | {"id": None}),
    (YEARS, ANSWERS | {"count": "t"}, "leave `count`", LISTED, {"count": None, "where": "t=1"}),
    (YEARS, ANSWERS, "with `where`", LISTED, {"where": "t=1"}),
    (
        "r,c,n,g/a,x,1,u/a,y,2,z/b,x,3,v/b,y,4,v",
        ANSWERS | {"group": "g"},
        "Correct one",
        LISTED,
        (",z", ",u"),
    ),
    # Contests.
    (WON, GAMES | {"winner": "winner"}, "Set both", WINS, {"loser": "loser"}),
    (
        "a,b,x,y,o/ann,bo,2,0,1/bo,cy,1,0,1",
        SIDES | {"outcome": "o", "first_score": "x", "second_score": "y"},
        "two ways",
        WINS,
        {"outcome": None},
    ),
    (
        "a,b,o/ann,bo,p/cy,bo,q",
        SIDES | {"outcome": "o", "first_won": "p", "second_won": "z"},
        "`second_won`",
        WINS,
        {"second_won": "q"},
    ),
    (
        "a,b,winner/ann,bo,ann/bo,cy,bo/bo,cy,di",
        SIDES,
        "Correct it",
        WINS | {("bo", "cy"): 2},
        ("di", "bo"),
    ),
    (
        "home,away,home_score,away_score/ann,bo,2,0/bo,cy,1,",
        GAMES,
        "Fill it in",
        WINS,
        (",1,", ",1,0"),
    ),
    (
        "winner,loser,n/ann,bo,1/bo,cy,-1",
        GAMES | {"winner": "winner", "loser": "loser"},
        "number of contests",
        WINS,
        ("-1", "1"),
    ),
    ("winner,loser,draw/ann,bo,0/bo,cy,2", GAMES, "1 for a tie, or 0", WINS, ("2", "0")),
    ("winner,loser,draw/ann,bo,no/bo,cy,nej", GAMES, "true nor false", WINS, ("nej", "no")),
    (DATED.replace("2", "-1"), GAMES | {"case_weight": "t"}, "Give a number", WINS, ("-1", "1")),
    (DATED, GAMES | {"neutral": "t"}, "Correct it", WINS, ("2", "0")),
    # Rankings.
    (
        "1st,2nd,3rd,x/a,b,,1/a,b,,2",
        RANKED | {"covariates": "x"},
        "role `ignore`",
        A_OVER_B,
        {"covariates": None, "ignore": "x"},
    ),
    ("1st,2nd,3rd,4th/a,b,-,-/a,b,-,-", RANKED, "in `missing`", A_OVER_B, {"missing": "-"}),
    ("1st,2nd,3rd/a,b,/a,,", RANKED, "`unranked`", A_OVER_B, {"unranked": "last"}),
    ("V1,V2/1,2/1,2", RANKED, "name it for that item", A_OVER_B, ("V1,V2", "a,b")),
    (
        "j,a,b/u,1,2/v,1,2",
        RANKED | {"row_labels": False},
        "role `ignore`",
        A_OVER_B,
        {"ignore": "j"},
    ),
    # Times.
    (WON, GAMES | {"date_format": "%Y"}, "or neither", WINS, {"date_format": None}),
    (DATED, GAMES | {"time": "t", "transpose": True}, "Leave it out", WINS, {"transpose": None}),
    (DATED.replace("2", ""), GAMES | {"time": "t"}, "Fill it in", WINS, ("cy,", "cy,2")),
    (
        "winner,loser,t/ann,bo,1.2.2020/bo,cy,3.4.2020",
        GAMES | {"time": "t"},
        "`date_format`",
        WINS,
        {"date_format": "day_first"},
    ),
    (
        DATED.replace("winner,loser", "r,c"),
        GAMES | {"row": "r", "column": "c", "time": "t"},
        "`winner` and `loser`",
        WINS,
        {"row": None, "column": None, "winner": "r", "loser": "c"},
    ),
    (
        YEARS,
        LIST | {"time": "t", "family": "network"},
        "a period with `where`",
        COUNTS,
        {"time": None, "where": "t=1"},
    ),
    (
        "r,c,n,t,l/a,x,1,1,u/a,y,2,1,u/b,x,3,1,u/b,y,4,1,u",
        LIST | {"time": "t", "layer": "l"},
        "Leave one out",
        MOVING,
        {"layer": None},
    ),
    (
        "k,x,y,t,z/a,1,2,1,5/b,3,4,1,6",
        {"time": "t", "covariates": "z"},
        "Leave out `covariates`",
        MOVING,
        {"covariates": None, "ignore": "z"},
    ),
    ("x,y,k,t/1,2,a,1/3,4,b,1", {"time": "t"}, "the role `id`", MOVING, {"id": "k"}),
    ("k,x,y,t/a,1,2,1/,3,4,1", {"time": "t", "id": "k"}, "Fill it in", MOVING, (",3,4", "b,3,4")),
    (
        "k,x,y,t/a,1,2,1/b,3,4,1/b,0,0,1",
        {"time": "t", "id": "k"},
        "Remove one",
        MOVING,
        ("/b,0,0,1", ""),
    ),
    (
        "id,q,w,t/a,no,1,1",
        SURVEY | {"time": "t", "count": "w"},
        "Leave `count` out",
        {("a (1)", "q:no"): 1},
        {"count": None, "ignore": "w"},
    ),
]


def cells_in(data, options):
    data = data.replace("/", "\n").encode() if isinstance(data, str) else data
    said = {name: value for name, value in options.items() if value is not None}
    return cells_of(read_table(data, **said)[0])


@pytest.mark.parametrize(("data", "said", "advice", "meant", "done"), CASES, ids=range(len(CASES)))
def test_following_the_advice_gives_the_table(data, said, advice, meant, done):
    with pytest.raises(EgmError, match=advice):
        cells_in(data, said)
    if isinstance(done, dict):
        found = cells_in(data, said | done)
    else:
        found = cells_in(data.replace(*done), said)
    assert found == (meant if isinstance(meant, dict) else cells_in(meant, RANKED))
