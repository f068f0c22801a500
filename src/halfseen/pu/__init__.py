"""Learning from positive and unlabelled rows, where labelling may depend on the features."""

from halfseen.pu.assumptions import ScarTest, prior_sensitivity, scar_test
from halfseen.pu.boosted import BoostedSAR
from halfseen.pu.em import SAREM
from halfseen.pu.hidden import HiddenPositives, hidden_positives
from halfseen.pu.linear_sar import LinearSAR
from halfseen.pu.stratified import StratifiedSCAR
from halfseen.pu.weighted import PropensityWeighted

__all__ = [
    "SAREM",
    "BoostedSAR",
    "HiddenPositives",
    "LinearSAR",
    "PropensityWeighted",
    "ScarTest",
    "StratifiedSCAR",
    "hidden_positives",
    "prior_sensitivity",
    "scar_test",
]
