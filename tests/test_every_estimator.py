"""What holds for each estimator alike: forms of input, settings, threads and failed fits."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from subjects import DRAWN, LINEAR, MODELS, N, every, sample

from halfseen import uplift
from halfseen.errors import InputError

every_model, linear = every(MODELS), every(MODELS, only=LINEAR)


@every_model
def test_table_libraries_agree(subject):
    frame = subject.X
    reordered = frame.assign(region=pd.Categorical(frame.region, ["south", "x", "north", "mid"]))
    tables = [
        pl.from_pandas(frame),
        pl.from_pandas(reordered),
        pa.Table.from_pandas(frame),
        pa.Table.from_pandas(reordered),
        reordered,
        frame.convert_dtypes(),
        frame.astype(object),
        frame.to_numpy(),
    ]
    for table in tables:
        assert_allclose(subject.result(X=table), subject.usual, atol=1e-6)
        assert_allclose(subject.predict(subject.fitted, table), subject.usual, atol=1e-12)


@every_model
def test_threads_do_not_matter_and_the_input_is_untouched(subject):
    inputs, X = sample(subject.is_uplift, 70_000, 8)
    X = X.copy()
    X[::9, 2] = np.nan
    X.flags.writeable = False
    one, three = (subject.result(**subject.taken(inputs) | {"X": X}, n_jobs=n) for n in (1, 3))
    assert_array_equal(one, three)


@every_model
def test_single_precision_and_sparse_input_agree_with_dense(subject):
    X = subject.array * (np.abs(subject.array) > 0.3)
    X[:, 3], X[5, 0] = X[:, 3] > 1, np.nan
    model = subject.fit(X=X)
    expected = subject.predict(model, X)
    # Rounding can tip one of a forest's many splits, or a move of the terms engine's sampler.
    tolerance = 0.04 if subject.name in DRAWN else 1e-4
    assert_allclose(subject.result(X=X.astype(np.float32)), expected, atol=tolerance)
    assert_allclose(subject.result(X=sparse.csc_matrix(X)), expected, atol=tolerance)
    assert_allclose(subject.predict(model, sparse.csr_array(X)), expected, atol=1e-10)


@linear
def test_wide_sparse_input_stays_sparse(subject):
    columns = np.random.default_rng(0).integers(0, 50_000, 20 * N)
    words = sparse.csr_array((np.ones(20 * N), (np.arange(20 * N) // 20, columns)))
    X = sparse.hstack([words, subject.array], format="csr")
    tracemalloc.start()
    found = subject.result(X=X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * X.shape[0] * X.shape[1]
    assert np.corrcoef(found, subject.on_array)[0, 1] > 0.5


@linear
def test_thousands_of_levels_do_not_overfit(subject):
    inputs = subject.taken(sample(subject.is_uplift, 12_000)[0])
    shops = np.random.default_rng(0).integers(0, 3000, 12_000).astype(str)
    noisy = subject.result(**inputs | {"X": inputs["X"].assign(shop=np.char.add("s", shops))})
    assert np.abs(noisy - subject.result(**inputs)).mean() < 0.025


@every_model
def test_a_setting_that_makes_no_sense_is_named(subject):
    for name in subject.settings - {"control", "pos_label", "propensity_estimator"}:
        if name == "random_state" and subject.name not in DRAWN:
            continue  # it may never be read
        with pytest.raises(InputError, match=f"{name}|'False'"):
            subject.fit(np.arange(100), **{name: "False"})


@every_model
def test_a_failed_fit_keeps_the_earlier_one(subject):
    model, settings = deepcopy(subject.fitted), ("max_bins", "penalty", "n_folds", "prior")
    broken = next((name for name in settings if hasattr(model, name)), "baseline")
    with pytest.raises(InputError, match=broken):
        model.set_params(**{broken: [99] if broken == "baseline" else -1})
        model.fit(**subject.inputs(X=subject.array))
    assert_array_equal(subject.predict(model, subject.X), subject.usual)


def _threaded_fit(_=None):
    inputs, X = sample(True, 70_000, 8)
    return uplift.TwoModel(n_jobs=2).fit(X, inputs["y"], inputs["treatment"]).predict(X)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_survive_other_threads_and_a_fork():
    expected = _threaded_fit()
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(_threaded_fit, range(3)):
            assert_array_equal(found, expected)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as child:
            assert_array_equal(child.apply_async(_threaded_fit).get(60), expected)
