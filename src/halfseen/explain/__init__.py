"""Explanations of a fitted model's uplift, or of its class probability or propensity."""

from halfseen.explain.curves import FeatureCurve, effect_by_feature
from halfseen.explain.segments import segments
from halfseen.explain.shapley import Contributions, contributions, importance

__all__ = [
    "Contributions",
    "FeatureCurve",
    "contributions",
    "effect_by_feature",
    "importance",
    "segments",
]
