"""A picture's options, declared once for the library, the command and the API."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from egm_core.data.reading.schema import listed
from egm_core.data.records import text_of
from egm_core.output.curves import MOST_ITEMS
from egm_core.output.groups import variables_in
from egm_core.output.look import Look, Names
from egm_core.schema import limits
from egm_core.schema.base import Label, Strict
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.validation import validated

_HEXADECIMAL = re.compile(r"#([0-9a-f]{3}|[0-9a-f]{6})")


def _is_a_pair(text: str) -> str:
    if "=" not in text:
        raise ValueError("Give a group and its colour, as in women=#c04a00")
    return text


Caption = Annotated[str, Field(max_length=limits.MAX_CAPTION_LENGTH)]
GroupColour = Annotated[Caption, AfterValidator(_is_a_pair)]
Width = Annotated[int, Field(ge=limits.MIN_PICTURE_WIDTH, le=limits.MAX_PICTURE_WIDTH)]


class PaperOptions(Strict):
    """Those that every picture takes, a comparison's too."""

    title: Label | None = None
    """In place of the picture's own. Empty text leaves it out."""
    caption: Caption | None = None
    """In place of the picture's own. Empty text leaves it out."""
    width: Width | None = None
    """In pixels, at 96 to the inch. The layout follows it, and the text keeps its size."""

    def plain_look(self) -> Look:
        return Look(title=self.title, caption=self.caption, width=self.width)


class LookOptions(PaperOptions):
    """Beside these are the map's axes and the groups, which each caller gives in its own way."""

    group_by: Label | None = None
    """What colours the points: a variable of `groups` or the fit; groups, blocks, layers, none."""
    colours: Annotated[list[GroupColour], Field(max_length=limits.MAX_SET_COLOURS)] = []
    """A group and its colour, as GROUP=#rrggbb or GROUP=navy. May be repeated."""
    ellipses: bool | None = None
    """Whether a map has confidence ellipses. By default a side of up to 40 points does."""
    items: Annotated[list[Label], Field(max_length=MOST_ITEMS)] = []
    """An item whose curves are drawn. May be repeated."""
    labels: list[Label] = []
    """One to name in a map or a chart, or whose path a history shows. Repeat it for up to 24."""
    row_title: Label | None = None
    """What the rows are called, if not by the file's header."""
    column_title: Label | None = None
    """What the columns are called."""


def look_of(names: Names, axes: tuple[int, int], *, groups: Any = None, **choices: Any) -> Look:
    """`choices` are the fields of `LookOptions`. `colours` may also be a dict."""
    if isinstance(colours := choices.get("colours"), Mapping):
        choices["colours"] = [f"{text_of(group)}={colour}" for group, colour in colours.items()]
    for name in ("colours", "items", "labels"):
        choices[name] = list(map(text_of, listed(choices.get(name))))
    fields = dict(validated(LookOptions, choices))
    pairs = (pair.rsplit("=", 1) for pair in fields["colours"])
    fields["colours"] = {group: _hexadecimal(colour) for group, colour in pairs}
    renamed = names.renamed(fields.pop("row_title"), fields.pop("column_title"))
    return Look(axes, renamed, variables_in(groups), **fields)


def _hexadecimal(colour: str) -> str:
    """As #rrggbb, so that nothing but digits reaches an SVG's or a page's styles."""
    text = colour.strip().lower()
    if match := _HEXADECIMAL.fullmatch(text):
        digits = match[1]
        return text if len(digits) == 6 else "#" + "".join(2 * digit for digit in digits)
    from egm_core.output.drawing.canvas import NAMED_COLOURS  # Matplotlib is slow to import.

    if text not in NAMED_COLOURS:
        raise InvalidModelError(
            f"{colour[:100]!r} is not a colour. Give `colours` as #rrggbb, or by a name that CSS "
            "has, such as 'navy'.",
            ("colours",),
        )
    return NAMED_COLOURS[text]
