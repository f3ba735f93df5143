"""One refusal names every column in doubt, and its remedies give the table that was meant."""

import numpy as np
import pytest

from egm_core import EgmError, ReadOptions, read_table
from egm_core.data.reading.layouts.doubts import followed
from tests.core.test_reading_values import SUMS, TAXA, X, grid, listed, ranked, scores, text
from tests.files import cells_of, notes_on, text_of

RNG = np.random.default_rng(0)
RASCH = {"family": "rasch"}
SURVEY = {"family": "categorical"}
GAMES = {"family": "bradley_terry"}
COUNTS = text(grid(X))
ITEMS = scores(40, 5)
TEST = text(grid(ITEMS))
AGES = RNG.integers(18, 80, 40)
PAIRS = [("NS"[k % 2], "abc"[k % 3]) for k in range(30)]
LONG = "r,c,n\na,x,1\na,y,2\nb,x,3\nb,y,4\n"
WON = "winner,loser\nann,bo\nbo,cy\ncy,ann\nann,cy\n"
VOTES = [(f"b{k % 4}", f"m{k // 4}", RNG.choice(["ja", "nein"])) for k in range(40)]
CODES = RNG.choice([1, 2, 5, 6, 7, 8, 9], (40, 9), p=[0.45, 0.01, 0.01, 0.4, 0.01, 0.01, 0.11])
PLACES = ["1st", "2nd", "3rd", "4th"]
DAYS = [f"2021-05-0{k % 5 + 1}" for k in range(40)]
WORDS = np.array(["ei", "joo"])[ITEMS]
PATTERNS = "0000 1111 1011 1111 1000 0001 1010 0001 1000 1010 1010 1010 1010 1011 1011"
LONG_TEST = scores(15, 20)
SHORT_TEST = np.array([list(map(int, own)) for own in PATTERNS.split()])
SHARES = {f"p{j}": np.rint(100 * X[:, j] / X[:, :3].sum(axis=1)).astype(int) for j in range(3)}
BOXES = ["Milk", "Tea", "Milk;Tea", "Tea"]
RATINGS = np.random.default_rng(1).integers(1, 6, (40, 5))


def quiz():
    """As a course's platform exports it."""
    lines = grid(ITEMS, 1, Tila=["valmis"] * 40, Aika=[f"{k % 7} min" for k in range(40)])
    lines = [[*line, total] for line, total in zip(lines, ["P", *ITEMS.sum(axis=1)], strict=True)]
    lines.append(["r40", "kesken", *"-" * 7])
    return text([*lines, ["Ka", "", "", *ITEMS.mean(axis=0).round(2), ITEMS.sum() / 40]])


# The file, what the user says, the columns in doubt, and the file as it was meant.
CASES = {
    "text and numbers after counts": (
        text(grid(X, Maa=list("ababbab"), Toisto=[1, 2, 3, 1, 2, 3, 1])),
        {},
        "Maa Toisto",
        COUNTS,
    ),
    "years and fractions among counts": (
        text(grid(X % 90, 1, Vuosi=[2001, 2003] * 3 + [2002], pH=RNG.uniform(4, 8, 7).round(2))),
        {},
        "Vuosi pH",
        text(grid(X % 90)),
    ),
    "a column beyond the total": (text(grid(X, S=SUMS, M=X.max(axis=1))), {}, "M", COUNTS),
    "a total that is not the sum": (text(grid(X, Total=SUMS // 2 + 7)), {}, "Total", COUNTS),
    "a row of fractions": (COUNTS + text([["sd", *X.std(axis=0).round(1)]]), {}, "kuka", COUNTS),
    "a parent with a remainder": (TAXA.replace("B,10", "B,14"), {}, "taxon", TAXA),
    "a difference among counts": (text(grid(X, D=X[:, 0] - X[:, 1])), {}, "D", COUNTS),
    "the numbers of answers below a test": (TEST + text([["N", *[40] * 5]]), RASCH, "kuka", TEST),
    "halves below a test": (TEST + text([["SD", *[0.5] * 5]]), RASCH, "kuka", TEST),
    "the sums of two items in a short test": (
        text(grid(SHORT_TEST, A=SHORT_TEST[:, ::2].sum(axis=1))),
        RASCH,
        "A",
        text(grid(SHORT_TEST)),
    ),
    "words for missing": (LONG.replace("2", "-"), {}, "n", LONG.replace("2", "NA")),
    "a negative code": (LONG.replace("2", "-9"), {}, "n", LONG.replace("2", "NA")),
    "either decimal mark": (
        LONG.replace(",", ";").replace("2", "2.064"),
        {},
        "n",
        LONG.replace("2", "2.064"),
    ),
    "numbers as labels": ("k,a,b\n7,1,2\n3,3,4\n", {}, "k", ",a,b\n7,1,2\n3,3,4\n"),
    "an empty label": (LONG + "b,,9\n", {}, "c", LONG),
    "three sides": (
        "r,c,l,n\n"
        + "".join(f"{own[:4]}{k},{own[4:]}\n" for own in LONG.split()[1:] for k in "pq"),
        {},
        "r c l n",
        "r,c,n\na,x,2\na,y,4\nb,x,6\nb,y,8\n",
    ),
    "two labels and several numbers": (
        "r,c,u,v\na,x,1,5\na,y,2,9\nb,x,3,2\nb,y,4,4\n",
        {},
        "r c u v",
        ",u,v\na:x,1,5\na:y,2,9\nb:x,3,2\nb:y,4,4\n",
    ),
    "two that may be counts": (
        "from,to,calls,km\na,b,1,7\nb,c,2,9\n",
        {"family": "network"},
        "calls km",
        "from,to,n\na,b,1\nb,c,2\n",
    ),
    "a measure beside pairs": (
        text_of(["r,c,ikä"], ((*pair, age) for pair, age in zip(PAIRS, AGES, strict=False))),
        {},
        "ikä",
        text_of(["r,c,n"], ((*pair, 1) for pair in PAIRS)),
    ),
    "a measure before pairs": (
        text_of(["ikä,r,c"], ((age, *pair) for pair, age in zip(PAIRS, AGES, strict=False))),
        {},
        "ikä",
        text_of(["r,c,n"], ((*pair, 1) for pair in PAIRS)),
    ),
    "counts by year under any name": (
        listed({2020: X - X // 3, 2021: X // 3}),
        {},
        "jahr zahl",
        COUNTS,
    ),
    "a line of percentages": (COUNTS + "osuus" + ",16.7%" * 6, {}, "c0", COUNTS),
    "a quiz": (quiz(), RASCH, "Tila Aika c0", TEST + "r40,,,,,\n"),
    "all that is no item": (
        text(grid(ITEMS, 2, Ikä=AGES, Paino=RNG.uniform(1, 3, 40).round(2), Sp=list("mn") * 20)),
        RASCH,
        "Ikä Paino Sp",
        TEST,
    ),
    "a sum with a slip": (
        text(grid(ITEMS, P=ITEMS.sum(axis=1) + np.eye(40, dtype=int)[3])),
        RASCH,
        "P",
        TEST,
    ),
    "free text": (
        text(grid(ITEMS, Muuta=["", "", "", "ai " * 400] * 10, Miksi=[*"abcdefgh", *[""] * 32])),
        SURVEY,
        "Muuta Miksi",
        TEST,
    ),
    "a code after a valley": (
        text(grid(CODES)),
        SURVEY,
        "c0",
        text(grid(np.where(CODES == 9, "", CODES.astype(str)))),
    ),
    "ticked boxes": (
        text_of(["id,has"], enumerate(BOXES)),
        SURVEY,
        "has",
        "id,has:Milk,has:Tea\n0,yes,no\n1,no,yes\n2,yes,yes\n3,no,yes\n",
    ),
    "frequencies": ("a,b,Freq\nx,u,2\nx,v,1\n", SURVEY, "Freq", "a,b\nx,u\nx,u\nx,v\n"),
    "an answer on each line": (
        text_of(["asia,puolue,edustaja,kanta"], ((b, m < "m5", m, v) for b, m, v in VOTES)),
        SURVEY,
        "asia edustaja kanta",
        text_of(["bill,member,vote"], VOTES),
    ),
    "a case with no covariate": (
        text(grid(ITEMS, x=["", *AGES[1:]])),
        RASCH | {"covariates": "x"},
        "x",
        text(grid(ITEMS, x=AGES)[:1] + grid(ITEMS, x=AGES)[2:]),
    ),
    "no logarithm": (
        "s,a,b,x\nu,1,2,0\nv,3,4,2\nw,5,6,3\n",
        {"log_covariates": "x"},
        "x",
        "s,a,b,x\nv,3,4,2\nw,5,6,3\n",
    ),
    "a player against itself": (WON + "bo,bo\n", GAMES, "loser", WON),
    "players under other names": (WON.replace("winner,loser", "x,y"), GAMES, "x y", WON),
    "how often": (
        "home,away,result,times\nann,bo,H,2\nann,bo,A,1\n",
        GAMES,
        "times",
        "winner,loser\nann,bo\nann,bo\nbo,ann\n",
    ),
    "scores under other names": (
        "home,away,x,y\nann,bo,2,0\nbo,cy,3,1\nann,cy,1,4\ncy,ann,0,2\n",
        GAMES,
        "x y",
        WON,
    ),
    "a winner in code": (
        "a,b,winner\nann,bo,0\nbo,cy,0\nann,cy,1\ncy,ann,1\n",
        GAMES,
        "winner",
        WON,
    ),
    "no winner": (
        "a,b,winner\nann,bo,ann\nbo,cy,bo\nann,cy,cy\ncy,ann,ann\nbo,ann,\n",
        GAMES,
        "winner",
        WON,
    ),
    "rankings counted under another name": (
        text_of(["ääniä", *PLACES], ((k % 3 + 1, *own) for k, own in enumerate(ranked()))),
        GAMES,
        "ääniä",
        text_of(["count", *PLACES], ((k % 3 + 1, *own) for k, own in enumerate(ranked()))),
    ),
    "postcodes among counts": (
        text(grid(X % 90, 1, PLZ=10_115 + 977 * AGES[:7])),
        {},
        "PLZ",
        text(grid(X % 90)),
    ),
    "a few serial numbers": (text(grid(X, 1, Lp=range(1, 8))), {}, "Lp", COUNTS),
    "dates among counts": (text(grid(X, 1, Pvm=DAYS[:7])), {}, "Pvm", COUNTS),
    "text beside a few small counts": (
        text(grid(X[:3] % 9 + 1, Maa=list("aba"))),
        {},
        "Maa",
        text(grid(X[:3] % 9 + 1)),
    ),
    "percentages beside their counts": (
        text(grid(X[:, :3], **SHARES)),
        {},
        "p0 p1 p2",
        text(grid(X[:, :3])),
    ),
    "a total with a remainder": (text(grid(X, Kaikki=SUMS + AGES[:7] % 5)), {}, "Kaikki", COUNTS),
    "a small total that is not last": (
        ",a,b,c\nw,2,3,2\nx,2,2,1\ny,3,9,3\nYht,7,14,6\nKa,2,5,2\n",
        {},
        "1",
        ",a,b,c\nw,2,3,2\nx,2,2,1\ny,3,9,3\n",
    ),
    "a line after the means": (
        COUNTS + text([["Ka", *X.mean(axis=0).round(2)], ["Maks", *X.max(axis=0)]]),
        {},
        "kuka",
        COUNTS,
    ),
    "a level of percentages": (
        listed({"kpl": X, "osuus": (100 * X / SUMS[:, None]).round(1)}),
        {"row": "von", "column": "nach", "count": "zahl"},
        "jahr",
        listed({"kpl": X}),
    ),
    "ages among numbers, with no family": (text(grid(ITEMS, 2, Ikä=AGES)), {}, "Ikä", TEST),
    "ages among words, with no family": (
        text(grid(WORDS, 2, Ikä=AGES)),
        {},
        "Ikä",
        text(grid(WORDS)),
    ),
    "dates among answers": (text(grid(WORDS, 1, Pvm=DAYS)), SURVEY, "Pvm", text(grid(WORDS))),
    "tallies below words": (
        text([*grid(WORDS), ["N", *[40] * 5]]),
        SURVEY,
        "kuka",
        text(grid(WORDS)),
    ),
    "a pass mark after the total": (
        text(grid(ITEMS, P=ITEMS.sum(axis=1), Läpi=(ITEMS.sum(axis=1) > 2) * 1)),
        RASCH,
        "Läpi",
        TEST,
    ),
    "codes 1 and 2 among items": (text(grid(ITEMS, 1, Sp=1 + AGES % 2)), RASCH, "Sp", TEST),
    "scores of scales, among few cases": (
        text(grid(LONG_TEST, A=LONG_TEST[:, ::2].sum(axis=1), B=LONG_TEST[:, 1::2].sum(axis=1))),
        RASCH,
        "A B",
        text(grid(LONG_TEST)),
    ),
    "a code of -1": (
        text(grid(ITEMS + 1, x=np.where(AGES > 60, -1, 1 + AGES % 2))),
        SURVEY,
        "x",
        text(grid(ITEMS + 1, x=np.where(AGES > 60, "", (1 + AGES % 2).astype(str)))),
    ),
    "years beside edges": (
        "van,naar,jaar\na,b,2015\nb,c,2019\na,b,2020\n",
        {"family": "network"},
        "jaar",
        "van,naar\na,b\nb,c\na,b\n",
    ),
    "two kinds of node": (
        "person_id,event_id\n1,1\n1,2\n2,2\n",
        {"family": "network"},
        "person_id event_id",
        "a,b\nperson_id:1,event_id:1\nperson_id:1,event_id:2\nperson_id:2,event_id:2\n",
    ),
    "shares beside a list's counts": (
        "r,c,u,v\na,x,1,0.1\na,y,2,0.2\nb,x,3,0.3\nb,y,4,0.4\n",
        {},
        "u v",
        LONG,
    ),
    "results taken for counts": (
        "a,b,x\nann,bo,1\nann,bo,0.5\nbo,ann,0\n",
        {},
        "x",
        "home,away,result\nann,bo,H\nann,bo,D\nbo,ann,A\n",
    ),
    "any two of three labels": (
        "a,b,c\np,x,u\np,x,v\nq,y,u\n",
        {"layout": "pairs"},
        "a b c",
        "a,b\np,x\np,x\nq,y\n",
    ),
    "labels that repeat": (
        "k,l,a,b\nx,u,1,2\nx,v,3,4\n",
        {"id": "k", "layout": "records"},
        "k",
        "k,a,b\nx:u,1,2\nx:v,3,4\n",
    ),
    "scores beside a round": (
        "k,home,away,x,y\n1,ann,bo,2,0\n1,bo,cy,3,1\n1,ann,cy,1,4\n2,cy,ann,0,2\n",
        GAMES,
        "x y",
        WON,
    ),
    "a contest with no covariate": (
        "winner,loser,x\nann,bo,1\nbo,cy,\ncy,ann,2\n",
        GAMES | {"covariates": "x"},
        "x",
        "winner,loser,x\nann,bo,1\ncy,ann,2\n",
    ),
    "rankers who may be items": (
        "wer,x,y,z\nann,fig,yam,pea\nbo,nut,fig,oat\ncy,rye,kale,leek\n",
        GAMES | {"layout": "rankings"},
        "wer",
        "1st,2nd,3rd\nfig,yam,pea\nnut,fig,oat\nrye,kale,leek\n",
    ),
    "means below ranks": (
        "wer,a,b,c\nj1,1,2,3\nj2,3,1,2\nj3,2,1,3\nj4,1,3,2\nKa,1.75,1.75,2.5\n",
        GAMES | {"layout": "rankings"},
        "a",
        "a,b,c\n1,2,3\n3,1,2\n2,1,3\n1,3,2\n",
    ),
    "the extremes and the median": (
        text([*grid(X), *([f.__name__, *f(X, axis=0)] for f in (np.min, np.median, np.max))]),
        {},
        "",
        COUNTS,
    ),
    "an item beside its reverse": (
        text(grid(RATINGS, R=6 - RATINGS[:, 1])),
        SURVEY,
        "R",
        text(grid(RATINGS)),
    ),
    "labels of which most are numbers": (
        text(grid(X, 1, Vene=[7, 5, 3, "C", 8, "D", 1])),
        {},
        "Vene",
        COUNTS,
    ),
    "text and a rate beside counts": (
        text(grid(X, 1, Kuu=list("abcabca"), Osuus=np.linspace(1.1, 6.2, 7).round(2))),
        {},
        "Kuu Osuus",
        COUNTS,
    ),
    "three sides of which two are numbers": (
        text(
            [
                ["nr", "Freq", "r", "l", "s"],
                *([k + 1, 3 * k + 2, k % 3, k // 3 % 3, "fm"[k // 9]] for k in range(18)),
            ]
        ),
        {},
        "r l s Freq",
        text([["r", "l", "Freq"], *([k % 3, k // 3, 6 * k + 31] for k in range(9))]),
    ),
    "zero for no rank": (
        "a,b,c\n1,2,0\n3,1,2\n",
        GAMES | {"layout": "rankings"},
        "c",
        "a,b,c\n1,2,\n3,1,2\n",
    ),
}


def refusal_of(data, **options):
    with pytest.raises(EgmError) as refused:
        read_table(data.encode(), **options)
    return refused.value


@pytest.mark.parametrize("case", CASES)
def test_one_refusal_names_all_and_its_advice_gives_the_table(case):
    data, said, columns, meant = CASES[case]
    refusal = refusal_of(data, **said)
    assert {*columns.split()} <= {name for doubt in refusal.doubts for name in doubt.columns}
    options = ReadOptions(**said)
    for doubt in refusal.doubts:
        assert doubt.message in str(refusal)
        assert doubt.remedies[0].keys() <= {*doubt.options}
        options = followed(options, doubt.remedies[0])
    clean = read_table(meant.encode(), **said)[0]
    assert cells_of(read_table(data.encode(), options)[0]) == cells_of(clean)


@pytest.mark.parametrize("case", CASES)
def test_each_other_remedy_settles_its_doubt(case):
    data, said, *_ = CASES[case]
    first = refusal_of(data, **said).doubts[0]
    for remedy in first.remedies[1:]:
        try:
            read_table(data.encode(), followed(ReadOptions(**said), remedy))
        except EgmError as refusal:
            messages = [doubt.message for doubt in refusal.doubts]
        else:
            messages = []
        assert first.message not in messages


def test_matches_with_no_family_are_not_taken_for_records():
    pairs = [("abcd"[k % 4], "abcd"[(k + 1 + k // 4 % 3) % 4]) for k in range(24)]
    lines = [(*pair, k % 3, k % 5) for k, pair in enumerate(pairs)]
    data = text([["Thuis", "Uit", "Voor", "Tegen"], *lines])
    meant = text([["home", "away", "home_score", "away_score"], *lines])
    (doubt,) = refusal_of(data).doubts
    table = read_table(data.encode(), **doubt.remedies[0])[0]
    assert cells_of(table) == cells_of(read_table(meant.encode(), **GAMES)[0])


def test_a_quote_that_opens_after_a_space_must_close_too():
    assert "line 2" in str(refusal_of('k,x,y\n "a,1,20\nb,40,5\nc,7,8\n'))


def test_a_refusal_marks_its_cell():
    (doubt,) = refusal_of(LONG.replace("3", "3x")).doubts
    assert (doubt.columns, doubt.line, doubt.values) == (["n"], 4, ["b", "x", "3x"])


def test_what_the_user_said_stands():
    aged = text(grid(ITEMS, Ikä=AGES, P=ITEMS.sum(axis=1)))
    table = read_table(aged.encode(), **SURVEY, layout="records", totals="keep")[0]
    assert {"Ikä", "P"} <= {*table.column_blocks}
    assert "'Ikä'" in notes_on(aged, **SURVEY, layout="records")["odd_columns"]
    summed = text(grid(X, S=SUMS)).encode()
    assert read_table(summed, covariates="S")[0].row_covariates.names == ("S",)
    numbered = text([line[1:] for line in grid(ITEMS, 1, nro=range(40))]).encode()
    table = read_table(numbered, **SURVEY, row_labels=False, layout="records")[0]
    assert table.column_blocks[0] == "nro"
    pairs = CASES["a measure beside pairs"][0].encode()
    assert read_table(pairs, count="ikä")[0].values.sum() == AGES[:30].sum()
