"""Trials whose outcome is recorded for only some who have it, and more often in one arm."""

from halfseen.underreported.audits import rows_to_audit
from halfseen.underreported.estimator import UnderreportedUplift
from halfseen.underreported.outcome import Underreported
from halfseen.underreported.sensitivity import Sensitivity, recording_sensitivity

__all__ = [
    "Sensitivity",
    "Underreported",
    "UnderreportedUplift",
    "recording_sensitivity",
    "rows_to_audit",
]
