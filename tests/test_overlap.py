"""An estimate is for people who could have been in the arms that it compares."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

import halfseen
from halfseen import effects, metrics, policy, uplift
from halfseen._base.archive import read_archive, write_archive
from halfseen._causal.study import read_study
from halfseen.effects.average import effect_of
from halfseen.errors import DataWarning, InputError, ModelFileError


def logged(n=6000):
    """Only those with x > 0 were ever treated. It adds 1 for them, and would take 1 from others."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 2))
    t = (X[:, 0] > 0) * (random.random(n) < 0.8) * 1
    return X, t * np.sign(X[:, 0]) + X[:, 1] + random.normal(size=n), t


def steep(slope, n=4000, shift=0.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 2))
    t = (random.random(n) < expit(slope * X[:, 0] + shift)) * 1
    return X, X[:, 0] + t + random.normal(size=n), t


def swapped():
    X, y, t = logged()
    return X, -y, 1 - t


def effect(X, y, t, **options):
    return effects.average_effect(y, t, X=X, propensity="estimate", **options)


POOR = {
    "never treated": (logged, ["att", "overlap"]),
    "always treated": (swapped, ["atc", "overlap"]),
    "steep": (lambda: steep(10), ["overlap"]),
    "few treated": (lambda: steep(3, 8000, -7), ["att", "overlap"]),
}


@pytest.mark.parametrize("name", POOR)
def test_a_refusal_names_just_the_estimands_that_work(name):
    make, wanted = POOR[name]
    data = make()
    with pytest.raises(InputError, match="too little overlap") as refusal:
        effect(*data)
    assert re.findall(r'estimand="(\w+)"', str(refusal.value)) == wanted
    assert re.findall(r"--estimand (\w+)", refusal.value.command_message) == wanted
    for estimand in ("att", "atc", "overlap"):
        if estimand in wanted:
            found = effect(*data, estimand=estimand)
            assert abs(found.estimate - 1) < 2.5 * found.std_error < 0.6
        else:
            with pytest.raises(InputError, match='estimand="overlap"'):
                effect(*data, estimand=estimand)


@pytest.mark.parametrize("name", POOR)
def test_rankings_and_policies_are_refused_with_a_way_out_that_works(name):
    X, y, t = POOR[name][0]()
    with pytest.raises(InputError, match=r"balance.*\.in_overlap"):
        metrics.qini(y, X[:, 1], t, X=X, propensity="estimate")
    with pytest.raises(InputError, match=r"balance.*\.in_overlap"):
        policy.policy_value(y, X[:, 1] > 0, t, value=1, X=X, propensity="estimate")
    keep = effects.balance(X, t, propensity="estimate").in_overlap
    found = metrics.qini(y[keep], X[keep, 1], t[keep], X=X[keep], propensity="estimate")
    assert abs(found.estimate) < 3 * found.std_error


def test_known_propensities_have_the_same_way_out_without_features():
    X, y, t = logged()
    chance = np.where(X[:, 0] > 0, 0.8, 1e-5)
    with pytest.raises(InputError, match="in_overlap"):
        metrics.qini(y, X[:, 1], t, propensity=chance)
    assert_array_equal(effects.balance(None, t, propensity=chance).in_overlap, X[:, 0] > 0)


def test_a_small_holdout_is_enough_in_a_large_log():
    random = np.random.default_rng(0)
    chance = np.where(random.random(200_000) < 0.5, 0.996, 0.1)
    t = random.random(200_000) < chance
    with pytest.warns(DataWarning, match="effective sample sizes"):
        found = effects.average_effect(t + random.normal(size=200_000), t, propensity=chance)
    assert abs(found.estimate - 1) < 2.5 * found.std_error


@pytest.mark.filterwarnings("ignore:Poor overlap")
@pytest.mark.parametrize("n", [150, 4000])
@pytest.mark.parametrize("shift", [0, -2])
def test_ordinary_confounding_leaves_everyone_in(n, shift):
    X, y, t = steep(1.2, n, shift)
    assert read_study(y, t, {"X": X, "propensity": "estimate"}).in_overlap is None


def test_no_estimand_survives_arms_that_a_feature_decides():
    X, y, t = steep(1)
    with pytest.raises(InputError, match="Leave out features"):
        effect(np.column_stack([X, t]), y, t, estimand="overlap")


def test_an_unknown_estimand():
    _, y, t = steep(0)
    with pytest.raises(InputError, match="Did you mean 'att'"):
        read_study(y, t, {}, estimand="atts")


def test_the_floor_gives_no_weight_to_people_whom_the_estimand_leaves_out():
    X, y, t = logged()
    study = read_study(y, t, {"X": X, "propensity": "estimate"}, estimand="att")
    assert study.trial.propensity[X[:, 0] < -0.1, 1].mean() < 0.002
    assert study.for_everyone().propensity.min() > 0.003


@pytest.mark.parametrize("limits", [None, "low_limits"])
def test_a_model_knows_who_was_in_the_overlap(limits, request, tmp_path):
    if limits:
        request.getfixturevalue(limits)
    X, y, t = logged()
    with pytest.warns(DataWarning, match="Poor overlap"):
        model = uplift.TwoModel().fit(X, y, t, propensity="estimate")
    new = np.random.default_rng(1).normal(size=(5000, 2))
    inside = model.in_overlap(new)
    assert inside.dtype == bool
    assert inside[new[:, 0] < 0].mean() < 0.03 and inside[new[:, 0] > 0].mean() > 0.97
    model.save(tmp_path / "model")
    assert_array_equal(halfseen.load(tmp_path / "model").in_overlap(new), inside)


def test_a_refit_on_a_trial_forgets_it_and_a_damaged_file_is_refused(tmp_path):
    X, y, t = logged()
    with pytest.warns(DataWarning, match="Poor overlap"):
        model = uplift.TwoModel().fit(X, y, t, propensity="estimate")
    model.save(tmp_path / "model")
    state = read_archive(tmp_path / "model", lambda state, _: state)
    state["fitted"]["in_overlap"]["parameters"] = np.zeros(9)
    write_archive(tmp_path / "damaged", state)
    with pytest.raises(ModelFileError):
        halfseen.load(tmp_path / "damaged")
    assert model.fit(*steep(0)).in_overlap(X).all()


def test_the_overlap_is_a_study_of_its_own():
    X, y, t = logged()
    study = uplift.TwoModel()._read_study(X, y, t, None, None, "estimate", estimand="att")
    assert study.in_overlap[X[:, 0] < 0].mean() < 0.03
    part = study.take(np.flatnonzero(study.in_overlap))
    assert part.in_overlap is None
    assert_array_equal(part.expected, study.expected[study.in_overlap])
    found = effect_of(part.trial, 1, part.expected)
    assert abs(found.estimate - 1) < 2.5 * found.std_error < 0.15


class TestPublishedStudies:
    """Against grf, DoubleML and Hernán and Robins's models, each within its standard error."""

    def test_401k(self, real_file):
        d = pd.read_csv(real_file("observational/k401ksubs.csv.gz"))
        data = d[["inc", "marr", "male", "age", "fsize"]], d.nettfa, d.e401k
        assert abs(effect(*data).estimate - 8.63) < 1.24
        assert abs(effect(*data, estimand="att").estimate - 11.12) < 1.73

    def test_nhefs(self, real_file):
        d = pd.read_csv(real_file("observational/nhefs.csv.gz")).dropna(subset="wt82_71")
        X = d[["sex", "race", "age", "smokeintensity", "smokeyrs", "wt71"]]
        X = X.join(d[["education", "exercise", "active"]].astype("category"))
        assert abs(effect(X, d.wt82_71, d.qsmk).estimate - 3.373) < 0.473

    def test_lalonde_with_survey_controls(self, real_file):
        d = pd.read_csv(real_file("observational/lalonde_cps.csv.gz"))
        data = d.drop(columns=["treat", "re78"]), d.re78, d.treat
        with pytest.raises(InputError, match='estimand="att"'):
            effect(*data)
        assert abs(effect(*data, estimand="att").estimate - 1594) < 714
        assert abs(effect(*data, estimand="overlap").estimate - 1096) < 700


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["end", "level"])
def test_a_small_group_that_is_never_treated_is_found(kind, seed):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, 4000))
    is_barred = x < -1.8
    t, weight = ~is_barred & (random.random(4000) < 0.5), np.where(is_barred, 30, 1)
    X = {"z": z, "x": x if kind == "end" else np.where(is_barred, "abroad", "home")}
    study = {"X": X, "propensity": "estimate", "sample_weight": weight}
    with pytest.raises(InputError, match="by weight, had next to no chance"):
        effects.average_effect(z + t + noise, t, **study)
    inside = effects.balance(X, t, propensity="estimate").in_overlap
    assert not inside[is_barred].any() and inside[~is_barred].mean() > 0.97


def test_balance_is_that_of_the_estimands_weights():
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    chance = 1 / (1 + np.exp(2 - 1.5 * x))
    t = random.random(3000) < chance
    found = effects.balance({"x": x}, t, propensity=chance, estimand="att")
    odds = (chance / (1 - chance))[~t]
    gap = (x[t].mean() - np.average(x[~t], weights=odds)) / x.std()
    assert found.table[0]["weighted"] == pytest.approx(gap)
    sizes = [odds.sum() ** 2 / (odds @ odds), t.sum()]
    assert [each.n_effective for each in found.overlap] == pytest.approx(sizes)


def test_cross_fitted_scores_remember_that_the_data_are_confounded():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 2))
    chance = 1 / (1 + np.exp(-X[:, 0]))
    t, y = random.random(1000) < chance, X[:, 0] + random.normal(size=1000)
    scores = uplift.cross_fit(uplift.TwoModel(), X, y, t, propensity=chance, n_repeats=1)
    with pytest.raises(InputError, match="Give propensity= here too"):
        metrics.uplift_at_k(y, scores, t, k=0.3)
    kept = X[:, 1] > -1
    with pytest.raises(InputError, match="Give propensity= here too"):
        policy.target(scores[kept], value=1, y=y[kept], treatment=t[kept])
    found = metrics.uplift_at_k(y[kept], scores[kept], t[kept], k=0.3, propensity=chance[kept])
    assert found.low < 0 < found.high < found.low + 1.2
