"""Learning from positive and unlabelled rows, where labelling may depend on the features."""

from halfseen.pu.assumptions import ScarTest, prior_sensitivity, scar_test
from halfseen.pu.auto import AutoPU
from halfseen.pu.bagging import BaggingPU
from halfseen.pu.boosted import BoostedSAR
from halfseen.pu.elkan_noto import ElkanNoto
from halfseen.pu.em import SAREM
from halfseen.pu.hidden import HiddenPositives, hidden_positives
from halfseen.pu.linear_sar import LinearSAR
from halfseen.pu.non_negative import NonNegativePU
from halfseen.pu.scar import estimate_prior
from halfseen.pu.stratified import StratifiedSCAR
from halfseen.pu.weighted import PropensityWeighted

__all__ = [
    "SAREM",
    "AutoPU",
    "BaggingPU",
    "BoostedSAR",
    "ElkanNoto",
    "HiddenPositives",
    "LinearSAR",
    "NonNegativePU",
    "PropensityWeighted",
    "ScarTest",
    "StratifiedSCAR",
    "estimate_prior",
    "hidden_positives",
    "prior_sensitivity",
    "scar_test",
]
