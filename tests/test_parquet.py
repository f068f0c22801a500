"""Parquet as other programs write it gives what a data frame of it would, or is refused."""

import gzip

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from large import N_ROWS, awkward_table, write_parts
from numpy.testing import assert_allclose, assert_array_equal

import halfseen
from halfseen import effects, metrics, pu, uplift
from halfseen._data.files.form import FileForm
from halfseen._data.files.readers import cells, database, load_grid
from halfseen.errors import DataWarning, InputError

pytestmark = pytest.mark.usefixtures("low_limits")


@pytest.fixture(scope="module")
def table():
    return awkward_table().fillna({"a": 0})


@pytest.fixture
def opened(tmp_path):
    def save_and_open(frame):
        frame.to_parquet(tmp_path / "t.parquet")
        return halfseen.open_table(tmp_path / "t.parquet")

    return save_and_open


KINDS = {
    "duration": lambda a: pd.to_timedelta((100 * a).round(), unit="h"),
    "zoned nanoseconds": lambda a: (
        pd.Timestamp("2024-06-01", tz="Europe/Berlin") + pd.to_timedelta((100 * a).round(), "h")
    ).dt.as_unit("ns"),
    "category of digits": lambda a: (3 * a + 20).astype(int).astype(str).astype("category"),
    "rows of nulls": lambda a: a.mask(a > 1),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_means_what_it_does_in_a_frame(kind, table, opened):
    X = pd.DataFrame({"x": KINDS[kind](table.a)})
    expected = uplift.TwoModel().fit(X, table.y, table.t)
    with opened(X) as data:
        found = uplift.TwoModel().fit(data[["x"]], table.y, table.t)
        assert_allclose(np.asarray(expected.predict(data[["x"]])), expected.predict(X), atol=1e-9)
    assert_allclose(found.predict(X), expected.predict(X), atol=1e-9)
    assert expected.predict(X).std() > 0.005


def test_only_folders_below_the_table_stand_for_columns(table, tmp_path):
    folder = tmp_path / "b=5" / "parts"
    table.assign(shop=["a b/c"] * 10 + [None] * (N_ROWS - 10)).to_parquet(
        folder, partition_cols=["t", "shop"]
    )
    with halfseen.open_table(folder) as data:
        assert_array_equal(np.sort(np.asarray(data["b"])), np.sort(table.b))
        assert data["t"].sum() == table.t.sum()
        assert (data["shop"] == "a b/c").sum() == 10 == N_ROWS - (data["shop"] != "a b/c").sum()


def test_folders_that_would_be_misread_are_refused(table, tmp_path):
    table = table.assign(id=2**60 + table.index, wait=pd.to_timedelta(table.t, "s").dt.as_unit("s"))
    folder = write_parts(table, tmp_path / "parts", [2000])
    for last, message in (
        (table.rename(columns={"a": "A"}), "Only one of .*part.0.*part.1.* has 'A', 'a'"),
        (table.assign(id=np.nan), "'id' has whole numbers in some files and floats in others"),
        (table.assign(wait=table.wait.dt.as_unit("ns")), "unit of the durations in 'wait'"),
    ):
        last.to_parquet(folder / "part.1.parquet")
        with pytest.raises(InputError, match=message):
            halfseen.open_table(folder)
    (folder / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake table"):
        halfseen.open_table(folder)


def write_part(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_parquet(path)


def test_every_part_of_a_folder_is_read_or_named(tmp_path):
    folder = tmp_path / "table"
    for y, part in enumerate(["table/day=1/000000_0", "table/day=2/a.parquet", "other/a.parquet"]):
        write_part(tmp_path / part, y=[y])
    (folder / "day=3").symlink_to(tmp_path / "other")
    (folder / "_SUCCESS").write_text("done")
    expected = [("0", "1"), ("1", "2"), ("2", "3")]
    assert load_grid(folder, FileForm()).top_rows() == expected
    write_part(folder / "_old.parquet", y=[9])
    (folder / "day=1" / "late.csv").write_text("y\n9\n")
    with pytest.warns(DataWarning, match="Left out '_old.parquet', 'day=1.late.csv'"):
        assert load_grid(folder, FileForm()).top_rows() == expected
    for target, message in (("day=2", "count twice"), (".", "count twice"), ("gone", "nowhere")):
        (folder / "latest").symlink_to(folder / target)
        with pytest.raises(InputError, match=message):
            load_grid(folder, FileForm())
        (folder / "latest").unlink()


@pytest.mark.parametrize("held_bytes", [0, 10**9])
def test_columns_may_have_any_name(held_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MOST_HELD_BYTES", held_bytes)
    names = ["file_index", "file_row_number", "filename", "rowid", "line", "p1", "Arm", "x", "X"]
    columns = {name: [10 + place, 30 + place] for place, name in enumerate(names)}
    for arm in "AB":
        write_part(tmp_path / f"arm={arm}" / "a.parquet", **columns)
    grid = load_grid(tmp_path, FileForm())
    assert grid.header == [*names, "arm"] and grid.fetch("line").tolist() == [0, 1, 2, 3]
    found = [grid.fetch(f"r{place}").tolist() for place in range(len(grid.header))]
    assert found == [*(2 * values for values in columns.values()), list("AABB")]
    assert [row[-1] for row in grid.top_rows()] == list("AABB")
    write_part(tmp_path / "arm=B" / "a.parquet", **dict(reversed(columns.items())))
    with pytest.raises(InputError, match="'x', 'X' in different orders"):
        load_grid(tmp_path, FileForm())


def test_parts_may_differ_in_the_order_of_columns_and_in_their_index(tmp_path):
    pd.DataFrame({"a": [1], "b": [2]}, ["x"]).to_parquet(tmp_path / "1.parquet")
    second = pyarrow.table({"__null_dask_index__": [0], "b": [4], "a": [3]})
    pyarrow.parquet.write_table(second, tmp_path / "2.parquet")
    assert load_grid(tmp_path, FileForm()).top_rows() == [("1", "2"), ("3", "4")]


def test_durations_are_days(tmp_path):
    write_part(tmp_path / "t.parquet", n=[1], stay=pd.to_timedelta([36], "h"))
    grid = load_grid(tmp_path / "t.parquet", FileForm())
    assert grid.durations == {1} and grid.fetch("r1").tolist() == [1.5]


def test_long_identifiers_stay_apart(table, opened):
    table = table.assign(id=2**60 + table.index // 2)
    with opened(table) as data:
        found = effects.average_effect(data["y"], data["t"], groups=data["id"])
    expected = effects.average_effect(table.y, table.t, groups=table.id)
    assert found.to_dict() == pytest.approx(expected.to_dict())


def test_kept_columns_are_written_as_they_were(table, opened, tmp_path):
    kept = pd.DataFrame(
        {
            "id": pd.array([None, *range(2**60, 2**60 + N_ROWS - 1)], "Int64"),
            "name": [" x", None] * (N_ROWS // 2),
            "d": table.d,
            "is_new": table.is_new,
        }
    )
    with opened(kept) as data:
        for name in ("s.parquet", "s.csv.gz"):
            data.write(tmp_path / name, {"twice": 2 * data["d"]}, keep=list(kept))
        with pytest.raises(InputError, match="'d' is also in keep"):
            data.write(tmp_path / "no.csv", {"d": 2 * data["d"]}, keep=["d"])
    written = pd.read_parquet(tmp_path / "s.parquet", dtype_backend="numpy_nullable")
    assert_array_equal(written.id[1:], kept.id[1:])
    assert written.name[0] == " x" and written.name.isna().sum() == N_ROWS // 2
    assert_array_equal(written[["d", "is_new"]].astype(float), kept[["d", "is_new"]].astype(float))
    lines = gzip.decompress((tmp_path / "s.csv.gz").read_bytes()).decode().splitlines()
    assert len(lines) == N_ROWS + 1 and lines[2].startswith(f"{2**60},,")


def test_inputs_beside_a_file(table, opened):
    model, F = pu.LinearSAR(["a"]).fit(table[["a", "d"]], table.s), ["a", "d"]
    with opened(table) as data:
        found = metrics.pu_auc(data["s"], model.predict_proba(data[F]), 0.6)
        expected = metrics.pu_auc(table.s, model.predict_proba(table[F]), 0.6)
        assert float(found) == pytest.approx(float(expected), abs=1e-6)
        hidden = np.asarray(model.predict_hidden(data[F], table.s))
        assert_allclose(hidden, model.predict_hidden(table[F], table.s))
        assert float(metrics.qini(data["y"], 1.0, data["t"])) == pytest.approx(0)
        with pytest.raises(InputError, match="has 8,000 rows"):
            model.predict_hidden(data[F], np.tile(table.s, 2))
        with pytest.raises(TypeError, match="Choose its columns"):
            model.predict(data)
    with pytest.raises(InputError, match="has been closed"):
        data["a"]


def test_a_row_group_is_not_held_whole(opened, monkeypatch):
    monkeypatch.setattr(cells, "_MEGABYTES_PER_THREAD", 30)
    monkeypatch.setitem(database._SETTINGS, "threads", 1)
    monkeypatch.setattr("halfseen._parallel.blocks.store.MOST_BLOCK_ROWS", 100_000)
    X = pd.DataFrame(np.random.default_rng(0).random((1_000_000, 5))).add_prefix("x")
    with opened(X) as data:
        assert data[list(X)].values.sum() == pytest.approx(X.to_numpy().sum())


def test_nor_is_a_wide_csv_on_its_way_to_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "_MEGABYTES_PER_THREAD", 200)
    monkeypatch.setattr(cells, "_BATCH_CELLS", 100_000)
    monkeypatch.setitem(database._SETTINGS, "threads", 1)
    header = ",".join(f"x{column}" for column in range(100))
    (tmp_path / "t.csv").write_text(f"{header}\n" + f"{'1,' * 99}2\n" * 150_000)
    with halfseen.open_table(tmp_path / "t.csv") as data:
        assert len(data) == 150_000
