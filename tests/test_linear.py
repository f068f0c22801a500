"""The engine against scikit-learn, finite differences and plain matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain import standardised
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from halfseen import datasets
from halfseen._base.folds import spread_rows
from halfseen._causal.joint import JointOutcome
from halfseen._data.encoder import learn_encoder
from halfseen._engines.linear import solver
from halfseen._engines.linear.fitting import fit_linear, held_out_margins, sparse_fit
from halfseen._engines.linear.problem import Problem
from halfseen._engines.objectives import (
    AuditedLabelling,
    KnownLabelling,
    Labelling,
    Logistic,
    Poisson,
    Squared,
)
from halfseen.learners import LinearLearner


def design_of(X):
    return learn_encoder(X, np.ones(X.shape[0]))[1]


def matrix_of(design):
    return np.column_stack([design.margins(unit) for unit in np.eye(1 + design.width)])


@pytest.mark.parametrize(
    ("n", "width", "atol"), [(500, 6, 1e-6), (150_000, 6, 1e-3), (300, 1100, 2e-3)]
)
def test_logistic_fit_matches_scikit_learn(n, width, atol):
    """Exact curvature, sampled curvature, and the first-order method."""
    data = datasets.make_uplift(n, width)
    X = standardised(data.X + data.X[:, :1])
    found = LinearLearner(3.0).fit(design_of(X), Logistic(1.0 * data.y, np.ones(n)))
    peer = LogisticRegression(C=1 / 3, tol=1e-12, max_iter=5000).fit(X, data.y)
    assert_allclose(found.parameters, np.append(peer.intercept_, peer.coef_), atol=atol)


def test_least_squares_matches_scikit_learn():
    random = np.random.default_rng(0)
    X, weight = standardised(random.standard_normal((200, 5))), random.random(200)
    y = 1e9 + 1e6 * (X[:, 0] + random.standard_normal(200))
    found = LinearLearner(3.0).fit(design_of(X), Squared(y, weight))
    peer = Ridge(3.0).fit(X, y, weight)
    assert_allclose(found.parameters, np.append(peer.intercept_, peer.coef_), rtol=1e-5)


def test_signed_weights_equal_soft_targets_and_a_plain_optimiser():
    data = datasets.make_pu(800, 3)
    X, target = standardised(data.X), data.s / data.propensity
    soft = LinearLearner(1.0).fit(design_of(X), Logistic(target, np.ones(800)))
    twice = Logistic(np.repeat([1.0, 0.0], 800), np.concatenate([target, 1 - target]))
    signed = LinearLearner(1.0).fit(design_of(np.vstack([X, X])), twice)

    def loss(p):
        z = p[0] + X @ p[1:]
        return np.sum(np.logaddexp(0, z) - z * target) + p[1:] @ p[1:] / 2

    expected = optimize.minimize(loss, np.zeros(4)).x
    assert twice.weight.min() < 0
    assert_allclose(soft.parameters, expected, atol=1e-4)
    assert_allclose(signed.parameters, expected, atol=1e-4)


@pytest.mark.parametrize("kind", [Squared, Logistic, Labelling])
def test_gradient_and_information(kind, labelled):
    frame, s = labelled
    design, random = design_of(frame), np.random.default_rng(0)
    designs = [design, design.of_features([2, 3])] if kind is Labelling else [design]
    weight = random.random(len(s))
    problem = Problem(designs, kind(1.0 * s, weight))
    point = 0.3 * random.standard_normal(problem.n_parameters)
    slope = optimize.approx_fprime(point, lambda p: problem.evaluate(p)[0], 1e-6)
    assert_allclose(problem.evaluate(point)[1], slope, atol=2e-3)
    # The information is the Hessian when the target is its own expectation.
    margins = problem.margins(point)
    mean = margins[0] if kind is Squared else np.prod(expit(margins), axis=0)
    expected = Problem(designs, kind(mean, weight))
    hessian = optimize.approx_fprime(point, lambda p: expected.evaluate(p)[1], 1e-6)
    assert_allclose(problem.curvature(point).block, hessian, atol=5e-3)


def test_design_sums_match_a_plain_matrix(labelled):
    design, random = design_of(labelled[0]), np.random.default_rng(0)
    matrix, values = matrix_of(design), random.standard_normal(len(design))
    groups = random.integers(0, 50, len(design))
    by_group = np.array([values[groups == g] @ matrix[groups == g, 1:] for g in range(50)])
    assert_allclose(matrix[:, 1:].mean(axis=0), 0, atol=1e-12)
    assert_allclose(matrix[:, 1:].std(axis=0), design.layout.spread)
    assert_allclose(design.products(values), values @ matrix)
    assert_allclose(design.group_squares(values, None), values**2 @ matrix[:, 1:] ** 2)
    assert_allclose(design.group_squares(values, groups), (by_group**2).sum(axis=0))


@pytest.mark.parametrize("is_wide", [False, True])
def test_the_chosen_penalty_is_near_the_best(is_wide):
    random = np.random.default_rng(0)
    X = (
        sparse.random_array((3000, 2000), density=0.01, random_state=random)
        if is_wide
        else random.standard_normal((600, 60))
    )
    truth = expit(X @ random.normal(0, 0.7 if is_wide else 0.15, X.shape[1]))
    design, objective = (
        design_of(X),
        Logistic(1.0 * (random.random(len(truth)) < truth), np.ones(len(truth))),
    )

    def error(penalty):
        return np.mean((LinearLearner(penalty).fit(design, objective).predict(design) - truth) ** 2)

    assert error("auto") < 1.12 * min(map(error, np.logspace(-1, 3, 13))) < error(0.1)


def test_repeated_people_do_not_weaken_the_penalty():
    data = datasets.make_uplift(300, 30)
    rows = np.repeat(np.arange(300), 8)
    design = design_of(data.X)
    once = LinearLearner().fit(design, Logistic(1.0 * data.y, np.ones(300)))
    repeated = design.take(rows), Logistic(1.0 * data.y[rows], np.ones(len(rows)))
    grouped, ungrouped = (LinearLearner().fit(*repeated, groups) for groups in (rows, None))
    assert np.abs(grouped.parameters - once.parameters).max() < 0.01
    assert np.abs(ungrouped.parameters - once.parameters).max() > 0.05


def test_a_warm_start_takes_fewer_steps():
    data = datasets.make_uplift(2000)
    problem = Problem([design_of(data.X)], Logistic(1.0 * data.y, np.ones(2000)))
    cold = solver.minimise(problem, np.ones(11), problem.start())
    warm = solver.minimise(problem, np.ones(11), cold.parameters, cold.inverse)
    assert warm.n_steps == 1 < cold.n_steps


@pytest.mark.parametrize("penalty", ["auto", 0])
def test_perfect_separation(penalty):
    X = np.random.default_rng(0).standard_normal((200, 3))
    model = LinearLearner(penalty).fit(design_of(X), Logistic(1.0 * (X[:, 0] > 0), np.ones(200)))
    assert np.mean((model.predict(design_of(X)) > 0.5) == (X[:, 0] > 0)) > 0.98


def test_a_rare_column_that_the_sample_misses_is_still_fitted():
    data = datasets.make_uplift(120_000, 3)
    rare, y = np.zeros(120_000), 1.0 * data.y
    sampled = spread_rows(120_000, 20_000)
    chosen = np.setdiff1d(np.arange(100), sampled)[:40]
    rare[chosen], y[chosen] = 1, np.arange(40) < 36
    design = design_of(np.column_stack([data.X, rare]))
    model = LinearLearner(1e-3).fit(design, Logistic(y, np.ones(len(y))))
    assert model.predict(design)[chosen].mean() == pytest.approx(0.9, abs=0.005)


def test_an_unfinished_fit_says_so(monkeypatch):
    monkeypatch.setattr(solver, "MOST_STEPS", 1)
    data = datasets.make_uplift(200)
    with pytest.warns(ConvergenceWarning, match="still falling.*penalty"):
        LinearLearner(1.0).fit(design_of(data.X), Logistic(1.0 * data.y, np.ones(200)))


@pytest.mark.parametrize("name", ["Poisson", "joint", "known", "audited"])
def test_gradient_and_mean_information_of_the_other_losses(name):
    """With data drawn at the margins, the information is the variance of the gradient."""
    n, random = 200_000, np.random.default_rng(0)
    a, b, weight = np.full(n, 0.4), np.full(n, -0.3), np.ones(n)
    y = 1.0 * (random.random(n) < expit(a))
    s, contrast = y * (random.random(n) < expit(b)), random.integers(0, 2, n) - 0.5
    audit = np.where((s == 0) & (random.random(n) < 0.5), y, np.nan)
    joint = 1.0 * (random.random(n) < expit(a + contrast * b))
    objective = {
        "Poisson": Poisson(1.0 * random.poisson(np.exp(a)), weight),
        "joint": JointOutcome(joint, weight, contrast, Logistic),
        "known": KnownLabelling.of(Labelling(s, weight), b),
        "audited": AuditedLabelling(s, weight, audit),
    }[name]
    margins = np.array([a, b][: len(objective.intercepts())])
    slopes, roots = (
        np.array(objective.terms(margins)[1]),
        np.array(objective.information_roots(margins)),
    )
    assert_allclose(slopes.mean(axis=1), 0, atol=0.01)
    assert_allclose(roots @ roots.T / n, slopes @ slopes.T / n, atol=0.015)
    few, near = objective.take(np.arange(50)), margins[:, :50]
    slope = optimize.approx_fprime(np.zeros(len(near)), lambda by: few.terms(near + by[:, None])[0])
    assert_allclose(slopes[:, :50].sum(axis=1), slope, atol=1e-4)


def test_more_features_than_rows_of_an_amount_are_not_interpolated():
    random, spreads = np.random.default_rng(0), []
    for _ in range(6):
        encoder, design = learn_encoder(random.standard_normal((60, 300)), np.ones(60))
        model = LinearLearner().fit(design, Squared(random.standard_normal(60), np.ones(60)))
        spreads.append(model.predict(encoder.design(random.standard_normal((200, 300)))).std())
    assert np.median(spreads) < 0.1


def test_held_out_margins_leave_their_rows_even_from_an_interpolating_fit():
    random = np.random.default_rng(1)
    y = random.standard_normal(60)
    problem = Problem([design_of(random.standard_normal((60, 300)))], Squared(y, np.ones(60)))
    (held_out,) = held_out_margins(problem, fit_linear(problem, 0.01), np.arange(60) % 5)
    assert np.corrcoef(held_out, y)[0, 1] < 0.3


@pytest.mark.parametrize(("kind", "n_rows"), [(Squared, 150), (Logistic, 150), (Logistic, 4000)])
def test_one_pass_gives_the_folds_fits_of_a_canonical_link(kind, n_rows):
    random = np.random.default_rng(2)
    X, folds = random.standard_normal((n_rows, 6)), np.arange(n_rows) % 5
    y = 1.0 * (random.random(n_rows) < expit(2 * X[:, 0] - X[:, 1]))
    problem = Problem([design_of(X)], kind(y, 0.5 + random.random(n_rows)))
    shared = fit_linear(problem, "auto")
    (whole, slow), (_, quick) = (sparse_fit(problem, shared, folds, None, c) for c in (False, True))
    leaving_out = np.std(slow - problem.margins(whole.parameters))
    assert np.std(quick - slow) < 0.2 * leaving_out
