"""Judging anyone's scores, with intervals."""

from halfseen.metrics.bins import Calibration, uplift_calibration, uplift_table
from halfseen.metrics.curves import UpliftCurve, uplift_at_k, uplift_curve
from halfseen.metrics.pu_classification import (
    PUCurve,
    label_log_likelihood,
    pu_auc,
    pu_average_precision,
    pu_calibration,
    pu_curve,
    pu_f1,
    pu_precision,
    pu_recall,
)
from halfseen.metrics.rank_effects import autoc, compare, qini
from halfseen.metrics.risk import RiskEstimate, pu_risk, pu_risk_bias
from halfseen.metrics.scorers import (
    TrialKFold,
    autoc_scorer,
    pu_auc_scorer,
    pu_risk_scorer,
    pu_scorer,
    qini_scorer,
    uplift_scorer,
)
from halfseen.metrics.scores import CrossFitted
from halfseen.metrics.verdict import Verdict, effect_varies

__all__ = [
    "Calibration",
    "CrossFitted",
    "PUCurve",
    "RiskEstimate",
    "TrialKFold",
    "UpliftCurve",
    "Verdict",
    "autoc",
    "autoc_scorer",
    "compare",
    "effect_varies",
    "label_log_likelihood",
    "pu_auc",
    "pu_auc_scorer",
    "pu_average_precision",
    "pu_calibration",
    "pu_curve",
    "pu_f1",
    "pu_precision",
    "pu_recall",
    "pu_risk",
    "pu_risk_bias",
    "pu_risk_scorer",
    "pu_scorer",
    "qini",
    "qini_scorer",
    "uplift_at_k",
    "uplift_calibration",
    "uplift_curve",
    "uplift_scorer",
    "uplift_table",
]
