"""AutoPU on real classes, and with soft, combined and reviewed anchors."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import halfseen
from halfseen import pu
from halfseen.errors import DataWarning, InputError
from halfseen.pu.auto import fitting
from halfseen.pu.profile import priors_within


def labelled(f, e, seed=0):
    random = np.random.default_rng(seed + 100)
    y = 1 * (random.random(len(f)) < f)
    return y, y * (random.random(len(f)) < e)


def top(scores, s, k):
    return np.argsort(-np.where(s, -np.inf, scores))[:k]


def only(rows, y):
    return np.where(np.isin(np.arange(len(y)), rows), y, np.nan)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


@pytest.mark.parametrize("driver", ["INTENSITY-MEAN", "HUE-MEAN"])
def test_a_region_without_labels_does_not_fill_the_list(driver, real_file):
    X = pd.read_csv(real_file("classification/image_segmentation.csv.gz"))
    y = X.pop("CLASS").isin(["WINDOW", "CEMENT"]).to_numpy() * 1
    found = []
    # In any one draw, the few labels of that region may make it look all positive.
    for seed in range(5):
        s = labelled(y, expit(4 * X[driver].rank(pct=True).to_numpy() - 3), seed)[1]
        model = pu.AutoPU([driver]).fit(X, s)
        found.append(y[top(model.predict_hidden(X, s), s, 100)].sum())
        assert holds(model.prior_estimate_, y.mean())
    assert np.mean(found) >= 90, found


def test_a_driver_that_also_acts_on_the_class_keeps_the_naive_ranking(real_file):
    frame = pd.read_csv(real_file("natural/nhanes_hba1c.csv.gz"))
    X, s = frame.drop(columns=["seqn", "tx", "dx", "gh"]), frame.dx.to_numpy()
    hidden = pu.AutoPU(["age"]).fit(X, s).predict_hidden(X, s)
    assert roc_auc_score(frame.gh[s == 0] >= 6.5, hidden[s == 0]) > 0.835
    assert frame.age[top(hidden, s, 588)].min() >= 20


def test_thirty_labels_give_a_range_that_holds_the_prior(real_file):
    X = pd.read_csv(real_file("classification/mushroom.csv.gz")).sample(4000, random_state=0)
    y = (X.pop("class") == "p").to_numpy() * 1
    s = np.isin(np.arange(4000), np.random.default_rng(0).choice(np.flatnonzero(y), 30, False))
    model = pu.AutoPU().fit(X, s)
    assert holds(model.prior_estimate_, y.mean()) and model.prior_ > y.mean() / 2


@pytest.fixture(scope="module")
def following_risk():
    X = np.random.default_rng(0).standard_normal((5000, 3))
    risk = X.sum(axis=1) / 3**0.5
    return X, *labelled(f := expit(3 * risk - 2.5), expit(1.5 * risk - 2.6)), f


def test_increasing_labelling_gives_a_lower_bound_and_the_same_ranking(following_risk):
    X, y, s, _ = following_risk
    constant, model = (pu.AutoPU(labelling=way).fit(X, s) for way in ("constant", "increasing"))
    assert constant.prior_ < model.prior_
    assert s.mean() * 0.8 < model.prior_estimate_.low < y.mean() and model.prior_estimate_.high == 1
    assert not model.is_identified_
    chance = model.predict_proba(X)[:, 1] * model.predict_propensity(X)
    assert chance.mean() == pytest.approx(s.mean(), rel=0.05)
    hidden = model.predict_hidden(X, 0 * s)
    assert pd.Series(hidden).corr(pd.Series(chance), method="spearman") > 0.999


def test_the_default_range_allows_for_labelling_that_follows_risk(following_risk):
    X, y, s, _ = following_risk
    model = pu.AutoPU().fit(X, s)
    assert holds(prior := model.prior_estimate_, y.mean()) and prior.high < 2 * y.mean()
    assert not model.is_identified_


def test_the_default_range_allows_for_a_top_that_is_not_pure(capped):
    X, y, s = capped
    assert holds(pu.AutoPU().fit(X, s).prior_estimate_, y.mean())


def test_classes_that_separate_still_fix_the_prior():
    X = np.random.default_rng(2).standard_normal((3000, 3))
    y, s = labelled(1.0 * (X[:, 0] > 0.5), 0.4)
    model = pu.AutoPU().fit(X, s)
    assert model.is_identified_ and holds(model.prior_estimate_, y.mean())


def test_a_race_on_a_pilot_keeps_only_the_candidates_that_help(monkeypatch):
    monkeypatch.setattr(fitting, "_PILOT_ROWS", np.array([500, 100, 1500]))
    X = np.random.default_rng(4).standard_normal((5000, 3))
    kept = {}
    for name, margin in {"bend": 3 * np.abs(X[:, 0]) - 3, "triple": 9 * X.prod(axis=1)}.items():
        model = pu.AutoPU().fit(X, labelled(f := expit(margin), 0.5)[1])
        assert np.abs(model.predict_proba(X)[:, 1] - f).mean() < 0.15
        kept[name] = [row["model"] for row in model.blend_]
    assert kept["bend"] == ["terms"] and len(kept["triple"]) > 1


def test_the_ends_of_a_profile_are_exact_where_it_is_quadratic():
    logs = np.array([-0.9, -0.5, 0.0, 0.1, 0.6])
    found = priors_within(0.2 * np.exp(logs), (logs / 0.15) ** 2 / 2, 2.0)
    assert [found.min(), found.max()] == pytest.approx(0.2 * np.exp([-0.3, 0.3]))


def test_an_audit_measures_increasing_labelling(following_risk):
    X, y, s, f = following_risk
    model = pu.AutoPU(labelling="increasing").fit(X, s, audited=only(range(600), y))
    assert holds(model.prior_estimate_, y.mean()) and holds(model.n_hidden_, (y - s).sum())
    assert np.sqrt(np.mean((model.predict_proba(X)[:, 1] - f) ** 2)) < 0.09


@pytest.fixture(scope="module")
def capped():
    X = np.random.default_rng(1).standard_normal((4000, 3))
    return X, *labelled(0.6 * expit(3 * X[:, 0]), 0.3)


def test_a_range_for_the_prior_holds_the_fit_and_an_audit_narrows_it(capped, tmp_path):
    X, y, s = capped
    model = pu.AutoPU(prior=(0.2, 0.35)).fit(X, s)
    assert (model.prior_estimate_.low, model.prior_estimate_.high) == (0.2, 0.35)
    assert 0.2 < model.predict_proba(X)[:, 1].mean() < 0.36 and model.footing_ == "prior"
    model.fit(X, s, audited=only(range(500), y))
    prior = model.prior_estimate_
    assert model.footing_ == "audit" and 0.2 < prior.low < prior.high <= 0.35
    assert prior.high - prior.low < 0.08 and abs(prior.estimate - y.mean()) < 3 * prior.std_error
    model.save(tmp_path / "m")
    again = halfseen.load(tmp_path / "m")
    assert again.n_hidden_ == model.n_hidden_
    np.testing.assert_array_equal(again.predict_hidden(X, s), model.predict_hidden(X, s))


def test_the_top_of_a_list_teaches_as_a_review_and_is_no_audit(capped):
    X, y, s = capped
    checked = only(top(X[:, 0], s, 300), y)
    assert pu.AutoPU().fit(X, s).prior_ > 1.4 * y.mean()
    model = pu.AutoPU().fit(X, s, reviewed=checked)
    assert model.footing_ == "review" and holds(model.prior_estimate_, y.mean())
    with pytest.warns(DataWarning, match="not a random sample"):
        assert pu.AutoPU().fit(X, s, audited=checked).prior_estimate_ == model.prior_estimate_


def test_answers_typed_in_several_ways_are_read_or_refused(capped):
    X, y, s = (each[:600] for each in capped)
    spellings = np.array([["0", "1"], ["no", "Yes"], ["N", "TRUE"]], object)
    typed = spellings[np.arange(600) % 3, y]
    assert pu.AutoPU().fit(X, s, audited=typed).n_hidden_.estimate == (y - s).sum()
    with pytest.raises(InputError, match="'unsure', which is neither"):
        pu.AutoPU().fit(X, s, audited=np.where(np.arange(600) == 5, "unsure", typed))
    with pytest.raises(InputError, match="Write 0"):
        pu.AutoPU().fit(X, s, audited=np.where(y, 1, np.nan))


def test_a_prior_that_just_misses_the_audit_is_not_taken_for_precision(capped):
    X, y, s = capped
    with pytest.warns(DataWarning, match="outside the given prior"):
        model = pu.AutoPU(prior=(0.29, 0.5)).fit(X, s, audited=only(range(500), y))
    assert (model.prior_estimate_.low, model.prior_estimate_.high) == (0.29, 0.5)
    assert model.n_hidden_.estimate == pytest.approx(model.prior_ * len(s) - s.sum())


def test_features_that_say_little_make_no_row_certain():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    y, s = labelled(expit(0.3 * X[:, 0] - 2), 0.3)
    model = pu.AutoPU().fit(X, s)
    assert model.predict_proba(X)[:, 1].max() < 0.7 and holds(model.prior_estimate_, y.mean())


def test_a_full_audit_counts_exactly(capped):
    X, y, s = (each[:800] for each in capped)
    count = pu.AutoPU().fit(X, s, audited=y).n_hidden_
    assert count.low == count.high == (y - s).sum()


def test_stratified_audits_cover_the_count():
    covered, errors = 0, []
    for seed in range(30):
        random = np.random.default_rng(seed)
        X = random.standard_normal((500, 2))
        y, s = labelled(0.6 * expit(2 * X[:, 0]), 0.03, seed)
        chance, s[y.argmax()] = np.where(X[:, 0] > 0.5, 0.6, 0.15), 1
        audited = np.where(random.random(500) < chance, y, np.nan)
        count = pu.AutoPU().fit(X, s, audited=audited, audit_probability=chance).n_hidden_
        covered += holds(count, (y - s).sum())
        errors.append(count.estimate - (y - s).sum())
    assert covered >= 26 and abs(np.mean(errors)) < 8


def test_a_case_control_sample_with_a_driver():
    X = np.random.default_rng(2).standard_normal((10_000, 3))
    f = expit(5 * X[:, 0] - 3)
    records = np.flatnonzero(labelled(f[:6000], expit(1.5 * X[:6000, 1] - 0.5))[1])
    both, s = np.vstack([X[records], X[6000:]]), np.repeat([1, 0], [len(records), 4000])
    errors = {}
    for drivers in ((), (1,)):
        model = pu.AutoPU(drivers, case_control=True).fit(both, s)
        errors[drivers] = np.sqrt(np.mean((model.predict_proba(X)[:, 1] - f) ** 2))
    assert errors[1,] < min(0.08, errors[()] / 2) and holds(model.prior_estimate_, f.mean())


def test_a_sample_of_many_rows_stands_for_them_all(monkeypatch):
    X = np.random.default_rng(3).standard_normal((12_000, 3))
    y, s = labelled(f := expit(5 * X[:, 0] - 4), expit(X[:, 1] - 1))
    monkeypatch.setattr(fitting, "_SAMPLE_ROWS", np.array([2000, 100, 2500]))
    model = pu.AutoPU([1])
    fitted, _ = model._fit_held_out(X, s, audited=only(range(400), y))
    assert len(fitted.rows) < 4000 and holds(model.prior_estimate_, f.mean())
    for found in (fitted.held_out[0], model.predict_proba(X)[:, 1]):
        assert np.sqrt(np.mean((found - f) ** 2)) < 0.06
