"""Losses, as per-row terms. They know nothing of the models that produce the margins."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, ClassVar, Self

import numpy as np

from halfseen._base.arrays import Array, Rows
from halfseen._parallel.blocks import summed

# exp() of a margin beyond this neither overflows when squared nor changes a probability.
_LARGEST_MARGIN = 300.0


def sigmoid(margin: Array) -> Array:
    """The logistic function; several times faster than ``scipy.special.expit``."""
    inverse = np.exp(np.minimum(-margin, _LARGEST_MARGIN))
    inverse += 1
    return np.reciprocal(inverse, out=inverse)


def exponential(margin: Array) -> Array:
    """exp(), kept finite."""
    return np.exp(np.minimum(margin, _LARGEST_MARGIN))


def odds_against(margin: Array) -> Array:
    """(1 - p) / p for the probability of this margin, kept finite and above 0."""
    return np.exp(-margin.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN))


def logit(probability: float) -> float:
    """The margin of a probability, kept finite."""
    kept = min(max(probability, 1e-6), 1 - 1e-6)
    return float(np.log(kept / (1 - kept)))


class Link(Enum):
    """How a margin gives the mean of the target. The values are the names in model files."""

    IDENTITY = "linear"
    LOGIT = "logistic"
    LOG = "log"

    def mean(self, margin: Array) -> Array:
        if self is Link.IDENTITY:
            return margin
        return sigmoid(margin) if self is Link.LOGIT else exponential(margin)


@dataclass(frozen=True)
class Objective(ABC):
    """A weighted sum over rows of a loss that depends on one or more margins a row.

    Attributes
    ----------
    target : (n,) array
    weight : (n,) array
        Entries may be negative.
    """

    target: Array
    weight: Array

    link: ClassVar[Link] = Link.LOGIT
    """With the identity, the loss must depend on the margin only through target - margin."""

    is_likelihood: ClassVar[bool] = True
    """Whether the loss fixes the noise level itself, as for outcomes that are 0 or 1."""

    intercept_penalties: ClassVar[tuple[float, ...]] = (1e-5,)
    """Keep each intercept finite, as in an arm with no events; too weak to matter otherwise."""

    @abstractmethod
    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        """The summed loss, and each row's derivative by each margin."""

    @abstractmethod
    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        """For each margin, u such that a row's Fisher information is the outer product of u.

        Negative weights count by their size, which keeps the curvature positive.
        """

    @abstractmethod
    def intercepts(self) -> list[float]:
        """The constant margins from which a fit starts."""

    def validation_loss(self, margins: Sequence[Array]) -> float:
        """The loss by which held-out rows compare fits."""
        return self.terms(margins)[0]

    def take(self, rows: Rows) -> Self:
        """The objective of these rows alone."""
        return replace(self, target=self.target[rows], weight=self.weight[rows])

    def mean_weight(self) -> float:
        """The mean size of the weights that are not zero."""
        return float(np.abs(self.weight).sum(dtype=float) / np.count_nonzero(self.weight))

    def weight_noise(self) -> float:
        """How much the weights inflate the gradient's variance, relative to the information."""
        return float(self.weight @ self.weight / np.abs(self.weight).sum())

    def margin_unit(self) -> float:
        """The size of a large change in a margin."""
        if self.link is not Link.IDENTITY:
            return 1.0
        squares = np.square(self.target - self.mean_target())
        return float(np.sqrt(np.average(squares, weights=np.abs(self.weight)))) or 1.0

    def in_units(self, origin: float, unit: float) -> Self:
        """For the identity link, the loss of (target - origin) / unit.

        A loss with a setting in the target's units must convert that too.
        """
        return replace(self, target=(self.target - origin) / unit)

    def mean_target(self) -> float:
        return float(self.weight @ self.target / self.weight.sum())


class Squared(Objective):
    """Half the squared error."""

    link = Link.IDENTITY
    is_likelihood = False
    intercept_penalties = (1e-12,)

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        residual = margins[0] - self.target
        gradient = self.weight * residual
        return 0.5 * float(gradient @ residual), [gradient]

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        return [np.sqrt(np.abs(self.weight))]

    def intercepts(self) -> list[float]:
        return [self.mean_target()]


class Poisson(Objective):
    """Poisson's loss for amounts of zero or more, whose margin is the logarithm of the mean."""

    link = Link.LOG
    is_likelihood = False

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        mean = self._mean(margins[0])
        loss = float(self.weight @ (mean - self.target * margins[0]))
        return loss, [self.weight * (mean - self.target)]

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        return [np.sqrt(np.abs(self.weight) * self._mean(margins[0]))]

    def intercepts(self) -> list[float]:
        return [float(np.log(self.mean_target()))]

    def _mean(self, margin: Array) -> Array:
        return exponential(margin)


class Logistic(Objective):
    """Log loss, softplus(z) - z * target. The target may be soft."""

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        (margin,) = margins
        capped = np.maximum(margin, -_LARGEST_MARGIN)
        inverse = np.exp(-capped)
        inverse += 1  # now 1 / probability, whose logarithm is softplus(z) - z
        loss = np.log(inverse)
        loss += capped
        loss -= margin * self.target
        gradient = np.reciprocal(inverse, out=inverse)
        gradient -= self.target
        gradient *= self.weight
        return float(self.weight @ loss), [gradient]

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        probability = sigmoid(margins[0])
        return [np.sqrt(np.abs(self.weight) * probability * (1 - probability))]

    def intercepts(self) -> list[float]:
        return [logit(self.mean_target())]


class Shares(Logistic):
    """Log loss for targets that are probabilities themselves, and so have little or no noise."""

    is_likelihood = False


class PropensityWeightedLogistic(Logistic):
    """Log loss with the target s / e, which can pass 1.

    That loss has no lower bound, so held-out rows judge by the squared error, which has.
    """

    def validation_loss(self, margins: Sequence[Array]) -> float:
        probability = sigmoid(margins[0])
        return float(self.weight @ (probability * (probability - 2 * self.target)))


class Labelling(Objective):
    """Minus the log-likelihood of labels s, each 0 or 1, with P(s=1) = f * e.

    The margins are the logits of the class probability f and of the propensity e. Everything
    is written in their odds against, A and B, for which 1 / (f e) = 1 + A + B + AB: no
    difference of nearly equal numbers is taken.
    """

    # The likelihood is flat towards e = 1, so that intercept needs a firmer hand.
    intercept_penalties = (1e-3, 0.1)

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        a, b = map(odds_against, margins)
        loss, slope = _label_terms(self, a, b)
        return loss, [slope * (a / (1 + a)), slope * (b / (1 + b))]

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        a, b = map(odds_against, margins)
        root = _label_root(self, a, b)
        return [root * (a / (1 + a)), root * (b / (1 + b))]

    def intercepts(self) -> list[float]:
        labelled = self.mean_target()
        propensity = (1 + labelled) / 2
        return [logit(labelled / propensity), logit(propensity)]

    def label_noise(self) -> float:
        """:meth:`weight_noise`, allowing for an unlabelled row saying less than a labelled one."""
        information = self.weight * (np.square(self.target - self.mean_target()) + 1e-12)
        return float(self.weight @ information / information.sum())


def _label_terms(labels: Objective, a: Array, b: Array) -> tuple[float, Array]:
    """The loss and its derivative by log(f e), from the odds against f and e."""
    odds, unlabelled = a + b + a * b, 1 - labels.target
    loss = np.log((1 + odds) / (labels.target + unlabelled * odds))
    return float(labels.weight @ loss), labels.weight * (unlabelled / odds - labels.target)


def _label_root(labels: Objective, a: Array, b: Array) -> Array:
    return np.sqrt(np.abs(labels.weight) / (a + b + a * b))


@dataclass(frozen=True)
class AuditedLabelling(Labelling):
    """The same, where the true class of some unlabelled rows has been checked.

    An audit adds the log loss of P(y=1 | x, s=0), whose logit is that of f plus log(1 - e).
    Which rows were audited may depend on the features and labels, but not on the class.

    Attributes
    ----------
    audit : (n,) array
        The class of each audited unlabelled row, and NaN for all others.
    """

    audit: Array

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        loss, slopes = super().terms(margins)
        rows, propensity, hidden = self._audited(margins)
        added, (slope,) = Logistic(self.audit[rows], self.weight[rows]).terms([hidden])
        slopes[0][rows] += slope
        slopes[1][rows] -= slope * propensity
        return loss + added, slopes

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        # An audited row's information has rank two. The audit's own score has mean zero given
        # the label, so adding it to the label's root gives that information on average.
        roots = super().information_roots(margins)
        rows, propensity, hidden = self._audited(margins)
        score = np.sqrt(np.abs(self.weight[rows])) * (self.audit[rows] - sigmoid(hidden))
        roots[0][rows] += score
        roots[1][rows] -= score * propensity
        return roots

    def take(self, rows: Rows) -> Self:
        return replace(super().take(rows), audit=self.audit[rows])

    def _audited(self, margins: Sequence[Array]) -> tuple[Array, Array, Array]:
        """The audited rows, their propensities, and the logits of their being hidden positives."""
        rows = np.flatnonzero(~np.isnan(self.audit))
        level = margins[1][rows]
        return rows, sigmoid(level), margins[0][rows] - np.logaddexp(0, level)


@dataclass(frozen=True)
class KnownLabelling(Objective):
    """The loss ``labels``, with the odds ``against`` each propensity given: the class is left."""

    labels: Labelling
    against: Array

    intercept_penalties = (1e-3,)

    @classmethod
    def of(cls, labels: Labelling, logits: Array) -> Self:
        return cls(labels.target, labels.weight, labels, odds_against(logits))

    @property
    def propensity(self) -> Array:
        return 1 / (1 + self.against)

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        if isinstance(self.labels, AuditedLabelling):
            loss, slopes = self._weighted.terms([margins[0], -np.log(self.against)])
            return loss, slopes[:1]
        loss, slope = _label_terms(self, a := odds_against(margins[0]), self.against)
        return loss, [slope * (a / (1 + a))]

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        if isinstance(self.labels, AuditedLabelling):
            return self._weighted.information_roots([margins[0], -np.log(self.against)])[:1]
        a = odds_against(margins[0])
        return [_label_root(self, a, self.against) * (a / (1 + a))]

    def intercepts(self) -> list[float]:
        chance = np.average(self.propensity, weights=self.weight)
        return [logit(min(self.mean_target() / chance, 0.9))]

    def weight_noise(self) -> float:
        return self._weighted.label_noise()

    def take(self, rows: Rows) -> Self:
        labels, against = self.labels.take(rows), self.against[rows]
        return type(self)(self.target[rows], self.weight[rows], labels, against)

    @property
    def _weighted(self) -> Labelling:
        return replace(self.labels, weight=self.weight)  # folds replace the weights


@dataclass(frozen=True)
class Offset(Objective):
    """The loss of margins that are added to ``offsets``."""

    whole: Objective
    offsets: list[Array]

    @property
    def is_likelihood(self) -> bool:  # type: ignore[override]
        return self.whole.is_likelihood

    @property
    def intercept_penalties(self) -> tuple[float, ...]:  # type: ignore[override]
        return self.whole.intercept_penalties

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        return replace(self.whole, weight=self.weight).terms(self._added(margins))

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        return replace(self.whole, weight=self.weight).information_roots(self._added(margins))

    def intercepts(self) -> list[float]:
        return [0.0] * len(self.offsets)

    def margin_unit(self) -> float:
        return self.whole.margin_unit()

    def take(self, rows: Rows) -> Self:
        offsets = [offset[rows] for offset in self.offsets]
        return replace(super().take(rows), whole=self.whole.take(rows), offsets=offsets)

    def _added(self, margins: Sequence[Array]) -> list[Array]:
        return [margin + offset for margin, offset in zip(margins, self.offsets, strict=True)]


@summed
def loss_at(objective: Objective, margins: Any) -> float:
    """The loss alone, at these (margins, n) values."""
    return objective.terms(list(margins))[0]


def label_log_likelihoods(chance: Array, labelled: Array) -> Array:
    """Each row's log-likelihood, given its chance of a label."""
    return np.log(np.where(labelled == 1, chance, 1 - chance).clip(1e-15))


def hidden_probability(positive: Array, propensity: Array, labelled: Array) -> Array:
    """P(y=1 | x, s): 1 for a labelled row, else f(1 - e) / (1 - f e)."""
    missed = positive * (1 - propensity)
    hidden = missed / np.maximum(missed + (1 - positive), np.finfo(float).tiny)
    return np.where(labelled == 1, 1.0, hidden)
