"""Data on which a plain form of each method goes wrong, against the known truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from halfseen import datasets, pu, uplift


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


@pytest.mark.parametrize("shape", ["overlap", "floor"])
def test_the_default_prior_where_classes_overlap_and_where_the_top_is_flat(shape):
    random = np.random.default_rng(0)
    X, draw = random.standard_normal((4000, 4)), random.random(4000)
    if shape == "overlap":
        y = draw < 0.3
        X[:, 0] += 1.3 * y
    else:
        y = draw < np.where(X[:, 0] > 0.7, 1, 0.2)
    s = y * (random.random(4000) < 0.5)
    found = pu.estimate_prior(X, s)
    assert abs(found.estimate - y.mean()) < 0.05 and found.low < y.mean() < found.high
    assert pu.ElkanNoto().fit(X, s).prior_ == found.estimate


def test_the_correction_of_the_negatives_risk_keeps_the_boundary_in_place():
    random = np.random.default_rng(1)
    X = random.standard_normal((600, 4))
    y = X[:, 0] > 0
    model = pu.NonNegativePU(prior=y.mean()).fit(X, y * (random.random(600) < 0.5))
    assert model.discount_ < 1
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.025)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_the_weighted_risk_converges_on_constant_features(seed):
    s = datasets.make_pu(600, 4, n_propensity_features=0, random_state=seed).s
    model = pu.NonNegativePU(prior=1 - 1e-9).fit(np.ones((600, 3)), s)
    assert_allclose(model.predict_proba(np.ones((1, 3)))[0, 1], 1, atol=0.002)


@pytest.mark.parametrize(("spread", "most"), [(0.0, 0.12), (1.0, 0.75)])
def test_the_x_learner_uses_a_large_category_only_for_its_effects(spread, most):
    random = np.random.default_rng(0)
    x, level = random.standard_normal(4000), random.integers(0, 400, 4000)
    t, (own, extra) = random.integers(0, 2, 4000), random.standard_normal((2, 400))
    effect = 0.5 * x + spread * extra[level]
    y = own[level] + t * effect + random.standard_normal(4000)
    X = {"x": x, "shop": [f"shop {code}" for code in level]}
    assert rmse(uplift.XLearner().fit(X, y, t).predict(X), effect) < most


def test_auto_pu_takes_a_flat_top_to_be_certain():
    random = np.random.default_rng(0)
    X = random.standard_normal((4000, 4))
    truth = np.where(X[:, 0] > 0.7, 1, 0.2)
    y = random.random(4000) < truth
    model = pu.AutoPU().fit(X, y * (random.random(4000) < 0.5))
    assert model.prior_ == pytest.approx(y.mean(), abs=0.04)
    assert rmse(model.predict_proba(X)[:, 1], truth) < 0.08
