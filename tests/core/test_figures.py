"""The figure that each field publishes, held against the data, and the options of all pictures."""

import re
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import chi2

from egm_core import EgmError, Table, compare, fit
from egm_core.output import curves, files
from egm_core.output.look import Look, Names
from tests import tables
from tests.core.test_pictures import ERRORS, dots, fitted, intervals, panels, scene, ticks
from tests.harness import fit_by_command
from tests.service.saved_files import texts_in

ROUGH = {"starts": 1, "max_iterations": 5}  # Where it does not matter where the points are.
SCALE = ["never", "seldom", "often", "always"]


def frame(name):
    return pd.read_csv(tables.TABLES / f"{name}.csv", index_col=0)


def points(side):
    return pd.DataFrame(side.coordinates, side.labels)


def svg(result, kind="map", **choices):
    look = files.look_of(Names.of(result.reading), (1, 2), **choices)
    return files.fit_picture(result._fit, kind, "svg", look)


@cache
def ordination(dimensions=2):
    sites = frame("aravo_sites")[["Snow", "Slope", "ZoogD"]]
    settings = {"starts": 1, "penalty": 1, "permutations": 0, **ERRORS}
    return fit(frame("aravo").join(sites), covariates=[*sites], dimensions=dimensions, **settings)


@cache
def people():
    bfi = frame("bfi")[:300]
    answers = bfi[["A2", "A3", "A5", "N1", "N2", "N3"]]
    return answers.assign(sex=bfi.female.map({0: "men", 1: "women"}), age=bfi.age)


@cache
def factors():
    roles = {"group": "sex", "covariates": "age"}
    return fit(people(), family="categorical", ordered=True, starts=1, **roles)


@cache
def senate():
    votes = tables.TABLES / "senate109_first40.csv"
    return fit(votes, family="categorical", dimensions=1, starts=1, penalty=1, **ERRORS)


@cache
def biased():
    """The third item is 1.2 logits harder in the south, where abilities are also higher."""
    random = np.random.default_rng(0)
    south = np.arange(1_200) % 2
    logits = (random.normal(size=1_200) + 0.5 * south)[:, None] - np.linspace(-1, 1, 8)
    logits[:, 2] -= 1.2 * south
    scores = pd.DataFrame(1 * (random.random(logits.shape) < expit(logits)), columns=[*"abcdefgh"])
    return fit(scores.assign(land=np.where(south, "south", "north")), family="rasch", split="land")


@cache
def speeches():
    """Four common words lean far to one end or the other. Rare ones do by chance."""
    random = np.random.default_rng(0)
    weights = np.append([1, 1, -1, -1], np.zeros(296))
    rates = np.append(np.full(24, 30.0), np.full(276, 0.7))
    counts = random.poisson(rates * np.exp(np.outer(np.linspace(-1, 1, 12), weights)))
    words = ["tax", "market", "union", "wage", *(f"filler{k}" for k in range(296))]
    return fit(counts, columns=words, family="wordfish", penalty=1, starts=1), counts


def test_an_arrow_is_its_covariates_correlation_with_the_axes():
    drawn = scene(ordination())
    sites = points(ordination().rows)
    expected = [sites.corrwith(frame("aravo_sites")[name]) for name in ("Snow", "Slope")]
    multiple = float(re.search(r"times ([\d.]+)\.", drawn.caption)[1])
    assert drawn.arrows.labels == ["Snow", "Slope"]
    assert_allclose(drawn.arrows.ends, np.hstack([np.zeros((2, 2)), multiple * np.array(expected)]))
    [plane] = panels(ordination(), "map")
    assert_allclose([text.xy for text in plane.texts[:2]], drawn.arrows.ends[:, 2:])
    assert {"Snow", "Slope", "ZoogD:high"} <= {text.get_text() for text in plane.texts}


def test_every_level_has_its_centroid_and_so_has_the_first():
    means = points(ordination().rows).groupby(frame("aravo_sites").ZoogD).mean()
    centroids = scene(ordination()).centroids
    assert centroids.labels == ["ZoogD:high", "ZoogD:no", "ZoogD:some"]
    assert_allclose(centroids.places, means)
    assert centroids.counts == frame("aravo_sites").ZoogD.value_counts().sort_index().tolist()


def test_the_commands_file_of_covariates_names_every_level(tmp_path):
    outcome = fit_by_command(
        tables.TABLES / "aravo.csv",
        *(f"--row-covariates={tables.TABLES}/aravo_sites.csv", f"--map={tmp_path}/map.svg"),
        penalty=1,
        permutations=0,
        **ROUGH,
    )
    assert outcome.exit_code == 0, outcome.stderr
    texts = set(texts_in((tmp_path / "map.svg").read_bytes()))
    assert {"Snow", "ZoogD:high", "ZoogD:no", "ZoogD:some"} <= texts


def test_a_users_own_indicators_have_centroids_and_other_terms_have_arrows():
    size = np.arange(12.0)
    table = Table.from_counts(tables.counts("author")).with_covariates(
        "rows",
        ["size", "square", "wet", "dry"],
        np.c_[size, size**2, size % 3 == 1, size % 3 == 2],
        variables=["curve", "curve", "soil", "soil"],
    )
    drawn = scene(result := fit(table, starts=1, permutations=0))
    assert sorted(drawn.arrows.labels) == ["size", "square"]
    assert drawn.centroids.labels == ["soil:other", "wet", "dry"]
    assert_allclose(drawn.centroids.places, points(result.rows).groupby(size % 3).mean())


def test_columns_covariates_have_arrows_and_a_constant_has_none():
    size = np.arange(5.0)
    table = Table.from_counts(tables.counts("caith"))
    table = table.with_covariates(
        "columns", ["size", "bend", "same"], np.c_[size, size**2, size * 0]
    )
    result = fit(table, starts=1, permutations=0)
    arrows = scene(result).arrows
    assert sorted(arrows.labels) == ["bend", "size"]
    expected = np.corrcoef(size, np.transpose(result.columns.coordinates))[0, 1:]
    assert_allclose(arrows.correlations[arrows.labels.index("size")], expected)


def test_one_constrained_dimension_has_its_arrows_and_centroids_too():
    sites = points(ordination(1).rows)[0]
    by_title = {panel.get_title("left"): panel for panel in panels(ordination(1), "map")}
    means = sites.groupby(frame("aravo_sites").ZoogD).mean()
    assert_allclose(dots(by_title["Groups' mean positions"]), means.sort_values(ascending=False))
    arrows = by_title["Covariates' correlations with the positions"]
    expected = [sites.corr(frame("aravo_sites")[name]) for name in ticks(arrows)]
    assert_allclose([text.xy[0] for text in arrows.texts], expected)


def test_a_surveys_map_leads_with_the_answers_and_shows_the_groups_unasked():
    drawn = scene(factors())
    respondents, answers = drawn.sides
    assert respondents.quiet
    assert respondents.groups is None
    assert len({drawn.groups[k].colour for k in answers.groups}) == 6
    assert drawn.centroids.labels == ["men", "women"]
    assert_allclose(drawn.centroids.places, points(factors().rows).groupby(people().sex).mean())
    assert_allclose(drawn.arrows.correlations, [points(factors().rows).corrwith(people().age)])
    texts = set(texts_in(svg(factors())))
    assert {"men", "women", "age", "N1:5", "A3:5"} <= texts
    assert not texts & set(respondents.labels)
    assert scene(factors(), group_by="N1").centroids.labels == [f"N1 {k}" for k in range(6)]


def test_answers_are_joined_in_their_stated_order_and_centroids_are_weighted():
    answers = people().iloc[:, :4].map(lambda score: SCALE[int(score) * 2 // 3], na_action="ignore")
    weights = np.arange(len(answers)) % 3 * 0.7
    survey = answers.assign(sex=people().sex, share=weights)
    roles = {"group": "sex", "case_weight": "share"}
    result = fit(survey, family="categorical", answer_order=SCALE, **ROUGH, **roles)
    drawn = scene(result)
    assert [chain.name for chain in drawn.chains] == [*answers]
    for chain in drawn.chains:
        joined = [drawn.sides[1].labels[k] for k in chain.points]
        assert joined == [f"{chain.name}:{answer}" for answer in SCALE]
    men = (survey.sex == "men").to_numpy()
    mean = np.average(points(result.rows)[men], axis=0, weights=weights[men])
    assert_allclose(drawn.centroids.places[0], mean)
    assert not scene(fit(answers, family="categorical", penalty=1, **ROUGH)).chains


def test_long_questions_go_into_the_key():
    answers = frame("wg93")[:150].add_prefix("Do you agree with statement ")
    drawn = scene(result := fit(answers, family="categorical", starts=1, penalty=1))
    assert set(drawn.sides[1].texts) == set("12345")
    assert set(answers) <= set(texts_in(svg(result)))


@pytest.mark.parametrize("kind", ["positions", "map"])
def test_one_dimension_names_every_senator_in_order(kind):
    assert senate().pictures[0] == "positions"
    charts = [panel for panel in panels(senate(), kind) if panel.collections]
    expected = points(senate().rows)[0].sort_values(ascending=False, kind="stable")
    assert sorted(name for chart in charts for name in ticks(chart)) == sorted(expected.index)
    assert_allclose(np.concatenate([dots(chart) for chart in charts]), expected)
    assert_allclose(expected[ticks(charts[0])], dots(charts[0]))
    assert len({chart.get_xlim() for chart in charts}) == 1
    assert not set(senate().columns.labels) & set(texts_in(svg(senate(), kind)))


def test_of_too_many_rows_the_ends_and_those_asked_for_are_named():
    random = np.random.default_rng(0)
    rates = np.exp(2 + 0.4 * np.outer(random.normal(size=700), np.linspace(-1, 1, 6)))
    result = fit(random.poisson(rates), dimensions=1, starts=1)
    order = points(result.rows)[0].sort_values(ascending=False).index.tolist()
    ends, histogram = panels(result, "positions", labels=[order[350]])
    assert ticks(ends) == [*order[:25], order[350], *order[-25:]]
    assert sum(bar.get_height() for bar in histogram.patches) == 700


def test_wordfish_names_the_words_that_were_made_to_tell():
    result, counts = speeches()
    assert result.pictures[:2] == ["positions", "words"]
    [panel] = panels(result, "words")
    cloud, named = (np.asarray(own.get_offsets()) for own in panel.collections)
    used = counts.sum(axis=0) > 0
    assert_allclose(cloud[:, 1], counts.sum(axis=0)[used])
    assert_allclose(cloud[:, 0], np.array(result.details.word_weights, dtype=float)[used])
    assert {text.get_text() for text in panel.texts[:4]} == {"tax", "market", "union", "wage"}
    assert len(named) == len(panel.texts) < 40
    assert "filler7" in texts_in(svg(result, "words", labels="filler7"))


def test_the_picture_of_bias_finds_the_item_that_was_made_harder():
    apart, gaps = panels(biased(), "bias")
    names = apart.get_yticklabels()
    assert [text.get_text() for text in names if text.get_fontweight() == "bold"] == ["c"]
    assert names[0].get_text() == "c"
    lower, upper = intervals(gaps).T
    assert lower[0] < 1.2 < upper[0] < lower[0] + 0.8
    assert np.abs(dots(gaps)[1:]).max() < 0.4
    north, south = (np.asarray(own.get_offsets())[:, 0] for own in apart.collections[::2])
    assert_allclose(south - north, dots(gaps))


def test_bias_in_several_groups_has_no_intervals_for_the_widest_gap():
    scores = frame("lsat6").assign(form=np.resize([*"xyz"], 1_000))
    apart, gaps = panels(fit(scores, family="rasch", split="form"), "bias")
    assert len(ticks(apart)) == len(dots(gaps)) == 5
    assert (dots(gaps) > 0).all()


def test_loadings_gather_each_scales_questions_under_its_factor():
    first, second = panels(factors(), "loadings")
    assert sorted("".join(name[0] for name in ticks(first))[k : k + 3] for k in (0, 3)) == [
        "AAA",
        "NNN",
    ]
    loadings = pd.DataFrame(factors().details.loadings, factors().details.variables)
    for k, panel in enumerate([first, second]):
        assert_allclose([bar.get_width() for bar in panel.patches], loadings.loc[ticks(first), k])


def test_a_tests_discriminations_are_its_loadings():
    result = fit(tables.TABLES / "lsat6.csv", family="rasch", discriminations=True)
    [panel] = panels(result, "loadings")
    # Bock and Lieberman's table, as ltm and mirt fit it.
    published = dict(zip(result.details.items, [0.825, 0.723, 0.890, 0.689, 0.657], strict=True))
    widths = [bar.get_width() for bar in panel.patches]
    assert_allclose(widths, [published[item] for item in ticks(panel)], atol=0.01)


@pytest.mark.parametrize("form", ["matrix", "cells", "reversed"])
def test_a_wright_map_coloured_by_an_item_has_those_with_extreme_scores(form):
    scores = tables.counts("lsat6")
    table = Table.from_counts(scores)
    if form == "cells":  # The first person, who passed nothing, skipped the item.
        cells = [(i, j + 1, score) for (i, j), score in np.ndenumerate(scores) if (i, j) != (0, 2)]
        table = Table.from_cells(cells)
    result = fit(table, family="rasch", **({"reverse": ["3"]} if form == "reversed" else {}))
    persons = panels(result, "wright", group_by="3")[0]
    names = [text.get_text() for text in persons.get_legend().get_texts()]
    sizes = [sum(bar.get_height() for bar in bars) for bars in persons.containers]
    expected = {"0": 447, "1": 553} | ({"0": 446, "no group": 1} if form == "cells" else {})
    assert dict(zip(names, sizes, strict=True)) == expected


def test_every_items_curve_can_be_reached():
    names = curves.item_names(senate()._fit)
    assert len(names) == 40
    assert panels(senate(), "items", items=names[-1])[0].get_title("left") == names[-1]


def test_one_of_a_crowd_has_its_ellipse_when_it_is_asked_for():
    random = np.random.default_rng(0)
    rates = np.exp(3 + 0.4 * random.normal(size=(150, 2)) @ random.normal(size=(2, 8)))
    result = fit(random.poisson(rates), starts=1, **ERRORS)
    unasked = scene(result)
    assert not len(unasked.sides[0].outlined)
    assert "150 more points are too many to draw" in unasked.caption
    rows = scene(result, labels=["77"]).sides[0]
    assert rows.outlined.tolist() == rows.marked.tolist() == [76]
    variances = np.linalg.eigvalsh(result.standard_errors.row_covariances[76])[::-1]
    assert_allclose(rows.ellipses[76, :2], np.sqrt(chi2.ppf(0.95, 2) * variances))
    assert "77" in texts_in(svg(result, labels=["77"]))
    assert len(scene(result, ellipses=True).sides[0].outlined) == 150
    without = scene(result, ellipses=False)
    assert [side.ellipses for side in without.sides] == [None, None]
    assert "llipse" not in without.caption


def test_a_title_says_what_is_shown_and_the_statistics_are_in_the_caption():
    result = fit(tables.TABLES / "caith.csv", penalty=100, starts=1)
    drawn = scene(result, column_title="hair")
    assert drawn.title == "Map of eye by hair"
    assert drawn.caption.endswith(
        f"deviance {result.deviance:,.1f} on {result.df} df, penalty 100."
    )
    plain = texts_in(svg(result, title="", caption=""))
    assert not [text for text in plain if "Map of" in text or "deviance" in text]
    axes = Figure().subplots()
    assert result.plot(ax=axes, title="Caithness").get_title("left") == "Caithness"


@pytest.mark.parametrize("kind", ["map", "residuals", "trace"])
def test_a_users_title_and_caption_stay_text(kind):
    title, caption = '</text><script>x("$a$")</script>', "a\x00b & ]]>\nsecond line"
    data = svg(fitted("caith"), kind, title=title, caption=caption)
    assert {title, "a b & ]]>", "second line"} <= set(texts_in(data))
    assert not [node for node in ElementTree.fromstring(data).iter() if "script" in node.tag]


def test_groups_take_the_colours_that_they_are_given():
    parties = {name: name.split("(")[1][0] for name in senate().rows.labels}
    [chart, *_] = panels(senate(), "positions", groups=parties, colours={"D": "navy", "R": "#F00"})
    shown = zip(ticks(chart), map(to_hex, chart.collections[0].get_facecolors()), strict=True)
    colours = {parties[name]: colour for name, colour in shown}
    assert (colours["D"], colours["R"]) == ("#000080", "#ff0000")

    # The women's usual colour is taken, so they get another.
    drawn = scene(factors(), colours=["men=#c04a00"])
    assert drawn.centroids.colours == [group.colour for group in drawn.groups]
    assert drawn.centroids.colours[0] == "#c04a00" != drawn.centroids.colours[1]
    south = files.groups_in(biased()._fit, "bias", Look(colours={"south": "#123456"}))[1]
    assert (south.name, south.colour) == ("south", "#123456")


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"colours": {"men": 'red" onload="x'}}, "is not a colour"),
        ({"colours": {"men": "url(#a)"}}, "is not a colour"),
        ({"colours": {"men": "#12345"}}, "is not a colour"),
        ({"colours": ["red"]}, "a group and its colour"),
        ({"colours": {"mne": "red"}, "group_by": "groups"}, "'mne'.* It has 'men', 'women'"),
        ({"colours": {"men": "red"}, "group_by": "none"}, "Give it `groups` or `group_by`"),
        ({"width": 100}, "/width: .* 300"),
        ({"width": 10**6}, "/width: .* 2400"),
        ({"title": "x" * 1_001}, "/title"),
        ({"labels": ["nobody"]}, "no 'nobody'"),
        ({"labels": [f"p{k}" for k in range(1, 30)]}, "up to 24"),
        ({"tilte": "x"}, "no field 'tilte'"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cause(choices, cause):
    with pytest.raises(EgmError, match=cause):
        scene(factors(), **choices)


NARROW = {
    "map": ordination,
    "positions": senate,
    "loadings": factors,
    "bias": biased,
    "wright": biased,
    "items": lambda: fitted("lsat6"),
    "information": biased,
    "words": lambda: speeches()[0],
    "ranking": lambda: fitted("baseball"),
    "layers": lambda: fitted("us_mobility_layers"),
    "network": lambda: fitted("karate"),
    "residuals": lambda: fitted("author"),
    "trace": biased,
}


@pytest.mark.parametrize("kind", NARROW)
def test_text_can_be_read_at_a_phones_width(kind):
    """An SVG's units are points, of which a pixel is three quarters."""
    result = NARROW[kind]()
    data = svg(result, kind, width=340, title="A title that is much too long for a single line")
    assert ElementTree.fromstring(data).get("width") == "255pt"
    sizes = [float(size) for size in re.findall(rb"font(?:-size)?:[^;\"]*?([\d.]+)px", data)]
    assert min(sizes) / 0.75 > 10
    figure = panels(result, kind, width=340)[0].figure
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert (box.min >= 0).all()
    assert (box.max <= figure.get_size_inches()).all()


def test_the_command_takes_the_librarys_options(tmp_path):
    (groups := tmp_path / "groups.csv").write_text("eye,shade\nblue,pale\nlight,pale\ndark,deep\n")
    outcome = fit_by_command(
        tables.TABLES / "caith.csv",
        *(f"--map={tmp_path}/map.svg", f"--groups={groups}", "--colour=pale=teal", "--label=red"),
        *("--title=Eyes", "--caption=", "--width=400", "--no-ellipses"),
        starts=1,
        **ERRORS,
    )
    assert outcome.exit_code == 0, outcome.stderr
    choices = {"title": "Eyes", "caption": "", "width": 400, "ellipses": False, "labels": ["red"]}
    own = svg(fitted("caith"), groups=groups, colours={"pale": "#008080"}, **choices)
    assert (tmp_path / "map.svg").read_bytes() == own


def test_a_comparisons_chart_takes_a_title_and_a_width(tmp_path):
    found = compare(tables.TABLES / "caith.csv", dimensions=[0, 1], starts=1)
    found.export(path := tmp_path / "models.svg", title="Which?", width=340)
    assert "Which?" in (texts := texts_in(path.read_bytes()))
    assert "Inner product, 1 dimension" in " ".join(texts)
    assert "EGM-" not in " ".join(texts)
    assert ElementTree.parse(path).getroot().get("width") == "255pt"
