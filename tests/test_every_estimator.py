"""What holds for each estimator alike: inputs, invariances, threads and scikit-learn's protocol."""

import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import mixed_frame
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import halfseen
from halfseen import datasets, pu, uplift
from halfseen.errors import DataWarning, InputError
from halfseen.loading import KINDS
from halfseen.underreported import UnderreportedUplift
from halfseen.uplift.base import UpliftEstimator

SAMPLED = {
    "AutoUplift",
    "SLearner",
    "XLearner",
    "RLearner",
    "DRLearner",
    "AutoPU",
    "NonNegativePU",
    "ElkanNoto",
    "BaggingPU",
}


class Case:
    """One estimator with data that suit it, behind one fit and one predict."""

    def __init__(self, kind, n=1500, width=4):
        self.kind, self.is_uplift = kind, issubclass(kind, UpliftEstimator)
        if self.is_uplift:
            data = datasets.make_uplift(n, width, variation=1.0)
            self.y, self.extra = data.y, {"treatment": data.treatment}
            if kind is UnderreportedUplift:
                self.extra["recording_rate"] = np.where(data.treatment, 0.95, 0.8)
        else:
            data = datasets.make_pu(n, width, n_propensity_features=0)
            self.y = data.s
            self.extra = {"propensity": data.propensity} if kind is pu.PropensityWeighted else {}
        self.array, self.frame = data.X, mixed_frame(data.X)

    def fit(self, X, y=None, rows=slice(None), settings=None, **keywords):
        extra = {name: values[rows] for name, values in self.extra.items()} | keywords
        return self.kind(**settings or {}).fit(X, (self.y if y is None else y)[rows], **extra)

    def predict(self, model, X):
        return model.predict(X) if self.is_uplift else model.predict_proba(X)[:, 1]

    def result(self, X, **keywords):
        return self.predict(self.fit(X, **keywords), X)


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def case(request):
    return Case(request.param)


@pytest.fixture(
    params=[
        k
        for k in KINDS.values()
        if {"penalty", "max_depth", "prior"} & set(k().get_params()) == {"penalty"}
    ],
    ids=lambda k: k.__name__,
)
def linear(request):
    """Other models draw at random and count rows, so some things hold only for these."""
    return Case(request.param)


def test_table_libraries_agree(case):
    frame = case.frame
    expected, model = case.result(frame), case.fit(frame)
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
        assert_allclose(case.result(table), expected, atol=1e-6)
        assert_allclose(case.predict(model, table), expected, atol=1e-12)


def test_columns_are_matched_by_name(case):
    model, frame = case.fit(case.frame), case.frame
    shuffled = frame[["d", "region", "b", "a"]].assign(extra=[[1]] * len(frame))
    assert_array_equal(case.predict(model, shuffled), case.predict(model, frame))
    with pytest.raises(InputError, match="'region'"):
        case.predict(model, frame.drop(columns="region"))
    with pytest.raises(InputError, match="3 features"):
        case.predict(model, frame.to_numpy()[:, :3])


def test_unseen_category_counts_as_missing(case):
    model, rows = case.fit(case.frame), case.frame.head(20)
    unseen, missing = (case.predict(model, rows.assign(region=value)) for value in ("moon", None))
    assert_array_equal(unseen, missing)


def test_a_prediction_does_not_depend_on_its_company(case):
    model = case.fit(case.frame)
    together = case.predict(model, case.frame)
    alone = [case.predict(model, case.frame.iloc[[row]])[0] for row in range(25)]
    assert_allclose(alone, together[:25], atol=1e-12)


def test_predictions_stay_in_range(case):
    found = case.predict(case.fit(case.array), case.array * 1e9)
    assert found.max() <= 1 and found.min() >= (-1 if case.is_uplift else 0)


@pytest.mark.parametrize("scale", [[1e-12, 1e12, 7, 1], [1e200, 1e-200, 1, 1]])
def test_units_do_not_matter(case, scale):
    changed = (case.array + np.array([0, 3, 1e6, -40])) * scale
    assert_allclose(case.result(changed), case.result(case.array), atol=2e-5)


def test_column_order_does_not_matter(linear):
    assert_allclose(
        linear.result(linear.frame.iloc[:, ::-1]), linear.result(linear.frame), atol=2e-5
    )


def test_row_order_does_not_matter(linear):
    settings = {"n_rounds": 3, "recalibrate": False} if linear.kind is uplift.CoTraining else {}
    order = np.argsort(linear.y, kind="stable")
    first = linear.fit(linear.frame, settings=settings)
    second = linear.fit(linear.frame.iloc[order], rows=order, settings=settings)
    assert_allclose(
        linear.predict(second, linear.frame), linear.predict(first, linear.frame), atol=2e-5
    )


def test_whole_weights_equal_repeated_rows_at_a_fixed_penalty(linear):
    settings = {"penalty": 2.0} | ({"n_rounds": 0} if linear.kind is uplift.CoTraining else {})
    settings |= {"tol": 1e-9, "max_iter": 3000} if linear.kind is pu.SAREM else {}
    weight = np.random.default_rng(0).integers(0, 4, len(linear.y))
    rows = np.repeat(np.arange(len(weight)), weight)
    weighted = linear.fit(linear.frame, settings=settings, sample_weight=weight)
    repeated = linear.fit(linear.frame.iloc[rows], rows=rows, settings=settings)
    assert_allclose(
        linear.predict(weighted, linear.frame), linear.predict(repeated, linear.frame), atol=1e-5
    )


def test_the_scale_of_weights_does_not_matter(case):
    weight = np.random.default_rng(0).lognormal(0, 0.5, len(case.y))
    small, large = (case.result(case.array, sample_weight=weight * by) for by in (1e-4, 1e5))
    assert_allclose(small, large, atol=1e-4)


def test_threads_do_not_matter_and_the_input_is_untouched(case):
    large = Case(case.kind, 70_000, 8)
    large.array[::9, 2] = np.nan
    large.array.flags.writeable = False
    one, three = (large.result(large.array, settings={"n_jobs": n}) for n in (1, 3))
    assert_array_equal(one, three)


def test_single_precision_and_sparse_input_agree_with_dense(case):
    X = case.array * (np.abs(case.array) > 0.3)
    X[:, 3], X[5, 0] = X[:, 3] > 1, np.nan
    # Rounding can tip one of a forest's many splits, or a move of the terms engine's sampler.
    is_steady = case.kind is not uplift.UpliftForest and case.kind.__name__ not in SAMPLED
    expected, tolerance = case.result(X), 1e-4 if is_steady else 0.04
    assert_allclose(case.result(X.astype(np.float32)), expected, atol=tolerance)
    assert_allclose(case.result(sparse.csc_matrix(X)), expected, atol=tolerance)
    assert_allclose(case.predict(case.fit(X), sparse.csr_array(X)), expected, atol=1e-10)


def test_wide_sparse_input_stays_sparse(linear):
    n, random = len(linear.y), np.random.default_rng(0)
    words = sparse.csr_array(
        (np.ones(20 * n), (np.arange(20 * n) // 20, random.integers(0, 50_000, 20 * n)))
    )
    X = sparse.hstack([words, linear.array], format="csr")
    tracemalloc.start()
    found = linear.result(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * X.shape[0] * X.shape[1]
    assert np.corrcoef(found, linear.result(linear.array))[0, 1] > 0.5


def test_degenerate_features_give_a_sensible_fit(case):
    X = np.column_stack(
        [case.array, case.array[:, 0], np.full(len(case.y), 0.1), np.full(len(case.y), np.nan)]
    )
    assert np.abs(case.result(X) - case.result(case.array)).mean() < 0.05
    assert np.ptp(case.result(X[:, -2:])) == 0


def test_more_features_than_rows(case):
    X = np.random.default_rng(0).standard_normal((160, 300))
    found = case.predict(case.fit(X[:80], rows=slice(80)), X[80:])
    assert np.isfinite(found).all() and found.std() < 0.2


def test_thousands_of_levels_do_not_overfit(linear):
    large = Case(linear.kind, 12_000)
    shops = np.random.default_rng(0).integers(0, 3000, 12_000).astype(str)
    noisy = large.result(large.frame.assign(shop=np.char.add("s", shops)))
    assert np.abs(noisy - large.result(large.frame)).mean() < 0.025


@pytest.mark.parametrize("make", [lambda i: 1000 + 7 * i, lambda i: [f"u{k}" for k in i]])
def test_identifiers_are_left_out_aloud(case, make):
    order = np.argsort(case.extra.get("treatment", case.y), kind="stable")
    frame = case.frame.iloc[order]
    with pytest.warns(DataWarning, match="identifiers: 'who'"):
        model = case.fit(frame.assign(who=make(np.arange(len(order)))), rows=order)
    assert model.identifiers_ == ["who"]
    assert_allclose(case.predict(model, frame), case.result(frame, rows=order), atol=1e-9)


def test_spellings_of_the_outcome(case):
    expected = case.result(case.array)
    for no, yes in ((False, True), ("no", " Yes"), (-1, 1), ("0", "1"), (0.0, 1.0)):
        assert_array_equal(case.result(case.array, y=np.where(case.y, yes, no)), expected)
    with pytest.raises(InputError, match="pos_label"):
        case.fit(case.array, y=case.y + 1)
    assert_array_equal(case.result(case.array, y=case.y + 1, settings={"pos_label": 2}), expected)


def test_bad_rows_are_named(case):
    with pytest.raises(InputError, match="missing.*row 8"):
        case.fit(case.array, y=np.where(np.arange(len(case.y)) == 7, np.nan, case.y))
    text = case.frame.astype({"d": str})
    text.loc[4, "d"] = "twelve"
    with pytest.raises(InputError, match="'d'.*row 5.*'twelve'"):
        case.fit(text)
    case.array[2, 1] = np.inf
    with pytest.raises(InputError, match="'x1' is infinite in row 3"):
        case.fit(case.array)


def test_numbers_written_as_text(case):
    text = case.frame.assign(
        a=["?" if np.isnan(v) else repr(v).replace(".", ",") for v in case.frame.a]
    )
    assert_allclose(case.result(text), case.result(case.frame), atol=1e-12)


def test_inputs_that_do_not_line_up(case):
    with pytest.raises(InputError, match="indexes"):
        case.fit(case.frame, y=pd.Series(case.y).sample(frac=1, random_state=0))
    with pytest.raises(InputError, match="rows"):
        case.fit(case.frame.head(100))


def test_a_failed_fit_keeps_the_earlier_one(case):
    model = case.fit(case.frame)
    before = case.predict(model, case.frame)
    settings = ("max_bins", "penalty", "n_folds", "prior")
    broken = next((name for name in settings if hasattr(model, name)), "baseline")
    with pytest.raises(InputError, match=broken):
        model.set_params(**{broken: [99] if broken == "baseline" else -1}).fit(
            case.array, case.y, **case.extra
        )
    assert_array_equal(case.predict(model, case.frame), before)


def test_clone_pickle_and_save(case, tmp_path):
    model = case.fit(case.frame)
    expected = case.predict(model, case.frame)
    with pytest.raises(NotFittedError):
        case.predict(clone(model), case.frame)
    model.save(tmp_path / "m")
    for copy in (pickle.loads(pickle.dumps(model)), halfseen.load(tmp_path / "m")):
        assert copy.get_params() == model.get_params()
        assert_array_equal(case.predict(copy, case.frame), expected)
        assert set(vars(model)) - set(vars(copy)) <= {"history_", "oob_prediction_"}


def _threaded_fit(_=None):
    case = Case(uplift.TwoModel, 70_000)
    return case.result(case.array, settings={"n_jobs": 2})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_survive_other_threads_and_a_fork():
    expected = _threaded_fit()
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(_threaded_fit, range(3)):
            assert_array_equal(found, expected)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as child:
            assert_array_equal(child.apply_async(_threaded_fit).get(60), expected)
