"""Data on which a plain form of each method goes wrong, against the known truth."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import halfseen
from halfseen import datasets, pu, uplift
from halfseen.errors import DataWarning, InputError
from halfseen.linear.encoder import learn_encoder


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


def spoilt(X, share, codes):
    X, random = X.copy(), np.random.default_rng(1)
    rows = random.choice(len(X), max(1, round(share * len(X))), replace=False)
    X[rows, 0] = random.choice(codes, len(rows))
    return X, rows


@pytest.mark.parametrize(
    ("n", "share", "codes"),
    [
        (2000, 0, [9999]),
        (2000, 0.1, [-99]),
        (2000, 0.04, [999, 9999]),
        (2000, 0.005, np.geomspace(1e3, 1e6)),
        (2000, 0, [1e300]),
        (100_000, 0, [9999]),
        (100_000, 0.05, [99]),
    ],
)
def test_wild_values_are_fitted_as_if_they_were_missing(n, share, codes):
    data = datasets.make_uplift(n, 3, variation=1.0)
    X, rows = spoilt(data.X, share, codes)
    with pytest.warns(DataWarning, match="'x0' lie far beyond.*baseline"):
        found = uplift.TwoModel().fit(X, data.y, data.treatment).predict(X)
    assert np.abs(X[rows, 0]).min() >= 99  # the user's array is left alone
    X[rows, 0] = np.nan
    assert_allclose(found, uplift.TwoModel().fit(X, data.y, data.treatment).predict(X), atol=1e-9)
    assert rmse(found, data.uplift) < 0.08


def test_wild_values_do_not_flatten_the_class_and_are_known_to_the_model_file(tmp_path):
    data = datasets.make_pu(4000)
    strongest = np.abs(data.X[:, :8].T @ (data.y - data.y.mean())).argmax()
    data.X[:, [0, strongest]] = data.X[:, [strongest, 0]]
    X, rows = spoilt(data.X, 0.005, [9999])
    with pytest.warns(DataWarning, match="far beyond"):
        model = pu.LinearSAR([8, 9]).fit(X, data.s)
    found = model.predict_proba(X)
    assert rmse(found[:, 1], data.probability) < 0.06
    assert_allclose(model.predict_proba(sparse.csr_array(X)), found)
    model.save(tmp_path / "model")
    assert_array_equal(halfseen.load(tmp_path / "model").predict_proba(X), found)
    with zipfile.ZipFile(tmp_path / "model") as archive:  # an older release must not misread it
        assert "schema" not in json.loads(archive.read("model.json"))["model"]["encoder"]
    vouched = pu.LinearSAR([8, 9], baseline=[0]).fit(X, data.s)
    assert rmse(vouched.predict_proba(X)[:, 1], data.probability) > 0.1
    X[rows[0], 0] = np.inf
    with pytest.raises(InputError, match="infinite"):
        model.predict(X)


@pytest.mark.parametrize("n", [60, 3000, 50_000])
def test_skewed_columns_and_real_subgroups_are_not_wild(n):
    random = np.random.default_rng(0)
    amounts = random.lognormal(0, 2, (n, 5))
    X = np.column_stack(
        [
            amounts,
            amounts * (random.random((n, 5)) < 0.03),
            random.pareto(1, (n, 5)),
            random.negative_binomial(0.1, 0.05, (n, 5)),
            random.uniform(1, 2, n) * np.where(random.random(n) < 0.15, 1000, 1),
        ]
    )
    assert_array_equal(learn_encoder(X, np.ones(n))[1].dense, X)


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
