"""The sampler against enumeration, and the engine against known functions."""

from dataclasses import replace
from itertools import product
from math import factorial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from halfseen._causal.joint import JOINT_PRIORS, JointOutcome
from halfseen._data.encoder import learn_encoder
from halfseen._engines.objectives import Logistic, Squared
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.expansion import Expansion
from halfseen._engines.terms.fitting import _sums_by_fold, fit_terms
from halfseen._engines.terms.sampler import sample
from halfseen._engines.terms.screening import histograms
from halfseen.learners import LinearLearner
from halfseen.learners.terms import EFFECT_PRIOR, OUTCOME_PRIOR, TermsLearner


def design_of(X):
    return learn_encoder(X, np.ones(len(X)))[1]


def urn_chance(start, draws):
    counts, chance = np.array(start, float), 1.0
    for each in draws:
        chance *= counts[each] / counts.sum()
        counts[each] += 1
    return chance


def test_the_sampler_matches_a_sum_over_all_models():
    random = np.random.default_rng(0)
    X = random.standard_normal((40, 5)) + random.standard_normal((40, 1))
    information, scores = (
        X.T @ X,
        X.T @ (0.5 * X[:, 0] - 0.4 * X[:, 3] + random.standard_normal(40)),
    )
    features = np.array([[0, 3], [0, 3], [1, 3], [2, 3], [1, 2]])
    odds, precisions = np.array([0.5, 0.3, 0.6, 0.4, 0.7]), np.array([[20.0, 2.0]])
    feature_prior, size_prior = np.array([[1.0, 2, 0.5, 0]]), np.array([[1.0, 0.5]])
    total, sums = 0.0, np.zeros((2, 5))
    for sizes in map(np.array, product((-1, 0, 1), repeat=5)):
        used = np.flatnonzero(sizes >= 0)
        prior = factorial(len(used)) * odds[used].prod() * urn_chance(size_prior[0], sizes[used])
        prior *= urn_chance(feature_prior[0], [f for f in features[used].ravel() if f < 3])
        matrix = information[np.ix_(used, used)] + np.diag(precisions[0, sizes[used]])
        mean = np.linalg.solve(matrix, scores[used])
        evidence = np.sqrt(precisions[0, sizes[used]].prod() / np.linalg.det(matrix))
        weight = prior * evidence * np.exp(mean @ scores[used] / 2)
        total += weight
        sums[:, used] += weight * np.array([mean, np.ones(len(used))])
    moves = np.zeros(400_000, int), random.random((400_000, 2))
    priors = odds, feature_prior, size_prior, precisions
    found = sample(information, scores, np.array([0, 5]), features, *priors, np.full(5, -1), *moves)
    assert_allclose(found, sums / total, atol=0.012)


FUNCTIONS = {
    "line": lambda X: X[:, 0],
    "step": lambda X: 2.0 * (X[:, 1] > 0.43),
    "wave": lambda X: 1.5 * np.sin(2 * X[:, 2]),
    "product": lambda X: X[:, 0] * X[:, 5],
    "corner": lambda X: 3.0 * (X[:, 3] > 0) * (X[:, 4] < 0),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("is_binary", [False, True])
def test_known_functions_are_found(name, is_binary):
    random = np.random.default_rng(1)
    X = random.standard_normal((6000, 8))
    truth = expit(FUNCTIONS[name](X)) if is_binary else FUNCTIONS[name](X)
    y = 1.0 * (random.random(6000) < truth) if is_binary else truth + random.standard_normal(6000)
    design, loss = design_of(X), (Logistic if is_binary else Squared)(y, np.ones(6000))
    found = TermsLearner(0).fit(design, loss).predict(design)
    assert np.mean((found - truth) ** 2) < 0.06 * truth.var()


def test_gaps_and_levels_are_shapes_too():
    random = np.random.default_rng(2)
    X = pd.DataFrame({"a": random.standard_normal(3000), "k": random.choice(list("uvwxyz"), 3000)})
    X.loc[::4, "a"] = np.nan
    truth = (2 * X.a.isna() + X.a.fillna(0) * (X.k == "w")).to_numpy()
    design = design_of(X)
    model = TermsLearner(0).fit(
        design, Squared(truth + random.standard_normal(3000), np.ones(3000))
    )
    assert np.mean((model.predict(design) - truth) ** 2) < 0.01


def test_held_out_values_owe_nothing_to_their_own_rows():
    """Screening sees every row, so this is where a leak would show."""
    random, scores = np.random.default_rng(3), []
    for _ in range(30):
        design, y, folds = (
            design_of(random.standard_normal((400, 20))),
            random.standard_normal(400),
            np.arange(400) % 5,
        )
        loss = Squared(y, np.ones(400))
        (values,) = fit_terms(
            Basis.of(design, loss, folds, None, random), loss, [EFFECT_PRIOR], random, 3
        ).held_out()
        values -= (np.bincount(folds, values) / 80)[folds]
        scores.append(values @ y / np.linalg.norm(values))
    assert np.mean(scores) < 0.6  # each is a z-score, and fitted values reach 3


def test_separable_classes_are_fitted_about_as_well_as_by_the_linear_engine():
    X = np.random.default_rng(4).standard_normal((1500, 10))
    design, loss = design_of(X), Logistic(1.0 * (X[:, :4].sum(axis=1) > 0), np.ones(1500))
    for learner in (LinearLearner(), TermsLearner(0, OUTCOME_PRIOR)):
        assert np.mean((learner.fit(design, loss).predict(design) - loss.target) ** 2) < 0.03


def joint_fit(X):
    """Of a product, a step in the effect, and a rare flag that the first fold lacks."""
    random, folds = np.random.default_rng(5), np.arange(n := len(X)) % 5
    contrast, is_rare = random.integers(0, 2, n) - 0.5, (np.arange(n) % 167 == 1) & (folds > 0)
    truth = np.stack([X[:, 0] * (X[:, 1] > 0) + 8.0 * is_rare, 1.0 * (X[:, 1] > 0)])
    y = truth[0] + contrast * truth[1] + random.standard_normal(n)
    loss = JointOutcome(y, np.ones(n), contrast, Squared)
    basis = Basis.of(design_of(np.c_[X, is_rare]), loss, folds, None, random)
    return truth, loss.take(basis.order), fit_terms(basis, loss, JOINT_PRIORS, random, 3)


def test_adding_up_repeated_rows_changes_nothing():
    truth, loss, fit = joint_fit(np.random.default_rng(6).integers(-2, 3, (3000, 2)).astype(float))
    assert fit.pool.basis.distinct is not None
    local, found = Expansion.at(truth, loss, None, 1.0), []
    by_row = local.slopes[1].astype(np.float32), np.square(local.roots[1], dtype=np.float32)
    for basis in (fit.pool.basis, replace(fit.pool.basis, distinct=None)):
        pool = replace(fit.pool, basis=basis)
        sums = _sums_by_fold(pool, local, local.slopes, 5)[3]
        screen = histograms(basis, np.arange(3), basis.shapes.starts[:2], *by_row)
        found.append(
            [*sums, screen, basis.margins(fit.models[1]), replace(fit, pool=pool).held_out()]
        )
    for quick, slow in zip(*found, strict=True):
        assert_allclose(quick, slow, atol=1e-4 * np.abs(slow).max())  # single precision


def test_one_fold_steers_the_search_even_past_a_term_that_it_lacks(monkeypatch):
    monkeypatch.setattr("halfseen._engines.terms.fitting._ROWS_TO_SKETCH", 1000)
    truth, _, fit = joint_fit(np.random.default_rng(7).standard_normal((5000, 3)))
    assert np.mean((fit.held_out() - truth) ** 2, axis=1).max() < 0.03  # the flag alone is 0.3
