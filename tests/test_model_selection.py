"""Searches, cross-validation and pipelines."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from halfseen import datasets, metrics, pu, uplift
from halfseen.errors import InputError


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        (None, metrics.qini),
        (metrics.qini_scorer, metrics.qini),
        (metrics.autoc_scorer, metrics.autoc),
        (metrics.uplift_scorer(metrics.uplift_at_k), metrics.uplift_at_k),
    ],
)
def test_cross_validation_equals_a_loop(routing, trial, scoring, metric):
    X, y, t = trial
    arms, splitter = np.where(t, "drug", "none"), metrics.TrialKFold(3)
    model = Pipeline([("same", FunctionTransformer()), ("model", uplift.TwoModel(control="none"))])
    found = cross_val_score(model, X, y, cv=splitter, scoring=scoring, params={"treatment": arms})
    expected = [
        metric(y[b], uplift.TwoModel().fit(X.iloc[a], y[a], t[a]).predict(X.iloc[b]), t[b]).estimate
        for a, b in splitter.split(X, y, treatment=arms)
    ]
    assert_allclose(found, expected)


def test_a_search_finds_the_better_candidate(routing, trial):
    X, y, t = trial
    search = GridSearchCV(
        uplift.TwoModel(),
        {"penalty": [1e9, 1.0]},
        cv=metrics.TrialKFold(),
        scoring={"qini": metrics.qini_scorer},
        refit="qini",
    )
    search.fit(
        X,
        y,
        treatment=t,
        groups=np.arange(len(y)) // 2,
        sample_weight=np.ones(len(y)),
        propensity=0.5,
    )
    assert search.best_params_ == {"penalty": 1.0}


@pytest.mark.parametrize("scoring", [None, metrics.pu_risk_scorer])
def test_a_search_over_pu_models(routing, scoring):
    data = datasets.make_pu(2000, 4)
    search = GridSearchCV(
        pu.PropensityWeighted(), {"penalty": [1e6, 5.0]}, scoring=scoring, cv=metrics.TrialKFold(3)
    )
    assert search.fit(data.X, data.s, propensity=data.propensity).best_params_ == {"penalty": 5.0}


@pytest.mark.parametrize("scoring", [None, metrics.qini_scorer])
def test_a_search_without_routing_stops_loudly(trial, scoring):
    X, y, t = trial
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        GridSearchCV(uplift.TwoModel(), {"penalty": [1, 2]}, scoring=scoring).fit(X, y, treatment=t)
    with pytest.raises(InputError, match="needs the treatment"):
        uplift.TwoModel().fit(X, y, t).score(X, y)


def test_folds_share_out_rare_cells_and_keep_groups_whole():
    t, y, groups = np.arange(1000) < 50, np.arange(1000) % 10 == 0, np.arange(1000) // 4
    for _, held_out in metrics.TrialKFold().split(t, y, treatment=t):
        assert (t[held_out].sum(), (t & y)[held_out].sum()) == (10, 1)
    for training, held_out in metrics.TrialKFold().split(t, y, groups, t):
        assert not set(groups[training]) & set(groups[held_out]) and t[held_out].any()
