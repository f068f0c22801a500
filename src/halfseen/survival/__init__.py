"""Outcomes that are a time to an event, which some rows were not followed long enough to show."""

from halfseen.survival.censored import Censored
from halfseen.survival.curves import SurvivalCurve, survival_curves
from halfseen.survival.endings import CompetingRiskWarning

__all__ = ["Censored", "CompetingRiskWarning", "SurvivalCurve", "survival_curves"]
