"""Documented defaults and settings of the libraries underneath, which must not change a result."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from halfseen import datasets, pu, uplift
from halfseen._data.files.form import FileForm
from halfseen._data.files.readers import load_grid
from halfseen._data.tables.columns import read_column
from halfseen.errors import InputError


def test_a_pipeline_gets_its_weights_with_metadata_routing_on():
    data = datasets.make_pu(600, 3)
    model = pu.PropensityWeighted(make_pipeline(StandardScaler(), LogisticRegression()))
    plain = model.fit(data.X, data.s, data.propensity).predict_proba(data.X)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(model.fit(data.X, data.s, data.propensity).predict_proba(data.X), plain)


def test_the_kernel_prior_ignores_the_output_setting():
    data = datasets.make_pu(60, 3)
    plain = pu.estimate_prior(data.X, data.s, "kernel")
    with sklearn.config_context(transform_output="polars"):
        assert pu.estimate_prior(data.X, data.s, "kernel").estimate == plain.estimate


def test_a_learner_without_tags_is_told_what_it_lacks():
    class Homemade:
        def get_params(self, deep=True):
            return {}

    data = datasets.make_uplift(100, 2)
    with pytest.raises(InputError, match="Derive it from BaseEstimator"):
        uplift.TwoModel(Homemade()).fit(data.X, data.y, data.treatment)


def test_integers_wider_than_numpys_are_numbers():
    column = read_column(pl.Series([1, None, 2**70], dtype=pl.Int128), "x")
    assert_allclose(column.values, [1, np.nan, 2.0**70])


def test_a_folders_name_is_not_a_column(tmp_path):
    path = tmp_path / "arm=B" / "run=7" / "trial.parquet"
    path.parent.mkdir(parents=True)
    pl.DataFrame({"arm": ["A", "B"], "y": [1, 2]}).write_parquet(path)
    grid = load_grid(path, FileForm())
    assert (grid.header, grid.top_rows()) == (["arm", "y"], [("A", "1"), ("B", "2")])


@pytest.mark.parametrize(
    ("lines", "first"),
    [
        ("'90s,1\n80s',2\nnow,3\n", ["'90s", "80s'", "now"]),
        ("'a,b',1\n'c',2\n'd',3\n", ["a,b", "c", "d"]),
    ],
)
def test_apostrophes_are_quotes_only_within_a_line(lines, first, tmp_path):
    Path(tmp_path, "t.csv").write_text(f"name,x\n{lines}")
    assert [row[0] for row in load_grid(tmp_path / "t.csv", FileForm()).top_rows()] == first
