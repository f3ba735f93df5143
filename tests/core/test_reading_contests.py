"""A list of contests gives the same wins however its columns are named, ordered and coded."""

from collections import Counter
from itertools import permutations

import pytest

from egm_core import EgmError, fit, read_table
from tests.files import notes_on, read, text_of

FAMILY = {"family": "bradley_terry"}
# The first player, the second, and their scores.
GAMES = [
    ("ann", "bo", 3, 1),
    ("bo", "cy", 2, 2),
    ("cy", "ann", 0, 2),
    ("ann", "cy", 1, 4),
    ("bo", "ann", 10, 9),
    ("cy", "bo", 0, 1),
    ("ann", "bo", 2, 0),
]
DECIDED = [(a, b) if x > y else (b, a) for a, b, x, y in GAMES if x != y]
WITHOUT_TIE = dict(Counter(DECIDED))
WINS = WITHOUT_TIE | {("bo", "cy"): 1.5, ("cy", "bo"): 0.5}


def coded(won, lost, tied=None):
    lines = [(a, b, won if x > y else lost if x < y else tied) for a, b, x, y in GAMES]
    return [line for line in lines if line[2] is not None]


@pytest.mark.parametrize("family", [{}, FAMILY])
@pytest.mark.parametrize(
    "names",
    [
        ("winner", "loser"),
        ("Winning Team", "Losing Team"),
        ("winner_name", "loser_name"),
        ("WTeam", "LTeam"),
        ("chosen", "rejected"),
        ("Sieger", "Verlierer"),
    ],
)
def test_winners_are_known_by_name_in_any_order(names, family):
    lines = [(*names, "round"), *((*pair, k // 2) for k, pair in enumerate(DECIDED))]
    for order in permutations(range(3)):
        assert (
            read(text_of((), ([own[k] for k in order] for own in lines)), **family) == WITHOUT_TIE
        )


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("model_a,model_b,winner", ("model_a", "model_b", "tie (bothbad)")),
        ("model_a,model_b,winner", ("A", "B", "Tie")),
        ("HomeTeam,AwayTeam,FTR", ("H", "A", "D")),
        ("home,visitor,result", ("home win", "away win", "draw")),
        ("away,home,result", ("A", "H", "D")),
        ("Home,Away,Result", ("1", "2", "X")),
        ("White,Black,Result", ("1-0", "0-1", "½-½")),
        ("white_id,black_id,winner", ("white", "black", "draw")),
        ("left,right,choice", ("L", "R", "equal")),
        ("left,right,result", ("W", "L", "D")),
        ("team,opponent,result", ("Win", "Loss", "Tie")),
        ("first,second,outcome", ("1", "0", "0.5")),
        ("player1,player2,winner", ("1", "2", "draw")),
        ("p1,p2,score", ("3:1", "9 - 10", "2-2")),
        ("home,away,home_win", ("TRUE", "FALSE")),
        ("home,away,away_won", ("0", "1")),
        ("host,guest,result", ("1.0", "0.0", "0.5")),
    ],
)
def test_an_outcome_is_read_in_the_words_of_its_field(header, values):
    expected = WINS if len(values) == 3 else WITHOUT_TIE
    assert read(text_of([header], coded(*values)), **FAMILY) == expected


@pytest.mark.parametrize(
    "header",
    [
        "home_team,away_team,home_score,away_score",
        "HomeTeam,AwayTeam,FTHG,FTAG",
        "Team 1,Team 2,Score 1,Score 2",
        "home,away,hg,ag",
        "team,opponent,team_points,opponent_points",
        "playerA,playerB,goalsA,goalsB",
    ],
)
def test_the_higher_score_wins_in_any_order_of_columns(header):
    lines = [header.split(","), *GAMES, ("ann", "cy", "", "")]
    for order in ((0, 1, 2, 3), (0, 2, 3, 1), (3, 2, 1, 0)):
        text = text_of((), ([own[k] for k in order] for own in lines))
        assert read(text) == read(text, **FAMILY) == WINS
    assert "Line 9" in notes_on(text)["contests_unplayed"]


def test_the_winner_may_be_named():
    lines = [(a, b, a if x > y else b if x < y else "draw") for a, b, x, y in GAMES]
    assert read(text_of(["team1,team2,winner"], lines)) == WINS
    assert read(text_of((), lines), **FAMILY) == WINS
    blank = text_of(["team1,team2,winner"], lines).replace("draw", "")
    with pytest.raises(EgmError, match=r"Line 3.*`tie`.*`blank`"):
        read(blank)
    assert (read(blank, tie=""), read(blank, blank="missing")) == (WINS, WITHOUT_TIE)
    with pytest.raises(EgmError, match=r"Line 9.*'di'.*neither"):
        read(blank + "ann,bo,di\n", tie="")


def test_a_list_with_no_header_keeps_its_first_contest():
    assert read(text_of((), DECIDED), **FAMILY) == WITHOUT_TIE
    assert read(text_of((), (("2024-05-01", *own) for own in DECIDED)), **FAMILY) == WITHOUT_TIE
    assert read(text_of((), DECIDED), winner=2, loser=1) == Counter(own[::-1] for own in DECIDED)
    assert read("7,3\n3,9\n9,7\n7,3\n", **FAMILY) == {("7", "3"): 2, ("3", "9"): 1, ("9", "7"): 1}


def test_a_line_may_stand_for_several_contests():
    wins = {("ann", "bo"): 4, ("bo", "ann"): 2, ("bo", "cy"): 3}
    assert read("a,b,wins_a,wins_b,draws\nann,bo,3,1,2\nbo,cy,3,0,0\n", **FAMILY) == wins
    assert read("team,opponent,wins,losses\nann,bo,4,2\nbo,cy,3,0\n", **FAMILY) == wins
    assert read("n,loser,winner\n4,bo,ann\n2,ann,bo\n3,cy,bo\n", **FAMILY) == wins
    repeated = "first,second,outcome,count\nann,bo,1,3\nann,bo,0.5,2\nbo,ann,1,1\nbo,cy,1,3\n"
    assert read(repeated, **FAMILY) == wins
    assert read_table(repeated.encode(), **FAMILY)[0].evenness == 2 / 4
    flagged = "model_a,model_b,winner_model_a,winner_model_b,winner_tie"
    assert read(text_of([flagged], coded("1,0,0", "0,1,0", "0,0,1"))) == WINS
    assert read("winner,loser,draw\nann,bo,false\nbo,ann,true\n") == {
        ("ann", "bo"): 1.5,
        ("bo", "ann"): 0.5,
    }


def test_only_the_lines_that_were_played_count():
    lines = [(*own, "played") for own in GAMES] + [("ann", "bo", 0, 0, "to come")]
    text = text_of(["home,away,home_score,away_score,status"], lines)
    assert read(text, where="status=played") == read(text, where="status!=to come") == WINS
    with pytest.raises(EgmError, match="'status' holds 'played', 'to come'"):
        read(text, where={"status": "over"})


@pytest.mark.parametrize(
    ("header", "values", "words", "roles"),
    [
        ("a,b,winner", (0, 1), "first_won", {"first_won": 0}),
        ("a,b,result", (2, 1), "first_won", {"first_won": 2, "second_won": 1}),
        ("away,home,result", (1, 0), "first", {"first": "away", "second": "home"}),
        ("team1,team2,result", ("H", "A"), "first_won", {"first_won": "H"}),
    ],
)
def test_an_outcome_with_two_meanings_is_refused(header, values, words, roles):
    text = text_of([header], coded(*values))
    with pytest.raises(EgmError, match=words):
        read(text, **FAMILY)
    assert read(text, **FAMILY, **roles) == WITHOUT_TIE


@pytest.mark.parametrize(
    ("text", "roles", "words"),
    [
        ("home,away\nann,bo\nbo,ann\n", {}, "which of 'home', 'away' won"),
        ("a,b,result,weight\nann,bo,1,3\nbo,ann,1,2\n", {}, "'weight'.*`count`"),
        ("x,y\nann,bo\nbo,ann\n", {}, "roles `winner` and `loser`"),
        ("ann,bo,3,1\nbo,ann,2,2\nann,bo,0,1\n", {}, "first_score.*first_wins"),
        ("winner,loser\nann,bo\nbo,bo\n", {}, "Line 3.*also the other player"),
        ("winner,loser\nann,bo\nbo,\nbo,ann\n", {}, "Line 3 has an empty label in column 'loser'"),
        ("a,b,score_a,score_b\nann,bo,1,\nbo,ann,1,2\n", {}, "Line 2, column 'score_b'"),
        ("winner,loser\nann,bo\n", {"winner": "victor", "loser": "loser"}, "'victor'.*no such"),
        ("winner,loser\nann,bo\n", {"winner": "winner"}, "go together"),
        (
            "winner,loser\nann,bo\n",
            {"winner": 1, "loser": "winner"},
            "both by `winner` and by `loser`",
        ),
    ],
)
def test_a_list_that_does_not_say_who_won_is_refused(text, roles, words):
    with pytest.raises(EgmError, match=words):
        read(text, **FAMILY, **roles)


def test_the_reading_names_the_roles_and_the_values():
    text = text_of(["day,Home,Away,Result"], (("Sunday", *own) for own in coded("H", "A", "D")))
    table, reading = read_table(text.encode(), **FAMILY)
    chosen = {"first": "Home", "second": "Away", "outcome": "Result", "ignore": ["day"]}
    chosen |= {"first_won": "H", "second_won": "A", "tie": "D", "header": True}
    assert chosen.items() <= reading.model_dump().items()
    assert reading.preview[1].model_dump() == {
        "name": "Home",
        "role": "first",
        "holds": "text",
        "values": ["ann", "bo", "cy", "ann", "bo"],
    }
    assert fit(table, **FAMILY).details.wins == [3, 2.5, 1.5]
