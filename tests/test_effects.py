import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from halfseen import datasets
from halfseen.effects import average_effect, balance, subgroup_effects
from halfseen.errors import DataWarning, InputError


def test_the_weighting_formulas():
    data = datasets.make_uplift(800, confounding=0.7)
    y, t, p = data.y, data.treatment, data.propensity
    terms = t * y / p - (1 - t) * y / (1 - p)
    found = average_effect(y, t, propensity=p, method="horvitz-thompson")
    assert found.estimate == pytest.approx(terms.mean())
    assert found.std_error == pytest.approx(stats.sem(terms), rel=0.01)
    hajek = np.average(y, weights=t / p) - np.average(y, weights=(1 - t) / (1 - p))
    assert average_effect(y, t, propensity=p, method="hajek").estimate == pytest.approx(hajek)


@pytest.mark.parametrize("method", ["aipw", "hajek", "horvitz-thompson"])
def test_a_plain_trial_gives_welchs_test(method):
    random = np.random.default_rng(0)
    t = np.arange(40) < 7
    y = 100 + random.normal(0, 1 + 2 * t)
    found, expected = (
        average_effect(y, t, method=method),
        stats.ttest_ind(y[t], y[~t], equal_var=False),
    )
    assert found.p_value == pytest.approx(expected.pvalue)
    assert_allclose([found.low, found.high], expected.confidence_interval())


def test_hillstrom_reference_values(real_file):
    frame = pd.read_csv(real_file("campaigns/hillstrom.csv.gz"))
    found = average_effect(frame.visit, frame.segment, control="No E-Mail")
    pairs = [(e.estimate, e.std_error) for e in found.values()]
    assert_allclose(pairs, [(0.076590, 0.003386), (0.045233, 0.003234)], atol=1e-6)


@pytest.mark.parametrize(
    ("method", "is_known"),
    [
        ("aipw", False),
        ("aipw", True),
        ("hajek", True),
        ("horvitz-thompson", True),
        ("matching", True),
    ],
)
def test_intervals_cover_under_confounding(method, is_known):
    hits = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        X = random.standard_normal((500, 2))
        chance = 1 / (1 + np.exp(-0.6 * X[:, 0]))
        t = random.random(500) < chance
        y = X[:, 0] + t * (1 + X[:, 1]) + random.standard_normal(500)
        options = {
            "propensity": chance if is_known else "estimate",
            "X": X if method == "aipw" else None,
        }
        found = average_effect(y, t, method=method, caliper=1, **options)
        hits.append(found.low <= 1 <= found.high)
    assert np.mean(hits) == pytest.approx(0.95, abs=0.045)


def test_no_events_is_not_certainty():
    found = average_effect(np.zeros(60), np.arange(60) % 2)
    assert found.estimate == 0 and found.low < -0.05 and found.high > 0.05


def test_matching_equals_a_literal_search():
    random = np.random.default_rng(0)
    chance = random.choice(random.uniform(0.3, 0.7, 12), 50)
    t, y, position = (
        random.random(50) < chance,
        random.normal(size=50),
        np.log(chance / (1 - chance)),
    )
    differences = []
    for row in range(50):
        distance = np.where(t != t[row], np.abs(position - position[row]), np.inf)
        if distance.min() <= 0.05 * position.std():
            differences.append(
                (y[row] - y[distance == distance.min()].mean()) * (1 if t[row] else -1)
            )
    with pytest.warns(DataWarning, match="no match"):
        found = average_effect(y, t, propensity=chance, method="matching", caliper=0.05)
    assert found.estimate == pytest.approx(np.mean(differences))


def test_subgroups(trial):
    X, y, t = trial
    table = subgroup_effects(y, t, X[["region", "b"]])
    assert table["subgroup"][:4] == ["mid", "north", "south", "missing"] and len(table) == 8
    inside = (X.region == "north").to_numpy()
    alone = average_effect(y[inside], t[inside], level=1 - 0.05 / 8)
    assert_allclose([table[1]["effect"].low, table[1]["effect"].high], [alone.low, alone.high])
    assert table[1]["differs_p_value"] > 0.05
    assert subgroup_effects(y + t * inside, t, X.region)[1]["differs_p_value"] < 1e-6
    with pytest.warns(DataWarning, match="too small"):
        assert len(subgroup_effects(y, t, np.arange(len(y)) < 3)) == 1


def test_subgroups_of_noise_seldom_show_anything():
    alarms = []
    for seed in range(150):
        random = np.random.default_rng(seed)
        table = subgroup_effects(
            random.normal(size=400), np.arange(400) % 2, random.integers(0, 3, (400, 4))
        )
        alarms.append(
            [
                any(e.low > 0 or e.high < 0 for e in table["effect"]),
                min(table["differs_p_value"]) < 0.05,
            ]
        )
    assert np.mean(alarms, axis=0).max() < 0.09


def test_balance_reports_what_estimators_refuse():
    data = datasets.make_uplift(20_000, 2, confounding=1.0)
    X, t = pd.DataFrame(data.X, columns=["u", "v"]), data.treatment
    worst = balance(X, t).table[0]
    column = X[worst["feature"]]
    assert worst["observed"] == pytest.approx(
        (column[t == 1].mean() - column[t == 0].mean()) / column.std(ddof=0)
    )
    weighted = balance(X, t, propensity="estimate")
    assert abs(weighted.table[0]["weighted"]) < 0.03 < 0.5 < abs(weighted.table[0]["observed"])
    assert weighted.overlap[0].n_effective < 0.9 * weighted.overlap[0].rows


def test_bad_settings(trial):
    _, y, t = trial
    for keywords, message in [
        ({"method": "hajeck"}, "Did you mean 'hajek'"),
        ({"level": 95}, "level"),
        ({"propensity": "estimate"}, "no features"),
        ({"groups": t}, "two or more groups"),
        ({"arm": 0}, "not a treated arm"),
        ({"sample_weight": t}, "no rows of positive weight"),
    ]:
        with pytest.raises(InputError, match=message):
            average_effect(y, t, **keywords)
