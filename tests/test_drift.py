"""New rows that have left what a model knows are stopped, and no segment of its population is."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import summary
from make_fixtures import FIXTURES
from numpy.testing import assert_allclose

import halfseen
from halfseen import pu, uplift
from halfseen.errors import DataWarning, InputError

START = pd.Timestamp("2026-01-01")
FIT = ["--treatment=t", "--outcome=y", "--good=high", "--all-features", "--method=two-model"]
FIT += ["--out=out", "--overwrite"]
MODEL = "out/model.halfseen"


def customers(n, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "spend": random.lognormal(4, 1.2, n).round(2) * (random.random(n) < 0.4),
            "weight": random.normal(75, 12, n).round(1),
            "score": np.where(random.random(n) < 0.3, np.nan, random.random(n)),
            "city": random.choice(["Lyon", "Porto", "Leeds", "Graz"], n, p=[0.5, 0.3, 0.18, 0.02]),
            "last_order": START + pd.to_timedelta(random.integers(0, 90, n), "D"),
            "idle": random.random(n),
        }
    )
    effect = X.spend / 150 + (X.weight - 75) / 12 + X.score.fillna(2) + (X.city == "Lyon")
    t = random.integers(0, 2, n)
    return X, t * (effect + (X.last_order - START).dt.days / 30) + random.normal(0, 0.1, n), t


NEW = customers(300, 1)[0]
LATER = NEW.last_order + pd.Timedelta(days=90)


@pytest.fixture(scope="module")
def model():
    return uplift.TwoModel().fit(*customers(3000, 0))


def drifted(model, X):
    return {row["feature"]: row["finding"] for row in model.check_drift(X) if row["has_drifted"]}


@pytest.mark.parametrize(
    ("name", "values", "finding"),
    [
        ("spend", NEW.spend * 100, "out of range"),
        ("spend", NEW.spend / 100, "another unit"),
        ("weight", NEW.weight * 2.2, "out of range"),
        ("weight", np.nan, "newly empty"),
        ("city", None, "newly empty"),
        ("city", NEW.city.where(NEW.index < 30, NEW.city + " EU"), "unseen levels"),
        ("last_order", LATER, "later dates"),
    ],
)
def test_a_feature_that_has_left_training_is_named(model, name, values, finding):
    X = NEW.assign(**{name: values})
    assert drifted(model, X) == {name: finding}
    with pytest.warns(DataWarning, match=f"left what the model knows: {name!r}") as caught:
        model.predict(X)
    assert caught[0].filename == __file__
    assert set(model.check_drift(X[:99])["finding"]) == {"not checked"}


def test_one_extreme_feature_does_not_mask_another():
    X, y, _ = customers(3000, 0)
    model = pu.LinearSAR([]).fit(X, (X.weight > 75) & (X.city == "Lyon") & (y.index % 2 == 0))
    assert set(drifted(model, NEW.assign(weight=NEW.weight / 1000, city="Rome"))) == {
        "weight",
        "city",
    }


def test_a_feature_that_does_not_matter_stops_nothing(model):
    (row,) = [r for r in model.check_drift(NEW.assign(idle=np.nan)) if r["finding"] != "none"]
    assert (row["feature"], row["finding"], row["has_drifted"]) == ("idle", "newly empty", False)


def test_no_segment_of_a_larger_population_is_drift(model):
    X = customers(50_000, 2)[0]
    segments = [X, X[X.score.isna()], X[X.spend == 0], *(part for _, part in X.groupby("city"))]
    for name in ("spend", "weight", "last_order"):
        segments += [X.nlargest(500, name), X[X.spend > 0].nsmallest(500, name)]
    assert [drifted(model, each) for each in segments] == [{}] * len(segments)


def test_rare_levels_are_judged_against_their_share_in_training():
    random = np.random.default_rng(0)
    shop, t = random.zipf(1.15, 6000) % 10**6, random.integers(0, 2, 6000)
    X = pd.DataFrame({"shop": [f"s{each}" for each in shop]})
    model = uplift.TwoModel().fit(X[:3000], (t * (shop < 3))[:3000], t[:3000])
    assert model._encoder.schema.read(X[3000:]).categories[0].unseen_share > 0.45
    assert drifted(model, X[3000:]) == {} and drifted(model, "new " + X) == {
        "shop": "unseen levels"
    }


def test_a_segment_of_mostly_rare_levels_is_no_drift():
    random = np.random.default_rng(0)
    town, t = np.append(random.integers(0, 10, 2600), 9 + np.arange(400) // 3), np.arange(3000) % 2
    X = pd.DataFrame({"town": [f"t{each}" for each in town]})
    model = uplift.TwoModel().fit(X, t * (town < 5), t)
    assert drifted(model, X[2580:]) == {}


def test_a_new_code_in_a_few_rows_gets_a_note(run, model):
    model.save("model.halfseen")
    NEW.assign(weight=NEW.weight.where(NEW.index % 30 > 0, 9999)).to_csv("new.csv", index=False)
    words = ["score", "model.halfseen", "new.csv", "--out=scored.csv", "--overwrite"]
    assert "'weight' has values far beyond training's, such as 9,999" in run(*words)
    assert "Note" not in run(*words, "--missing=weight=9999")


def test_rows_in_a_file_or_on_dask_are_checked_too(model, tmp_path, low_limits):
    X = customers(4000, 3)[0].assign(weight=np.nan)
    X.to_parquet(tmp_path / "new.parquet")
    with halfseen.open_table(tmp_path / "new.parquet") as table:
        for rows in (table[list(X)], dd.from_pandas(X, npartitions=3)):
            assert drifted(model, rows) == {"weight": "newly empty"}


def test_summaries_hold_no_value_of_a_person():
    X = np.random.default_rng(0).lognormal(10, 1, (40, 3))
    summaries = (
        uplift.TwoModel().fit(X, np.arange(40) % 3, np.arange(40) % 2)._encoder.schema.summaries
    )
    kept = np.vstack([summaries.ranges, summaries.typical, 2**summaries.sizes])
    assert not np.isclose(kept[:, None], X, rtol=1e-6).any()


def test_a_model_saved_without_summaries_is_never_stopped(run):
    path = FIXTURES / "format-1" / "TwoModel.halfseen"
    new = pd.DataFrame({"a": np.arange(200) * 1e3, "b": np.nan, "region": "north", "d": 0})
    new.to_csv("new.csv", index=False)
    run("score", path, "new.csv", "--out=scored.csv")
    assert set(halfseen.load(path).check_drift(new)["finding"]) == {"not checked"}


@pytest.fixture
def training():
    X, y, t = customers(1500, 0)
    return X.assign(y=y, t=t)


def test_the_commands_stop_unless_drift_is_allowed(run, training):
    training.to_csv("in.csv", index=False)
    run("uplift", "in.csv", *FIT)
    NEW.assign(spend=NEW.spend * 100).to_csv("new.csv", index=False)
    for command in ("score", "target"):
        words = [command, MODEL, "new.csv", f"--out={command}.csv"]
        printed = run(*words, status=2)
        assert "'spend'" in printed and "--allow-drift" in printed
        printed = run(*words, "--allow-drift")
        assert printed.count("'spend'") == 1 and len(pd.read_csv(f"{command}.csv")) == 300
    assert "cannot be forecast" in printed and "interval" not in printed and "peaks" not in printed


def test_dates_counted_back_do_not_go_stale(run, training):
    training.to_csv("in.csv", index=False)
    run("uplift", "in.csv", *FIT, "--as-of=2026-04-01")
    assert summary()["features"] == list(NEW)
    X, y, t = training[list(NEW)], training.y, training.t

    def in_days(rows):
        return rows.assign(last_order=(pd.Timestamp("2026-04-01") - rows.last_order).dt.days)

    right = uplift.TwoModel().fit(in_days(X), y, t).predict(in_days(NEW))
    later = NEW.assign(last_order=LATER, today=pd.Timestamp("2026-06-30"))
    later.to_csv("new.csv", index=False)
    score = ["score", MODEL, "new.csv", "--out=scored.csv", "--overwrite"]
    for moment in ("2026-06-30", "today"):
        run(*score, "--as-of", moment)
        assert_allclose(pd.read_csv("scored.csv").uplift, right, atol=1e-6)
    assert "--as-of COL" in run(*score, status=2)
    assert "neither a column nor a date" in run(*score, "--as-of=01/02/2026", status=2)
    assert "days before" in run(*score, "--as-of=2026-04-01", status=2)
    assert "measured" in run("target", MODEL, "in.csv", "--treatment=t", "--as-of=2026-04-01")

    model = uplift.TwoModel(as_of="today").fit(X.assign(today="2026-04-01"), y, t)
    model.save("python.halfseen")
    assert_allclose(halfseen.load("python.halfseen").predict(later), right, atol=1e-9)
    assert model.identifiers_ == []
    with pytest.raises(InputError, match="Add the column 'today'"):
        model.predict(NEW)
    with pytest.raises(InputError, match="'today' has no date in row 2"):
        model.predict(later.assign(today=later.today.where(later.index != 1)))
    with pytest.raises(InputError, match="No feature holds dates"):
        model.fit(in_days(X).assign(today="2026-04-01"), y, t)


def test_pu_counts_back_from_each_rows_own_moment(run, training):
    shift = pd.to_timedelta(training.index % 400, "D")
    frame = training.assign(last_order=training.last_order + shift, seen=START + shift)
    frame.assign(s=1 * (frame.y > 3)).to_csv("in.csv", index=False)
    fit = ["--label=s", "--scar", "--features=last_order", "--method=linear-sar", "--out=out"]
    run("pu", "in.csv", *fit, "--as-of=seen")
    run("score", MODEL, "in.csv", "--out=scored.csv")
    by_age = pd.read_csv("scored.csv").probability.groupby(training.last_order)
    assert by_age.std().max() < 1e-6 < by_age.mean().std()
