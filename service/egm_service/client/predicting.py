"""Predictions by a fit that the service holds."""

import contextlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from pydantic_core import to_json

from egm_core import EgmError, ReadOptions, Table
from egm_core.data.reading.formats.unpacking import bytes_at
from egm_core.fitted.prediction.predict import Prediction
from egm_core.notebook.frames import library_of, pairs_in
from egm_core.notebook.results import Predicted
from egm_core.schema.errors import marked
from egm_core.schema.validation import validated
from egm_service.client.connection import Connection

_MOST_BYTES = 2_000_000_000


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


class Predicting:
    _connection: Connection
    _held: Callable[..., contextlib.AbstractContextManager[Any]]

    def predict(
        self,
        fit: str | _HasId,
        rows: Any = None,
        *,
        columns: Any = None,
        cells: Any = None,
        blocks: dict[str, str] | None = None,
        offsets: dict[str, Any] | None = None,
        fixtures: Any = None,
        neutral: Any = None,
        cell_covariates: Any = None,
        time: Any = None,
        strict: bool = False,
        **roles: Any,
    ) -> Predicted:
        """As a fit's own `predict`, by a Job, an id or `@name`. The answer's `fit` is the id.

        The service reads a file or a frame that comes alone, with the fit's own roles.
        """
        path = f"fits/{quote(fit if isinstance(fit, str) else fit.id, safe='@')}/predict"
        pairs = None if cells is None else pairs_in(cells)
        lines = _given(rows=rows, columns=columns, fixtures=fixtures)
        of_fixtures = _given(neutral=neutral, time=time)
        beside = _given(
            cells=pairs, blocks=blocks, offsets=offsets, cell_covariates=cell_covariates
        )
        side, data = next(iter(lines.items()), ("", None))
        is_alone = len(lines) == 1 and not beside and all(map(_is_one_value, of_fixtures.values()))
        if is_alone and (file := _as_file(data)) is not None:
            query = validated(ReadOptions, roles).model_dump(exclude_defaults=True) | of_fixtures
            query |= {"strict": strict, "side": "columns" if side == "columns" else "rows"}
            answer = self._connection.send("POST", path, params=query, content=file)
        elif fixtures is not None:
            raise EgmError(
                "On a service, `fixtures` is a file or a frame that has all its circumstances as "
                "columns. Add them, or give pairs of labels as `cells`."
            )
        elif roles and not lines:
            raise EgmError(f"{marked(sorted(roles))} is for a file or a frame, and there is none.")
        else:
            request = beside | of_fixtures | {"strict": strict}
            answer = self._asked(path, request, lines, roles)
        prediction = Prediction.model_validate_json(answer.content)
        return Predicted.of(prediction, pairs or (), library_of(data))

    def _asked(
        self, path: str, request: dict[str, Any], lines: dict[str, Any], roles: dict[str, Any]
    ) -> Any:
        """In JSON, with the tables of new `lines` inline or uploaded for the while."""
        with contextlib.ExitStack() as held:
            for side, data in lines.items():
                if isinstance(data, list | tuple) or hasattr(data, "dtype"):
                    raise EgmError(
                        "A service matches by label, and a bare matrix has none. Give "
                        f"`{side}` as a frame, a file or a Table."
                    )
                own_roles = {} if isinstance(data, Table) else roles
                request[side] = held.enter_context(self._held(data, {}, own_roles)).form
            body = to_json(request, inf_nan_mode="null", fallback=_plain)
            headers = {"Content-Type": "application/json"}
            return self._connection.send("POST", path, content=body, headers=headers)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def _plain(value: Any) -> Any:
    """NumPy's and pandas's values, as JSON can hold them."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_file(data: Any) -> bytes | None:
    """A frame goes as Parquet. None for what is neither a file nor a frame."""
    if isinstance(data, str | os.PathLike):
        return bytes_at(Path(data), _MOST_BYTES)
    if isinstance(data, bytes):
        return data
    if not (library_of(data) and hasattr(data, "columns")):
        return None
    import pyarrow.parquet  # It is slow to import.

    if library_of(data) == "pandas":
        data = pyarrow.Table.from_pandas(data.rename(columns=str))
    pyarrow.parquet.write_table(pyarrow.table(data), file := io.BytesIO())
    return file.getvalue()
