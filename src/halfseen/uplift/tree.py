"""One small, honest tree that can be read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator, random_folds
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.trees.conditions import conditions_of, joined
from halfseen._engines.trees.ensemble import Ensemble
from halfseen._engines.trees.growing import CRITERIA, Grower, Shape, Tree
from halfseen.effects.average import effect_of
from halfseen.effects.estimands import Effect
from halfseen.errors import InputError
from halfseen.typing import Columns, Label, Seed
from halfseen.uplift.base import UpliftEstimator
from halfseen.uplift.residuals import Residuals, residuals_by_arm

_FEWEST_UNITS = 5


@dataclass(frozen=True)
class Segment:
    """A node of an :class:`UpliftTree`.

    Its figures come from rows that had no part in choosing the splits.

    Attributes
    ----------
    condition, rule : str
        The last condition that leads to it, and all of them together.
    rows : int
        How many rows its figures come from.
    treated_mean, control_mean : float
        The two arms' mean outcomes.
    effect : Effect
        The average treatment effect in it.
    children : tuple of Segment
        The nodes below; none for a leaf.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> model = uplift.UpliftTree(1).fit({"new": trial.X[:, 0] > 0}, trial.y, trial.treatment)
    >>> [(path, round(node.effect.estimate, 2)) for path, node in model.trees_[0].walk() if path]
    [(('new is 0',), -0.16), (('new is 1',), 0.37)]
    """

    condition: str
    rows: int
    treated_mean: float
    control_mean: float
    effect: Effect
    children: tuple[Segment, ...] = ()
    rule: str = ""
    """All the conditions from the root to here, merged. Older model files lack it."""

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Segment]]:
        """Go through each node from here down.

        Parameters
        ----------
        path
            The conditions that lead to this node.

        Yields
        ------
        path, node
            The conditions that lead to a node, and the node.
        """
        yield path, self
        for child in self.children:
            yield from child.walk((*path, child.condition))

    def state(self) -> State:
        """:meta private:"""
        return vars(self) | {
            "effect": self.effect.to_dict(),
            "children": [c.state() for c in self.children],
        }

    @classmethod
    def from_state(cls, state: State) -> Segment:
        """:meta private:"""
        means = (float(state[key]) for key in ("treated_mean", "control_mean"))
        effect = Effect.from_dict(state["effect"])
        children = tuple(map(cls.from_state, state["children"]))
        condition, rule = str(state["condition"]), str(state.get("rule", ""))
        return cls(condition, int(state["rows"]), next(means), next(means), effect, children, rule)


@documented(TRIAL)
class UpliftTree(UpliftEstimator):
    """An honest causal tree for each treated arm, with a confidence interval in every leaf.

    Half of the rows choose the splits and the other half estimate the effects, so the intervals
    hold although the leaves were searched for. A tree with no split uses all rows.

    Parameters
    ----------
    criterion : {"squared", "kl", "chi-squared"}
        The squared difference of the two sides' effects, or the divergence between the arms'
        outcomes (Rzepakowski and Jaroszewicz 2012), which is for binary outcomes.
    min_samples_leaf : int or "auto"
        The least rows of each arm in a leaf, among those that choose the splits. "auto" is a
        twentieth of the smaller arm's, and at least 10.
    min_gain : float or "auto"
        The least squared z-score of a split's difference in effect, under any criterion. "auto" is
        about what the best of all the features reaches by chance one time in ten.

    Attributes
    ----------
    trees_ : list of Segment
        The root for each treated arm.

    References
    ----------
    Athey and Imbens (2016). Recursive partitioning for heterogeneous causal effects.

    Rzepakowski and Jaroszewicz (2012). Decision trees for uplift modeling with single and multiple
    treatments.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> model = uplift.UpliftTree(1).fit({"new": trial.X[:, 0] > 0}, trial.y, trial.treatment)
    >>> [(leaf["rule"], leaf["effect"].is_positive) for leaf in model.rules()]
    [('new is 0', False), ('new is 1', True)]
    >>> len(model.to_text().splitlines())
    4
    """

    _rows_for_one_split = 10_000

    def __init__(
        self,
        max_depth: int = 3,
        *,
        criterion: str = "squared",
        min_samples_leaf: int | str = "auto",
        min_gain: float | str = "auto",
        max_features: float | str = 1.0,
        max_bins: int = 64,
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.max_depth = max_depth
        self.criterion = criterion
        self.min_samples_leaf = min_samples_leaf
        self.min_gain = min_gain
        self.max_features = max_features
        self.max_bins = max_bins
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    def rules(self) -> ResultTable:
        """The leaves as a table.

        Returns
        -------
        ResultTable
            With ``arm``, ``rule``, ``rows``, each arm's mean outcome, and the ``effect``.
        """
        check_is_fitted(self)
        figures = ("rows", "treated_mean", "control_mean", "effect")
        return ResultTable(
            [
                {"arm": arm, "rule": node.rule or joined(path) or node.condition}
                | {k: getattr(node, k) for k in figures}
                for arm, root in zip(self.arms_.tolist(), self.trees_, strict=True)
                for path, node in root.walk()
                if not node.children
            ]
        )

    def to_text(self) -> str:
        """The trees as text.

        Returns
        -------
        str
            A line for each node.
        """
        check_is_fitted(self)
        lines = []
        for arm, root in zip(self.arms_.tolist(), self.trees_, strict=True):
            lines.append(f"{arm} against {self.control_}")
            lines += [
                f"{'  ' * (1 + len(path))}{n.condition}: {n.effect}, {n.rows:,} rows"
                for path, n in root.walk()
            ]
        return "\n".join(lines)

    def _fit(self, design: Design, trial: Trial) -> None:
        require_choice("criterion", self.criterion, CRITERIA[1:])
        if self.criterion != "squared" and not trial.is_binary:
            cause = (
                f"The {self.criterion} criterion compares rates, and this outcome is continuous."
            )
            raise InputError(cause, 'Use criterion="squared".')
        random = generator(self.random_state)
        fitted = [self._fit_pair(each, random) for each in residuals_by_arm(design, trial, random)]
        self.trees_, self._ensembles = map(list, zip(*fitted, strict=True))

    def _fit_pair(self, each: Residuals, random: np.random.Generator) -> tuple[Segment, Ensemble]:
        pair = each.pair
        chooses = random_folds(pair.arm, pair.groups, 2, random) == 0
        outcome = None if self.criterion == "squared" else pair.outcome
        rows = each.arm_terms(self.max_bins, random, outcome, chooses)
        least: Any = self.min_samples_leaf
        least = max(10, int(np.bincount(pair.arm).min()) // 40) if least == "auto" else least
        gain: Any = 7 + 2 * np.log(rows.bins.shape[1]) if self.min_gain == "auto" else self.min_gain
        shape = Shape(self.max_depth, least, self.max_features, self.max_bins, gain)
        binner = rows.binner
        grower = Grower(binner, rows.bins, shape, self.criterion)
        tree = grower.grow(
            rows.terms, chooses.view(np.uint8), rows.noise, int(random.integers(2**63))
        )
        # As in prediction, which bins a large category differently from training.
        numbered = Ensemble.of(binner, [tree], [np.arange(len(tree.left))])
        judged, leaf = pair.take(~chooses), numbered.total(each.design)[~chooses]
        values = np.zeros(len(tree.left))

        def segment(node: int, path: tuple[str, ...], part: Trial) -> Segment:
            found = _segment(path, part)
            sides = [
                judged.take(np.isin(leaf, _below(tree, int(tree.left[node]) + side)))
                for side in (0, 1)
                if tree.left[node] != node
            ]
            if not (sides and all(map(_is_large, sides))):
                found = found if node else _segment(path, pair)
                values[_below(tree, node)] = found.effect.estimate
                return found
            words = conditions_of(
                self._encoder, each.design, binner, tree.feature[node], tree.mask[node]
            )
            left, paths = int(tree.left[node]), [(*path, condition) for condition in words]
            children = map(segment, (left, left + 1), paths, sides)
            return replace(found, children=tuple(children))

        root = segment(0, (), judged if _is_large(judged) else pair)
        return root, Ensemble.of(binner, [tree], [values])

    def _predict(self, design: Design) -> Array:
        return np.column_stack([ensemble.total(design) for ensemble in self._ensembles])

    def _fits_any_amount(self, design: Design, trial: Trial) -> bool:
        return self.criterion == "squared"

    def _state(self) -> State:
        pairs = zip(self.trees_, self._ensembles, strict=True)
        return super()._state() | {
            "trees": [{"root": r.state(), "arrays": e.state()} for r, e in pairs]
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        saved = [each for _, each in zip(self.arms_, state["trees"], strict=True)]
        self.trees_ = [Segment.from_state(each["root"]) for each in saved]
        self._ensembles = [
            Ensemble.from_state(each["arrays"], self._encoder.layout) for each in saved
        ]


def _segment(path: tuple[str, ...], part: Trial) -> Segment:
    control, treated = part.arm_means().tolist()
    condition, effect = str(path[-1]) if path else "everyone", effect_of(part, 1, None)
    return Segment(condition, len(part), treated, control, effect, rule=joined(path))


def _below(tree: Tree, node: int) -> list[int]:
    """The node and all under it."""
    left = int(tree.left[node])
    return [node] if left == node else [node, *_below(tree, left), *_below(tree, left + 1)]


def _is_large(part: Trial) -> bool:
    units = np.arange(len(part)) if part.groups is None else part.groups
    return all(len(np.unique(units[part.arm == arm])) >= _FEWEST_UNITS for arm in (0, 1))
