"""Blocked arrays against NumPy's own, and the engines in blocks against whole rows."""

import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from large import FEATURES, N_ROWS, awkward_table, fitted
from numpy.testing import assert_allclose, assert_array_equal

from halfseen import datasets, effects, metrics, pu, uplift
from halfseen._data.encoder import learn_encoder
from halfseen._engines.trees import growing
from halfseen._engines.trees.binning import learn_bins
from halfseen._engines.trees.growing import Grower, Shape
from halfseen._parallel.blocks import Blocked, Store, blockwise, mutable, rowwise, split, summed
from halfseen._parallel.blocks.plan import add, combined, merge_siblings
from halfseen.errors import InputError

LENGTHS = [40, 0, 25, 35]


def assigned(x, codes):
    x = x.copy()
    x[codes == 1] = -x[codes == 1]
    x *= 2
    return x


EXPRESSIONS = {
    "arithmetic": lambda x, codes: np.where(codes > 1, np.exp(x), x**2).clip(max=2),
    "moments": lambda x, codes: [x.mean(), x.std(), np.ptp(x), np.average(x, weights=codes)],
    "product": lambda x, codes: x @ codes,
    "counts": lambda x, codes: np.bincount(codes, x),
    "first": lambda x, codes: [x.argmax(), x.argmin(), (codes == 3).argmax()],
    "distinct": lambda x, codes: np.unique(codes, return_inverse=True)[1],
    "mask": lambda x, codes: x[codes == 3],
    "no rows": lambda x, codes: [x[codes > 9].sum(), len(x[codes > 9])],
    "positions": lambda x, codes: np.flatnonzero(codes == 0)[np.array([5, 0, -1])],
    "chosen rows": lambda x, codes: x[np.flatnonzero(codes)][np.array([30, 2, 2])],
    "slice": lambda x, codes: x[35:70:3],
    "lines": lambda x, codes: np.stack([x, codes]) @ x,
    "across lines": lambda x, codes: np.stack([x, codes]).var(axis=0) + np.stack([x, x])[1],
    "columns": lambda x, codes: np.column_stack([x, codes]).sum(axis=0),
    "in place": assigned,
}


@pytest.mark.parametrize("budget", [np.inf, 0])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_blocked_arrays_act_as_numpy_arrays(name, budget):
    random, store = np.random.default_rng(0), Store(LENGTHS, budget)
    arrays = random.standard_normal(100), random.integers(0, 3, 100) + (np.arange(100) > 70)
    with blockwise():
        found = EXPRESSIONS[name](*(split(array, store) for array in arrays))
    assert_allclose(np.asarray(found), EXPRESSIONS[name](*arrays), rtol=1e-12)


@given(st.lists(st.integers(0, 37), max_size=6))
def test_sums_are_the_same_to_the_bit_however_the_blocks_are_shared_out(cuts):
    values = np.random.default_rng(0).standard_normal(37) * 10.0 ** (np.arange(37) % 9)
    results = [(block, 1, value) for block, value in enumerate(values)]
    partials = []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 37], strict=True):
        merge_siblings(own := [], results[start:stop], add)
        partials += own
    assert combined(partials, add) == combined(results, add) == pytest.approx(values.sum())


@summed
def count_up(values):
    values += 1


@pytest.mark.parametrize("budget", [np.inf, 0])
def test_what_was_recorded_before_a_change_in_place_does_not_see_it(budget):
    with blockwise():
        counter = mutable(split(np.zeros(100), Store(LENGTHS, budget)).copy())
        count_up(counter)
        before = 2 * counter
        count_up(counter)
        assert (before.sum(), counter.sum()) == (200, 200)


def test_costly_steps_run_once_and_the_disk_is_reused():
    calls, store = [], Store([5000] * 4, 0)
    costly = rowwise(lambda x: calls.append(len(x)) or x + 1)
    with blockwise():
        x = split(np.zeros(20_000), store)
        for _ in range(20):
            x = costly(x)
            assert x.max() == x.min()
    assert sum(calls) == 20 * 20_000
    assert store.executor._spill.file.seek(0, 2) < 4 * 8 * 20_000


def test_what_cannot_be_done_in_blocks_is_refused_rather_than_collected():
    x = split(np.arange(100.0), Store(LENGTHS))
    with blockwise():
        for call in (np.median, np.asarray, np.add.accumulate):
            with pytest.raises(InputError, match="needs all the rows in memory"):
                call(x)
    with pytest.raises(InputError, match="different tables"):
        x + split(np.arange(100.0), Store(LENGTHS))


@pytest.mark.parametrize("rows_needed", [0, 3000])
def test_a_tree_grown_in_blocks_is_the_tree_grown_whole(rows_needed, monkeypatch):
    monkeypatch.setattr(growing, "_ROWS_TO_CARRY", rows_needed)
    random = np.random.default_rng(0)
    X = random.standard_normal((3000, 5))
    X[:, 2:] = X[:, 2:] > 0
    gradient = np.round(4 * (X[:, 0] > 0) * X[:, 1] + X[:, 3] + random.standard_normal(3000))
    terms = np.column_stack([gradient, *np.ones((3, 3000))]).astype(np.float32)
    rows = [terms, (random.random(3000) < 0.8).view(np.uint8)]
    binner, bins = learn_bins(learn_encoder(X, np.ones(3000))[1], 64, None)
    whole = Grower(binner, bins, Shape(5, 10, 0.6, 64), "gradient")
    store = Store([1200, 0, 1000, 800], 0)
    with blockwise():
        grower = Grower(binner, split(bins, store), Shape(5, 10, 0.6, 64), "gradient", carries=True)
    for seed in (7, 8):
        expected = whole.grow(*rows, 1.0, seed)
        with blockwise():
            found = grower.grow(*(split(each.copy(), store) for each in rows), 1.0, seed)
        assert expected.depth == found.depth == 5
        for name in ("feature", "left", "mask", "sums"):
            assert_array_equal(getattr(found, name), getattr(expected, name))
        assert_array_equal(np.asarray(grower.node), whole.node)
        grower.shifted(values := np.arange(len(found.left)) % 3.0)
        terms[:, 0] += values[whole.node]


def test_where_nothing_is_random_blocks_give_the_whole_result(request):
    table = awkward_table()
    X, arms = table[FEATURES], np.where(table.t, np.arange(N_ROWS) % 2 + 1, 0)
    options = {"sample_weight": table.weight, "propensity": {0: 0.5, 1: np.full(N_ROWS, 0.25)}}

    def results():
        model = uplift.TwoModel(control=0).fit(X, table.y * table.weight, arms, **options)
        labels = pu.LinearSAR(["a"], penalty=1).fit(X, table.s, sample_weight=table.weight)
        effect = effects.average_effect(table.y, table.t, X=X, method="hajek")
        return *model.predict(X).T, labels.predict_proba(X), [effect.estimate, effect.std_error]

    whole = results()
    request.getfixturevalue("low_limits")
    for found, expected in zip(results(), whole, strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("metric", [metrics.qini, metrics.autoc, metrics.uplift_at_k])
def test_ranking_by_narrow_classes_is_far_within_the_sampling_error(
    metric, low_limits, monkeypatch
):
    monkeypatch.setattr("halfseen._base.ranks._CLASS_BOUNDS", 1000)
    trial, store = datasets.make_uplift(6000, 3), Store([3000, 3000])
    score = np.where(trial.X[:, 1] > 0.5, 0, trial.X[:, 0])
    found = metric(*(split(each, store) for each in (trial.y, score, trial.treatment)))
    expected = metric(trial.y, score, trial.treatment)
    assert abs(found.estimate - expected.estimate) < 0.03 * expected.std_error
    assert found.std_error == pytest.approx(expected.std_error, rel=0.01)


@pytest.mark.parametrize("kind", [uplift.UpliftBoost, uplift.UpliftForest, uplift.AutoUplift])
def test_blocks_cost_no_accuracy(kind, request):
    trial = datasets.make_uplift(8000, 4, variation=1.5)

    def error():
        model = kind(40) if kind is uplift.UpliftForest else kind()
        return np.mean(
            (model.fit(trial.X, trial.y, trial.treatment).predict(trial.X) - trial.uplift) ** 2
        )

    whole = error()
    request.getfixturevalue("low_limits")
    assert error() < min(1.4 * whole, 0.2 * trial.uplift.var())


def test_hashed_groups_keep_the_interval_honest(low_limits, monkeypatch):
    monkeypatch.setattr("halfseen._data.tables.hashing.N_HASHED_GROUPS", 512)
    random, store = np.random.default_rng(0), Store([3000, 3000])
    group = np.repeat(np.arange(600), 10)
    y, t = random.standard_normal(600)[group] + random.standard_normal(6000), group % 2
    expected = effects.average_effect(y, t, groups=group)
    found = effects.average_effect(split(y, store), t, groups=group)
    assert found.std_error == pytest.approx(expected.std_error, rel=0.1)
    assert found.std_error != expected.std_error
    assert found.std_error > 2 * effects.average_effect(y, t).std_error


def test_a_large_fit_in_memory_keeps_its_training_scores_and_no_blocks(low_limits):
    model = fitted("forest", awkward_table())
    gc.collect()
    assert isinstance(model.oob_prediction_, np.ndarray) and len(model.oob_prediction_) == N_ROWS
    assert not any(isinstance(value, Blocked) for value in vars(model).values())
