"""Uplift models: how much a treatment changes each person's outcome."""

from halfseen.uplift.auto import AutoUplift
from halfseen.uplift.boost import UpliftBoost
from halfseen.uplift.class_transform import ClassTransform
from halfseen.uplift.cotraining import CoTraining
from halfseen.uplift.cross_fitting import cross_fit
from halfseen.uplift.forest import UpliftForest
from halfseen.uplift.meta import DRLearner, RLearner, XLearner
from halfseen.uplift.single import SLearner
from halfseen.uplift.tree import Segment, UpliftTree
from halfseen.uplift.two_model import TwoModel

__all__ = [
    "AutoUplift",
    "ClassTransform",
    "CoTraining",
    "DRLearner",
    "RLearner",
    "SLearner",
    "Segment",
    "TwoModel",
    "UpliftBoost",
    "UpliftForest",
    "UpliftTree",
    "XLearner",
    "cross_fit",
]
