"""Saves a model of each kind that has no fixture yet in the present format version.

Run it after adding a kind or a version. Fixtures are never rewritten.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
from conftest import mixed_frame

from halfseen import datasets, pu, underreported, uplift
from halfseen._base.archive import FORMAT_VERSION
from halfseen._base.loading import KINDS
from halfseen.learners import Boosting

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = {
    "a": [0.5, None, -1.0],
    "b": [3, -8, 0],
    "region": ["north", "moon", "mid"],
    "d": [0.1, 2.0, -0.3],
}


def outputs(model):
    if hasattr(model, "arms_"):
        return model.predict(ROWS)
    return np.append(model.predict_proba(ROWS), [*model.predict_propensity(ROWS), model.prior_])


def fitted(kind):
    if kind is underreported.UnderreportedUplift:
        data = datasets.make_underreported(2000, 4, audited_share=0.2)
        model = kind(["region"], estimator=Boosting(2, max_depth=2, early_stopping=False))
        return model.fit(mixed_frame(data.X), data.s, data.treatment, audited=data.audited)
    if hasattr(uplift, kind.__name__):
        data = datasets.make_uplift(2000, 4)
        arms = np.where(data.treatment, np.where(np.arange(2000) % 2, "a", "b"), "none")
        settings = {"n_rounds": 2} if kind is uplift.CoTraining else {}
        settings |= (
            {"n_estimators": 4, "max_depth": 3} if "n_estimators" in kind().get_params() else {}
        )
        settings |= {"min_gain": 2} if "min_gain" in kind().get_params() else {}
        return kind(control="none", **settings).fit(mixed_frame(data.X), data.y, arms)
    data = datasets.make_pu(2000, 4)
    if kind is pu.BoostedSAR:
        return kind(["region"], n_estimators=3, min_gain=0, early_stopping=False).fit(
            mixed_frame(data.X), data.s
        )
    if "propensity_features" in kind().get_params():
        return kind(["region"]).fit(mixed_frame(data.X), data.s)
    known = {"propensity": data.propensity} if kind is pu.PropensityWeighted else {}
    return kind().fit(mixed_frame(data.X), data.s, **known)


def with_later_keys():
    """With the optional keys: the knots for outliers, and SLearner's offsets."""
    data = datasets.make_uplift(2000, 4)
    X = mixed_frame(data.X)
    X.loc[::100, "d"] = 9999
    return uplift.SLearner().fit(X, data.y, data.treatment)


if __name__ == "__main__":
    folder = FIXTURES / f"format-{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    makers = {name: partial(fitted, kind) for name, kind in KINDS.items()}
    for name, make in (makers | {"SLearner-later": with_later_keys}).items():
        if not (path := folder / f"{name}.halfseen").exists():
            model = make()
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(outputs(model).tolist()) + "\n")
