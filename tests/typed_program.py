# mypy: warn-unused-ignores
"""A user's program, which mypy checks and nothing runs. Each ignored line must be an error."""

from collections.abc import Sequence
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
from numpy.typing import NDArray

import halfseen
from halfseen import effects, explain, learners, metrics, plot, policy, pu, survival, uplift


def right(
    array: NDArray[np.float64], frame: pl.DataFrame, large: dd.DataFrame, listed: Sequence[float]
) -> None:
    model = uplift.AutoUplift(control="none", adjust_for=["site", 2], random_state=None)
    model.fit(array, [0, 1], ("a", "b"), sample_weight=listed, propensity=0.5)
    model.fit(frame, frame["y"], frame["arm"], strata=frame.select("site"), propensity="estimate")
    model.fit(large, large["y"], large["arm"], propensity={"a": 0.2, "b": large["chance"]})
    model.fit({"age": array}, survival.Censored(array, [0, 1], 1.0, competing=[2]), range(2))
    model.predict({"age": 30, "site": "north"})
    model.predict([{"age": 30}])
    model.save(Path("model.halfseen"))
    halfseen.load("model.halfseen").predict(frame)

    trees = uplift.TwoModel(learners.Boosting(), random_state=np.random.default_rng())
    scores = uplift.cross_fit(trees, array, array, array, cv=metrics.TrialKFold())
    print(metrics.qini(array, scores, array, X=frame, groups=frame["id"]).estimate)
    print(effects.average_effect(array, array, control=0)["a"].estimate)
    plot.uplift_curve(metrics.uplift_curve(array, scores, array))
    plot.importance(explain.importance(model, frame))
    policy.target(scores, value=20, cost={"a": 1, "b": array}, max_treated={"a": 5, None: 0.5})
    pu.LinearSAR("age").fit(frame, frame["s"]).predict_proba(frame)

    table = halfseen.open_table("people.csv", missing=["?", -9])
    model.fit(table.drop(["y", "arm"]), table["y"], table["arm"])
    halfseen.analyze_uplift(frame, treatment="arm", good=[1, 2], exclude="y", out=Path("out"))
    halfseen.target(model, "people.csv", cost={"a": "price"}, max_treated="20%", id="id")


def wrong(array: NDArray[np.float64], lazy: pl.LazyFrame) -> None:
    model = uplift.TwoModel()
    model.fit(array, "bought", array)  # type: ignore[arg-type]
    model.fit("people.csv", array, array)  # type: ignore[arg-type]
    model.fit(array, array, 1)  # type: ignore[arg-type]
    model.predict(lazy)  # type: ignore[arg-type]
    uplift.TwoModel("lightgbm")  # type: ignore[arg-type]
    uplift.TwoModel(control=["a", "b"])  # type: ignore[arg-type]
    uplift.TwoModel(random_state="seed")  # type: ignore[arg-type]
    metrics.qini(array, array, array, groups="site")  # type: ignore[arg-type]
    metrics.pu_auc(array, array, "estimate")  # type: ignore[arg-type]
    halfseen.analyze_pu("people.csv", label="s", feature=["age"])  # type: ignore[call-arg]
