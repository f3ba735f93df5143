"""Each format and each Python object gives the same table, within the same limits."""

import gzip
import io
import json
import subprocess
import sys
from contextlib import suppress

import anndata
import h5py
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
from scipy import sparse

import egm_core
from egm_core import EgmError, Restored, TableTooLargeError, fit, read_table
from egm_core.schema import limits
from tests.files import archive, cells_of, notes_on, read, tarball, text_of, workbook

GENES, CELLS = ["g1", "g2", "NA", "gé"], ["c1", "c2", "c3"]
COUNTS = np.array([[5, 0, 2], [1, 7, 0], [0, 3, 9], [4, 4, 1]])
EXPECTED = {(GENES[i], CELLS[j]): COUNTS[i, j] for i, j in np.argwhere(COUNTS)}
LONG = pd.DataFrame([(*cell, n) for cell, n in EXPECTED.items()], columns=["gene", "cell", "n"])
WIDE = pd.DataFrame(COUNTS, pd.Index(GENES, dtype=object), pd.Index(CELLS, dtype=object))
KINDS = ["Gene Expression"] * 3 + ["Antibody Capture"]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def hdf5(contents):
    with h5py.File(file := io.BytesIO(), "w") as root:
        for path, values in contents.items():
            if callable(values):
                values(root, path)
            else:
                root[path] = values
    return file.getvalue()


def compressed(group, matrix):
    return {f"{group}/{name}": getattr(matrix, name) for name in ("data", "indices", "indptr")}


def fixed(labels):
    return np.array([label.encode() for label in labels])


def ten_x(kinds=KINDS[:1] * 4, prefix=""):
    features = "".join(f"{gene}\tname\t{kind}\n" for gene, kind in zip(GENES, kinds, strict=True))
    files = {
        "matrix.mtx.gz": written(lambda file: scipy.io.mmwrite(file, sparse.coo_array(COUNTS))),
        "features.tsv.gz": features.encode(),
        "barcodes.tsv.gz": "\n".join(CELLS).encode(),
    }
    return {prefix + name: gzip.compress(data, mtime=0) for name, data in files.items()}


def ten_x_h5(kinds=KINDS[:1] * 4):
    labels = {"features/id": GENES, "features/feature_type": kinds, "barcodes": CELLS}
    labelled = {f"matrix/{path}": fixed(own) for path, own in labels.items()}
    return labelled | compressed("matrix", sparse.csc_array(COUNTS))


def biom(kind, data):
    ids = {"rows": [{"id": own} for own in GENES], "columns": [{"id": own} for own in CELLS]}
    return json.dumps({"id": None, "matrix_type": kind, "data": data, **ids}, indent=1)


def annotated(counts, **more):
    batches = pd.Categorical(["b", "a", "b", "a"], pd.Index(["a", "b"], dtype=object))
    facts = pd.DataFrame({"batch": batches, "depth": [3.5, 1, 2, 8]}, WIDE.index)
    return anndata.AnnData(counts, facts, pd.DataFrame(index=WIDE.columns), **more)


def h5ad(data, folder):
    data.write_h5ad(folder / "saved.h5ad", compression="gzip")
    return (folder / "saved.h5ad").read_bytes()


FILES = {
    "Parquet": written(LONG.to_parquet),
    "Parquet with an index": written(WIDE.to_parquet),
    "Parquet from polars": written(
        pl.from_pandas(LONG).with_columns(more=pl.lit([1])).write_parquet
    ),
    "Parquet in groups": written(lambda file: LONG.to_parquet(file, row_group_size=2)),
    "Parquet with deltas": written(
        lambda file: LONG.to_parquet(
            file, use_dictionary=False, column_encoding={"gene": "DELTA_BYTE_ARRAY"}
        )
    ),
    "JSON Lines": LONG.assign(more=[{"a": [1]}] * 9).to_json(orient="records", lines=True),
    "JSON array": LONG.to_json(orient="records", indent=2),
    "10x zip": archive(ten_x(prefix="marrow_colon/marrow_")),
    "10x tar.gz": tarball(ten_x(prefix="./out/") | {"./out/._features.tsv.gz": b"\0"}),
    "10x h5": hdf5(ten_x_h5()),
    "10x h5, version 2": hdf5(
        {"mm10/genes": fixed(GENES), "mm10/barcodes": fixed(CELLS)}
        | compressed("mm10", sparse.csc_array(COUNTS))
    ),
    "BIOM 1, sparse": biom(
        "sparse", [[*map(int, k), int(COUNTS[*k])] for k in np.argwhere(COUNTS)]
    ),
    "BIOM 1, dense": biom("dense", COUNTS.tolist()),
    "BIOM 2": hdf5(
        {"observation/ids": GENES, "sample/ids": CELLS}
        | compressed("observation/matrix", sparse.csr_array(COUNTS))
    ),
    "zip with a readme": archive({"README.txt": "Counts, made up", "t.csv": WIDE.to_csv()}),
    "zipped workbook": archive({"t.xlsx": workbook([[None, *CELLS], *WIDE.itertuples()])}),
}
FILES = {name: own.encode() if isinstance(own, str) else own for name, own in FILES.items()}
OBJECTS = {
    "pandas, wide": WIDE,
    "pandas, sparse": WIDE.astype(pd.SparseDtype(int, 0)),
    "pandas, reset": WIDE.reset_index(),
    "pandas, long": LONG,
    "pandas, filtered": LONG.iloc[::-1].astype({"gene": "category", "n": "Int64"}),
    "pandas, grouped": LONG.groupby(["gene", "cell"]).n.sum(),
    "pandas, margins": LONG.pivot_table("n", "gene", "cell", "sum", fill_value=0, margins=True),
    "polars": pl.from_pandas(LONG).cast({"cell": pl.Categorical}),
    "polars, lazy": pl.from_pandas(WIDE.reset_index()).lazy(),
    "Arrow": pa.Table.from_pandas(LONG),
}


@pytest.mark.parametrize("way", [*FILES, *OBJECTS])
def test_each_format_gives_the_same_table(way):
    assert read((FILES | OBJECTS)[way]) == EXPECTED


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_is_read_from_memory_and_from_its_file(form, tmp_path):
    held = annotated(form(COUNTS))
    for data in (held, h5ad(held, tmp_path), anndata.read_h5ad(tmp_path / "saved.h5ad", "r")):
        assert read(data) == EXPECTED
        table = read_table(data, where="batch=a", covariates="depth", transpose=True)[0]
        assert (table.columns, table.column_covariates.values.tolist()) == (
            ("g2", "gé"),
            [[1], [8]],
        )
        assert read_table(data, covariates="batch")[0].row_covariates.names == ("batch:b",)
        with pytest.raises(EgmError, match=r"no annotation 'age', only .*'batch', 'depth'"):
            read(data, covariates="age")


def test_normalised_values_are_not_taken_for_the_counts_beside_them(tmp_path):
    held = annotated(np.log1p(COUNTS), layers={"counts": COUNTS})
    held.raw = annotated(COUNTS)
    for data in (held, h5ad(held, tmp_path)):
        with pytest.raises(EgmError, match=r"`matrix`.*'counts', 'raw'"):
            read(data)
        assert read(data, matrix="counts") == read(data, matrix="raw") == EXPECTED


def test_a_10x_folder_gives_its_genes_and_names_the_rest(tmp_path):
    for name, data in ten_x(KINDS).items():
        (tmp_path / name).write_bytes(data)
    for data in (tmp_path, hdf5(ten_x_h5(KINDS))):
        assert read(data) == {cell: n for cell, n in EXPECTED.items() if cell[0] != "gé"}
        assert "'Antibody Capture'" in notes_on(data)["features_skipped"]
        assert read(data, where={"feature_type": KINDS}) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "label", "asked"),
    [
        ("utf-8", "≥65", None),
        ("utf-16", "Север", None),
        ("cp1252", "crème €", None),
        ("cp1250", "Łódź", "windows-1250"),
        ("shift_jis", "東京", "sjis"),
        ("utf-16-be", "Łódź", "utf-16-be"),
    ],
)
def test_text_is_decoded_in_a_fixed_order_or_as_asked(encoding, label, asked):
    data = f",a,b\n{label},1,0\ny,0,4\n".encode(encoding)
    assert read(data, encoding=asked) == {(label, "a"): 1, ("y", "b"): 4}
    notes = notes_on(data, encoding=asked)
    assert (label in notes.get("encoding_assumed", "")) == (encoding == "cp1252")


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("label", ["a;b;c{}", "a|{}|7", "a b c {}", "a, b{}"])
def test_a_mark_inside_the_labels_is_no_delimiter(label, delimiter):
    frame = WIDE.set_axis([label.format(k) for k in range(4)]).rename_axis(label.format(""))
    assert read_table(frame.to_csv(sep=delimiter).encode())[0].rows == tuple(frame.index)


def test_a_line_break_inside_quotes_is_text():
    assert ("two\nlines", "a") in read(',a,b\n"two\nlines",1,2\ny,3,4\n')


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (b",a\nx\x81,1\ny,2\n", {}, "not text.*`encoding`"),
        (",a\né,1\ny,2\n".encode("cp1252"), {"encoding": "utf-8"}, "not text in utf_8"),
        (b",a\nx,1\n", {"encoding": "zlib"}, "encoding of text"),
        (b",a\nx,1\n", {"delimiter": ";;"}, "one character"),
        (b",a\nx,1\n", {"slice": "a"}, "no field 'slice'"),
        (b',a,b\nx,1,2\n"y,3,4\nz,5,6\n', {}, "line 3.*quote"),
        (b',a,b\nx,1,2\ny,3,4\n"z,5,6', {}, "line 4.*quote"),
        (b',a,b\n"x,1,2\ny 7",3,4\nz,5,6\n', {}, "line 2.*quote"),
        (b'{"a": 1, "b": 2}\n{"a": 2, "b": 2}\n{"a": }\n', {}, "Line 3 is not valid JSON"),
        (b'{"matrix_type": "sparse", "rows": []}', {}, "BIOM file is damaged"),
        (FILES["Parquet"][:-20], {}, "Parquet file cannot be read"),
        (FILES["10x h5"][:1_000], {}, "HDF5 file is damaged"),
        (FILES["10x h5"], {"row": "gene"}, "matrix, with no columns"),
        (hdf5({"other": [1]}), {}, "not h5ad, 10x or BIOM"),
        (hdf5(ten_x_h5() | {"matrix/indices": [99] * 9}), {}, "HDF5 file is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_gets_its_cause(data, options, words):
    with pytest.raises(EgmError, match=words):
        read_table(data, **options)


def test_hdf5_reads_no_other_file(tmp_path):
    (other := tmp_path / "other.h5").write_bytes(hdf5({"data": np.ones(9)}))
    layout = h5py.VirtualLayout((9,), float)
    layout[:] = h5py.VirtualSource(str(other), "data", (9,))
    for link in (
        h5py.ExternalLink(str(other), "data"),
        h5py.SoftLink("/outside/data"),
        lambda root, path: root.create_dataset(path, (9,), "u1", external=[(str(other), 0, 9)]),
    ):
        outside = {"outside": h5py.ExternalLink(str(other), "/")} if not callable(link) else {}
        with pytest.raises(EgmError, match="link to data elsewhere"):
            read_table(hdf5(ten_x_h5() | {"matrix/data": link} | outside))
    (saved := tmp_path / "virtual.h5").write_bytes(FILES["10x h5"])
    with h5py.File(saved, "a") as root:
        del root["matrix/data"]
        root.create_virtual_dataset("matrix/data", layout)
    with pytest.raises(EgmError, match="link to data elsewhere"):
        read_table(saved)


def unwritten(root, path):
    root.create_dataset(path, (10**7,), float, chunks=(1_000,))


@pytest.mark.parametrize(
    "data",
    [
        hdf5(ten_x_h5() | {"matrix/data": unwritten}),
        written(
            lambda file: pd.DataFrame({"a": ["x" * 10**6]}).to_parquet(file, compression="zstd")
        ),
        tarball({"t.csv": b"1," * 10**6}),
        archive({f"{k}.gz": gzip.compress(b"1" * 60_000, mtime=0) for k in range(9)}),
    ],
    ids=["HDF5", "Parquet", "tar.gz", "gzip in zip"],
)
def test_a_small_file_is_unpacked_only_as_far_as_the_limit(data):
    assert len(data) < 100_000
    with pytest.raises(TableTooLargeError, match="100,000 bytes"):
        read_table(data, most_bytes=100_000)


@pytest.mark.parametrize(
    "data",
    [FILES["Parquet"], FILES["JSON Lines"], workbook(LONG.itertuples()), b"a," * 9 + b"\nb" * 3],
    ids=["Parquet", "JSON", "xlsx", "one long line"],
)
def test_the_limit_on_fields_holds_for_each_format(data, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FIELDS", 20)
    with pytest.raises(TableTooLargeError, match="more than 20 fields"):
        read_table(data)


@pytest.mark.parametrize("family", [None, "bradley_terry", "network", "rasch"])
def test_text_that_is_damaged_anywhere_is_read_or_refused(family):
    whole = text_of(["home,away,n"], [("a", "b", 1), ("", "c", 0), ("b", "a", 1), ("Total", "", 2)])
    for k in range(len(whole)):
        for slip in ("", *',\n"# 9'):
            for rest in ("", whole[k + 1 :]):
                with suppress(EgmError):
                    read_table((whole[:k] + slip + rest).encode(), family=family)


def test_a_graph_is_a_network_with_its_own_direction_weights_and_lone_nodes():
    graph = nx.karate_club_graph()
    graph.add_node("alone")
    matrix = nx.to_numpy_array(graph)
    assert (egm_core.from_edges(graph).dense() == matrix).all()
    by_hand = fit(matrix, family="network", directed=False, dimensions=0)
    assert fit(graph, dimensions=0).deviance == pytest.approx(by_hand.deviance)
    calls = nx.MultiDiGraph([(1, 2, {"n": 2}), (1, 2, {"n": 3}), (2, 3, {"n": 1})])
    assert read(calls, count="n") == {("1", "2"): 5, ("2", "3"): 1}
    clubs = read_table(nx.karate_club_graph(), covariates="club")[0].row_covariates
    assert (clubs.names, clubs.values.sum()) == (("club:Officer",), 17)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_the_builders_take_frames(kind):
    games = kind({"x": ["a", "b", "a"], "y": ["b", "c", "b"]})
    assert cells_of(egm_core.from_contests(games)) == {("a", "b"): 2, ("b", "c"): 1}
    assert cells_of(egm_core.from_contests(games, winner="y", loser="x"))["b", "a"] == 2
    assert egm_core.from_edges(games, nodes=list("cbad")).rows == tuple("cbad")
    answers = egm_core.from_records(games, rows=list("pqr"), categories={"x": "cba"})
    assert (answers.rows, answers.columns) == (tuple("pqr"), ("x:c", "x:b", "x:a", "y:b", "y:c"))
    sets = kind({"offered": [["a", "b"], ["a", "b"]], "chosen": ["a", "b"], "count": [3, 1]})
    assert egm_core.from_choices(sets).dense().tolist() == [[3, 1]]
    assert egm_core.from_tables({"t": kind(LONG.to_dict("list"))}).columns[0] == "t:c1"


def test_a_frame_keeps_its_text_and_is_left_unchanged():
    frame = pd.DataFrame({"where": ["NA", " x", None, "NA"], "code": ["01", "1", "1", "01"]})
    before = frame.copy()
    assert read_table(frame)[0].columns == ("where: x", "where:NA", "code:01", "code:1")
    assert frame.equals(before)


def test_a_fit_of_a_frame_takes_roles_and_is_restored_from_it():
    result = fit(
        LONG.rename(columns={"n": "umi"}), row="cell", column="gene", count="umi", dimensions=0
    )
    assert result.deviance == pytest.approx(fit(COUNTS, dimensions=0).deviance)
    coded = pd.DataFrame(COUNTS % 3, columns=CELLS)
    assert Restored(coded, fit(coded, family="categorical", dimensions=0))
    with pytest.raises(EgmError, match="'count' is for a frame"):
        fit(COUNTS, count="n")


def test_the_reader_knows_every_family():
    listed = egm_core.ReadOptions.model_json_schema()["properties"]["family"]["anyOf"][0]["enum"]
    assert sorted(listed) == sorted(egm_core.FAMILIES)


@pytest.mark.parametrize("family", ["rash", 3, ["rasch"]])
def test_an_unknown_family_is_refused_with_the_names_of_those_there_are(family):
    with pytest.raises(EgmError, match=r"should be 'egm', .*'rasch', .* or 'wordfish'"):
        read_table(b",a,b\nx,1,2\ny,3,4\n", family=family)


def test_no_reader_is_imported_before_it_is_needed():
    heavy = {"bs4", "h5py", "openpyxl", "pandas", "pyarrow"}
    program = f"import sys, egm_core; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
