"""The average effect of a treatment."""

from halfseen.effects.average import average_effect

__all__ = ["average_effect"]
