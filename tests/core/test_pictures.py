"""Each picture shows the fit's own numbers, and can be read."""

import logging
import re
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy.special import expit

from egm_core import EgmError, Table, fit, from_contests
from egm_core.output import files, labels
from egm_core.output.drawing import fonts
from egm_core.output.drawing.canvas import Paper, styled
from egm_core.output.look import Look, Names
from egm_core.output.overview import overview
from tests import tables
from tests.harness import fit_by_command
from tests.service.saved_files import texts_in

ERRORS = {"standard_errors": "asymptotic"}
CASES = {
    "caith": ERRORS,
    "author": ERRORS,
    "friend": {},
    "baseball": {"family": "bradley_terry", **ERRORS},
    "lsat6": {"family": "rasch"},
    "wg93": {"family": "categorical", "penalty": 1},
    "us_mobility_layers": {"family": "unidiff", "diagonal": "free", **ERRORS},
    "color_layers": {"dimensions": 1},
    "karate": {"family": "network", "edges": "binary", "directed": False, "penalty": 1},
    "hauser79": {"family": "quasi_symmetry", "skew": True},
    "dune": {"dimensions": 1, "estimator": "penalized"},
}


@cache
def fitted(name):
    return fit(tables.TABLES / f"{name}.csv", starts=1, **CASES[name])


def panels(result, kind, **choices):
    drawing = files.fit_drawing(
        result._fit, kind, files.look_of(Names.of(result.reading), (1, 2), **choices)
    )
    with styled(drawing.texts):
        return drawing.draw(Paper()).figure.axes


def scene(result, kind="map", **choices):
    look = files.look_of(Names.of(result.reading), (1, 2), **choices)
    return files.fit_scene(result._fit, kind, look)


def ticks(panel):
    return [text.get_text() for text in panel.get_yticklabels()]


def dots(panel):
    return np.asarray(panel.collections[0].get_offsets())[:, 0]


def intervals(panel):
    return np.array(panel.collections[1].get_segments())[:, :, 0]


def test_a_fit_lists_its_pictures_and_refuses_the_others():
    first = {name: fitted(name).pictures[0] for name in CASES}
    expected = {"baseball": "ranking", "lsat6": "wright", "karate": "network", "hauser79": "skew"}
    expected |= {"us_mobility_layers": "layers", "color_layers": "layers"}
    assert first == dict.fromkeys(CASES, "map") | expected
    with pytest.raises(EgmError, match=r"needs a scored test\. This fit has map, residuals, trace"):
        fitted("caith").plot("wright", Figure().subplots())


def test_a_ranking_is_in_order_with_its_intervals():
    result = fitted("baseball")
    [panel], order = panels(result, "ranking"), np.argsort(result.details.ranks)
    assert ticks(panel) == [result.rows.labels[i] for i in order]
    assert re.fullmatch(r"#1\s+0.53  \(0.12 to 0.94\)", panel.texts[0].get_text())
    assert panel.yaxis_inverted()
    assert_allclose(dots(panel), np.array(result.details.abilities)[order])
    ends = result.standard_errors.lower, result.standard_errors.upper
    limits = np.array([end.details["abilities"] for end in ends]).T[order]
    assert_allclose(intervals(panel), limits)
    [listing] = overview(result._fit, Names()).estimates
    assert listing.labels == [result.rows.labels[i] for i in order]
    assert listing.columns["abilities upper"] == limits[:, 1].tolist()
    assert result.brief.startswith("The Bradley-Terry model was fitted to 7 players: Milwaukee")


def test_leagues_that_never_met_are_ranked_apart():
    games = [("a", "b"), ("a", "b"), ("b", "a"), ("c", "d"), ("d", "c"), ("d", "c")]
    result = fit(from_contests(games), family="bradley_terry")
    assert [ticks(own) for own in panels(result, "ranking")] == [["a", "b"], ["d", "c"]]
    assert "ranks first" not in result.brief
    assert "never meet" in result.brief


def test_a_wright_map_has_every_person_and_item_on_one_scale():
    details = fitted("lsat6").details
    persons, items = panels(fitted("lsat6"), "wright")
    # The numbers with each score in Bock and Lieberman's table.
    assert [bar.get_height() for bar in persons.patches] == [3, 20, 85, 237, 357, 298]
    assert ticks(items) == ["Q3", "Q2", "Q4", "Q5", "Q1"]
    assert_allclose(dots(items), sorted(details.difficulties, reverse=True))
    assert persons.get_xlim() == items.get_xlim()


def test_an_items_curve_is_the_models_and_its_dots_are_the_datas():
    result, scores = fitted("lsat6"), tables.counts("lsat6")
    [panel] = panels(result, "items", items="Q3")
    curve, seen = panel.lines
    assert_allclose(curve.get_ydata(), expit(curve.get_xdata() - result.details.difficulties[2]))
    assert_allclose(seen.get_ydata(), [scores[scores.sum(1) == k, 2].mean() for k in range(1, 5)])
    with pytest.raises(EgmError, match="no item 'Q9'"):
        panels(result, "items", items=["Q9"])


def test_layers_show_their_strengths():
    [panel] = panels(fitted("us_mobility_layers"), "layers")
    assert ticks(panel) == ["Hauser", "Yamaguchi"]
    assert_allclose(dots(panel), [1, 1.14], atol=0.005)
    assert intervals(panel)[1, 0] < 1.14 < intervals(panel)[1, 1]
    [panel] = panels(scaled := fitted("color_layers"), "layers")
    assert_allclose(dots(panel), np.ravel(scaled.layers.association))


def test_a_network_has_each_edge_once_between_its_own_nodes():
    two_kinds = np.random.default_rng(0).poisson(1.5, (5, 9))
    for result, ties in (
        (fitted("karate"), np.triu(np.nan_to_num(tables.counts("karate")))),
        (fit(two_kinds, family="network", starts=1, penalty=1), two_kinds),
    ):
        points = result.rows.coordinates, result.columns.coordinates
        expected = [points[0][i] + points[1][j] for i, j in np.argwhere(ties)]
        assert_allclose(sorted(scene(result, "network").edges.ends.tolist()), sorted(expected))
    assert len(panels(fitted("karate"), "network")[0].collections[0].get_segments()) == 78


def test_the_skew_plane_and_the_penaltys_path():
    [plane] = panels(circle := fitted("hauser79"), "skew")
    assert_allclose(plane.collections[1].get_offsets(), circle.skew.coordinates)
    [panel] = panels(penalised := fitted("dune"), "penalty")
    penalties = panel.lines[0].get_xdata()
    assert len(penalties) > 2
    assert panel.lines[1].get_xdata() == [penalised.penalty]


@pytest.mark.parametrize("name", ["friend", "author"])
def test_a_map_has_one_scale_whole_ellipses_and_labels_that_do_not_collide(name):
    [plane] = panels(fitted(name), "map")
    (x0, y0), (x1, y1) = plane.transData.transform([(0, 0), (1, 1)])
    assert x1 - x0 == pytest.approx(y1 - y0, rel=0.01)
    boxes = [text.get_window_extent().padded(-0.6) for text in plane.texts]
    assert len(boxes) > 35
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    regions = [own for own in plane.collections if isinstance(own, EllipseCollection)]
    assert len(regions) == 2 * bool(CASES[name])
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 50))[:, None]
    for own in regions:
        rim = (own.get_widths() * turn.real + 1j * own.get_heights() * turn.imag) / 2
        rim = rim * np.exp(1j * np.radians(own.get_angles())) + own.get_offsets() @ [1, 1j]
        for part, (low, high) in ((rim.real, plane.get_xlim()), (rim.imag, plane.get_ylim())):
            assert low < part.min() < part.max() < high


def test_an_ellipse_that_would_dwarf_the_map_is_named_instead():
    assert re.search(r"Too large to draw.*\bz\b", scene(fitted("author")).caption)


def test_axes_carry_the_tables_names_and_their_shares():
    children = pd.read_csv(tables.TABLES / "caith.csv").melt("eye", var_name="hair")
    result = fit(children, row="eye", column="hair", count="value", starts=1)
    share = 0.494**2 / (0.494**2 + 0.110**2)
    assert scene(result).axes[0] == f"Axis 1 ({share:.1%} of the association of eye and hair)"
    heat = panels(result, "residuals", column_title="Hair colour")[0]
    assert (heat.get_ylabel(), heat.get_xlabel()) == ("eye", "Hair colour")
    turned = fit(b"eye \\ hair,a,b,c\nx,1,2,9\ny,3,4,1\n", transpose=True, dimensions=0)
    assert Names.of(turned.reading) == Names(rows="hair", columns="eye")


def test_points_are_coloured_by_block_by_an_answer_or_by_the_users_groups():
    survey = fitted("wg93")
    blocks = scene(survey)
    assert [blocks.groups[k].name for k in blocks.sides[1].groups] == survey.columns.blocks
    by_answer = scene(survey, group_by="B")
    answers = [int(by_answer.groups[k].name) for k in by_answer.sides[0].groups]
    assert answers == tables.counts("wg93")[:, 1].tolist()
    assert not scene(survey, group_by="none").groups

    given = {"blue": "_pale", "light": "_pale", "dark": "$deep$"}
    frame = pd.DataFrame({"shade": given})
    for groups in (given, frame, frame["shade"], frame.to_csv(index_label="eye").encode()):
        own = scene(fitted("caith"), groups=groups)
        names = [own.groups[k].name for k in own.sides[0].groups]
        assert names == ["_pale", "_pale", "no group", "$deep$"]
        assert own.sides[1].groups is None  # Though a column is called dark too.
    [plane] = panels(fitted("caith"), "map", groups=given)
    assert {"_pale", "$deep$"} <= {text.get_text() for text in plane.get_legend().get_texts()}
    colours = list(map(to_hex, plane.collections[0].get_facecolors()))
    assert colours == [own.groups[k].colour for k in own.sides[0].groups]
    for wrong, cause in (
        ({"groups": {"x": 1}}, "none of the fit's"),
        ({"group_by": "x"}, "no 'x'"),
    ):
        with pytest.raises(EgmError, match=cause):
            scene(fitted("caith"), **wrong)


def test_thousands_of_rows_are_a_density_behind_the_labelled_columns():
    random, names = np.random.default_rng(0), list("abcdefgh")
    rates = np.exp(2 + 0.5 * random.normal(size=(2_500, 2)) @ random.normal(size=(2, 8)))
    [plane] = panels(fit(random.poisson(rates), columns=names, starts=1, penalty=1), "map")
    density, columns = plane.collections
    assert isinstance(density, PolyCollection)
    assert density.get_array().sum() == 2_500
    assert density.get_zorder() < columns.get_zorder()
    assert set(names) <= {text.get_text() for text in plane.texts}


@pytest.mark.parametrize("filler", ["word ", "x", "長"])
@pytest.mark.parametrize("size", [10, 40, 190])
def test_long_labels_wrap_and_stay_distinct(filler, size):
    pad = filler * size
    given = [f"{pad}{mark}{tail}" for mark in ("A", "B", "\0", "\1") for tail in ("", pad[:40])]
    shown = labels.shown(given)
    assert len({"".join(text.split()) for text in shown}) == len(given)
    assert all(labels.width(line) <= 36 for text in shown for line in text.split("\n"))
    assert max(text.count("\n") for text in shown) < 6
    assert "A" in shown[1]


def test_a_long_label_is_whole_in_a_picture():
    rows = [f"How much should the government spend on its {own}?" for own in "abcd"]
    result = fit(tables.counts("caith"), rows=rows, starts=1)
    text = " ".join(texts_in(files.fit_picture(result._fit, "map", "svg", Look())))
    assert all(row in text for row in rows)


def test_a_font_of_the_machine_draws_the_letters_that_matplotlib_lacks(
    tmp_path, monkeypatch, caplog
):
    """This font's every letter is solid black, and so has more ink than a box in outline."""
    letters = "漢かな한"
    builder, pen = FontBuilder(1000, isTTF=True), TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 800), (1000, 800), (1000, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "block"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, letters), "block"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "block": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Blocks", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(font := tmp_path / "blocks.ttf")
    result = fit(Table.from_counts([[3, 1], [1, 3]], [letters * 3, "b"]), dimensions=0)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])

    def longest_stroke(*installed):
        monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, installed)))
        fonts._covering.cache_clear()
        result.save_plot(tmp_path / "map.png")
        fonts._covering.cache_clear()
        dark = imread(tmp_path / "map.png")[:, :, :3].max(axis=2) < 0.2
        return np.sort(dark.sum(axis=1))[-12]

    with caplog.at_level(logging.WARNING):
        assert longest_stroke(font) > 260 > longest_stroke()
    assert not caplog.records


def test_the_command_and_the_library_write_the_same_files(tmp_path):
    (groups := tmp_path / "groups.csv").write_text("team,coast\nBoston,east\nDetroit,lakes\n")
    outcome = fit_by_command(
        tables.TABLES / "baseball.csv",
        *(f"--ranking={tmp_path}/a.svg", f"--groups={groups}", f"--wright={tmp_path}/w.svg"),
        *(f"--export={tmp_path}/a.csv", "--csv-decimal=comma"),
        starts=1,
        **CASES["baseball"],
    )
    assert outcome.exit_code == 1
    assert "w.svg was not written: The picture 'wright' needs a scored test" in outcome.stderr
    fitted("baseball").save_plot(tmp_path / "b.svg", "ranking", groups=groups)
    fitted("baseball").export(tmp_path / "b.csv", decimal="comma")
    for kind in ("svg", "csv"):
        assert (tmp_path / f"a.{kind}").read_bytes() == (tmp_path / f"b.{kind}").read_bytes()
    assert {"coast", "lakes"} <= set(texts_in((tmp_path / "a.svg").read_bytes()))
    read = pd.read_csv(tmp_path / "a.csv", sep=";", decimal=",")
    assert_allclose(read["abilities"].dropna(), fitted("baseball").details.abilities)
