"""Judging anyone's scores, with intervals."""

from halfseen.metrics.curves import UpliftCurve, uplift_curve
from halfseen.metrics.rank_effects import qini
from halfseen.metrics.risk import RiskEstimate, pu_risk, pu_risk_bias

__all__ = ["RiskEstimate", "UpliftCurve", "pu_risk", "pu_risk_bias", "qini", "uplift_curve"]
