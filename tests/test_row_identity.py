"""Each score stays with its row. CI runs this file on the oldest DuckDB too."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from halfseen import uplift
from halfseen._data.files.form import FileForm
from halfseen._data.files.readers import cells, database, load_grid
from halfseen.errors import InputError

# Several of DuckDB's row groups, which its threads share out.
N_ROWS = 300_000
MARKERS = ["-99", "unknown", "refused", "missing", "-999", "-9999", "dk"]


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setitem(database._SETTINGS, "threads", 2)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with a model and with the same rows in each form, and the rows' right scores."""
    folder, random = tmp_path_factory.mktemp("identity"), np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "spend": random.gamma(3, 500, N_ROWS).round(2),
            "age": random.integers(18, 80, N_ROWS),
            "city": random.choice(["Lyon", "Porto", "Leeds"], N_ROWS),
        }
    )
    t = random.integers(0, 2, N_ROWS)
    y = t * (X.spend / 900 + X.age / 20 + (X.city == "Lyon")) + random.normal(size=N_ROWS)
    model = uplift.TwoModel().fit(X[:2000], y[:2000], t[:2000])
    model.save(folder / "model")
    rows = pl.from_pandas(X).with_columns(id=pl.format("p{}", pl.int_range(N_ROWS)))
    rows.write_csv(folder / "rows.csv")
    rows.write_parquet(folder / "rows.parquet", row_group_size=50_000)
    (folder / "parts").mkdir()
    for number, part in enumerate(rows.iter_slices(27_000)):
        part.write_parquet(folder / "parts" / f"{number}.parquet")
    return folder, model.predict(X)


@pytest.mark.parametrize("n_markers", [0, 5, 7])
@pytest.mark.parametrize(
    ("name", "in_blocks"),
    [("rows.csv", False), ("rows.csv", True), ("rows.parquet", False), ("parts", True)],
)
def test_each_id_gets_its_own_score(name, in_blocks, n_markers, saved, run, monkeypatch):
    folder, expected = saved
    monkeypatch.setattr(
        "halfseen._parallel.blocks.store.MOST_WHOLE_ROWS", 1000 if in_blocks else N_ROWS
    )
    if in_blocks:
        monkeypatch.setattr("halfseen._parallel.blocks.store.MOST_BLOCK_ROWS", 70_000)
        monkeypatch.setattr(cells, "MOST_HELD_BYTES", 0)
    missing = ["--missing", ",".join(MARKERS[:n_markers])] if n_markers else []
    run("score", folder / "model", folder / name, "--id=id", *missing, "--out=s.parquet")
    scored = pl.read_parquet("s.parquet")
    assert_array_equal(scored["id"].str.strip_prefix("p").cast(int), np.arange(N_ROWS))
    assert_allclose(scored["uplift"], expected, atol=1e-6)


def test_rows_that_come_out_of_order_are_put_back_or_refused(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "".join(f"{row},x\n" for row in range(70_000)))
    grid, expected = load_grid(tmp_path / "t.csv", FileForm()), list(map(str, range(70_000)))
    in_order = grid._select
    # At random, and then with whole batches swapped, as a future optimizer might.
    for order in ("hash(line)", f"line <= {70_000 - cells._BATCH_ROWS}, line"):
        grid._select = lambda what, ending="", order=order: in_order(
            what, ending if "LIMIT" in ending and "ORDER" in ending else _with(order, ending)
        )
        assert grid.fetch("c0").tolist() == expected
        grid.fetch_ahead(["c1", "c0"])
        assert grid.fetch("c0").tolist() == expected
        assert [row[0] for row in grid.top_rows()] == expected[:50]
        with pytest.raises(InputError, match="out of order"):
            list(grid.stream(["c0"], [35_000, 35_000]))


def _with(order, ending):
    condition, word, limit = ending.partition("LIMIT")
    return f"{condition} ORDER BY {order} {word}{limit}"
