"""Far-out values stay real for every engine, and do not flatten the linear one."""

import numpy as np
import pandas as pd
import pytest
from damage import members_of, mutations, rewritten
from make_fixtures import FIXTURES, ROWS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import halfseen
from halfseen import datasets, effects, explain, pu, uplift
from halfseen._data.encoder import learn_encoder
from halfseen._engines.linear.straight import Straightened
from halfseen.errors import DataWarning, InputError, ModelFileError
from halfseen.learners import Boosting

TIERS = {9: 0, 19: 0, 29: 0, 499: 0.3, 999: -0.25}


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


def spoilt(X, share, codes):
    X, random = X.copy(), np.random.default_rng(1)
    rows = random.choice(len(X), max(1, round(share * len(X))), replace=False)
    X[rows, 0] = random.choice(codes, len(rows))
    return X, ~np.isin(np.arange(len(X)), rows)


def tiers(effect_of=TIERS, n=12_000):
    random = np.random.default_rng(0)
    fee = random.choice(list(effect_of), n, p=[0.4, 0.25, 0.2, 0.1, 0.05])
    t, effect = random.integers(0, 2, n), np.vectorize(effect_of.get, [float])(fee)
    X = np.column_stack([fee, random.standard_normal(n)])
    return X, 1 * (random.random(n) < 0.3 + t * effect), t


def whales(count, n=20_000):
    random = np.random.default_rng(1)
    prior, t = random.gamma(3, 30, n), random.integers(0, 2, n)
    prior[:count] = random.uniform(5000, 15_000, count)
    X = np.column_stack([prior, random.poisson(5, n)])
    return X, prior * (1 + 0.1 * t) * random.gamma(2000, 1 / 2000, n), t, 0.1 * prior


def mixed_outliers(n=3000):
    """Both sides, several tiers, gaps, a lone value and an off-centre column."""
    data = datasets.make_uplift(n, 3, variation=1.0)
    X = spoilt(data.X, 0.08, [-99, 499, 999, np.nan])[0]
    X[:, 1] += 1e4
    X[::40, 1], X[7, 2] = 0, 1e6
    return X, data.y, data.treatment


@pytest.mark.parametrize(
    ("n", "share", "codes"),
    [
        (2000, 0, [9999]),
        (2000, 0.1, [-99]),
        (2000, 0.04, [999, 9999]),
        (2000, 0.005, np.geomspace(1e3, 1e6)),
        (2000, 0.1, np.geomspace(1e3, 1e6)),
        (2000, 0, [1e300]),
        (2000, 0.06, [-1e300, 999, 1e300]),
        (100_000, 0, [9999]),
        (100_000, 0.05, [99]),
    ],
)
def test_the_bulk_is_fitted_as_if_outliers_were_absent(n, share, codes):
    data = datasets.make_uplift(n, 3, variation=1.0)
    X, bulk = spoilt(data.X, share, codes)
    found = uplift.TwoModel().fit(X, data.y, data.treatment).predict(X)
    assert np.abs(X[~bulk, 0]).min() >= 99  # the user's array is left alone
    absent = uplift.TwoModel().fit(X[bulk], data.y[bulk], data.treatment[bulk]).predict(X[bulk])
    # Rows with an outlier still inform the other features' coefficients.
    assert rmse(found[bulk], absent) < 0.06 * np.sqrt(1 - bulk.mean())
    assert rmse(found, data.uplift) < 0.08


def test_a_few_codes_do_not_flatten_a_long_tailed_line():
    random = np.random.default_rng(0)
    x, t = random.lognormal(size=2000), np.arange(2000) % 2
    y = x * t + random.normal(0, 0.1, 2000)
    x[:4] = 999_999
    assert_allclose(uplift.TwoModel().fit(x[:, None], y, t).predict([[1], [9]]), [1, 9], rtol=0.02)


def test_a_code_does_not_hide_a_rare_flag():
    random = np.random.default_rng(0)
    x, t = random.choice([0, 1, 9999], 4000, p=[0.85, 0.05, 0.1]), random.integers(0, 2, 4000)
    model = uplift.TwoModel().fit(x[:, None], t * (x == 1) + random.normal(0, 0.3, 4000), t)
    assert_allclose(model.predict([[0], [1], [9999]]), [0, 1, 0], atol=0.1)


@pytest.mark.parametrize("baseline", [None, [0]])
def test_outliers_do_not_flatten_the_class(baseline):
    data = datasets.make_pu(4000)
    strongest = np.abs(data.X[:, :8].T @ (data.y - data.y.mean())).argmax()
    data.X[:, [0, strongest]] = data.X[:, [strongest, 0]]
    X, _ = spoilt(data.X, 0.005, [9999])
    model = pu.LinearSAR([8, 9], baseline=baseline).fit(X, data.s)
    assert rmse(model.predict_proba(X)[:, 1], data.probability) < 0.06
    X[0, 0] = np.inf
    with pytest.raises(InputError, match="infinite"):
        model.predict(X)


@pytest.mark.parametrize(
    "model",
    [
        uplift.TwoModel(),
        uplift.AutoUplift(),
        uplift.DRLearner(),
        uplift.TwoModel(Boosting()),
        uplift.TwoModel(DecisionTreeRegressor(max_leaf_nodes=3)),
    ],
    ids=str,
)
def test_price_tiers_are_told_apart(model):
    found = model.fit(*tiers()).predict([[fee, 0] for fee in TIERS])
    assert_allclose(found, list(TIERS.values()), atol=0.06)


def test_another_librarys_line_is_not_flattened_unannounced():
    with pytest.warns(DataWarning, match="values of 'x0' lie far beyond.*Ridge"):
        uplift.TwoModel(Ridge()).fit(*tiers())


def test_trees_tell_neighbouring_codes_apart_and_name_the_real_values():
    model = uplift.UpliftTree(2).fit(*tiers({9: 0, 19: 0, 29: 0, 998: 0.5, 999: -0.25}))
    assert_allclose(model.predict([[998, 0], [999, 0]]), [0.5, -0.25], atol=0.08)
    assert "x0 is 999 or more" in model.rules()["rule"]


@pytest.mark.parametrize("baseline", [None, [0]])
@pytest.mark.parametrize("kind", [uplift.TwoModel, uplift.AutoUplift])
def test_large_customers_are_followed(kind, baseline):
    X, y, t, effect = whales(100)
    found = kind(baseline=baseline).fit(X, y, t).predict(X)
    assert rmse(found[:100], effect[:100]) < 0.15 * effect[:100].mean()
    assert rmse(found[100:], effect[100:]) < 0.1 * effect[100:].mean()


@pytest.mark.parametrize("kind", [uplift.TwoModel, uplift.AutoUplift])
def test_three_large_customers_leave_no_trace_in_the_model(kind):
    X, y, t, effect = whales(3)
    model = kind().fit(X, y, t)
    found = model.predict(X)
    assert rmse(found[3:], effect[3:]) < 0.03 * effect[3:].mean()
    assert (found[:3] > np.quantile(found, 0.9)).all()
    assert np.abs(model._encoder.knots[0].edges).max() < 2 * X[3:, 0].max()
    X[:3, 0], y[:3] = [20_000, 30_000, 40_000], [9000, 50_000, 7000]
    assert_allclose(kind().fit(X, y, t).predict(X), found, atol=1e-3)


def test_new_values_lie_between_their_neighbours_and_level_off():
    model = uplift.TwoModel().fit(*tiers())
    at = {fee: model.predict([[fee, 0]])[0] for fee in (-1e300, -99, 29, 250, 499, 700, 999, 1e300)}
    assert at[29] < at[250] < at[499] and at[999] < at[700] < at[499]
    assert at[1e300] == at[999] and at[-1e300] == at[-99] and abs(at[-99]) < 0.1


def test_outliers_are_kept_apart_from_gaps():
    X, y, t = tiers()
    X[X[:, 0] == 999, 0] = np.nan
    for kind in (uplift.TwoModel, uplift.DRLearner):
        found = kind().fit(X, y, t).predict([[19, 0], [499, 0], [np.nan, 0]])
        assert_allclose(found, [0, 0.3, -0.25], atol=0.06)


@pytest.mark.parametrize("kind", [uplift.TwoModel, uplift.AutoUplift, uplift.SLearner])
def test_every_form_of_the_rows_and_the_model_file_agree(kind, tmp_path):
    X, y, t = mixed_outliers()
    X = X.astype(np.float32)
    model = kind().fit(X, y, t)
    found = model.predict(X)
    for same in (X.astype(float), sparse.csr_array(X)):
        assert_allclose(model.predict(same), found)
    assert_allclose([model.predict(X[[row]])[0] for row in range(45)], found[:45], atol=1e-12)
    model.save(tmp_path / "model")
    assert_array_equal(halfseen.load(tmp_path / "model").predict(X), found)


def test_neither_order_nor_units_nor_blocks_matter(request):
    X, y, t = mixed_outliers()
    found = uplift.TwoModel().fit(X, y, t).predict(X)
    order, other = np.random.default_rng(0).permutation(len(X)), 5 - 0.37 * X
    again = uplift.TwoModel().fit(other[order], y[order], t[order]).predict(other)
    assert_allclose(again, found, atol=1e-5)
    request.getfixturevalue("low_limits")
    assert_allclose(uplift.TwoModel().fit(X, y, t).predict(X), found, atol=1e-5)


def test_large_customers_are_followed_in_blocks(low_limits):
    X, y, t, effect = whales(100, 4000)
    X[-1, 1] = 1e6
    found = uplift.AutoUplift().fit(X, y, t).predict(X)
    assert rmse(found[:100], effect[:100]) < 0.15 * effect[:100].mean()


def test_a_line_through_the_outliers_is_tried_for_real_amounts_and_not_for_a_code():
    X, y, t, _ = whales(100, 4000)
    assert "line through the outliers" in uplift.AutoUplift().fit(X, y, t).blend_["model"]
    X, y, t, _ = whales(0, 4000)
    X[:100, 0] = 9999
    assert "line through the outliers" not in uplift.AutoUplift().fit(X, y, t).blend_["model"]


def test_a_straight_line_is_a_case_of_the_spline():
    design = learn_encoder(mixed_outliers()[0], np.ones(3000))[1]
    straight = Straightened.of(design)
    parameters = np.random.default_rng(0).standard_normal(1 + straight.design.width)
    assert_allclose(
        design.margins(straight.as_spline(parameters)), straight.design.margins(parameters)
    )


def test_damaged_knots_are_refused_or_harmless(tmp_path):
    X, y, t = mixed_outliers()
    uplift.TwoModel().fit(X, y, t).save(tmp_path / "model")
    refused = 0
    for route, changes in mutations(members_of(tmp_path / "model")):
        for _, members in changes if "knots" in route else ():
            try:
                assert np.isfinite(halfseen.load(rewritten(tmp_path, members)).predict(X)).all()
            except ModelFileError:
                refused += 1
    assert refused > 100


def test_saved_limits_still_apply_after_saving_again(tmp_path):
    model = halfseen.load(FIXTURES / "format-1" / "SLearner-later.halfseen")
    model.save(tmp_path / "again")
    as_gap = model.predict(ROWS | {"d": [np.nan] * 3})
    for each in (model, halfseen.load(tmp_path / "again")):
        assert_array_equal(each.predict(ROWS | {"d": [9999.0] * 3}), as_gap)
    assert not np.array_equal(model.predict(ROWS | {"d": [3.0] * 3}), as_gap)


def test_the_checks_of_the_design_see_a_tier_that_only_one_arm_has():
    X, y, t = tiers()
    X[X[:, 0] > 400, 0] = np.where(t, 999, 499)[X[:, 0] > 400]
    assert effects.balance(X, t).table[0]["feature"] == "x0 is a high outlier, part 2"
    with pytest.raises(InputError, match="predicted from 'x0'"):
        uplift.TwoModel().fit(X, y, t)


def test_explanations_show_the_tiers():
    X, y, t = tiers()
    model = uplift.TwoModel().fit(X, y, t)
    curve = explain.effect_by_feature(model, X, y, t, feature=0)
    assert curve["value"] == [9, 19, 29, "499", "999"]
    assert_allclose(curve["predicted"], list(TIERS.values()), atol=0.06)
    assert explain.importance(model, X)[0]["feature"] == "x0"
    assert "x0 is 500 or more" in explain.segments(model, X)["rule"]


@pytest.mark.parametrize("n", [60, 3000, 50_000])
def test_skewed_columns_have_no_outliers(n):
    random = np.random.default_rng(0)
    amounts = random.lognormal(0, 2, (n, 5))
    X = np.column_stack(
        [
            amounts,
            amounts * (random.random((n, 5)) < 0.03),
            random.pareto(1, (n, 5)),
            random.negative_binomial(0.1, 0.05, (n, 5)),
        ]
    )
    design = learn_encoder(X, np.ones(n))[1]
    assert design.dense is X and design.sparse is None


def test_an_analysis_survives_features_near_the_largest_number():
    random, t = np.random.default_rng(0), np.arange(600) % 2
    x = random.uniform(-1, 1, 600)
    y = t * np.where(x > 0, 2, -2) + random.normal(size=600)
    options = {"treatment": "t", "outcome": "y", "good": "high", "method": "two-model"}
    plain, huge = (
        halfseen.analyze_uplift(
            pd.DataFrame({"x": x * by, "t": t, "y": y}), features="x", **options
        )
        for by in (1, 1.7e308)
    )
    wanted, found = (each.scores.to_frame() for each in (plain, huge))
    assert np.allclose(found.uplift, wanted.uplift, atol=1e-6)
    assert (found.advised_arm == wanted.advised_arm).mean() > 0.99
    slopes = [
        by * effects.best_linear_projection(y, t, X=by * x[:, None])[1]["coefficient"].estimate
        for by in (1, 1e-200, 1e200)
    ]
    assert_allclose(slopes, slopes[0], rtol=1e-6)
