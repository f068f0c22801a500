"""What a model remembers of its guardrails, so that any later list of people can be checked."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import sampled
from halfseen.analysis.evidence import Goal
from halfseen.analysis.guardrails import Guardrail, Reading
from halfseen.analysis.saved_notes import reading_notes
from halfseen.inference import from_std_error

_DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class SavedGuardrail:
    """Each treated arm's effect on one guardrail, by decile of that arm's held-out score.

    Attributes
    ----------
    edges : (arms, 9) array
    effects, errors : (arms, 10) arrays
    """

    goal: Goal
    edges: Array
    effects: Array
    errors: Array

    @classmethod
    def of(cls, rail: Guardrail, scores: Array) -> SavedGuardrail:
        """``scores`` are those of benefit, for the rows that the guardrail judges."""
        weight, by_arm = rail.judge.trial.unit_weight, []
        for place, overall in enumerate(rail.arms.values()):
            own = scores if scores.ndim == 1 else scores[:, place]
            edges = np.quantile(sampled(own), _DECILES)
            deciles, parts = np.searchsorted(edges, own), []
            for decile in range(len(edges) + 1):
                inside = 1.0 * (deciles == decile)
                chances = [inside * (arm == place) for arm in range(len(rail.arms))]
                found = rail.under(chances, 0.0).effect
                parts.append((found.estimate, found.std_error, float(weight @ inside)))
            totals, errors, shares = np.array(parts).T
            # Deciles that share clusters err together, by as much as the whole arm shows.
            errors *= max(overall.effect.std_error / (np.linalg.norm(errors) or 1), 1)
            # Tied scores leave a decile empty, and the whole arm then stands for it.
            is_filled, shares = shares > 0, np.where(shares > 0, shares, 1)
            effects = np.where(is_filled, totals / shares, overall.effect.estimate)
            errors = np.where(is_filled, errors / shares, overall.effect.std_error)
            by_arm.append((edges, effects, errors))
        return cls(rail.goal, *map(np.array, zip(*by_arm, strict=True)))

    @classmethod
    def all_in(cls, notes: State, n_arms: int) -> list[SavedGuardrail]:
        with reading_notes():
            return [
                cls(
                    Goal(**each["goal"]),
                    np.array(each["edges"], float).reshape(n_arms, len(_DECILES)),
                    np.array(each["effects"], float).reshape(n_arms, len(_DECILES) + 1),
                    np.array(each["errors"], float).reshape(n_arms, len(_DECILES) + 1),
                )
                for each in notes.get("guardrail_effects", [])
            ]

    def state(self) -> State:
        arrays = {name: getattr(self, name).tolist() for name in ("edges", "effects", "errors")}
        return {"goal": asdict(self.goal), **arrays}

    def among(self, arms: Array, scores: Array) -> Reading:
        """The mean effect on the rows that get an arm, given their (n, arms) scores of benefit."""
        counts = np.zeros(self.effects.shape)
        for place, edges in enumerate(self.edges):
            np.add.at(counts[place], np.searchsorted(edges, scores[arms == place + 1, place]), 1)
        shares = counts / counts.sum()
        effect, error = np.sum(shares * self.effects), np.linalg.norm(shares * self.errors)
        return Reading(self.goal, from_std_error(float(effect), float(error), 0.95, counts.sum()))
