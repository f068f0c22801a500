"""AutoPU with and without anchors, and the methods for constant labelling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import halfseen
from halfseen import datasets, pu
from halfseen.errors import DataWarning, InputError
from halfseen.learners import Boosting

SCAR = [pu.ElkanNoto, pu.NonNegativePU, pu.BaggingPU]


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict_proba(X)[:, 1] - truth) ** 2))


def labelled_at(X, f, e, seed=0):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(len(X)) < f)
    return y, y * (random.random(len(X)) < e)


def test_a_pure_interaction_is_found():
    X = np.random.default_rng(0).standard_normal((8000, 6))
    f, e = expit(4 * X[:, 0] * X[:, 1] - 1), expit(X[:, 5])
    model = pu.AutoPU([5]).fit(X, labelled_at(X, f, e)[1])
    assert error(model, X, f) < 0.06 and np.abs(model.predict_propensity(X) - e).mean() < 0.04
    assert abs(model.prior_ - f.mean()) < 0.04
    prior = model.prior_estimate_  # the classes overlap, so its low end allows for an impure top
    assert 0.5 * f.mean() < prior.low and prior.high < 1.2 * f.mean()
    assert model.footing_ == "form"
    assert max(model.blend_, key=lambda row: row["weight"])["model"].startswith("terms")


def test_the_propensity_stays_flat_where_labelling_is_constant():
    data = datasets.make_pu(5000, 6, n_propensity_features=0)
    assert pu.AutoPU([3, 4, 5]).fit(data.X, data.s).predict_propensity(data.X).std() < 0.03


def test_weak_features_give_a_range():
    found = []
    for seed in range(6):
        data = datasets.make_pu(4000, 5, separation=0.6, offset=-2.5, random_state=seed)
        model = pu.AutoPU(data.propensity_features).fit(data.X, data.s)
        prior = model.prior_estimate_
        found.append((prior.low <= data.probability.mean() <= prior.high, model.is_identified_))
    covered, identified = np.sum(found, axis=0)
    assert covered >= 5 and identified == 0


@pytest.fixture(scope="module")
def capped():
    """No row is surely positive, so the labels alone mislead."""
    X = np.random.default_rng(1).standard_normal((10_000, 4))
    f, e = 0.6 * expit(3 * X[:, 0]), expit(0.8 * X[:, 3])
    return X, *labelled_at(X, f, e), f, e


@pytest.mark.parametrize("anchor", ["prior", "propensity", "labelled propensity", "audit"])
def test_anchors_put_right_what_the_labels_cannot(anchor, capped, tmp_path):
    X, y, s, f, e = capped
    assert abs(pu.LinearSAR([3]).fit(X, s).prior_ - 0.3) > 0.1
    given = {
        "propensity": {"propensity": e},
        "labelled propensity": {"propensity": np.where(s, e, np.nan)},
        "audit": {"audited": np.where(np.arange(len(y)) % 8 == 0, y, np.nan)},
    }
    model = pu.AutoPU([3], prior=0.3 if anchor == "prior" else None).fit(
        X, s, **given.get(anchor, {})
    )
    assert error(model, X, f) < 0.05
    assert model.footing_ == anchor.split()[-1]
    assert model.prior_estimate_.low - 0.005 <= 0.3 <= model.prior_estimate_.high + 0.005
    if anchor == "prior":
        assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.3)
    else:
        assert np.abs(model.predict_propensity(X) - e).mean() < 0.04
    model.save(tmp_path / "m")
    assert_allclose(halfseen.load(tmp_path / "m").predict_hidden(X, s), model.predict_hidden(X, s))


def test_audited_intervals_cover():
    covered = 0
    for seed in range(40):
        X = np.random.default_rng(seed).standard_normal((600, 2))
        y, s = labelled_at(X, 0.6 * expit(2 * X[:, 0]), 0.4, seed + 100)
        prior = (
            pu.AutoPU().fit(X, s, audited=np.where(np.arange(600) < 120, y, np.nan)).prior_estimate_
        )
        covered += prior.low <= 0.3 <= prior.high
        assert prior.high - prior.low < 0.2
    assert covered >= 35


def test_bad_anchors(capped):
    X, y, s, _, e = capped
    for prior, match in (
        (0.05, "are labelled"),
        (30, "between 0 and 1"),
        ("half", "between 0 and 1"),
    ):
        with pytest.raises(InputError, match=match):
            pu.AutoPU(prior=prior).fit(X, s)
    with pytest.raises(InputError, match="disagree.* at most 0.3.* propensities.* least 0.5"):
        pu.AutoPU(prior=(0.5, 0.6)).fit(X[:3000], s[:3000], propensity=e[:3000])
    with pytest.raises(InputError, match="lowest value first"):
        pu.AutoPU(prior=(0.4, 0.3)).fit(X, s)
    with pytest.raises(InputError, match="only one of the two"):
        pu.AutoPU(labelling="increasing").fit(X, s, propensity=e)
    some = np.where(np.arange(len(y)) < 500, y, np.nan)
    with pytest.raises(InputError, match="audit and the review disagree"):
        pu.AutoPU().fit(X, s, audited=some, reviewed=np.where(s, np.nan, 1 - some))
    with pytest.raises(InputError, match="no audit"):
        pu.AutoPU().fit(X, s, audit_probability=e)
    with pytest.raises(InputError, match="stand for"):
        pu.AutoPU().fit(X, s, audited=some, audit_probability=np.full(len(y), 0.5))
    with pytest.raises(InputError, match="marking which rows"):
        pu.AutoPU().fit(X, s, audited=np.arange(len(s)) < 500)
    with pytest.raises(InputError, match="No unlabelled row"):
        pu.AutoPU().fit(X, s, audited=np.where(s, 1, np.nan))
    with pytest.raises(InputError, match="indexes"):
        pu.AutoPU().fit(X, pd.Series(s), audited=pd.Series(y)[::-1])


@pytest.fixture(scope="module")
def scar():
    return datasets.make_pu(
        8000, 3, n_propensity_features=0, separation=6, offset=-3, label_rate=0.4
    )


def two_samples(data):
    """All rows as unlabelled, and a separate sample of positives."""
    positives = np.flatnonzero(data.y[:3000])
    return np.vstack([data.X[positives], data.X[3000:]]), np.repeat([1, 0], [len(positives), 5000])


@pytest.mark.parametrize("method", ["best-bin", "tice", "kernel", "elkan-noto"])
def test_priors_from_one_sample_and_from_two(method, scar):
    truth, slack = scar.probability.mean(), 0.1 if method in ("elkan-noto", "kernel") else 0.05
    one = pu.estimate_prior(scar.X, scar.s, method)
    two = pu.estimate_prior(*two_samples(scar), method, case_control=True)
    for found in (one, two):
        assert abs(found.estimate - truth) < slack and found.low < found.estimate < found.high


@pytest.mark.parametrize("kind", SCAR)
def test_probabilities_from_one_sample_and_from_two(kind, scar):
    assert error(kind().fit(scar.X, scar.s), scar.X, scar.probability) < 0.09
    model = kind(case_control=True).fit(*two_samples(scar))
    assert error(model, scar.X, scar.probability) < 0.09
    # Taken for one sample, the extra positives inflate the prior.
    assert kind().fit(*two_samples(scar)).prior_ > model.prior_ + 0.05


def test_elkan_noto_matches_its_formula(scar):
    model = pu.ElkanNoto(LogisticRegression(), prior=0.35).fit(scar.X, scar.s)
    chance = LogisticRegression().fit(scar.X, scar.s).predict_proba(scar.X)[:, 1]
    assert_allclose(model.predict_proba(scar.X)[:, 1], np.minimum(chance * 0.35 / scar.s.mean(), 1))


def test_the_negatives_risk_is_kept_from_going_below_zero(scar):
    X, s = scar.X[:1000], scar.s[:1000]
    eager = Boosting(60, learning_rate=0.5, min_samples_leaf=2, early_stopping=False)
    model = pu.NonNegativePU(eager, prior=0.32).fit(X, s)
    plain = pu.PropensityWeighted(eager).fit(X, s, model.label_frequency_)
    kept, free = (
        np.mean((s / model.label_frequency_ - 1) * np.log(m.predict_proba(X)[:, 0].clip(1e-300)))
        for m in (model, plain)
    )
    assert free < 0 <= kept and model.discount_ < 1


def test_bad_requests_for_a_prior(scar):
    with pytest.raises(InputError, match="Did you mean 'tice'"):
        pu.estimate_prior(scar.X, scar.s, "TIcE2")
    with pytest.raises(InputError, match="one side has 2"):
        pu.ElkanNoto().fit(scar.X[:50], np.arange(50) < 2)


def test_known_propensities_that_depend_on_more_than_the_features():
    random = np.random.default_rng(2)
    X, site = random.standard_normal((8000, 2)), random.integers(0, 2, 8000)
    e, f = np.where(site, 0.9, 0.1), expit(X[:, 0] + 3 * site - 1.5)
    model = pu.AutoPU().fit(X, labelled_at(X, f, e)[1], propensity=e)
    assert error(model, X, (expit(X[:, 0] + 1.5) + expit(X[:, 0] - 1.5)) / 2) < 0.05


@pytest.mark.parametrize("kind", [pu.AutoPU, pu.PropensityWeighted])
def test_rows_that_are_never_labelled_widen_the_prior(kind):
    X = np.random.default_rng(3).standard_normal((4000, 2))
    f, e = expit(2 * X[:, 0] - 1), 0.6 * (X[:, 1] > 0)
    with pytest.warns(DataWarning, match="at or near 0"):
        prior = kind().fit(X, labelled_at(X, f, e)[1], propensity=e).prior_estimate_
    assert f.mean() / 3 < prior.low < f.mean() < prior.high < 0.8


@pytest.mark.parametrize("seed", [2, 3])
def test_a_sharp_rule_is_not_swapped_with_the_propensity(seed):
    X = np.random.default_rng(seed).standard_normal((6000, 4))
    f = 1.0 * (X[:, 0] > 0.5)
    assert (
        abs(pu.AutoPU([1]).fit(X, labelled_at(X, f, expit(X[:, 1]), 9)[1]).prior_ - f.mean()) < 0.04
    )


def test_an_audit_that_contradicts_the_model_moves_its_probabilities():
    X = np.random.default_rng(4).standard_normal((6000, 2))
    y, s = labelled_at(X, expit(3 * X[:, 0]), np.where(X[:, 1] > 0, 0.9, 0.05))
    with pytest.warns(DataWarning, match="audit finds"):
        model = pu.AutoPU().fit(X, s, audited=np.where(np.arange(6000) < 300, y, np.nan))
    assert (
        model.predict_proba(X)[:, 1].mean()
        == pytest.approx(model.prior_)
        == pytest.approx(0.5, abs=0.06)
    )
