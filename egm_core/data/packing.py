"""A table as a NumPy .npz archive with no pickle in it."""

import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from egm_core.data.cell_data import CellData
from egm_core.data.meetings import Meetings
from egm_core.data.rankings import Rankings
from egm_core.data.table import Covariates, Table
from egm_core.data.times import Times
from egm_core.data.weighted_cases import WeightedCases

FORMAT = 1
_LABELS = ("rows", "columns", "column_blocks")
_COVARIATES = ("row_covariates", "column_covariates")
_BY_MEETING = ("first", "second", "outcomes", "values")
_OF_RANKINGS = ("first_places", "appearances")
_BY_CELL = ("row_index", "column_index", "values")


def pack(table: Table) -> bytes:
    """Labels go in a JSON header, and numbers in arrays of the smallest type that holds them."""
    covariates = {name: of_side for name in _COVARIATES if (of_side := getattr(table, name))}
    header = {name: getattr(table, name) for name in (*_LABELS, "absent", "form", "evenness")}
    header |= {name: of_side.names for name, of_side in covariates.items()} | {"format": FORMAT}
    arrays = {name: of_side.values for name, of_side in covariates.items()}
    if variables := {name: side.variables for name, side in covariates.items() if side.variables}:
        header["variables"] = variables
    if baselines := {name: side.baselines for name, side in covariates.items() if side.baselines}:
        header["baselines"] = baselines
    if table.ordered_variables:
        header["ordered_variables"] = table.ordered_variables
    if table.case_weights is not None:
        header["case_weights"] = True  # So that a release that would ignore them refuses it.
        arrays["case_weights"] = table.case_weights
    if table.groups:
        header["groups"] = table.groups
    if by_cell := table.cell_covariates:
        header["cell_covariates"] = by_cell.names, by_cell.rows, by_cell.columns
        arrays |= {f"cell_{name}": getattr(by_cell, name) for name in _BY_CELL}
    if layers := table.layers:
        header["layers"] = list(layers)
        for k, layer in enumerate(layers.values()):
            arrays[f"layer_{k}"] = np.frombuffer(pack(layer), dtype=np.uint8)
    if meetings := table.meetings:
        header["meetings"] = meetings.names
        arrays |= {f"meetings_{name}": getattr(meetings, name) for name in _BY_MEETING}
        if meetings.variables:
            header["meetings_variables"] = meetings.variables
        if meetings.baselines:
            header["meetings_baselines"] = meetings.baselines
        _pack_times(meetings.times, "meetings_times", header, arrays)
        if meetings.neutral is not None:
            header["meetings_neutral"] = True
            arrays["meetings_neutral"] = meetings.neutral
    _pack_times(table.times, "times", header, arrays)
    if table.owners:
        header["owners"] = table.owners
    if cases := table.weighted_cases:
        header["weighted_cases"] = True
        arrays |= {f"cases_{name}": part for name, part in cases._asdict().items()}
    # Earlier releases refuse a header with more in it, but pass over an array.
    arrays["listing"] = np.array([table.absent_is_stated, table.repeats])
    if isinstance(table, Rankings):
        arrays |= {name: getattr(table, name) for name in _OF_RANKINGS}
    values: Any = table.values
    if len(values) and not (values % 1).any() and values.min() >= 0 and values.max() < 2**32:
        values = values.astype(np.min_scalar_type(int(values.max())))
    np.savez(
        buffer := io.BytesIO(),
        header=np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
        row_index=table.row_index.astype(np.min_scalar_type(len(table.rows))),
        column_index=table.column_index.astype(np.min_scalar_type(len(table.columns))),
        values=values,
        **arrays,
    )
    return buffer.getvalue()


def _pack_times(
    times: Times | None, name: str, header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    if times:
        header[name] = times.labels
        arrays[f"{name}_values"] = times.values
        arrays[f"{name}_of_lines"] = times.of_lines.astype(np.min_scalar_type(len(times.labels)))


def _unpack_times(name: str, header: dict[str, Any], arrays: Any) -> Times | None:
    """It takes their labels out of the header."""
    if name not in header:
        return None
    of_lines = arrays[f"{name}_of_lines"].astype(np.intp)
    return Times(tuple(header.pop(name)), arrays[f"{name}_values"], of_lines)


def unpack(data: bytes, check_format: Callable[[int], None]) -> Table:
    """It takes the table on trust."""
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        check_format(header.pop("format"))
        header |= {name: header[name] and tuple(header[name]) for name in _LABELS}
        variables = header.pop("variables", {})
        baselines = header.pop("baselines", {})
        header["ordered_variables"] = tuple(header.get("ordered_variables", ()))
        if "case_weights" in header:
            header["case_weights"] = arrays["case_weights"]
        if "groups" in header:
            header["groups"] = tuple(header["groups"])
        header |= {
            name: Covariates(
                tuple(header[name]),
                arrays[name],
                tuple(variables.get(name, ())),
                tuple((variable, level) for variable, level in baselines.get(name, ())),
            )
            for name in _COVARIATES
            if name in header
        }
        if labels := header.get("cell_covariates"):
            stored = (arrays[f"cell_{name}"] for name in _BY_CELL)
            names, rows, columns = map(tuple, labels)
            header["cell_covariates"] = CellData(names, rows, columns, *stored)
        if names := header.get("layers"):
            header["layers"] = {
                name: unpack(arrays[f"layer_{k}"].tobytes(), check_format)
                for k, name in enumerate(names)
            }
        if "meetings" in header:
            parts = [arrays[f"meetings_{name}"] for name in _BY_MEETING]
            of_names = tuple(header.pop("meetings_variables", ()))
            times = _unpack_times("meetings_times", header, arrays)
            neutral = arrays["meetings_neutral"] if header.pop("meetings_neutral", False) else None
            names = tuple(header["meetings"])
            levels = tuple(map(tuple, header.pop("meetings_baselines", ())))
            header["meetings"] = Meetings._make([*parts, names, of_names, times, neutral, levels])
        header["times"] = _unpack_times("times", header, arrays)
        if "owners" in header:
            header["owners"] = tuple(header["owners"])
        if "weighted_cases" in header:
            parts = [arrays[f"cases_{name}"] for name in WeightedCases._fields]
            header["weighted_cases"] = WeightedCases._make(parts)
        if "listing" in arrays:
            absent_is_stated, repeats = map(int, arrays["listing"])
            header |= {"absent_is_stated": bool(absent_is_stated), "repeats": repeats}
        of_rankings = {name: arrays[name] for name in _OF_RANKINGS if name in arrays}
        return (Rankings if of_rankings else Table)(
            row_index=arrays["row_index"].astype(np.int32),
            column_index=arrays["column_index"].astype(np.int32),
            values=arrays["values"].astype(float),
            **header,
            **of_rankings,
        )
