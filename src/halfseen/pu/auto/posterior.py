"""The posterior over splits of a label's chance into the class and the propensity.

A small model reads the candidates' held-out logits. The class is logistic in their blend and in
the drivers, and the propensity in the drivers alone. The labels say least about the propensity's
level and about whether it varies at all, so those two are laid out on a grid, and the rest is
integrated out by Laplace's method.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._causal.labelled import Labelled
from halfseen._data.design import plain_design
from halfseen._engines.linear.problem import Problem
from halfseen._engines.linear.solver import PINNED, Solution, minimise
from halfseen._engines.objectives import KnownLabelling, Offset, logit, sigmoid
from halfseen.inference import cluster_inflation
from halfseen.pu.profile import TOLERANCE, Profile


@dataclass(frozen=True)
class Variation:
    """The prior sizes of the drivers' effects on the propensity and on the class; their chance.

    The propensity's logit also gains ``rise`` for each unit of the candidates' mean logit.
    """

    propensity: float
    of_class: float
    chance: float
    rise: float = 0.0


# On the logit's scale: no effect, one of odds times 1.6 for a standard deviation, and one of 3.
_CONSTANT = Variation(0.0, 1.0, 0.35)
_VARYING = Variation(0.5, 1.0, 0.25), Variation(1.1, 1.0, 0.25)
# That the candidates already have the drivers' effect on the class right. It is allowed only in the
# last turn, since earlier it would hold on to that turn's mistakes.
_SETTLED = Variation(0.8, 0.1, 0.15)
# That clearer positives are labelled more. From a half on, the propensity takes most of the slope.
_RISING = [Variation(0.0, 1.0, 1.0, rise) for rise in (0.25, 0.5, 0.75)]
# It stops falling at this quantile of the labelled rows. Otherwise every row could be a positive,
# of a kind that is never labelled.
_LEAST_CLEAR = 0.015
# A candidate with less than this share of the blend is left out.
_LEAST_SHARE = 0.05
# The assumption, as a prior: the second of these quantiles of the labelled rows' class probability
# is near 1...
_TOP, _PURITY = np.array([0.6, 0.9, 0.98]), 2.0
# ...and not every row is positive.
_RARITY = 2.0
# As these quantiles of all rows' probabilities draw close, the first part fades with this power and
# the second gains up to this much: features that rule few rows out hardly make any certain.
_ENDS, _DOUBT, _ADDED_RARITY = (1 / 3, 0.9), 3, 4.5
# The first part gets far stronger as the other two of _TOP draw close: a flat top fits equally
# well at any height, and would be a coincidence at any but 1.
_FLAT_TOP, _FLATNESS = 200.0, 30
# The levels run from a propensity of 95%, until their likelihood is 1/3,000 of the best one's.
_HIGHEST, _RULED_OUT = 3.0, 8.0
# They end this far below the logit of the share of labels, where every row would be positive.
_BELOW_RATE = 0.2
# Levels are added beside one that holds over this share of the weight, at most so many times. That
# resolves the prior to about 1%, well within what the small model's form leaves in doubt.
_CROWDED, _REFINEMENTS = 0.45, 4
# With more labels than this the likelihood has one clear peak, from which the levels can start.
# With fewer they start at the top, since a free fit may swap the class for the propensity.
_MANY_LABELS = 1500
# The precisions of the class's intercept and of a free level, which only keep them finite.
_OF_INTERCEPT, _OF_LEVEL = 0.01, 0.1


@dataclass(frozen=True)
class Blending:
    """The prior of the class's coefficients: means and standard deviations.

    Attributes
    ----------
    slope, slope_spread : of the candidates' mean logit
    disagreement : of each candidate's departure from that mean
    drivers : of the drivers' shapes
    """

    slope: float
    slope_spread: float
    disagreement: float
    drivers: float


# Logits of the label must be stretched far more than those of the class, and hold the propensity.
OF_LABELS, OF_CLASS = Blending(3.0, 2.0, 0.8, 1.5), Blending(1.5, 1.5, 0.45, 1.0)


@dataclass(frozen=True)
class Fit:
    """One split: the coefficients of the table's columns, and its prior with a standard error."""

    variation: Variation
    of_class: Array
    of_propensity: Array
    parameters: Array
    loss: float
    log_weight: float
    prior: float
    error: float


@dataclass(frozen=True)
class SmallModel:
    """Rows in memory, with their ``table``: a constant, the candidates' logits, and shapes.

    Attributes
    ----------
    trust : (candidates,) their expected weights
    used : the candidates' columns
    undoing : (shapes,) how the propensities that the candidates took as given follow the shapes
    is_known : whether the last column is the known logit of the propensity, in place of shapes
    level : a guess at the intercept of the propensity
    """

    rows: Labelled
    table: Array
    trust: Array
    used: list[int]
    blending: Blending
    undoing: Array
    is_known: bool
    level: float
    noise: float = 1.0
    separation: float = 1.0

    def pruned(self) -> SmallModel:
        """Without the candidates that earn too little, and with the noise that clusters add."""
        model = replace(self, noise=self.rows.objective().label_noise())
        while True:
            fit = model._best_fit(_VARYING[-1])
            shares = fit.of_class[model.used]
            if len(shares) == 1 or shares.min() >= _LEAST_SHARE * abs(shares.sum()):
                break
            model = replace(model, used=np.delete(model.used, shares.argmin()).tolist())
        chance = sigmoid(self.table @ fit.of_class) * sigmoid(self.table @ fit.of_propensity)
        errors = self.rows.weight * (self.rows.labelled - chance)
        low, high = np.quantile(sigmoid(self.table @ fit.of_class), _ENDS)
        return replace(
            model,
            noise=model.noise * cluster_inflation(errors, self.rows.groups),
            separation=1 - low / max(high, TINY),
        )

    def gain_over(self, column: int) -> float:
        """The log-likelihood that the blend has beyond one of its candidates."""
        alone = replace(self, used=[column])._best_fit(_VARYING[-1])
        return alone.loss - self._best_fit(_VARYING[-1]).loss

    def fits(self, is_last: bool) -> list[Fit]:
        """The splits that the labels do not rule out, each weighed by its share of the grid."""
        if self.is_known:
            return [self._best_fit(_CONSTANT)]
        variations = [_CONSTANT, *_VARYING, _SETTLED][: 3 + is_last if len(self.undoing) else 1]
        return self._weighed(variations)

    def rising_fits(self) -> list[Fit]:
        """Splits in which the propensity follows the class. They bound the prior, and no more."""
        return [] if len(self.undoing) else self._weighed(_RISING)

    def _weighed(self, variations: list[Variation]) -> list[Fit]:
        starts: dict[Variation, Fit | None] = dict.fromkeys(variations)
        if self.rows.labelled.sum() > _MANY_LABELS and self.blending is OF_CLASS:
            best = {each: self._best_fit(each) for each in variations}
            least = min(fit.loss for fit in best.values()) + _RULED_OUT + len(self.undoing)
            starts = {each: fit for each, fit in best.items() if fit.loss < least}
        return [
            replace(fit, log_weight=fit.log_weight + np.log(variation.chance))
            for variation, start in starts.items()
            for fit in self._over_levels(variation, start)
        ]

    def _over_levels(self, variation: Variation, start: Fit | None) -> list[Fit]:
        """Outwards from ``start``, or else down from the highest level."""
        problem, penalty = self._problem(variation)
        profile = Profile(problem, penalty, 0 * penalty if start is None else start.parameters)
        first = _HIGHEST if start is None else min(start.of_propensity[0], _HIGHEST)
        # Where the propensity varies, its mean may lie above that at its level.
        lowest = logit(problem.objective.mean_target()) - variation.propensity - _BELOW_RATE
        for end in (_HIGHEST, lowest):
            profile.walk(first, end, _RULED_OUT)
        found = dict[float, Fit]()
        for turn in range(_REFINEMENTS + 1):
            for level in profile.fits.keys() - found.keys():
                found[level] = self._fit(variation, problem, profile.fits[level])
            levels = np.array(sorted(found))
            widths = np.gradient(-np.logaddexp(0, -levels)) if len(levels) > 1 else np.ones(1)
            log_weights = np.log(widths) + [found[each].log_weight for each in levels]
            best, weights = log_weights.argmax(), np.exp(log_weights - log_weights.max())
            if turn == _REFINEMENTS or weights.sum() * _CROWDED > 1:
                break
            for middle in (levels[max(best - 1, 0) : best + 2] + levels[best]) / 2:
                profile.at(middle)
        return [replace(found[a], log_weight=b) for a, b in zip(levels, log_weights, strict=True)]

    @cached_property
    def _class_prior(self) -> tuple[Array, Array]:
        """The mean of the class's coefficients, and their factors (columns, parameters)."""
        eye, blending, first = np.eye(self.table.shape[1]), self.blending, 1 + len(self.trust)
        own, shapes = eye[:, self.used], eye[:, first : first + len(self.undoing)]
        # Centred on the labelled rows, where the likelihood has its information.
        own[0] = -np.average(self.table[:, self.used], axis=0, weights=self._labelled)
        blend = np.average(own, 1, self.trust[np.subtract(self.used, 1)], keepdims=True)
        factors = [
            blending.slope_spread * blend,
            blending.disagreement * (own - blend),
            blending.drivers * shapes,
            shapes @ self.undoing[:, None],
        ]
        return blending.slope * blend[:, 0], np.hstack(factors)

    @cached_property
    def _labelled(self) -> Array:
        return self.rows.weight * self.rows.labelled

    @cached_property
    def _class_columns(self) -> tuple[Array, Array]:
        mean, factors = self._class_prior
        return self.table @ mean, np.asfortranarray(self.table @ factors)

    @cached_property
    def _clearness(self) -> Array:
        """The candidates' mean logit, less its mean over the labelled rows, within their range."""
        logits = self._class_columns[0] / self.blending.slope
        return logits.clip(np.quantile(logits[self._labelled > 0], _LEAST_CLEAR))

    def _problem(self, variation: Variation) -> tuple[Problem, Array]:
        """With its penalty, which is none on the level."""
        rows, (offset, columns) = self.rows, self._class_columns
        labels: Any = replace(rows, weight=rows.weight / self.noise).objective()
        shapes = self.table[:, 1 + len(self.trust) :]
        varying = variation.propensity * shapes if variation.propensity else shapes[:, :0]
        designs = [plain_design(columns), plain_design(np.asfortranarray(varying))]
        if self.is_known:
            labels = KnownLabelling.of(labels, shapes[:, -1])
        count = len(labels.intercepts())
        offsets = [offset, variation.rise * self._clearness][:count]
        problem = Problem(designs[:count], Offset(labels.target, labels.weight, labels, offsets))
        own, penalty = problem.spans[0], np.ones(problem.n_parameters)
        penalty[0], penalty[own.stop : own.stop + 1] = _OF_INTERCEPT, 0
        penalty[2 + len(self.used) : own.stop - 1] = variation.of_class**-2
        return problem, penalty

    def _best_fit(self, variation: Variation) -> Fit:
        """With the level free, if there is one."""
        problem, penalty = self._problem(variation)
        is_level = penalty == 0
        penalty, start = penalty + _OF_LEVEL * is_level, self.level * is_level
        solution = minimise(problem, penalty, start, tolerance=TOLERANCE)
        return self._fit(variation, problem, solution)

    def _fit(self, variation: Variation, problem: Problem, solution: Solution) -> Fit:
        own, (mean, factors) = problem.spans[0], self._class_prior
        parameters, penalty, inverse = solution.parameters, solution.penalty, solution.inverse
        of_class, of_propensity = mean + factors @ parameters[1 : own.stop], 0 * mean
        of_class[0] += parameters[0]
        if self.is_known:
            of_propensity[-1] = 1
        else:
            of_propensity[0], slopes = parameters[own.stop], parameters[own.stop + 1 :]
            of_propensity[len(mean) - len(slopes) :] = variation.propensity * slopes
        positive, share = sigmoid(self.table @ of_class), self.rows.weight / self.rows.weight.sum()
        slope, prior = np.zeros(len(parameters)), float(share @ positive)
        slope[own] = problem.designs[0].products(share * positive * (1 - positive))
        occam = np.log(inverse.root.diagonal() / np.sqrt(penalty))[penalty < PINNED].sum()
        error = float(np.sqrt(abs(slope @ inverse.times(slope))))
        log_weight = float(self._belief(positive, prior) - solution.loss - occam)
        return Fit(
            variation, of_class, of_propensity, parameters, solution.loss, log_weight, prior, error
        )

    def _belief(self, positive: Array, prior: float) -> float:
        """The log of the prior density of a split with these class probabilities."""
        weight = self._labelled[is_labelled := self._labelled > 0]
        upper, top, highest = TINY + np.quantile(
            positive[is_labelled], _TOP, weights=weight, method="inverted_cdf"
        )
        flatness, shortfall = (upper / highest) ** _FLATNESS, -np.log(top)
        rarity = _RARITY + _ADDED_RARITY * (1 - self.separation)
        impurity = (
            _PURITY * self.separation**_DOUBT * shortfall * (1 + _FLAT_TOP * flatness * shortfall)
        )
        return float(rarity * np.log(abs(1 - prior) + TINY) - impurity)
