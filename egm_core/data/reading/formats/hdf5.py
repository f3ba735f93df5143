"""AnnData's h5ad, Cell Ranger's h5 and BIOM 2, which are all HDF5."""

import io
import math
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.data import checks
from egm_core.data.reading.annotated import Annotated, Side, chosen_matrix
from egm_core.data.reading.formats.refusals import in_doubt
from egm_core.data.reading.formats.unpacking import check_bytes
from egm_core.data.reading.frame import Column
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.words import tidy
from egm_core.schema.errors import EgmError, UnreadableFileError, quoted

_OLD_CATEGORIES = "__categories"  # AnnData 0.7 keeps them in this group, beside the codes.
_TAXONOMY = "observation/metadata/taxonomy"  # BIOM's, with a column for each rank.
_MOST_RANKS = 40
_TOO_OLD = "The h5ad file predates AnnData 0.7. Save it again with a later one."


def read_hdf5(data: bytes, options: ReadOptions, most_bytes: int) -> Annotated:
    import h5py  # It is slow to import.

    try:
        with h5py.File(io.BytesIO(data), "r") as root:
            file = _File(root, most_bytes)
            if file.find("obs") is not None:
                return _anndata(file, options)
            if file.find("observation/ids") is not None:
                return _biom(file, options)
            return _cell_ranger(file, options)
    except (EgmError, MemoryError):
        raise
    except Exception as error:  # h5py gives HDF5's errors as most of Python's own kinds.
        raise UnreadableFileError(
            f"The HDF5 file is damaged, or is not h5ad, 10x or BIOM: {str(error)[:200]}."
        ) from None


class _File:
    """Reads nothing from outside the file, and nothing past a number of bytes in all."""

    def __init__(self, root: Any, most_bytes: int) -> None:
        self._root = root
        self._most = most_bytes
        self._read = 0

    def find(self, path: str) -> Any:
        import h5py

        node = self._root
        for name in filter(None, path.split("/")):
            if not isinstance(node, h5py.Group) or (link := node.get(name, getlink=True)) is None:
                return None
            inside = isinstance(link, h5py.HardLink)
            node = node[name] if inside else None
            if not inside or (
                isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)
            ):
                raise UnreadableFileError(
                    f"{path!r} is a link to data elsewhere. Save the file with its data inside it."
                )
        return node

    def names(self, path: str) -> list[str]:
        node = self.find(path)
        return list(node.keys()) if hasattr(node, "keys") else []

    def _spend(self, size: int) -> None:
        self._read += size
        check_bytes(self._read, self._most)

    def array(self, path: str) -> Any:
        if (node := self.find(path)) is None:
            raise KeyError(path)
        _load_filters(node, path)
        self._spend(max(math.prod(node.shape), math.prod(node.chunks or ())) * node.dtype.itemsize)
        if not node.dtype.hasobject:
            return node[()]
        # Texts are stored apart and may all be the same long one, so their size shows only now.
        if node.ndim not in (1, 2) or node.dtype != object:
            raise TypeError(f"{path} is no list of texts")
        checks.check_size(len(node), 1, 0)
        longest_line = self._root.id.get_filesize() * max(1, math.prod(node.shape[1:]))
        if node.ndim == 2 and node.shape[1] > _MOST_RANKS:
            raise TypeError(f"{path} is no list of lineages")
        step = max(1, 5 * self._most // longest_line)
        texts = []
        for start in range(0, len(node), step):
            texts.append(part := node[start : start + step])
            self._spend(sum(map(len, part.flat)))
        return np.concatenate(texts or [np.empty(0, object)])

    def labels(self, path: str) -> list[str]:
        column = self.column(path)
        return [column.text(k) for k in range(len(column.cells))]

    def column(self, path: str) -> Column:
        group, _, name = path.rpartition("/")
        parts = self.names(path)
        if "codes" in parts:
            return self._categorical(name, f"{path}/categories", f"{path}/codes")
        if self.find(categories := f"{group}/{_OLD_CATEGORIES}/{name}") is not None:
            return self._categorical(name, categories, path)
        values = self.array(f"{path}/values" if parts else path)
        checks.check_size(len(values), 1, 0)
        codes = np.arange(len(values))
        return Column.of(
            name,
            _values(values),
            np.where(self.array(f"{path}/mask"), -1, codes) if parts else codes,
        )

    def _categorical(self, name: str, categories: str, codes: str) -> Column:
        positions = self.array(codes)
        checks.check_size(len(positions), 1, 0)
        if positions.min(initial=0) < -1:
            raise ValueError(f"{codes} holds a code below -1")
        column = Column.of(name, self.labels(categories), positions)
        column.typed_as_text = True
        return column

    def side(self, labels: str, group: str, options: ReadOptions) -> Side:
        """Only the annotations that are asked for are read."""
        names = [name for name in self.names(group) if name != _OLD_CATEGORIES]
        asked = Side.asked_for(options)
        columns = [self.column(f"{group}/{name}") for name in names if name in asked]
        return Side(self.labels(labels), columns, names)

    def matrix(self, path: str, kind: Any, n_rows: int, n_columns: int) -> Any:
        checks.check_size(n_rows, n_columns, self.find(f"{path}/data").size)
        parts = tuple(self.array(f"{path}/{name}") for name in ("data", "indices", "indptr"))
        matrix = kind(parts, shape=(n_rows, n_columns))
        matrix.check_format(full_check=True)  # SciPy's routines trust the indices.
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("indptr must not decrease")
        return matrix


def _load_filters(dataset: Any, path: str) -> None:
    """HDF5 itself unpacks gzip. Zstandard, Blosc, LZ4 and others come with hdf5plugin."""
    import h5py

    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(k)[0] for k in range(settings.get_nfilters())]
    if not all(map(h5py.h5z.filter_avail, filters)):
        import_module("hdf5plugin")  # That registers them.
    if lacking := [code for code in filters if not h5py.h5z.filter_avail(code)]:
        raise UnreadableFileError(
            f"{path!r} is compressed with HDF5's filter {lacking[0]}, which cannot be unpacked "
            "here. Save the file with gzip, or with no compression."
        )


def _values(array: Any) -> list[Any]:
    return [tidy(value.decode()) if isinstance(value, bytes) else value for value in array.tolist()]


def _anndata(file: _File, options: ReadOptions) -> Annotated:
    def counts(path: str) -> Any:
        if not file.names(path):
            n_rows, n_columns = file.find(path).shape
            checks.check_size(n_rows, n_columns, 0)
            return file.array(path)
        if "encoding-type" not in (about := file.find(path).attrs):
            raise UnreadableFileError(_TOO_OLD)
        kind = sparse.csc_array if "csc" in str(about["encoding-type"]) else sparse.csr_array
        return file.matrix(path, kind, *map(int, about["shape"]))

    def side(group: str) -> Side:
        if "_index" not in (about := file.find(group).attrs):
            raise UnreadableFileError(_TOO_OLD)
        index = about["_index"]
        name = index.decode() if isinstance(index, bytes) else index
        return file.side(f"{group}/{name}", group, options)

    paths = {name: f"layers/{name}" for name in file.names("layers")} | {"X": "X", "raw": "raw/X"}
    there = {
        name: partial(counts, path) for name, path in paths.items() if file.find(path) is not None
    }
    name, matrix, notes = chosen_matrix(there, options.matrix)
    variables = side("raw/var" if name == "raw" else "var")
    return Annotated(matrix, side("obs"), variables, {"format": "h5ad", "matrix": name}, notes)


def _biom(file: _File, options: ReadOptions) -> Annotated:
    rows, columns = (file.labels(f"{side}/ids") for side in ("observation", "sample"))
    counts = file.matrix("observation/matrix", sparse.csr_array, len(rows), len(columns))
    found = Annotated(counts, Side(rows), Side(columns), {"format": "biom"})
    if options.taxon_rank and file.find(_TAXONOMY) is not None:
        taxonomy = file.array(_TAXONOMY).reshape(len(rows), -1)
        found.lineages = [";".join(filter(None, _values(ranks))) for ranks in taxonomy]
    return found


def _cell_ranger(file: _File, options: ReadOptions) -> Annotated:
    """Before version 3, each genome had a group of its own."""
    groups = [name for name in file.names("") if "barcodes" in file.names(name)]
    if not (chosen := [name for name in groups if options.matrix in (None, name)]):
        raise KeyError(f"it has no counts under {options.matrix or 'any of its names'}")
    if len(chosen) > 1:
        raise in_doubt(f"The file holds {quoted(chosen)}. Set `matrix` to one.", "matrix", chosen)
    group = chosen[0]
    ids = f"{group}/features/id" if "features" in file.names(group) else f"{group}/genes"
    rows = file.side(ids, f"{group}/features", options)
    columns = file.labels(f"{group}/barcodes")
    counts = file.matrix(group, sparse.csc_array, len(rows.labels or ()), len(columns))
    return Annotated(counts, rows, Side(columns), {"format": "10x_h5", "matrix": group})
