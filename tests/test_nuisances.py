"""The propensities and outcome regressions: flexible, fitted once, and free of leaks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import eval_legendre, expit
from scipy.stats import rankdata
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from halfseen import effects, metrics, uplift
from halfseen._causal import nuisances
from halfseen._causal.second_order import projected
from halfseen._causal.study import read_study
from halfseen._engines.objectives import Squared
from halfseen.errors import InputError
from halfseen.learners import Boosting
from halfseen.survival import Censored


def bowl(n=2000, is_confounded=True, seed=0):
    """Extremes of the first feature raise the outcome and the chance of an arm of no effect."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3))
    mean = np.minimum(X[:, 0] ** 2, 4)
    chance = expit(is_confounded * 0.7 * (mean - 1))
    return X, mean + random.normal(size=n), (random.random(n) < chance) * 1, chance, mean


def is_near(found, truth=0.0):
    return abs(found.estimate - truth) < 2.5 * found.std_error


def observed(X, y, t, **options):
    return read_study(y, t, {"X": X, "propensity": "estimate"} | options)


@pytest.fixture
def fits(monkeypatch):
    """The number of rows in each cross-fitting of an observational study's outcome."""
    seen, fit = [], nuisances.observational_outcomes

    def counted(design, *others):
        seen.append(len(design))
        return fit(design, *others)

    monkeypatch.setattr(nuisances, "observational_outcomes", counted)
    return seen


class TestDefaults:
    def test_curved_confounding_that_lines_miss(self):
        X, y, t, *_ = bowl()
        assert is_near(effects.average_effect(y, t, X=X, propensity="estimate"))
        lines = {"propensity": LogisticRegression(), "estimator": LinearRegression()}
        assert effects.average_effect(y, t, X=X, **lines).low > 0.3

    @pytest.mark.parametrize("n", [2000, 12_000])
    def test_three_features_that_confound_only_together(self, n):
        random = np.random.default_rng(0)
        X = random.normal(size=(n, 4))
        corner = (X[:, :3] > 0).all(axis=1)
        t = random.random(n) < np.where(corner, 0.8, 0.3)
        y = 4 * corner + random.normal(size=n)
        assert is_near(effects.average_effect(y, t, X=X, propensity="estimate"))

    def test_several_arms_with_weights_and_groups(self):
        X, y, t, *_ = bowl(3000)
        random = np.random.default_rng(1)
        arm = t * random.integers(1, 3, 3000)
        options = {"sample_weight": 0.5 + random.random(3000), "groups": np.arange(3000) // 3}
        found = effects.average_effect(
            y + (arm == 2), arm, X=X, propensity="estimate", control=0, **options
        )
        assert is_near(found[1]) and is_near(found[2], 1)

    def test_a_curve_narrows_a_trials_interval(self):
        X, y, t, *_ = bowl(is_confounded=False)
        lines = effects.average_effect(y, t, X=X, estimator=LinearRegression())
        assert effects.average_effect(y, t, X=X).std_error < 0.75 * lines.std_error

    def test_censoring_that_follows_a_curve(self):
        random, n = np.random.default_rng(0), 6000
        X, t = random.normal(size=(n, 2)), random.integers(0, 2, n)
        extreme = np.abs(X[:, 0]) > 0.7
        time = random.exponential(np.where(extreme, 0.5, 5))
        left = np.where(t & extreme, random.exponential(0.6, n), 9)
        y = Censored(np.minimum(time, left), time <= left, 1.0)
        assert effects.average_effect(y, t).low > 0.05
        assert is_near(effects.average_effect(y, t, X=X))

    def test_in_blocks(self, low_limits):
        X, y, t, chance, mean = bowl(3000)
        assert is_near(effects.average_effect(y, t, X=X, propensity="estimate"))
        assert is_near(effects.average_effect(y, t, X=X, propensity=Boosting(30)))
        for given in (mean, {0: mean, 1: mean}, np.column_stack([mean, mean])):
            options = {"propensity": chance, "outcome_predictions": given}
            whole = effects.average_effect(y, t, **options)
            assert_allclose(effects.average_effect(y, t, X=X, **options).estimate, whole.estimate)

    @pytest.mark.filterwarnings("ignore:Poor overlap")
    @pytest.mark.parametrize("n", [12, 40])
    @pytest.mark.parametrize("outcome", ["no event", "one event", "amount"])
    def test_very_little_data(self, n, outcome):
        X, y, *_ = bowl(n)
        y = {"no event": np.zeros(n), "one event": np.arange(n) == 0, "amount": y}[outcome]
        study = observed(X, y, np.arange(n) % 2)
        assert np.isfinite(study.expected).all()
        assert study.in_overlap is None and study.trial.propensity.min() > 0.04


class TestSharing:
    def test_no_row_is_predicted_from_itself(self):
        """Each row's name gives its arm and outcome away to any model that saw its group."""
        random = np.random.default_rng(0)
        group = np.arange(1200) // 20
        t, y = random.permutation(60)[group] % 2, random.normal(size=60)[group]
        X = random.normal(size=(60, 5))[group]
        assert observed(X, y, t, groups=group).trial.propensity.std() < 0.15
        errors = observed(X, y, t, groups=group).expected[np.arange(1200), t] - y
        assert errors.std() > 0.9 * y.std()
        seen = read_study(y, t, {"X": X, "propensity": "estimate"}, is_checked=False)
        assert seen.trial.propensity.std() > 0.3

    def test_parts_of_a_study_share_one_fit(self, fits):
        X, y, t, *_ = bowl(600)
        study, rows = observed(X, y, t), np.arange(0, 600, 2)
        part = study.take(rows).times(-1).take(np.arange(100))
        assert_array_equal(part.expected, -study.expected[rows[:100]])
        uplift.RLearner()._fit_study(study)
        assert fits == [600]

    def test_a_model_that_is_to_be_judged_does_not_share_it(self, fits):
        X, y, t, *_ = bowl(600)
        uplift.cross_fit(uplift.RLearner(), X, y, t, propensity="estimate", n_folds=2, n_repeats=1)
        assert fits == [300, 300]

    def test_threads_do_not_change_the_fit(self):
        X, y, t, *_ = bowl(600)
        models = (uplift.DRLearner(n_jobs=n).fit(X, y, t, propensity="estimate") for n in (1, 3))
        assert_array_equal(*(model.predict(X) for model in models))


class TestTheUsersOwn:
    def test_a_classifier_gives_the_propensities(self):
        X, y, t, chance, _ = bowl()
        squares = make_pipeline(PolynomialFeatures(2), LogisticRegression())
        found = effects.balance(X, t, propensity=squares).propensity[:, 1]
        assert np.abs(found - chance).mean() < 0.04
        model = uplift.TwoModel().fit(X, y, t, propensity=LogisticRegression())
        assert model.overlap_[1].lowest < model.overlap_[1].highest < 0.6

    def test_ready_predictions_give_the_textbook_estimate(self):
        _, y, t, p, mean = bowl()
        low, high = mean - 0.1, 0.9 * mean
        wanted = (high - low).mean()
        wanted += np.average(y - high, weights=t / p) - np.average(
            y - low, weights=(1 - t) / (1 - p)
        )
        by_arm = {1: high, 0: low}
        for given in (by_arm, pd.DataFrame(by_arm), np.column_stack([low, high])):
            found = effects.average_effect(y, t, propensity=p, outcome_predictions=given)
            assert_allclose(found.estimate, wanted)

    def test_one_column_serves_every_arm_in_a_metric(self):
        X, y, t, _, mean = bowl(is_confounded=False)
        plain, adjusted = (metrics.qini(y, X[:, 1], t, outcome_predictions=m) for m in (None, mean))
        assert adjusted.std_error < 0.75 * plain.std_error

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"propensity": LogisticRegression()}, "no features"),
            ({"propensity": LogisticRegression, "X": np.eye(200, 2)}, "not an estimator"),
            ({"outcome_predictions": np.full((200, 3), 0.5)}, "each of the arms"),
            ({"outcome_predictions": {1: 0.5}}, "each of the arms"),
            ({"outcome_predictions": np.zeros(199)}, "199 rows"),
            ({"outcome_predictions": np.full(200, np.nan)}, "missing"),
            ({"outcome_predictions": np.full(200, 30)}, "not percentages"),
            ({"outcome_predictions": 0.5, "estimator": LogisticRegression()}, "Give one"),
        ],
    )
    def test_bad_input(self, options, message):
        _, y, t, *_ = bowl(200)
        with pytest.raises(InputError, match=message):
            effects.average_effect(y > 1, t, **options)


def test_balance_sees_spreads_and_shapes_where_means_agree():
    from scipy.stats import ks_2samp

    X, _, t, *_ = bowl(4000)
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] + t > 1, "a", "b")})
    rows = {row["feature"]: row for row in effects.balance(frame, t, propensity="estimate").table}
    x, (control, treated) = rows.pop("x"), (X[t == arm, 0] for arm in (0, 1))
    assert abs(x["observed"]) < 0.1 < x["ks_observed"]
    assert_allclose(x["spread_observed"], treated.std() / control.std())
    assert_allclose(x["ks_observed"], ks_2samp(control, treated).statistic)
    assert abs(x["spread_weighted"] - 1) < 0.06 and x["ks_weighted"] < 0.04
    gap = np.ptp((frame.kind == "a").groupby(t).mean())
    assert_allclose(rows.popitem()[1]["ks_observed"], gap)


@pytest.mark.parametrize("size", [1, 4])
def test_a_curve_that_both_models_miss_is_projected_away(size):
    X, y, t, _, mean = bowl(400)
    groups = None if size == 1 else np.arange(400) // size
    design, weight = observed(X, y, t).design, np.random.default_rng(0).uniform(0.5, 2, 400)
    found = projected(design, Squared(y, weight), groups)
    assert np.corrcoef(found, mean)[0, 1] > 0.9
    ranks = (rankdata(X, axis=0) - 0.5) / 200 - 1
    basis = np.hstack([np.ones((400, 1)), *(eval_legendre(k, ranks) for k in (1, 2, 3, 4))])
    inverse = np.linalg.inv(basis.T * weight @ basis + weight.mean() * np.eye(13))
    hat = basis @ inverse @ basis.T * weight
    is_other = np.arange(400)[:, None] // size != np.arange(400) // size
    assert_allclose(found, (hat * is_other) @ y, atol=1e-6)
