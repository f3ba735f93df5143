"""A client's own names and values on a job, a member, a batch or a table."""

import json
from typing import Annotated

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from egm_core.schema.base import one_message

MOST_NAMES = 20
NAME = "[A-Za-z0-9_.-]{1,64}"
LONGEST_VALUE = 500
LONGEST_PAIR = 64 + 1 + LONGEST_VALUE

Value = str | bool | int | float
Metadata = dict[str, Value]
# As a request gives it.
GivenMetadata = Annotated[
    dict[
        Annotated[str, Field(pattern=f"^{NAME}$")],
        Annotated[
            Annotated[StrictStr, Field(max_length=LONGEST_VALUE)]
            | StrictBool
            | Annotated[StrictInt, Field(ge=-(2**53), le=2**53)]
            | Annotated[StrictFloat, Field(allow_inf_nan=False)],
            one_message(f"Give text of at most {LONGEST_VALUE} characters, a number or a boolean"),
        ],
    ],
    Field(max_length=MOST_NAMES),
]


def as_text(name: str, value: Value) -> str:
    """As a query writes it."""
    return f"{name}:{value if isinstance(value, str) else json.dumps(value)}"


def tags_of(metadata: Metadata) -> str:
    """Text in which a script finds a filter by plain search. JSON has no bare line ends."""
    return "".join(f"\n{json.dumps(as_text(*pair))}" for pair in metadata.items())


def tag_sought(wanted: str) -> str:
    """For NAME:VALUE, or for a NAME with any value."""
    return f"\n{json.dumps(wanted)}" if ":" in wanted else f'\n"{wanted}:'
