"""The API takes the library's options for a picture, and for its scene."""

import egm_core
from tests import tables
from tests.harness import problem_in
from tests.service.test_downloads import fitted


def test_a_surveys_picture_and_scene_take_the_same_options(api, tmp_path):
    model = {"family": "categorical"}
    path = fitted(api, "wg93", model)
    query = {"title": "<b>Science</b>", "width": 360, "colours": ["A=navy"], "labels": ["p7"]}
    own = egm_core.fit(tables.TABLES / "wg93.csv", **model)
    own.save_plot(tmp_path / "own.svg", **query)
    assert api.get(f"{path}/map.svg", params=query).content == (tmp_path / "own.svg").read_bytes()

    scene = api.get(f"{path}/scenes/map", params=query).json()
    assert scene["title"] == query["title"]
    assert scene["chains"][0] == {"name": "A", "colour": "#000080", "points": [0, 1, 2, 3, 4]}
    assert (scene["sides"][0]["quiet"], scene["sides"][0]["marked"]) == (True, [6])
    for wrong, cause in (
        ({"colours": "A=red;fill:url(x)"}, "not a colour"),
        ({"colours": "E=red"}, "no such group"),
        ({"width": 20}, "300"),
    ):
        assert cause in problem_in(api.get(f"{path}/map.svg", params=wrong), 422)["detail"]
