import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from halfseen import datasets, pu
from halfseen.errors import DataWarning, InputError

EXACT = LogisticRegression(solver="newton-cholesky", tol=1e-10)


def squared_error(model, data):
    return np.mean((model.predict_proba(data.X)[:, 1] - data.probability) ** 2)


@pytest.mark.parametrize("method", [pu.LinearSAR, pu.SAREM])
def test_the_truth_is_recovered(method):
    data = datasets.make_pu(30_000, 6)
    model = method(data.propensity_features).fit(data.X, data.s)
    assert squared_error(model, data) < 0.001
    assert np.abs(model.predict_propensity(data.X) - data.propensity).mean() < 0.02
    assert model.prior_estimate_.low < data.y.mean() < model.prior_estimate_.high
    hidden = model.predict_hidden(data.X, data.s)
    assert (hidden[data.s == 1] == 1).all()
    assert hidden[data.s == 0].mean() == pytest.approx(data.y[data.s == 0].mean(), abs=0.015)


@pytest.mark.parametrize("penalty", [1.0, 20, "auto"])
@pytest.mark.parametrize("n_features", [0, 2])
def test_em_and_direct_maximisation_reach_the_same_optimum(penalty, n_features):
    data = datasets.make_pu(1500, 5, n_propensity_features=n_features)
    direct = pu.LinearSAR(data.propensity_features, penalty=penalty).fit(data.X, data.s)
    em = pu.SAREM(data.propensity_features, penalty=penalty, tol=1e-8, max_iter=5000).fit(
        data.X, data.s
    )
    assert em.converged_ and em.n_iter_ >= 10
    assert np.diff(em.log_likelihood_).min() > -1e-10 and np.ptp(em.log_likelihood_) > 1e-3
    assert_allclose(em.predict_proba(data.X), direct.predict_proba(data.X), atol=1e-4)
    assert_allclose(em.predict_propensity(data.X), direct.predict_propensity(data.X), atol=1e-4)


@pytest.mark.parametrize("learner", [None, EXACT])
def test_em_agrees_with_the_published_loop(learner):
    data = datasets.make_pu(3000, 5)
    X, columns = plain.standardised(data.X), data.propensity_features
    classifier, propensity, _ = plain.sar_em(X, data.s, columns, EXACT, tol=1e-6)
    model = pu.SAREM(
        columns, estimator=learner, propensity_estimator=learner, penalty=1, tol=1e-6
    ).fit(X, data.s)
    assert_allclose(model.predict_proba(X), classifier.predict_proba(X), atol=2e-3)
    assert_allclose(
        model.predict_propensity(X), propensity.predict_proba(X[:, columns])[:, 1], atol=2e-3
    )


def test_em_with_no_propensity_features_has_the_constant_of_the_paper():
    data = datasets.make_pu(3000, 4, n_propensity_features=0, label_rate=0.4)
    model = pu.SAREM(estimator=EXACT, tol=1e-6).fit(data.X, data.s)
    expected = data.s.sum() / model.predict_hidden(data.X, data.s).sum()
    assert_allclose(model.predict_propensity(data.X), expected, atol=1e-4)
    assert model.prior_estimate_.high == 1 and model.prior_estimate_.low < data.s.mean()


def test_em_refit_and_unfinished_runs():
    data = datasets.make_pu(8000, 4)
    refitted = pu.SAREM(data.propensity_features, refit=True).fit(data.X, data.s)
    assert refitted.prior_ == pytest.approx(
        np.mean(data.s / refitted.predict_propensity(data.X)), abs=1e-4
    )
    assert squared_error(refitted, data) < 0.005
    with pytest.warns(ConvergenceWarning, match="still moving after 3"):
        assert not pu.SAREM(max_iter=3).fit(data.X, data.s).converged_


def test_the_penalty_does_not_pull_the_prior_down():
    """With many features, a ridge alone explains the labels as nearly all the positives."""
    errors = []
    for seed in range(4):
        data = datasets.make_pu(2000, 100, n_propensity_features=0, separation=5, random_state=seed)
        errors.append(pu.LinearSAR().fit(data.X, data.s).prior_ - data.y.mean())
    assert abs(np.mean(errors)) < 0.05


@pytest.mark.parametrize("settings", [{}, {"separation": 1.0, "offset": -2.5}])
def test_the_priors_interval_covers(settings):
    hits = []
    for seed in range(60):
        data = datasets.make_pu(3000, 5, random_state=seed, **settings)
        prior = pu.LinearSAR(data.propensity_features).fit(data.X, data.s).prior_estimate_
        hits.append(prior.low <= data.probability.mean() <= prior.high)
    assert np.mean(hits) >= 0.87


def test_labels_that_say_nothing_leave_the_prior_wide_open():
    random = np.random.default_rng(0)
    prior = (
        pu.LinearSAR()
        .fit(random.standard_normal((3000, 3)), random.random(3000) < 0.1)
        .prior_estimate_
    )
    assert prior.low < 0.12 and prior.high > 0.8


@pytest.mark.parametrize(
    "learner", [None, LogisticRegression(), HistGradientBoostingRegressor(max_depth=2)]
)
def test_known_propensities(learner):
    data = datasets.make_pu(20_000, 3, label_rate=0.3)
    known = np.where(data.s == 1, data.propensity, np.nan)
    model = pu.PropensityWeighted(learner).fit(data.X, data.s, known)
    assert squared_error(model, data) < 0.02
    assert model.predict_proba(data.X)[:, 1].mean() == pytest.approx(data.y.mean(), abs=0.025)
    assert model.prior_ == pytest.approx(np.mean(data.s / data.propensity))
    assert_allclose(model.predict_propensity(data.X), data.propensity, atol=0.01)


@pytest.mark.parametrize(
    "learner",
    [LogisticRegression(solver="liblinear"), KNeighborsClassifier(), RandomForestClassifier(10)],
)
def test_learners_that_lose_negative_weights_are_refused(learner):
    data = datasets.make_pu(500, 3)
    with pytest.raises(InputError, match="negative weights"):
        pu.PropensityWeighted(learner).fit(data.X, data.s, data.propensity)


def test_bad_propensities(labelled):
    X, s = labelled
    nearly_never = np.where(np.arange(len(s)) == s.argmax(), 1e-9, 0.5)
    for propensity, message in [
        (None, "LinearSAR"),
        (0.0, "zero"),
        (0.02, "too small"),
        (nearly_never, "effective"),
    ]:
        with pytest.raises(InputError, match=message):
            pu.PropensityWeighted().fit(X, s, propensity)


@pytest.mark.parametrize("method", [pu.LinearSAR, pu.SAREM, pu.StratifiedSCAR])
def test_bad_labels_and_features(method, labelled):
    X, s = labelled
    with pytest.raises(InputError, match="more than two"):
        method().fit(X, X.b)
    with pytest.raises(InputError, match="Did you mean 'region'"):
        method(["regoin"]).fit(X, s)
    by_name, by_position = (
        method(each).fit(X, s).predict_propensity(X) for each in ("region", [2])
    )
    assert_allclose(by_name, by_position)


def test_a_propensity_on_every_feature_is_flagged(labelled):
    with pytest.warns(DataWarning, match="swapped"):
        pu.LinearSAR(list(labelled[0])).fit(*labelled)


def test_stratification():
    random = np.random.default_rng(0)
    x, u, v = random.standard_normal(30_000), *random.integers(0, 2, (2, 30_000))
    X = pd.DataFrame({"x": x, "u": u, "v": np.array(["p", "q"], object)[v]})
    X.loc[:19, "v"] = "tiny"
    y, chance = random.random(30_000) < expit(4 * x), np.where(u == v, 0.8, 0.3)
    s = y & (random.random(30_000) < chance)
    model = pu.StratifiedSCAR(["u", "v"]).fit(X, s)
    assert model.n_strata_ == 4
    assert_allclose(model.predict_propensity(X)[20:], chance[20:], atol=0.035)
    assert model.prior_estimate_.low < 0.5 < model.prior_estimate_.high
    assert 0.3 < model.predict_propensity(X.head(1).assign(v="new"))[0] < 0.8
    with pytest.raises(InputError, match=r"29,9\d\d strata"):
        pu.StratifiedSCAR(["x"]).fit(X, s)


def test_the_authors_protocol(labelled):
    X, y = labelled
    data = datasets.simulate_labelling(X, y, 3)
    added = data.X[:, data.propensity_features]
    assert (data.X.min(axis=0) == -1).all() and (data.X.max(axis=0) == 1).all()
    assert_allclose(
        data.propensity, 0.8 ** (added > 0).mean(axis=1) * 0.2 ** (added < 0).mean(axis=1)
    )
    assert (data.s <= data.y).all()
    assert data.s.sum() == pytest.approx(data.propensity @ data.y, rel=0.12)


@pytest.mark.parametrize(
    ("name", "label", "positive", "auc"),
    [("adult_train", "income", ">50K", 0.895), ("mushroom", "class", "p", 0.995)],
)
def test_real_classes_with_simulated_labelling(real_file, name, label, positive, auc):
    frame = pd.read_csv(real_file(f"classification/{name}.csv.gz"))
    data = datasets.simulate_labelling(frame.drop(columns=label), frame[label], pos_label=positive)
    model = pu.LinearSAR(data.propensity_features).fit(data.X, data.s)
    assert roc_auc_score(data.y, model.predict_proba(data.X)[:, 1]) > auc
    assert model.prior_ == pytest.approx(data.y.mean(), abs=0.06)


def test_scar_test_keeps_its_level_and_has_power():
    constant = [
        datasets.make_pu(2000, 4, n_propensity_features=0, random_state=k) for k in range(80)
    ]
    assert np.mean([pu.scar_test(d.X, d.s, [0, 1]).p_value < 0.05 for d in constant]) < 0.125
    data = datasets.make_pu(5000, 4)
    found = pu.scar_test(data.X, data.s, data.propensity_features)
    assert found.p_value < 1e-6 and found.freedom == 2 and found.is_positive


def test_sensitivity_holds_the_truth_that_the_fit_misses():
    data = datasets.make_pu(40_000, 3, n_propensity_features=0)
    y = data.y * (np.random.default_rng(1).random(40_000) < 0.7)
    table = pu.prior_sensitivity(pu.LinearSAR().fit(data.X, data.s * y))
    priors = dict(zip(table["assumption"], table["prior"], strict=True))
    assert priors["as fitted"].low > y.mean()
    assert priors["even the most typical rows are only 70% positive"].estimate == pytest.approx(
        y.mean(), abs=0.015
    )
    assert min(prior.estimate for prior in priors.values()) >= np.mean(data.s * y)


def test_hidden_positives_are_ranked_and_counted():
    hits = []
    for seed in range(100):
        data = datasets.make_pu(3000, 3, random_state=seed)
        hidden = pu.hidden_positives(data.s, data.probability**3, data.propensity)
        found = hidden.found(400)
        hits.append(found.low <= data.y[hidden.rows[:400]].sum() <= found.high)
    assert np.mean(hits) >= 0.89
    hidden = pu.hidden_positives(data.s, data.probability, data.propensity)
    assert sorted(hidden.rows) == np.flatnonzero(data.s == 0).tolist()
    assert (np.diff(hidden.probability) <= 0).all()
    assert hidden.expected[399] == pytest.approx(data.y[hidden.rows[:400]].sum(), abs=25)


def test_predictions_use_the_labels_own_values(labelled):
    X, s = labelled
    expected = np.where(pu.LinearSAR().fit(X, s).predict(X), "yes", "no")
    assert (pu.LinearSAR().fit(X, np.where(s, "yes", "no")).predict(X) == expected).all()
