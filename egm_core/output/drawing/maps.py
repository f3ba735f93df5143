"""The map: a plane for two dimensions or more, and ranked charts for fewer."""

from matplotlib.axes import Axes

from egm_core.analysis.restoring import Restored
from egm_core.output import scenes
from egm_core.output.drawing.canvas import Paper
from egm_core.output.drawing.planes import draw_scene
from egm_core.output.drawing.positions import draw_flat_map
from egm_core.output.look import Look


def draw_map(paper: Paper, fit: Restored, look: Look) -> Axes:
    if scenes.has_plane(fit.result):
        return draw_scene(paper, scenes.map_scene(fit, look))
    return draw_flat_map(paper, fit, look)


def draw_network(paper: Paper, fit: Restored, look: Look) -> Axes:
    return draw_scene(paper, scenes.network_scene(fit, look))


def draw_skew(paper: Paper, fit: Restored, look: Look) -> Axes:
    return draw_scene(paper, scenes.skew_scene(fit, look))
