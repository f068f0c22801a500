from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as reference

from halfseen import datasets, metrics, pu

LOSSES = {
    "absolute": reference.mean_absolute_error,
    "squared": reference.mean_squared_error,
    "log": reference.log_loss,
}
WITH_TRUE_CLASSES = {
    metrics.pu_auc: reference.roc_auc_score,
    metrics.pu_average_precision: reference.average_precision_score,
    metrics.pu_precision: lambda y, p, **k: reference.precision_score(y, p > 0.5, **k),
    metrics.pu_recall: lambda y, p, **k: reference.recall_score(y, p > 0.5, **k),
    metrics.pu_f1: lambda y, p, **k: reference.f1_score(y, p > 0.5, **k),
    metrics.pu_risk: reference.mean_squared_error,
}
every_metric = pytest.mark.parametrize("metric", WITH_TRUE_CLASSES)


def relabellings(y, propensity, count):
    random = np.random.default_rng(0)
    return (y * (random.random(len(y)) < propensity) for _ in range(count))


@every_metric
def test_complete_labels_give_the_usual_metric(metric):
    data = datasets.make_pu(500)
    score, weight = data.probability.round(1), np.random.default_rng(0).random(500)
    expected = WITH_TRUE_CLASSES[metric](data.y, score, sample_weight=weight)
    assert metric(data.y, score, 1.0, sample_weight=weight).estimate == pytest.approx(expected)


@every_metric
def test_intervals_cover(metric):
    data = datasets.make_pu(400_000, 3, separation=1.5)
    truth, hits = WITH_TRUE_CLASSES[metric](data.y, data.probability), []
    for rows in np.arange(400_000).reshape(250, -1):
        found = metric(data.s[rows], data.probability[rows], data.propensity[rows])
        hits.append(found.low <= truth <= found.high)
    assert np.mean(hits) == pytest.approx(0.95, abs=0.04)


def test_metrics_are_within_a_hundredth_on_adult(real_file):
    frame = pd.read_csv(real_file("classification/adult_train.csv.gz"))
    data = datasets.simulate_labelling(frame.drop(columns="income"), frame.income == ">50K")
    model = pu.PropensityWeighted().fit(data.X[::2], data.s[::2], data.propensity[::2])
    y, p, e = data.y[1::2], model.predict_proba(data.X[1::2])[:, 1], data.propensity[1::2]
    for metric, true_metric in WITH_TRUE_CLASSES.items():
        mean = np.mean([metric(s, p, e).estimate for s in relabellings(y, e, 30)])
        assert mean == pytest.approx(true_metric(y, p), abs=0.01)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("lowest", [0.5, 0.2, 0.05])
def test_the_risk_is_unbiased_and_its_bound_holds(loss, lowest):
    data = datasets.make_pu(1500, 3)
    chance = lowest * (1 + (data.X[:, 0] > 1))
    risk = partial(metrics.pu_risk, probability=data.probability, propensity=chance, loss=loss)
    found = [risk(s) for s in relabellings(data.y, chance, 400)]
    errors = np.array([each.estimate for each in found]) - LOSSES[loss](data.y, data.probability)
    assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(400)
    assert np.mean(np.abs(errors) > found[0].bound) <= 0.05


def test_the_bound_follows_its_formula():
    s, p, e = np.array([[1, 0, 0], [0.9, 0.2, 0.5], [0.5, 0.25, 0.1]])
    expected = np.sqrt(0.5 * np.log(2 * 7 / 0.05) * (1.6**2 + 2.4**2)) / 3
    assert metrics.pu_risk(s, p, e, n_models=7).bound == pytest.approx(expected)
    assert metrics.pu_risk(s, p, [0.5, np.nan, 0.1]).bound == np.inf


@pytest.mark.parametrize("loss", LOSSES)
def test_the_bias_formula(loss):
    data = datasets.make_pu(3000, 3)
    y, p, e, assumed = data.y, data.probability, data.propensity, 0.7 * data.propensity
    mean = np.mean(
        [metrics.pu_risk(s, p, assumed, loss=loss).estimate for s in relabellings(y, e, 300)]
    )
    bias = metrics.pu_risk_bias(y, p, e, assumed, loss=loss)
    assert bias > 0.05 and bias == pytest.approx(LOSSES[loss](y, p) - mean, abs=0.005)


def test_calibration_curves_and_label_likelihood():
    data = datasets.make_pu(60_000, 3)
    s, p, e = data.s, data.probability, data.propensity
    table = pd.DataFrame(metrics.pu_calibration(s, p**2, e).columns())
    assert_allclose(table.observed, np.sqrt(table.predicted), atol=0.04)
    curve = metrics.pu_curve(s, p, e)
    area = np.trapezoid(curve.recall, curve.false_positive_rate)
    assert area == pytest.approx(reference.roc_auc_score(data.y, p), abs=0.01)
    assert metrics.label_log_likelihood(s, p, e).estimate == pytest.approx(
        -reference.log_loss(s, p * e)
    )
