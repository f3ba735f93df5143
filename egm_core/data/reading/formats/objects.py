"""Python's frames, AnnData and graphs. Each is known by its shape, so none has to be installed."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from egm_core.data.reading.annotated import Annotated, Side, chosen_matrix
from egm_core.data.reading.formats.arrow import read_arrow
from egm_core.data.reading.formats.nested import left_out
from egm_core.data.reading.formats.networks import Network
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.schema import ROLES, ReadOptions
from egm_core.schema.errors import UnreadableFileError


class _Nested(Column):
    """One of lists or the like, which are no fields. It is kept only for `ignore` to name."""


def is_graph(data: Any) -> bool:
    return hasattr(data, "is_directed") and hasattr(data, "nodes")


def _is_anndata(data: Any) -> bool:
    return hasattr(data, "obs_names")


def is_readable(data: Any) -> bool:
    kind = type(data)
    frames = any(hasattr(kind, name) for name in ("__arrow_c_stream__", "iloc", "collect"))
    return frames or is_graph(data) or _is_anndata(data)


def read_object(data: Any, options: ReadOptions) -> Frame | Annotated:
    if not is_readable(data):
        raise UnreadableFileError(
            f"A {type(data).__name__} cannot be read. Give a file, a frame, AnnData or a graph."
        )
    if is_graph(data):
        network = Network.of(
            data, _labels(data.nodes), options.count or "weight", {"format": "graph"}
        )
        return network.annotated(options, by_default_two_mode=False)
    if _is_anndata(data):
        return _anndata(data, options)
    if hasattr(type(data), "iloc"):
        return _pandas(data.to_frame(data.name or "count") if data.ndim == 1 else data, options)
    return read_arrow(data.collect() if hasattr(type(data), "collect") else data)


def _labels(index: Iterable[Any]) -> list[str]:
    return [
        ":".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        for label in index
    ]


def _column(name: str, values: Any) -> Column:
    """From a pandas Series or Index."""
    if values.dtype.kind in "iuf":
        is_plain = isinstance(values.dtype, np.dtype)  # Only pandas's own types have nulls.
        whole = values.dtype.kind != "f" and (is_plain or not values.hasnans)
        cells = np.asarray(values.array) if whole else values.to_numpy(dtype=float, na_value=np.nan)
        return Column(name, cells)
    try:
        codes, distinct = values.factorize()
    except (TypeError, NotImplementedError):  # They can be neither hashed nor encoded.
        return _Nested(name, np.full(len(values), np.nan))
    if isinstance(distinct.dtype, np.dtype) and distinct.dtype.kind == "M":
        distinct = np.asarray(distinct, dtype="datetime64[us]")  # pandas's own are slow to write.
    column = Column.of(name, distinct.tolist(), codes)
    column.typed_as_text |= values.dtype.name == "category"
    return column


def _pandas(data: Any, options: ReadOptions) -> Frame | Annotated:
    names = _labels(data.columns)
    kinds = set(data.dtypes)
    zeros = all(type(kind).__name__ == "SparseDtype" and kind.fill_value == 0 for kind in kinds)
    if kinds and zeros and not any(getattr(options, role) for role in (*ROLES, "where")):
        sides = Side(_labels(data.index)), Side(names)
        return Annotated(data.sparse.to_coo(), *sides, {"format": "frame"})
    # A column that begins with text stays text, and inferring that would copy it.
    firsts = (
        series.iloc[0] for _, series in data.items() if len(series) and series.dtype.kind == "O"
    )
    if not all(isinstance(first, str) for first in firsts):
        kinds = set((data := data.infer_objects()).dtypes)
    counts = all(kind.kind in "biuf" for kind in kinds)  # Among numbers, True counts as 1.
    columns = [
        _column(name, series.astype(float) if counts and series.dtype.kind == "b" else series)
        for name, (_, series) in zip(names, data.items(), strict=True)
    ]
    levels = [data.index.get_level_values(k) for k in range(data.index.nlevels)]
    index = [
        _column(name, level) if level.dtype.kind in "iu" else _column(name, level.map(str))
        for level in levels
        for name in ["" if level.name is None else str(level.name)]
    ]
    nested = [column for column in columns if isinstance(column, _Nested)]
    unnamed = {column for column in nested if column.name not in options.ignore}
    frame = Frame.indexed(index, [column for column in columns if column not in unnamed], len(data))
    frame.notes += left_out([column.name for column in nested])
    frame.named = type(data.columns).__name__ != "RangeIndex"
    return frame


def _anndata(data: Any, options: ReadOptions) -> Annotated:
    def side(frame: Any) -> Side:
        names = _labels(frame.columns)
        asked = Side.asked_for(options)
        columns = [_column(name, frame[name]) for name in names if name in asked]
        return Side(_labels(frame.index), columns, names)

    def loaded(matrix: Any) -> Any:
        """A backed object has its matrix on disk."""
        return matrix.to_memory() if hasattr(matrix, "to_memory") else matrix[:]

    there = dict(data.layers) | {"X": data.X, "raw": None if data.raw is None else data.raw.X}
    matrices = {
        name: partial(loaded, matrix)
        for name, matrix in there.items()
        if name and matrix is not None
    }
    name, matrix, notes = chosen_matrix(matrices, options.matrix)
    variables = side(data.raw.var if name == "raw" else data.var)
    return Annotated(matrix, side(data.obs), variables, {"format": "h5ad", "matrix": name}, notes)
