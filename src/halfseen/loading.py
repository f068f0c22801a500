"""The table of model kinds that a model file may name."""

from __future__ import annotations

import os

from halfseen import pu, underreported, uplift
from halfseen.archive import read_archive
from halfseen.arrays import State
from halfseen.errors import ModelFileError
from halfseen.estimator import Estimator

KINDS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        uplift.TwoModel,
        uplift.ClassTransform,
        uplift.CoTraining,
        uplift.UpliftTree,
        uplift.UpliftForest,
        uplift.UpliftBoost,
        uplift.SLearner,
        uplift.XLearner,
        uplift.RLearner,
        uplift.DRLearner,
        uplift.AutoUplift,
        pu.AutoPU,
        pu.ElkanNoto,
        pu.NonNegativePU,
        pu.BaggingPU,
        underreported.UnderreportedUplift,
        pu.BoostedSAR,
        pu.PropensityWeighted,
        pu.SAREM,
        pu.LinearSAR,
        pu.StratifiedSCAR,
    )
}


def load_model(path: str | os.PathLike[str]) -> Estimator:
    def build(state: State) -> Estimator:
        if state["kind"] not in KINDS:
            raise ModelFileError(
                f"{os.fspath(path)} holds a model of the unknown kind {state['kind']!r}.",
                "If a newer halfseen wrote it, upgrade; otherwise the file is damaged.",
            )
        return KINDS[state["kind"]]._from_state(state)

    return read_archive(path, build)
