"""The headers and query parameters that several routes take."""

import re
from typing import Annotated

from fastapi import Depends, Header, Query

MOST_WAIT_SECONDS = 60


async def _wait_seconds(
    prefer: Annotated[
        str | None,
        Header(
            description="`wait=N` holds the answer until the job ends, for at most N seconds "
            f"(and at most {MOST_WAIT_SECONDS}).",
            examples=["wait=30"],
        ),
    ] = None,
) -> float:
    # RFC 7240 has a server ignore the preferences that it does not understand.
    wait = re.search(
        r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer or "", re.IGNORECASE
    )
    return min(float(wait[1]), MOST_WAIT_SECONDS) if wait else 0


Wait = Annotated[float, Depends(_wait_seconds)]
Cursor = Annotated[
    str | None, Query(pattern="^[0-9]{1,15}$", description="The last page's `next_cursor`.")
]
Limit = Annotated[int, Query(ge=1, le=1_000, description="The most items on a page.")]
