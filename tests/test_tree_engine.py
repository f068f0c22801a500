"""The compiled engine against plain NumPy."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from halfseen import datasets, uplift
from halfseen._base import progress
from halfseen._data.encoder import learn_encoder
from halfseen._engines.objectives import Logistic, Squared
from halfseen._engines.trees import bundles, growing
from halfseen._engines.trees.binning import learn_bins
from halfseen._engines.trees.ensemble import Ensemble
from halfseen._engines.trees.growing import Grower, Shape
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError
from halfseen.learners import Boosting, make_learner


def design_of(X):
    return learn_encoder(X, np.ones(len(X)))[1]


def plain_gain(criterion, left, right):
    if criterion == "gradient":
        return sum(side[0] ** 2 / (side[1] + 1) for side in (left, right)) - (left + right)[
            0
        ] ** 2 / ((left + right)[1] + 1)
    if criterion == "squared":
        gap = left[1] / left[0] - left[3] / left[2] - right[1] / right[0] + right[3] / right[2]
        return gap**2 / sum(1 / side[arm] for side in (left, right) for arm in (0, 2))
    total = 0
    for side in (left, right):
        p, q = (
            np.array([side[i + 1] + 1, side[i] - side[i + 1] + 1]) / (side[i] + 2) for i in (0, 2)
        )
        total += (side[0] + side[2]) * np.sum(
            p * np.log(p / q) if criterion == "kl" else (p - q) ** 2 / q
        )
    return total


def plain_best_gain(criterion, bins, terms, least):
    """Every cut of every feature, with the gaps on either side."""
    best = 0
    for column in bins.T:
        for cut in range(column.max()):
            for is_left in (column <= cut, (column <= cut) & (column > 0)):
                left, right = terms[is_left].sum(axis=0), terms[~is_left].sum(axis=0)
                sizes = [
                    side[arm]
                    for side in (left, right)
                    for arm in ((2,) if criterion == "gradient" else (0, 2))
                ]
                if min(sizes) >= least:
                    best = max(best, plain_gain(criterion, left, right))
    return best


def awkward_terms(kind, criterion, signal, random):
    n = len(signal)
    y = {
        "rare": random.random(n) < 0.004 * (1 + signal),
        "heavy": signal + random.standard_cauchy(n) * 100,
    }.get(kind, random.random(n) < 0.2 + 0.4 * signal)
    weight = random.lognormal(0, 2.5, n) if kind == "weights" else np.ones(n)
    if criterion == "gradient":
        return np.column_stack([weight * (y.mean() - y), weight, np.ones(n), np.zeros(n)])
    t = random.random(n) < 0.6
    return weight[:, None] * np.column_stack([t, t * y, ~t, ~t * random.permutation(y)])


@pytest.mark.parametrize(
    ("criterion", "kind", "n", "max_bins"),
    [
        *(
            (c, k, 3000, 20)
            for c in ("gradient", "squared")
            for k in ("plain", "rare", "heavy", "weights")
        ),
        ("kl", "plain", 3000, 20),
        ("chi-squared", "plain", 3000, 20),
        ("gradient", "plain", 1500, 200),
        ("gradient", "plain", 1500, 64),
        ("gradient", "weights", 45_000, 8),
    ],
)
def test_every_split_is_the_best_and_every_sum_is_right(criterion, kind, n, max_bins):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, 9 if max_bins < 64 else 3))
    X[random.random(n) < 0.2, 1] = np.nan
    terms = awkward_terms(kind, criterion, 1.0 * ((X[:, 0] > 0) | np.isnan(X[:, 1])), random)
    design, is_active = design_of(X), random.random(n) < 0.8
    binner, bins = learn_bins(design, max_bins, None)
    grower = Grower(binner, bins, Shape(3, 15, 1.0, max_bins), criterion, ridge=1.0)
    with use_threads(2):
        tree = grower.grow(terms.astype(np.float32), is_active.view(np.uint8), 1.0, 0)
    pending = [(0, np.arange(n), 0)]
    for node, rows, depth in pending:
        active = rows[is_active[rows]]
        assert_allclose(
            tree.sums[node], terms[active].sum(axis=0), atol=1e-6 * np.abs(terms).sum(axis=0).max()
        )
        best = plain_best_gain(criterion, bins[active], terms[active], 15) if depth < 3 else 0
        if tree.left[node] == node:
            assert best < 1e-3 and (grower.node[rows] == node).all()
            continue
        goes_right = (
            np.unpackbits(tree.mask[node].view(np.uint8), bitorder="little")[
                bins[rows, tree.feature[node]]
            ]
            == 1
        )
        sides = rows[~goes_right], rows[goes_right]
        assert plain_gain(
            criterion, *(terms[side[is_active[side]]].sum(axis=0) for side in sides)
        ) == pytest.approx(best, rel=1e-3)
        pending += [(tree.left[node] + i, side, depth + 1) for i, side in enumerate(sides)]
    assert len(pending) == len(tree.left) > 6
    assert_array_equal(
        Ensemble.of(binner, [tree], [np.arange(len(tree.left))]).total(design), grower.node
    )


@pytest.mark.parametrize(("max_bins", "least"), [(16, 5), (64, 200), (256, 5)])
def test_bundles_and_carried_roots_change_no_tree(max_bins, least, monkeypatch):
    """The terms are whole numbers, so that no sum is rounded."""
    random, n = np.random.default_rng(0), 6001
    X = pd.DataFrame({f"c{k}": random.integers(0, 1 + k % 7, n).astype(str) for k in range(12)})
    X = ("v" + X).assign(x=random.normal(size=n), few=random.choice([0, 1, 2, np.nan], n))
    binner, bins = learn_bins(design_of(X), max_bins, None)
    start = np.column_stack(
        [*random.integers([-20, 1], [21, 3], (n, 2)).T, np.ones(n), np.zeros(n)]
    )
    start[:, 0] += 9 * X.few.isna() + 9 * (X.c4 == "v2")
    is_active = (random.random(n) < 0.8).view(np.uint8)

    def grown(rows_needed):
        monkeypatch.setattr(bundles, "_WORTHWHILE_WIDTH", 0 if rows_needed else 1)
        monkeypatch.setattr(growing, "_ROWS_TO_CARRY", rows_needed)
        grower = Grower(binner, bins, Shape(4, least, 0.8, max_bins), "gradient", carries=True)
        terms, found = start.astype(np.float32), []
        for seed in range(6):
            tree = grower.grow(terms, is_active, 1.0, seed)
            values = np.rint(-tree.sums[:, 0] / tree.sums[:, 1])
            terms[:, 0] += terms[:, 1] * values[grower.node]
            grower.shifted(values)
            found.append([*vars(tree).values(), grower.node.copy()])
        return found, grower._rows.bytes.shape[1], grower._n_carries

    (plain, *plain_way), (quick, width, n_carries) = grown(n), grown(0)
    assert plain_way == [14, 0] and width <= 6 and n_carries == 5
    np.testing.assert_equal(quick, plain)


@pytest.mark.parametrize("max_bins", [3, 16, 64, 256])
def test_bins(max_bins):
    random = np.random.default_rng(0)
    X = random.standard_normal((5000, 3))
    X[:, 1] *= random.random(5000) < 0.05
    X[:, 2] = np.where(random.random(5000) < 0.9, np.nan, X[:, 2])
    binner, bins = learn_bins(design_of(X), max_bins, None)
    expected = [
        np.where(np.isnan(x), 0, 1 + np.searchsorted(e, x))
        for x, e in zip(X.T, binner.edges, strict=True)
    ]
    assert_array_equal(bins.T, expected)
    assert np.ptp(np.bincount(bins[:, 0])[1:]) <= 1 and bins.max() < max_bins
    # Neither a very common value nor many gaps may use up the bins.
    assert min(len(np.unique(column)) for column in bins.T) >= 0.7 * min(max_bins - 1, 200)


def boosted(X, objective, **settings):
    return make_learner(Boosting(**settings), None, 0).fit(design_of(X), objective)


@pytest.mark.parametrize("kind", [Squared, Logistic])
def test_leaves_are_newton_steps(kind):
    random = np.random.default_rng(0)
    x, weight = random.integers(0, 2, 500), random.random(500) + 0.5
    y, weight = 1.0 * (random.random(500) < 0.2 + 0.5 * x), weight / weight.mean()
    objective = kind(y, weight)
    margin = np.full(500, objective.intercepts()[0])
    for _ in range(4):
        gradient, root = objective.terms([margin])[1][0], objective.information_roots([margin])[0]
        margin -= 0.3 * (np.bincount(x, gradient) / (np.bincount(x, root**2) + 1))[x]
    model = boosted(x[:, None], objective, n_estimators=4, learning_rate=0.3, early_stopping=False)
    assert_allclose(model.margins(design_of(x[:, None])), margin, atol=1e-5)


def test_a_category_is_split_by_sets_of_levels():
    random = np.random.default_rng(0)
    level = random.integers(0, 30, 6000)
    X, truth = pd.DataFrame({"c": [f"v{k}" for k in level]}), 1.0 * (level % 3 == 0)
    objective = Squared(truth + random.normal(0, 0.5, 6000), np.ones(6000))
    model = boosted(
        X, objective, n_estimators=1, learning_rate=1, max_depth=1, early_stopping=False
    )
    assert_allclose(model.predict(design_of(X)), truth, atol=0.05)


@pytest.mark.parametrize("spread", [0, 1])
def test_thousands_of_levels_are_learned_only_if_they_matter(spread):
    random = np.random.default_rng(0)
    level = random.integers(0, 3000, 30_000)
    X, truth = (
        pd.DataFrame({"c": [f"v{k}" for k in level]}),
        spread * random.standard_normal(3000)[level],
    )
    model = boosted(
        X,
        Squared(truth + random.standard_normal(30_000), np.ones(30_000)),
        n_estimators=60,
        early_stopping=False,
    )
    assert np.mean((model.predict(design_of(X)) - truth) ** 2) < (0.14 if spread else 0.001)


def test_early_stopping_keeps_few_trees_on_noise():
    random = np.random.default_rng(0)
    X, noise = random.standard_normal((3000, 5)), random.standard_normal(3000)
    kept = [
        len(boosted(X, Squared(y, np.ones(3000))).trees)
        for y in (noise, noise + np.sin(2 * X[:, 0]))
    ]
    assert kept[0] < 8 and 15 < kept[1] < 200


def test_sampling_follows_the_seed_and_the_settings():
    data = datasets.make_uplift(2000, 6)
    objective, plain = (
        Squared(data.X[:, 0], np.ones(2000)),
        {"n_estimators": 30, "max_depth": 1, "early_stopping": False},
    )

    def used(**settings):
        trees = boosted(data.X, objective, **plain | settings).trees
        return trees.feature[trees.roots], trees.value

    assert set(used()[0]) == {0} and len(set(used(max_features=1)[0])) >= 5
    assert_array_equal(used(subsample=0.5)[1], used(subsample=0.5)[1])
    assert np.abs(used(subsample=0.5)[1] - used()[1]).max() > 1e-3


def test_bad_settings_and_input(trial):
    for name, value in {
        "max_depth": 40,
        "max_bins": 300,
        "learning_rate": 0,
        "max_features": 1.5,
        "min_samples_leaf": 0,
        "subsample": 2,
        "n_estimators": 0,
        "min_gain": -1,
    }.items():
        with pytest.raises(InputError, match=name):
            uplift.UpliftBoost(**{name: value}).fit(*trial)
    with pytest.raises(InputError, match="linear model"):
        uplift.UpliftForest().fit(
            sparse.random_array((1500, 2000), density=0.01, random_state=0), *trial[1:]
        )


INTERRUPTED_FIT = """
import os, signal, threading, time
from halfseen import datasets, uplift

data, model = datasets.make_uplift(40_000, 10), uplift.{}
uplift.UpliftBoost(1).fit(data.X[:500], data.y[:500], data.treatment[:500])  # loads the kernels
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    model.fit(data.X, data.y, data.treatment)
except KeyboardInterrupt:
    time.sleep(0.3)
    busy = time.process_time()
    time.sleep(0.3)
    print(time.process_time() - busy < 0.1, hasattr(model, "arms_"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a POSIX signal")
@pytest.mark.parametrize(
    "model", ["UpliftBoost(10**6, min_gain=0, early_stopping=False)", "UpliftForest(40_000)"]
)
def test_an_interrupt_stops_the_fit_and_its_threads(model):
    command = [sys.executable, "-c", INTERRUPTED_FIT.format(model)]
    assert (
        subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        == "True False\n"
    )


def test_progress_shows_on_a_terminal_only(trial, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    uplift.UpliftForest(4).fit(*trial)
    assert "%" not in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    uplift.UpliftForest(4).fit(*trial)
    assert re.search(r"Growing the forest: \d+%", capsys.readouterr().err)


def test_later_processes_compile_nothing_and_linear_models_need_no_numba(trial):
    uplift.UpliftBoost(early_stopping=False).fit(*trial).predict(trial[0])
    uplift.UpliftBoost().fit(*trial)
    code = (
        "import sys; from halfseen import datasets, uplift; d = datasets.make_uplift(300)\n"
        "uplift.TwoModel().fit(d.X, d.y, d.treatment); assert 'numba' not in sys.modules\n"
        "uplift.UpliftBoost().fit(d.X.astype('f4', order='F'), d.y, d.treatment).predict(d.X)\n"
        "assert 'numba.np.linalg' not in sys.modules or sys.modules['numba'].__version__ > '0.69'"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
