"""Surveys, tests and roll calls give the same answers in each of their shapes."""

from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from egm_core import EgmError, Restored, fit, from_records, predict, read_table
from tests.files import cells_of, notes_on, read, text_of

ITEMS = ("q1", "q2", "q3")
SCORES = {"11": (1, 0, 1), "7": (0, None, 1), "23": (1, 1, 0), "5": (0, 0, 0)}
LISTED = [
    (person, item, score)
    for person, own in SCORES.items()
    for item, score in zip(ITEMS, own, strict=True)
    if score is not None
]
ANSWERS = {(person, f"{item}:{score}"): 1 for person, item, score in LISTED}


def wide(right=1, wrong=0, unanswered=""):
    words = {1: right, 0: wrong, None: unanswered}
    return text_of(["id", *ITEMS], ((who, *map(words.get, own)) for who, own in SCORES.items()))


@pytest.mark.parametrize(
    "words", [(1, 0, ""), ("TRUE", "FALSE", "NA"), ("1.0", "0.0", "."), ("yes", "No", "")]
)
def test_right_and_wrong_may_be_words(words):
    assert read(wide(*words), family="rasch") == ANSWERS


@pytest.mark.parametrize("family", ["rasch", "categorical"])
@pytest.mark.parametrize("code", [9, 99, -99])
def test_a_code_far_from_the_answers_must_be_explained(family, code):
    text = wide(unanswered=code)
    with pytest.raises(EgmError, match=f"'q2' holds {code}.*missing.*not_missing"):
        read(text, family=family)
    assert read(text, family=family, missing=code) == ANSWERS
    assert ("7", f"q2:{code}") in read(text, family="categorical", not_missing=code)


def test_a_missing_code_is_no_missing_id_and_na_may_be_an_answer():
    assert read(wide(unanswered=7), family="rasch", missing=7) == ANSWERS
    assert ("7", "q2:NA") in read(wide(unanswered="NA"), family="categorical", not_missing="NA")


@pytest.mark.parametrize("family", ["rasch", "categorical"])
@pytest.mark.parametrize(
    "header",
    [("id", "item", "resp"), ("user_id", "question_id", "score"), ("member", "bill", "vote")],
)
def test_a_line_may_hold_one_answer(header, family):
    for order in permutations(range(3)):
        text = text_of((), ([own[k] for k in order] for own in (header, *LISTED)))
        assert read(text, family=family) == ANSWERS
    with pytest.raises(EgmError, match=r"Line 13 gives a second answer of '11' to 'q1'"):
        read(text_of(header, [*LISTED, LISTED[0]]), family=family)


def test_listed_answers_under_unknown_names_need_their_roles():
    text = text_of(["pupil,sum,mark"], LISTED)
    with pytest.raises(EgmError, match="the case the role `row`"):
        read(text, family="categorical")
    assert (
        read(text, row="pupil", column="sum", answer="mark")
        == read(text, family="rasch")
        == ANSWERS
    )


def test_variables_may_run_down_the_file():
    lines = (
        [item, *("" if own[k] is None else own[k] for own in SCORES.values())]
        for k, item in enumerate(ITEMS)
    )
    assert read(text_of(["item", *SCORES], lines), family="rasch", transpose=True) == ANSWERS


def with_column(name, values):
    return text_of((), zip(wide().splitlines(), (name, *values), strict=True))


def test_what_is_no_item_is_not_fitted_as_one():
    assert read(with_column("Total score", (2, 1, 2, 0)), family="rasch") == ANSWERS
    for name, values in (("age", (31, 45, 22, 60)), ("sex", "fmmf")):
        with pytest.raises(EgmError, match=f"'{name}'.*`ignore`"):
            read(with_column(name, values), family="rasch")
        assert read(with_column(name, values), family="rasch", ignore=name) == ANSWERS


def test_a_line_may_stand_for_several_cases():
    text = "size,colour,Freq\nsmall,red,2\nsmall,blue,0\nlarge,red,1\nlarge,blue,3\n"
    with pytest.raises(EgmError, match=r"'Freq'.*`count`"):
        read(text, family="categorical")
    chosen = Counter(answer for _, answer in read(text, family="categorical", count="Freq"))
    assert chosen == {"size:small": 2, "size:large": 4, "colour:red": 3, "colour:blue": 3}
    for times, words in (("2.5", "Line 2.*whole number"), ("1e12", "limits")):
        with pytest.raises(EgmError, match=words):
            read(text.replace("2", times), family="categorical", count="Freq")


@pytest.mark.parametrize("codes", [True, False])
def test_a_qualtrics_export_gives_only_its_questions(codes):
    lines = [
        "StartDate,Progress,Duration (in seconds),ResponseId,Q1,Q2",
        'Start Date,Progress,Duration (in seconds),Response ID,"Quiet,\nor not?",Again?',
        *[",".join(['"{""ImportId"":""x""}"'] * 6)] * codes,
        *(f"2024-05-0{k},100,6{k},R_{k},{'AB'[k % 2]},{k // 3}" for k in range(1, 5)),
    ]
    table, reading = read_table("\n".join(lines).encode(), family="categorical")
    assert table.rows == ("R_1", "R_2", "R_3", "R_4")
    assert table.columns == ("Q1:A", "Q1:B", "Q2:0", "Q2:1")
    assert reading.ignore == ["StartDate", "Progress", "Duration (in seconds)"]


def test_records_need_neither_a_header_nor_an_id():
    text = "1,0,1\n0,0,1\n1,1,0\n"
    assert read_table(text.encode(), family="rasch")[0].rows == ("1", "2", "3")
    assert len(cells_of(read_table(b"y,n\nn,n\ny,y\nn,y\n", family="categorical")[0])) == 8
    with pytest.raises(EgmError, match="Line 6 has a duplicate of the row label '7'"):
        read(wide() + "7,1,1,1\n", family="rasch")


def test_covariates_of_records_belong_to_the_cases():
    text = with_column("sex", "fmmf")
    listed = text_of(["id,item,resp,sex"], ((*own, "fm"[own[0] in ("7", "23")]) for own in LISTED))
    for data in (text, listed):
        names, values, *_ = read_table(data.encode(), family="categorical", covariates="sex")[
            0
        ].row_covariates
        assert (names, values.ravel().tolist()) == (("sex:m",), [0, 1, 1, 0])
    assert "'f'" in notes_on(text, family="categorical", covariates="sex")["covariate_indicators"]


def test_a_discriminant_takes_text_predictors_as_indicators():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=60), "soil": rng.choice(["clay", "loam", "sand"], 60)}
    )
    frame["kind"] = np.where(rng.logistic(frame.x + (frame.soil == "sand")) > 0, "a", "b")
    dummies = pd.get_dummies(frame, columns=["soil"], drop_first=True, dtype=float)
    fits = [(own, fit(own, family="discriminant", target="kind")) for own in (frame, dummies)]
    assert fits[0][1].deviance == pytest.approx(fits[1][1].deviance)
    chances = [
        predict(Restored(own, result), rows=from_records(own[:1])).rows.probabilities["a"]
        for own, result in fits
    ]
    assert chances[0] == pytest.approx(chances[1])


def test_an_unanswered_question_is_not_filled_from_the_line_above():
    text = "vote,town,age\nno,a,31\n,b,45\nyes,a,22\n,b,60\nno,c,31\n"
    assert ("2", "vote:no") not in read(text, layout="records")
    with pytest.raises(EgmError, match="Line 3 has an empty label in column 'vote'"):
        read(text)
