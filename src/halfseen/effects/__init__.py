"""The effect of a treatment, overall and in subgroups, and checks of the design."""

from halfseen._causal.study import StudyOptions
from halfseen.effects.average import average_effect
from halfseen.effects.diagnostics import Balance, balance
from halfseen.effects.estimands import Effect
from halfseen.effects.subgroups import subgroup_effects

__all__ = ["Balance", "Effect", "StudyOptions", "average_effect", "balance", "subgroup_effects"]
