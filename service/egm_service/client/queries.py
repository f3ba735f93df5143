"""Python's values as a query has them, whichever library's they are."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Any

import numpy as np

from egm_core import EgmError
from egm_worker.metadata import as_text


def as_query(values: Mapping[str, Any]) -> dict[str, Any]:
    """Any collection becomes a list, which repeats its parameter. None is left out."""
    return {name: _written(name, value) for name, value in values.items() if value is not None}


def _written(name: str, value: Any) -> Any:
    if name == "metadata" and hasattr(value, "items"):  # A dict or a Series.
        return [as_text(str(key), plain(own)) for key, own in value.items()]
    if hasattr(value, "to_pylist"):  # Arrow's items would not be Python's.
        value = value.to_pylist()
    is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_several and getattr(value, "shape", None) != ():
        return [_one(name, item) for item in value]
    return _one(name, value)


def _one(name: str, value: Any) -> str | bool | int | float:
    if name == "id":  # Jobs, uploads and listed records stand for their own.
        value = value.get("id") if isinstance(value, Mapping) else getattr(value, "id", value)
    written = plain(value)
    if not isinstance(written, str | int | float) or written != written:
        raise EgmError(f"`{name}` holds {value!r}. Give text, a number or a moment, or a list.")
    return written


def plain(value: Any) -> Any:
    """NumPy's and pandas's single values as Python's, and a moment as text.

    A moment with no time zone is in this machine's.
    """
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if isinstance(value, datetime):
        if value != value:  # NaT.
            return None
        # pandas's own `astimezone` takes no moment that lacks a zone.
        return datetime.combine(value.date(), value.timetz()).astimezone().isoformat()
    return value.isoformat() if isinstance(value, date) else value
