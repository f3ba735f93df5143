"""What a scene is made of, as the API gives it."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from egm_core.arrays import Floats, Indices, listed
from egm_core.output.groups import Group
from egm_core.schema.base import Report

CROWD = 110  # More points than this on a side are drawn small, and only the outermost named.
DENSE = 2_000  # More than this become a density.


def _array(kind: Any) -> tuple[Any, ...]:
    """It stays an array until it is written as JSON."""
    return PlainValidator(np.asarray), PlainSerializer(listed, return_type=kind)


Vector = Annotated[Floats, *_array(list[float])]
Matrix = Annotated[Floats, *_array(list[list[float | None]])]
Places = Annotated[
    Indices, PlainValidator(np.asarray), PlainSerializer(np.ndarray.tolist, list[int])
]


def _no_places() -> Indices:
    return np.zeros(0, dtype=int)


class Points(Report):
    """The rows or the columns that have a point."""

    name: str
    colour: str
    labels: list[str]
    texts: list[str]
    """The labels as they are shown."""
    places: Matrix
    groups: Places | None = None
    """Each one's position among the scene's groups."""
    ellipses: Matrix | None = None
    """Each one's two radii, and the first one's angle in degrees. Null if it has none."""
    sizes: Vector | None = None
    """Each marker's area, over the usual one."""
    quiet: bool = False
    """Whether they are a faint cloud behind the rest."""
    named: Places = Field(default_factory=_no_places)
    """The positions of those that deserve a name, the most deserving first."""
    marked: Places = Field(default_factory=_no_places)
    """The positions of those that `labels` asked for."""
    outlined: Places = Field(default_factory=_no_places)
    """The positions of those whose ellipses are drawn."""

    @property
    def crowded(self) -> bool:
        return len(self.places) > CROWD


class Edges(Report):
    ends: Matrix
    """The x and y of each one's start, and of its end."""
    widths: Vector
    arrows: bool = False


class Arrows(Report):
    """One for each covariate that is a number."""

    labels: list[str]
    texts: list[str]
    ends: Matrix
    """The x and y of each one's start, and of its tip."""
    correlations: Matrix
    """With the two axes. Each arrow is one and the same multiple of them."""
    colour: str


class Centroids(Report):
    """The mean point of each group, and of each level of a covariate that is text."""

    labels: list[str]
    texts: list[str]
    places: Matrix
    colours: list[str]
    counts: list[int]
    """How many points each is the mean of."""


class Chain(Report):
    """A line through a question's ordered answers."""

    name: str
    colour: str
    points: list[int]
    """Positions in the scene's last side, from the lowest answer to the highest."""


class Scene(Report):
    """Its two axes have one scale."""

    title: str
    caption: str
    """How to read it, and on a last line the model's statistics."""
    axes: list[str]
    limits: Matrix
    """The lowest x and y of what should be in sight, and the highest."""
    origin: bool
    """Whether directions from it have a meaning."""
    sides: list[Points]
    edges: Edges | None = None
    group_by: str | None = None
    groups: list[Group] = []
    arrows: Arrows | None = None
    centroids: Centroids | None = None
    chains: list[Chain] = []

    def include(self, places: Floats) -> None:
        """Widen the limits to these points, (any, 2)."""
        self.limits = box_of(np.vstack([self.limits, places]))

    def say(self, sentence: str) -> None:
        """Add it to the caption."""
        self.caption += f" {sentence}"


def box_of(places: Floats) -> Floats:
    return np.array([places.min(axis=0), places.max(axis=0)])
