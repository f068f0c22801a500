"""The unlabelled rows most likely to be positive."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._causal.labelled import read_labelling, require_possible_propensities
from halfseen._data.tables.vectors import (
    positive_column,
    read_label_propensity,
    read_probabilities,
    require_finite,
)
from halfseen._engines.objectives import hidden_probability
from halfseen.display import Result
from halfseen.inference import Estimate, from_std_error


@dataclass(frozen=True)
class HiddenPositives(Result):
    """The unlabelled rows, likeliest positive first.

    Attributes
    ----------
    rows : (unlabelled,) array of positions
    probability : (unlabelled,) array, each one's chance of being positive
    expected : (unlabelled,) array
        ``expected[k - 1]`` is the number of positives that the model expects in the top k.
    """

    rows: Array
    probability: Array
    expected: Array
    _labelled_score: Array = field(repr=False)
    _labelled_propensity: Array = field(repr=False)

    def found(self, k: int, level: float = 0.95) -> Estimate:
        """The number of positives in the top k, by a count that needs only the propensities.

        Each labelled row that would have made the list stands for (1 - e) / e hidden ones. This
        holds even where the class probabilities are off, and so checks ``expected``.
        """
        require_count("k", k, 1, most=len(self.rows))
        cut, chance = self.probability[k - 1], self._labelled_propensity
        above, tied = (
            np.count_nonzero(self.probability > cut),
            np.count_nonzero(self.probability == cut),
        )
        listed = (self._labelled_score > cut) + (self._labelled_score == cut) * (k - above) / tied
        count = float(listed @ ((1 - chance) / chance))
        # One more labelled row's worth, or a list that no labelled row makes would seem certain.
        terms = (1 - chance) / chance**2
        std_error = float(np.sqrt(listed @ terms + terms.mean()))
        return from_std_error(count, std_error, level, float(listed.sum())).clipped(0, k)


def hidden_positives(
    s: Any, probability: Any, propensity: Any, *, pos_label: Any = None
) -> HiddenPositives:
    """Rank the unlabelled rows, from anyone's class probabilities and propensities.

    Parameters
    ----------
    s : (n,) labels; 1 marks a labelled positive
    probability : (n,) P(y=1|x), or the (n, 2) result of ``predict_proba``
    propensity : number or (n,), each row's chance of a label if it is positive
    """
    read = read_labelling(s, pos_label, None, None, probability=probability, propensity=propensity)
    labelled = read.labelled
    positive = read_probabilities(positive_column(probability), len(labelled), "probability")
    chance = read_label_propensity(propensity, labelled)
    require_finite(chance, "propensity")
    require_possible_propensities(replace(read, propensity=chance))
    score = hidden_probability(positive, chance, np.zeros(len(labelled)))
    unlabelled, is_labelled = np.flatnonzero(labelled == 0), labelled == 1
    rows = unlabelled[np.argsort(-score[unlabelled], kind="stable")]
    return HiddenPositives(
        rows, score[rows], score[rows].cumsum(), score[is_labelled], chance[is_labelled]
    )
