"""The unlabelled rows most likely to be positive."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.parameters import COMMON, PU
from halfseen._causal.labelled import Labelled, read_labelling, require_possible_propensities
from halfseen._data.tables.vectors import (
    positive_column,
    read_label_propensity,
    read_probabilities,
    require_finite,
)
from halfseen._engines.objectives import hidden_probability
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate, from_std_error
from halfseen.typing import Label, Numbers, VectorLike

# Chance alone leaves a list short of its precision once in ten times.
_BY_CHANCE = 1.28
# A model takes its clearest rows to be surely positive, which rare labels can hardly check. So
# logits are lowered by this, times (1 - e)^4. The count then loses a share of the standard error
# with which the labels could confirm it, and so many labelled rows' worth, which empties the
# lists that a few labels alone support. All three were set on benchmarks/pu_lists.py.
_OVERCONFIDENCE, _UNCONFIRMED, _LUCKY_LABELS = 0.9, 0.35, 0.75
# Padding a sure list with unlikely rows would spend all its slack, and find little. So no row
# joins whose own chance is under this share of the precision.
_LEAST_LIKELY = 0.9
# Features that find no sure negatives give no ground for sure positives. Without an anchor, the
# precision loses a multiple of how far the probabilities' lower tercile exceeds a clear negative's.
_FLATNESS, _CLEARLY_NEGATIVE = 2.0, 0.1
# Without an anchor, a range with two ends moves the count this far towards its low one. The whole
# way would empty most lists that are sound.
_TOWARDS_LOW = 0.25
# They keep logits finite, and let a shift take any of them to either end.
_NEAR_CERTAIN, _FARTHEST_SHIFT = 1e-9, 60.0


@dataclass(frozen=True)
class HiddenPositives(Result):
    """The unlabelled rows that have not been checked, likeliest positive first.

    Attributes
    ----------
    rows : (unlabelled,) array
        Their positions.
    probability : (unlabelled,) array
        Each one's chance of being positive.
    expected : (unlabelled,) array
        ``expected[k - 1]`` is the number of positives that the model expects in the top k.
    total : Estimate or None
        The positives among all these rows, at which ``expected`` ends. It is None for a list made
        from scores alone.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> found = pu.hidden_positives(data.s, data.probability, data.propensity)
    >>> count = found.found(50)
    >>> print(round(found.expected[49]), count.low < found.expected[49] < count.high)
    48 True
    >>> print(found.cautious_precision()[49] < found.expected_range()[1][49] / 50)
    True
    >>> print(data.y[found.select(precision=0.7)].mean() > 0.7)
    True
    """

    rows: Array
    probability: Array
    expected: Array
    total: Estimate | None
    _score: Array = field(repr=False)
    _all: Labelled = field(repr=False)
    """Every row, with its score above and its propensity here."""
    _is_anchored: bool = field(repr=False)

    @documented(COMMON)
    def found(self, k: int, level: float = 0.95) -> Estimate:
        """The number of positives in the top k, by a count that needs only the propensities.

        Each labelled row that would have made the list stands for (1 - e) / e hidden ones. This
        holds even where the class probabilities are off, and so checks ``expected``. It is too high
        where the scores come from a model that has seen these rows.

        Parameters
        ----------
        k
            The length of the list.

        Returns
        -------
        Estimate
        """
        require_count("k", k, 1, most=len(self.rows))
        rows, own, labelled = self._all, self._score[self.rows], self._all.labelled_rows
        cut = own[k - 1]
        above, tied = np.count_nonzero(own > cut), np.count_nonzero(own == cut)
        listed = (self._score > cut) + (self._score == cut) * (k - above) / tied
        checked = 0.0 if rows.audit is None else listed @ np.nan_to_num(rows.audit)
        listed, chance = listed[labelled], rows.propensity[labelled]
        weight = rows.weight[labelled] / (rows.weight[self.rows[:k]].mean() or rows.weight.mean())
        count = float(listed @ (weight * (1 - chance) / chance) - checked)
        # One more labelled row's worth, or a list that no labelled row makes would seem certain.
        terms = (1 - chance) * (weight / chance) ** 2
        std_error = float(np.sqrt(listed @ terms + terms.mean()))
        return from_std_error(count, std_error, level, float(listed.sum())).clipped(0, k)

    def select(self, precision: float = 0.8) -> Array:
        """Choose the likeliest rows, as many as should reach a given precision.

        The cut allows for chance and for an overconfident model, so that about nine lists in ten or
        more reach the precision. With few labels or weak features the list is often empty.

        Parameters
        ----------
        precision
            The least share of them that should be positive.

        Returns
        -------
        array
            Their positions.
        """
        require_precision(precision)
        # Rows that tie stay together, or their order in the table would decide.
        is_end = np.diff(self.probability, append=-1.0) < 0
        is_end &= (self.cautious_precision() >= precision) & (
            self._likely >= _LEAST_LIKELY * precision
        )
        return self.rows[: (1 + np.flatnonzero(is_end)).max(initial=0)]

    def cautious_precision(self) -> Array:
        """The share of positives that :meth:`select` counts on.

        Returns
        -------
        (unlabelled,) array
            A share for each length of list.
        """
        chance, length = self._all.propensity[self.rows], 1 + np.arange(len(self.rows))
        likely, total = self._likely, self.total
        if total is not None and not self._is_anchored and total.high < len(self.rows) - 0.5:
            likely = self._at(total.estimate - _TOWARDS_LOW * (total.estimate - total.low))
        likely = shifted(likely, -_OVERCONFIDENCE * (1 - chance) ** 4)
        if self._is_anchored and self.total is not None:
            likely = np.minimum(likely, self._at(self.total.low))
        per_label = (1 - chance) / chance.clip(_NEAR_CERTAIN)
        noise = likely * (_BY_CHANCE**2 * (1 - likely) + _UNCONFIRMED**2 * per_label)
        lucky = _LUCKY_LABELS * per_label.cumsum() / length
        precision = ((likely.cumsum() - np.sqrt(noise.cumsum()) - lucky) / length).clip(0)
        if self._is_anchored or len(self.rows) == 0:
            return precision
        excess = np.quantile(self._likely, 1 / 3) - _CLEARLY_NEGATIVE
        return precision * np.clip(1 - _FLATNESS * excess, 0, 1)

    def expected_range(self) -> tuple[Array, Array]:
        """How far ``expected`` may be off, by the interval of ``total``.

        Returns
        -------
        low, high : (unlabelled,) array
            Its values at the two ends of that interval.
        """
        if self.total is None:
            return self.expected, self.expected
        return self._at(self.total.low).cumsum(), self._at(self.total.high).cumsum()

    @property
    def _likely(self) -> Array:
        return self.probability if self.total is None else self._at(self.total.estimate)

    def _at(self, total: float) -> Array:
        return shifted(self.probability, shift_to(self.probability, total))

    def _ranked_by(self, score: Array) -> HiddenPositives:
        """The same rows and probabilities, in the order of a score that every row has."""
        order = np.argsort(-score[self.rows], kind="stable")
        expected = np.diff(self.expected, prepend=0)[order].cumsum()
        rows, probability = self.rows[order], self.probability[order]
        return replace(self, rows=rows, probability=probability, expected=expected, _score=score)


@documented(PU)
def hidden_positives(
    s: VectorLike, probability: VectorLike, propensity: Numbers, *, pos_label: Label | None = None
) -> HiddenPositives:
    """Rank the unlabelled rows, from anyone's class probabilities and propensities.

    Returns
    -------
    HiddenPositives

    Examples
    --------
    >>> from halfseen import pu
    >>> pu.hidden_positives([1, 0, 0, 0], [0.9, 0.2, 0.8, 0.5], propensity=0.5).rows
    array([2, 3, 1])
    """
    rows = read_labelling(s, pos_label, None, None, probability=probability, propensity=propensity)
    positive = read_probabilities(positive_column(probability), len(rows), "probability")
    chance = read_label_propensity(propensity, rows.labelled)
    require_finite(chance, "propensity")
    require_possible_propensities(replace(rows, propensity=chance))
    return hidden_list(rows, positive, chance)


def hidden_list(
    rows: Labelled,
    positive: Array,
    chance: Array,
    total: Estimate | None = None,
    is_anchored: bool = False,
) -> HiddenPositives:
    """For rows in memory. A cut allows for the low end of an anchored ``total``."""
    chance = with_known(rows, chance)
    score, listed = (
        hidden_probability(positive, chance, 0 * positive),
        np.flatnonzero(is_open(rows)),
    )
    listed = listed[np.argsort(-score[listed], kind="stable")]
    total = total and total.clipped(0, len(listed))
    rows = replace(rows, propensity=chance, groups=None)
    found = HiddenPositives(listed, score[listed], np.empty(0), total, score, rows, is_anchored)
    return replace(found, expected=found._likely.cumsum())


def is_open(rows: Labelled) -> Array:
    """The rows that are neither labelled nor checked."""
    return (rows.labelled == 0) & (True if rows.audit is None else np.isnan(rows.audit))


def n_found(rows: Labelled) -> float:
    """The positives that checks have found."""
    return 0.0 if rows.audit is None else float(np.nan_to_num(rows.audit).sum())


def with_known(rows: Labelled, chance: Array) -> Array:
    """A model's propensities, replaced by the rows' own where those are known."""
    return np.where(np.isnan(rows.propensity), chance, rows.propensity)


def shifted(probability: Array, shift: Any) -> Array:
    return expit(logit(probability.clip(_NEAR_CERTAIN, 1 - _NEAR_CERTAIN)) + shift)


def shift_to(probability: Array, total: float) -> float:
    """What to add to the logits, for the probabilities to add up to the total."""
    logits = logit(shifted(probability, 0))

    def excess(shift: float) -> float:
        return float(expit(logits + shift).sum()) - total

    if excess(-_FARTHEST_SHIFT) >= 0:
        return -_FARTHEST_SHIFT
    if excess(_FARTHEST_SHIFT) <= 0:
        return _FARTHEST_SHIFT
    return brentq(excess, -_FARTHEST_SHIFT, _FARTHEST_SHIFT)


def require_precision(precision: Any) -> None:
    if not (isinstance(precision, Real) and 0 < float(precision) < 1):
        raise InputError(
            f"The precision is {precision!r}.", "Give a share between 0 and 1, such as 0.8."
        )
