"""`by` and appended lines. A part's fit is held against a fit of its own lines alone."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes

import egm_core
from egm_core import EgmError, ReadOptions, fit, fit_each, from_choices, read_table
from egm_core.data.packing import pack
from egm_core.data.reading.lines import uploads
from egm_core.data.reading.lines.kept import MAGIC, pack_lines, unpack_lines
from tests.shops import LAYOUTS, as_csv, purchases


def each(data, **settings):
    return fit_each(data, **{"by": "store", "progress": False, "cores": 1} | settings)


def kept(data, **roles):
    """As a service has it: read, stored and unpacked again."""
    upload = uploads.read_upload(data, ReadOptions(**roles))
    return unpack_lines(pack_lines(upload.lines)), upload.reading


def appended(first, *later, given=None, **roles):
    lines, reading = kept(first, **roles)
    for data in later:
        upload = uploads.read_appended(lines, reading, data, ReadOptions(**given or {}))
        lines, reading = unpack_lines(pack_lines(upload.lines)), upload.reading
    return upload


@pytest.mark.parametrize("form", [as_csv, pd.DataFrame.copy], ids=["file", "frame"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_part_is_the_table_of_its_own_lines(layout, form):
    frame, roles = LAYOUTS[layout]()
    parts = uploads.read_upload(form(frame), ReadOptions(by="store", **roles)).parts
    assert parts.values == {"store": list(frame.store.unique())}
    for part, (_, own) in enumerate(frame.groupby("store", sort=False)):
        alone = read_table(form(own.drop(columns="store")), **roles)[0]
        assert pack(parts.table(part)) == pack(alone)


@pytest.mark.parametrize("form", [as_csv, pd.DataFrame.copy], ids=["file", "frame"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_appended_lines_make_the_table_of_the_files_joined(layout, form):
    frame, roles = LAYOUTS[layout]()
    frame = frame[frame.store == "north"].drop(columns="store")
    cut = 2 * len(frame) // 3
    pieces = frame[:cut], frame[cut:-1].iloc[:, ::-1], frame[-1:]
    upload = appended(*map(form, pieces), **roles)
    table, reading = read_table(form(frame), **roles)
    assert pack(upload.table) == pack(table)
    assert upload.reading.model_dump(exclude={"notes"}) == reading.model_dump(exclude={"notes"})


def test_each_part_has_its_own_fit_and_a_bad_one_fails_alone():
    frame = purchases(5)
    frame.loc[frame.index[frame.store == "s1"][3], "count"] = -1
    frame = pd.concat([frame, frame[:1].assign(store="tiny")], ignore_index=True)
    fits = each(as_csv(frame), dimensions=1)
    assert list(fits) == ["s0", "s1", "s2", "s3", "s4", "tiny"]
    assert "Line 25" in str(fits["s1"])
    assert isinstance(fits["tiny"], EgmError)
    alone = fit(frame[frame.store == "s3"].drop(columns="store"), dimensions=1)
    assert fits["s3"].rows == alone.rows
    assert fits["s3"].to_frame("cells").equals(alone.to_frame("cells"))
    summary = fits.to_frame()
    assert list(summary) == ["store", "status", "deviance", "df", "estimator", "notes", "error"]
    assert summary.deviance[3] == alone.deviance
    assert list(summary.status == "failed") == [False, True, False, False, False, True]
    points = fits.to_frame("points")
    own = points[points.store == "s3"].drop(columns="store").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, alone.to_frame("points"))
    assert [note.code for note in fits.reading.notes] == ["parts_left_out"]


def test_keys_and_frames_keep_a_frames_own_values():
    frame = purchases(4)
    number = frame.pop("store").str[1:].astype(int)
    frame["week of"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * (number // 2), "D")
    frame["label"] = number % 2
    fits = each(frame, by=["week of", "label"], dimensions=0)
    assert list(fits)[3] == (pd.Timestamp("2026-01-12"), 1)
    assert fits["2026-01-12", "1"] == fits[pd.Timestamp("2026-01-12"), 1]
    assert len(fits.to_frame().merge(frame, on=["week of", "label"])) == len(frame)
    assert list(fits.to_frame("points"))[:4] == ["week of", "metadata_label", "side", "label"]
    of_polars = each(pl.from_pandas(frame), by="label", ignore="week of", dimensions=0)
    assert of_polars.to_frame()["label"].to_list() == [0, 1]


def test_what_only_the_whole_file_shows_holds_in_every_part():
    text = (
        "store;date;home;away;result;rest\n"
        "a;13/01/2026;x;y;1;1,5\na;14/01/2026;y;z;X;2\na;15/01/2026;z;x;2;1\n"
        "b;01/02/2026;x;y;1;1.000\nb;02/03/2026;y;x;2;2\n"
    )
    roles = ReadOptions(by="store", time="date", covariates="rest", family="bradley_terry")
    meetings = uploads.read_upload(text.encode(), roles).parts.table(1).meetings
    assert meetings.times.labels == ("2026-02-01", "2026-03-02")
    assert sorted(meetings.values[:, 0]) == [2, 1000]
    assert meetings.outcomes.sum(axis=0).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "roles", "told"),
    [
        ("store,a,b,n\ns,x,y,1\n,x,z,2\n", {"layout": "long"}, "Line 3.*names no part"),
        ("store,a,b,n\ns,x,y,1\n", {"by": "shop"}, "`by` names 'shop'"),
        ("store,a,b,n\ns,x,y,1\n", {"row": "store"}, "both by `by` and by `row`"),
        ("store,a,b,n\ns,x,y,-1\n", {"layout": "long"}, "In the part with store 's'"),
        ("%%MatrixMarket matrix array real general\n1 1\n1\n", {}, "with columns"),
        ("store,a,b,n\ns,x,y,1\n", {"by": None}, "Name the column"),
    ],
)
def test_refusals_of_by(text, roles, told):
    with pytest.raises(EgmError, match=told):
        each(text.encode(), **roles)


def test_one_fit_refuses_by():
    with pytest.raises(EgmError, match="fit_each"):
        fit(purchases(2), by="store")


def test_choices_and_tables_of_any_kind():
    random = np.random.default_rng(0)
    offered = [list(random.permutation(list("abcd"))[:3]) for _ in range(80)]
    frame = pd.DataFrame({"store": [1, 2] * 40, "offered": offered, "w": random.uniform(1, 2, 80)})
    frame["chosen"] = [items[0] for items in offered]
    fits = each(frame, family="bradley_terry", case_weight="w")
    table = from_choices(frame[frame.store == 2], case_weight="w")
    assert fits[2].details == fit(table, family="bradley_terry").details
    assert each({"x": table}, family="bradley_terry")["x"].details == fits[2].details


@pytest.mark.parametrize("geometry", ["inner_product", "squared_distance"])
def test_aligned_parts_lie_as_the_whole_does_and_fit_as_well(geometry):
    frame = purchases(4)
    whole = np.array(fit(frame, ignore="store", geometry=geometry).columns.coordinates)
    plain = each(frame, geometry=geometry)
    turned = each(frame, geometry=geometry, align=True)
    worst = 0
    for store, aligned in turned.items():
        points = np.array(aligned.columns.coordinates)
        assert_allclose(orthogonal_procrustes(points, whole)[0], np.eye(2), atol=0.06)
        worst = max(worst, np.abs(np.array(plain[store].columns.coordinates) - points).max())
        cells = aligned.to_frame("cells").fitted, plain[store].to_frame("cells").fitted
        assert_allclose(*cells, rtol=1e-9)
    assert worst > 0.3  # Without it, they do not compare.


def test_an_aligned_maps_errors_are_those_of_its_turned_axes():
    """Over stores that share one truth, the aligned points vary as their errors say."""
    fits = each(purchases(40), align=True, standard_errors="asymptotic", overdispersion=False)
    by_label = fits.to_frame("points").groupby("label")
    ratios = (
        by_label[["axis_1", "axis_2"]].std() / by_label[["axis_1_se", "axis_2_se"]].mean().values
    )
    assert ratios.stack().between(0.6, 1.5).all()


def test_a_script_with_no_guard_uses_other_processes_and_gets_the_same_digits(tmp_path):
    (tmp_path / "sales.csv").write_bytes(as_csv(purchases(4)))
    (tmp_path / "script.py").write_text(
        "import egm_core, psutil\n"
        "print('begun')\n"
        "egm_core.notebook.pool._WORTH_A_POOL_SECONDS = 0\n"
        "fits = egm_core.fit_each('sales.csv', by='store', cores=2, align=True)\n"
        "fits.export('p.csv', 'points')\n"
        "print(len(psutil.Process().children()) >= 2)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"begun", b"True"], done.stderr
    each(tmp_path / "sales.csv", align=True).export(tmp_path / "here.csv", "points")
    assert (tmp_path / "p.csv").read_text() == (tmp_path / "here.csv").read_text()


def test_new_lines_may_come_in_another_form():
    first = b"from;to;n;remark\na;b;1,5;secret\nb;c;2;x\nc;a;3;y\n"
    roles = {"row": "from", "column": "to", "count": "n"}
    written = io.BytesIO()
    pd.DataFrame({"To": ["b"], "From": ["a"], "N": [0.25], "more": [1]}).to_parquet(written)
    upload = appended(first, written.getvalue(), b"to\tfrom\tn\nd\tc\t4\n", **roles)
    assert upload.table.dense().tolist() == [[1.75, 0, 0, 0], [0, 2, 0, 0], [0, 0, 3, 4]]
    bare = appended(first, b"a;b;1;z\n", given={"header": False}, **roles)
    assert bare.table.dense()[0, 0] == 2.5
    lines = kept(first, **roles)[0]
    assert not any("secret" in column.words.texts for column in lines.frame.columns)


RECORDS = b"id,q1,q2\np1,a,b\np2,b,b\np3,a,a\n"


@pytest.mark.parametrize(
    ("new", "given", "told"),
    [
        (b"id,q1,q2\np4,a,a\np2,a,a\np1,b,b\n", {}, "rows 'p2', 'p1', first on line 3"),
        (b"id,q1\np4,a\n", {}, "lack 'q2'"),
        (b"id,q1,q2,q3\np4,a,a,a\n", {}, "have 'q3'"),
        (b"id,q1,q2\np4,a,a\n", {"id": "q1"}, "its `id` is 'id'"),
        (b"id,q1,q2\n", {}, "one line"),
        (b"id,q1,q2\np4,a,a\n", {"where": "q1=a"}, "its `where` is not set"),
    ],
)
def test_refusals_of_new_records(new, given, told):
    with pytest.raises(EgmError, match=told):
        appended(RECORDS, new, given=given, family="categorical")


def test_lines_are_appended_to_their_parts_and_an_id_may_be_in_several():
    first = b"class,id,q1,q2\nA,p1,a,b\nA,p2,b,b\nA,p3,a,a\nB,p1,a,a\n"
    roles = {"by": "class", "family": "categorical"}
    parts = appended(first, b"class,id,q1,q2\nC,p1,a,a\nB,p2,b,a\n", **roles).parts
    assert [parts.table(k).rows for k in range(3)] == [("p1", "p2", "p3"), ("p1", "p2"), ("p1",)]
    with pytest.raises(EgmError, match="rows 'p1'"):
        appended(first, b"class,id,q1,q2\nB,p1,b,a\n", **roles)


def test_damaged_lines_are_refused():
    plain = gzip.decompress(pack_lines(kept(RECORDS)[0]).removeprefix(MAGIC))
    for damaged in (plain[:-1], plain[:-1] + b"\xff", plain[5:], plain.replace(b'""', b'"x"')):
        with pytest.raises(egm_core.UnreadableFileError):
            uploads.read_upload(MAGIC + gzip.compress(damaged), ReadOptions())
