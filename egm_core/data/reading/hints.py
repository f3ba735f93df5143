"""What naming a family tells the reader about a file.

The families are a layer above the reader. Each declares its `Hints`, and `families/__init__.py`
registers them here when `egm_core` is imported.
"""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, GetJsonSchemaHandler, GetPydanticSchema
from pydantic_core import PydanticKnownError

Expected = Literal["contests", "edges", "records", "counts"]


class Hints(NamedTuple):
    """What a family takes a file to hold, where the file could be read in several ways."""

    expected: Expected | None = None  # None takes any layout.
    is_default: bool = False  # Whether such data are for this family, when none is named.
    may_have_layers: bool = False
    has_answers: bool = False  # A list holds cases' answers, and an odd code may mean unanswered.
    has_scores: bool = False  # The answers are small whole numbers.
    is_by_case: bool = False  # Each line is a whole case, and never one of its answers.
    has_words: bool = False  # So a label such as "total" is no total.
    shared_options: tuple[str, ...] = ()  # Options of reading that are fields of the model too.


_WITHOUT_FAMILY = Hints(may_have_layers=True)
_BY_FAMILY: dict[str, Hints] = {}


def register_hints(family: str, hints: Hints) -> None:
    """Let the option `family` take this name. The names are listed in the order they come."""
    _BY_FAMILY[family] = hints


def is_family(name: object) -> bool:
    return isinstance(name, str) and name in _BY_FAMILY


def hints_for(family: str | None) -> Hints:
    return _WITHOUT_FAMILY if family is None else _BY_FAMILY[family]


def default_family(expected: Expected) -> str:
    """The name of the one family that such data are for, when none is named."""
    (name,) = (
        name
        for name, hints in _BY_FAMILY.items()
        if hints.expected == expected and hints.is_default
    )
    return name


def _registered(name: Any) -> Any:
    if not is_family(name):
        *others, last = map(repr, _BY_FAMILY)
        raise PydanticKnownError("literal_error", {"expected": f"{', '.join(others)} or {last}"})
    return name


def _listing_names(core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
    return {"enum": list(_BY_FAMILY)} | handler(core)


# Checked and documented as a Literal is, but the names are not known until the families are.
FamilyName = Annotated[
    str, BeforeValidator(_registered), GetPydanticSchema(get_pydantic_json_schema=_listing_names)
]
