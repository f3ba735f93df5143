"""Wide tables, long tables and edge lists, as programs and people write them."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from egm_core import EgmError, fit, read_table
from tests.files import cells_of, notes_on, read, text_of, workbook

DRINKS = ("tea", "coffee", "juice")
ROWS = {
    ("Town", "young"): (9, 4, 0),
    ("Town", "old"): (3, 15, 7),
    ("Country", "young"): (21, 2, 30),
    ("Country", "old"): (5, 11, 6),
}
LONG = [(*row, drink, n) for row, own in ROWS.items() for drink, n in zip(DRINKS, own, strict=True)]
LEVELS = {(f"{area}:{age}", drink): n for area, age, drink, n in LONG if n}
TOWN = {(age, drink): n for area, age, drink, n in LONG if n and area == "Town"}
FRAME = pd.DataFrame(LONG, columns=["area", "age", "drink", "n"])

PIVOT = """Sum of n,,drink,,,
area,age,tea,coffee,juice,Grand Total
Town,young,9,4,,13
,old,3,15,7,25
Town Total,,12,19,7,38
Country,young,21,2,30,53
,old,5,11,6,22
Country Total,,26,13,36,75
Grand Total,,38,32,43,113
"""
FTABLE = """              drink tea coffee juice
area    age
Town    young         9      4     0
        old           3     15     7
Country young        21      2    30
        old           5     11     6
"""


def crossed(index, columns, **more):
    return FRAME.pivot_table("n", index, columns, "sum", sort=False, **more)


def excel(frame, path):
    frame.to_excel(path / "saved.xlsx")
    return (path / "saved.xlsx").read_bytes()


@pytest.mark.parametrize(
    "data",
    [
        PIVOT,
        PIVOT.replace("\n,old,3", "\nTown,old,3").replace("\n,old", "\nCountry,old"),
        PIVOT.replace(",", ";"),
        workbook(
            [int(x) if x.isdecimal() else x or None for x in own.split(",")]
            for own in PIVOT.splitlines()
        ),
        FTABLE,
        crossed(["area", "age"], "drink", margins=True).to_csv(),
    ],
    ids=["pivot", "repeated labels", "semicolons", "xlsx", "ftable", "pandas"],
)
def test_two_levels_of_row_labels_are_joined_and_subtotals_dropped(data):
    assert read(data) == LEVELS


def test_two_levels_of_column_labels_are_joined(tmp_path):
    turned = {(drink, row): n for (row, drink), n in LEVELS.items()}
    frame = crossed("drink", ["area", "age"])
    pivot = (
        "Sum of n,Column Labels,,,,,,\n,Town,,Town Total,Country,,Country Total,Grand Total\n"
        "Row Labels,young,old,,young,old,,\ntea,9,3,12,21,5,26,38\ncoffee,4,15,19,2,11,13,32\n"
        "juice,,7,7,30,6,36,43\nGrand Total,13,25,38,53,22,75,113\n"
    )
    margins = crossed("drink", ["area", "age"], margins=True)
    for data in (frame, margins, frame.to_csv(), excel(frame, tmp_path), pivot):
        assert read(data) == turned
    assert read(excel(frame.T, tmp_path)) == read(margins.T) == LEVELS
    assert read(pivot, transpose=True) == LEVELS


@pytest.mark.parametrize("names", [DRINKS, (1, 2, 3)])
def test_an_spss_crosstab_gives_its_counts(names):
    plain = [
        ["age * drink Crosstabulation"],
        [None, None, "drink", None, None, "Total"],
        [None, None, *names],
        ["age", "young", 9, 4, 0, 13],
        [None, "old", 3, 15, 7, 25],
        ["Total", None, 12, 19, 7, 38],
    ]
    shares = [[None, *own] for own in plain[:3]]
    for own in plain[3:]:
        percents = (f"{n / own[-1]:.1%}" for n in own[2:])
        shares += [[*own[:2], "Count", *own[2:]], [None, None, "% within age", *percents]]
    expected = {(age, str(names[DRINKS.index(drink)])): n for (age, drink), n in TOWN.items()}
    assert read(workbook(plain, ["A4:A5", "F2:F3", "C2:E2"])) == read(workbook(plain)) == expected
    assert read(workbook(shares, ["A4:A7", "B4:B5", "B6:B7", "A8:B9", "G2:G3"])) == expected


def test_a_blank_is_zero_only_in_a_pivot_table_or_when_asked():
    text = "age,tea,coffee,juice\nyoung,9,4,\nold,3,15,7\n"
    assert read(text) == TOWN | {("young", "juice"): None}
    assert read(text, blank="zero") == read(text.replace("age", "Row Labels")) == TOWN
    assert read(text.replace("4,", "4,-"), missing="-") == read(
        text.replace("4,", "4,-9"), missing=-9
    )
    assert "blank" in notes_on(PIVOT)["blanks_are_zero"]


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("# From BIOM\n#OTU ID\t{}\ttaxonomy", "{}\t{}\tk__Bacteria; p__Firmicutes"),
        ("label\tGroup\tnumOtus\t{}", "0.03\t{}\t3\t{}"),
        ('# Program:"a", "b\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t{}', "{}\t1\t5\t9\t+\t5\t{}"),
        ("Exported\t2024-05-01\nFilter\tnone\n\nage\t{}", "{}\t{}"),
        ("```tsv\nage\t{}", "{}\t{}"),
    ],
)
def test_what_a_program_writes_beside_the_counts_is_left_out(header, line):
    lines = [line.format("young", "9\t4\t0"), line.format("old", "3\t15\t7")]
    assert read("\n".join([header.format("\t".join(DRINKS)), *lines])) == TOWN


@pytest.mark.parametrize(
    "footnote", [";;;\nMade up;;;", "Source: made up;;;", "Source:;us;;", "\nMade up; by us"]
)
def test_a_footnote_is_no_row(footnote):
    assert read(f"age;tea;coffee;juice\nyoung;9;4;0\nold;3;15;7\n{footnote}\n") == TOWN


@pytest.mark.parametrize(
    ("answer", "last_lines"), [("1", ",,\n{},,\n,no,"), ("not at all", "{},,\n,no,")]
)
def test_a_last_line_with_one_answer_is_no_footnote(answer, last_lines):
    text = f"q1,q2,q3\n{answer},no,yes\n0,yes,no\n{answer},no,no\n{last_lines.format(answer)}\n"
    table, reading = read_table(text.encode(), layout="records")
    assert len(table.rows) == 5
    assert not reading.notes


SITES = "site,{},a,b,c\nw,{},19,2,30\nx,{},4,25,6\ny,{},17,18,1\nz,{},2,2,40\n"


@pytest.mark.parametrize(
    "extra", [("soil", "clay", "sand", "clay", "loam"), ("year", 2001, 2002, 2001, 2003)]
)
def test_a_column_that_may_describe_the_rows_is_refused_until_it_is_named(extra):
    text = SITES.format(*extra)
    with pytest.raises(EgmError, match=f"'{extra[0]}'.*`ignore`, `covariates`"):
        read(text)
    assert read_table(text.encode(), ignore=extra[0])[0].columns == ("a", "b", "c")


def test_text_covariates_become_indicators_and_a_constant_one_is_named():
    text = SITES.format("soil", "clay", "sand", "clay", "loam")
    names, values, *_ = read_table(text.encode(), covariates="soil")[0].row_covariates
    assert (names, values.tolist()) == (
        ("soil:loam", "soil:sand"),
        [[0, 0], [0, 1], [0, 0], [1, 0]],
    )
    coded = read_table(SITES.format("soil", 1, 3, 1, 2).encode(), factors="soil")[0].row_covariates
    assert (coded.names, coded.values.tolist()) == (("soil:2", "soil:3"), values.tolist())
    for value in ("clay", 7):
        same = SITES.format("soil", *[value] * 4)
        assert "'soil'" in notes_on(same, covariates="soil")["constant_covariate"]


def test_a_long_table_is_read_in_any_order_of_columns():
    lines = [
        ("origin", "destination", "flow", "year"),
        *((*own, n, 2020) for own, n in TOWN.items()),
    ]
    for order in permutations(range(4)):
        assert read(text_of((), ([own[k] for k in order] for own in lines))) == TOWN


def test_more_than_two_sides_must_be_chosen_among():
    text = FRAME.to_csv()
    with pytest.raises(
        EgmError, match=r"'n' holds counts by 'area', 'age', 'drink'.*`row`, `column`"
    ):
        read(text)
    with pytest.raises(EgmError, match="`row`, `column` and `count`"):
        read(text.replace(",n\n", ",orders\n"))
    roles = {"column": "drink", "count": "n"}
    assert read(text, row=["area", "age"], **roles) == LEVELS
    assert read(text, row="age", where="area=Town", **roles) == TOWN
    assert read(text, row="age", **roles)["old", "coffee"] == 15 + 11
    assert set(read(text, row="age", column="drink").values()) == {2}


def test_two_label_columns_beside_several_numbers_may_be_long_or_wide():
    text = text_of(["area", "age", *DRINKS], ((*row, *own) for row, own in ROWS.items()))
    with pytest.raises(EgmError, match=r"`row`, `column` and `count`.*`id` once for each"):
        read(text)
    assert read(text, id=["area", "age"]) == LEVELS
    assert read(text, row="area", column="age", count="tea")["Country", "young"] == 21


def test_a_label_that_is_merged_or_stated_once_holds_for_the_lines_below():
    lines = [("age", "drink", "n"), *(own[1:] for own in LONG[:6])]
    once = [(None if k % 3 != 1 and k else age, *rest) for k, (age, *rest) in enumerate(lines)]
    assert read(workbook(once, ["A2:A4", "A5:A7"])) == read(workbook(once)) == TOWN


def test_covariates_of_a_long_table_belong_to_its_cells():
    frame = FRAME.assign(row=FRAME.area + FRAME.age, x=np.arange(12) ** 2 % 7)
    roles = {"row": "row", "column": "drink", "count": "n", "covariates": ["x"]}
    table = read_table(frame.to_csv().encode(), **roles)[0]
    by_hand = read_table(frame[["row", "drink", "n"]])[0].with_cell_covariates(
        ["x"], frame[["x"]].to_numpy(), frame[["row", "drink"]].to_numpy()
    )
    assert fit(table, dimensions=0).deviance == pytest.approx(fit(by_hand, dimensions=0).deviance)
    assert fit(frame, dimensions=0, **roles).df == (4 - 1) * (3 - 1) - 1


def test_total_is_a_word_in_a_text():
    text = "document,word,count\na,total,3\na,sum,1\na,tax,5\nb,total,1\nb,tax,2\n"
    assert len(read(text, family="wordfish")) == len(read(text, totals="keep")) == 5


EDGES = {("1", "2"): 3, ("2", "10"): 1, ("10", "1"): 2, ("1", "10"): 5, ("4", "2"): 1}
WEIGHTED = [(*pair, n) for pair, n in EDGES.items()]


@pytest.mark.parametrize(
    "text",
    [
        text_of((), WEIGHTED, " "),
        "# an edge list\n# with some weights\n" + text_of((), WEIGHTED, " "),
        "% asym positive\n% 5 4 4\n" + text_of((), WEIGHTED, "\t").replace("\t", " ", 1),
        "# Nodes: 4\n# ToNodeId\tFromNodeId\tWeight\n"
        + text_of((), ((b, a, n) for a, b, n in WEIGHTED), "\t"),
        text_of((), ((a, b, {"weight": n} if n > 1 else {}) for a, b, n in WEIGHTED), " "),
        text_of(
            ["Id,Target,Source,Type,Weight"],
            ((k, b, a, "Directed", n) for k, (a, b, n) in enumerate(WEIGHTED)),
        ),
        text_of(["node1,node2,calls"], WEIGHTED),
        text_of(
            ["from,to,timestamp"],
            ((a, b, 1_700_000_000 + k) for a, b, n in WEIGHTED for k in range(n)),
        ),
        ",1,2,4,10\n1,0,3,0,5\n2,0,0,0,1\n4,0,1,0,0\n10,2,0,0,0\n",
    ],
)
def test_an_edge_list_is_read_as_each_tool_writes_it(text):
    assert read(text, family="network") == EDGES


def test_a_network_may_have_lone_nodes_or_two_modes():
    text = "from,to\nNA,ZA\nZA,BW\nAO,\n"
    table = read_table(text.encode(), family="network", nodes=["MZ"])[0]
    assert set(table.rows) == set(table.columns) == {"NA", "ZA", "BW", "AO", "MZ"}
    assert cells_of(table) == {("NA", "ZA"): 1, ("ZA", "BW"): 1}
    table = read_table(b"user,film\n1,1\n1,2\n2,3\n", family="network", two_mode=True)[0]
    assert (table.rows, table.columns) == (("user:1", "user:2"), ("film:1", "film:2", "film:3"))
    with pytest.raises(EgmError, match="counts may be in 'calls', 'km'"):
        read("from,to,calls,km\na,b,1,7\nb,c,2,9\n", family="network")


def test_layers_are_not_added_up_unasked():
    text = FRAME.set_axis(["place", "row", "column", "count"], axis=1).to_csv(index=False)
    with pytest.raises(EgmError, match="'count' holds counts by 'row', 'column', 'place'"):
        read(text)


def test_ranks_and_gene_names_beside_counts_are_left_out():
    for names, fields in (("Phylum,Class,Genus", "p,c,g"), ("gene_name", "A")):
        text = f"id,tea,coffee,juice,{names}\nyoung,9,4,0,{fields}\nold,3,15,7,{fields}\n"
        assert read(text) == TOWN


@pytest.mark.parametrize("written", ["${}", "{} kg", "{}%", "{} €"])
@pytest.mark.parametrize("header", ["origin,destination,amount", "a,b,c"])
def test_amounts_with_a_unit_are_not_counted_as_ones_or_taken_for_answers(header, written):
    cells = zip("ppqqrr", "xyxyxy", [1.5, 20, 3, 14, 5, 6], strict=True)
    lines = [f"{row},{column},{written.format(amount)}" for row, column, amount in cells]
    with pytest.raises(EgmError, match="holds amounts with a unit"):
        read_table("\n".join([header, *lines]).encode())
