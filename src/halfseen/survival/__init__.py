"""Outcomes that are a time to an event, which some rows were not followed long enough to show."""

from halfseen.survival.censored import MEASURES, Censored

__all__ = ["MEASURES", "Censored"]
