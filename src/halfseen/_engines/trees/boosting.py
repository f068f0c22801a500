"""Newton boosting of any objective, with one tree a margin in each round."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._base.folds import blank_rows, shared_draws
from halfseen._base.progress import with_progress
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic, Objective, Shares, Squared, sigmoid
from halfseen._engines.trees.binning import learn_bins
from halfseen._engines.trees.ensemble import Ensemble
from halfseen._engines.trees.growing import Grower, Shape, Tree
from halfseen._parallel.blocks import mutable, summed
from halfseen._parallel.partitions import add_up, split_rows
from halfseen.errors import InputError

_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT_ROWS = 100_000
# Below this the held-out rows are too precious to lose: a second run on all rows follows.
_ROWS_TO_SKIP_REFIT = 30_000
# No Newton step moves a logit further; where curvature vanishes, as for s/e above 1, it would.
_LONGEST_STEP = 2.0
_RIDGE = 1.0
_WIDEST_RANGE = 1e25


@dataclass(frozen=True)
class Schedule:
    """How many trees, how large a step, on what share of the rows, and whether to stop early."""

    n_estimators: int
    learning_rate: float
    subsample: float
    early_stopping: bool

    def __post_init__(self) -> None:
        require_count("n_estimators", self.n_estimators, 1)
        for name in ("learning_rate", "subsample"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) <= 1):
                raise InputError(f"{name} is {value!r}.", "Give a number above 0, up to 1.")

    @property
    def patience(self) -> int:
        """Rounds without a held-out gain before stopping: in all, about one and a half steps."""
        return max(3, round(1.5 / self.learning_rate))


def boost(
    designs: Sequence[Design],
    objective: Objective,
    margins: list[Array],
    groups: Array | None,
    shape: Shape,
    schedule: Schedule,
    random: np.random.Generator,
) -> list[Ensemble]:
    """The trees to add to each starting margin."""
    require_storable(objective)
    if not isinstance(objective, Squared):  # whose margins are never moved
        margins = [mutable(margin.copy()) for margin in margins]
    booster = _Booster(designs, objective, margins, groups, shape, schedule, random)
    in_use, n_rounds = objective.weight != 0, schedule.n_estimators
    if schedule.early_stopping:
        count = int(np.count_nonzero(in_use))
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT_ROWS / count)
        is_held_out = in_use & (shared_draws(in_use, groups, random) < share)
        start = (
            [mutable(margin.copy()) for margin in margins] if count < _ROWS_TO_SKIP_REFIT else None
        )
        found = booster.run(in_use & ~is_held_out, n_rounds, np.flatnonzero(is_held_out))
        if start is None:
            return found
        n_rounds, margins[:] = len(found[0]), start
    return booster.run(in_use, n_rounds, None)


def require_storable(objective: Objective) -> None:
    """Histograms are in single precision, whose range is wide but not unlimited."""
    if (
        0 < (spread := float(np.ptp(objective.target))) < 1 / _WIDEST_RANGE
        or spread > _WIDEST_RANGE
    ):
        raise InputError(f"The outcome ranges over {spread:.1g}.", "Trees need it in other units.")


def refit_leaves(
    ensemble: Ensemble, design: Design, objective: Objective, margin: Array, learning_rate: float
) -> Ensemble:
    """The same trees with their values fitted anew, in order. ``margin`` is used up."""
    leaves = replace(ensemble, value=np.arange(len(ensemble.value), dtype=float))
    value, unit = np.zeros(len(ensemble.value)), objective.mean_weight()
    for leaf in (
        leaves.summarise(design, lambda lines: lines.astype(np.uint32)) if len(leaves) else ()
    ):
        (gradient,), (root,) = objective.terms([margin])[1], objective.information_roots([margin])
        slope, curvature = (np.bincount(leaf, x, len(value)) / unit for x in (gradient, root**2))
        steps = learning_rate * _newton_steps(slope, curvature, objective)
        value += steps
        margin += steps[leaf]
    return replace(ensemble, value=value)


class _Booster:
    def __init__(
        self,
        designs: Sequence[Design],
        objective: Objective,
        margins: list[Array],
        groups: Array | None,
        shape: Shape,
        schedule: Schedule,
        random: np.random.Generator,
    ) -> None:
        self._objective, self._margins, self._groups = objective, margins, groups
        self._schedule, self._random, self._unit = schedule, random, objective.mean_weight()
        # Its gradients move in step with the margins, which therefore need not be kept up.
        self._is_quadratic = isinstance(objective, Squared)
        binned = [
            learn_bins(d, shape.max_bins, partial(self._signal, i)) for i, d in enumerate(designs)
        ]
        self._binners = [binner for binner, _ in binned]
        self._carries = self._is_quadratic and schedule.subsample == 1
        self._growers = [
            Grower(*pair, shape, "gradient", _RIDGE, carries=self._carries) for pair in binned
        ]
        self._terms = [mutable(blank_rows(objective.target, (4,), np.float32)) for _ in designs]

    def run(self, is_training: Array, n_rounds: int, held_out: Array | None) -> list[Ensemble]:
        """Boost on the training rows, and keep the rounds up to the best on the held-out ones."""
        schedule, random, flags = self._schedule, self._random, is_training.view(np.uint8)
        judge = None if held_out is None else self._objective.take(held_out)
        rounds: list[list[tuple[Tree, Array]]] = []
        best, best_loss, noises = 0, np.inf, self._write_terms([])
        for done in with_progress(range(n_rounds + 1), "Boosting"):
            latest = [values for _, values in rounds[-1]] if rounds else []
            if self._is_quadratic:
                loss = _shift(self._terms[0], self._moves(latest), held_out)
            else:
                noises = self._write_terms(latest) if latest else noises
                loss = 0.0 if judge is None else _held_out_loss(judge, self._margins, held_out)
            loss = -float(done) if judge is None else loss
            if loss < best_loss:
                best, best_loss = done, loss
            if done == n_rounds or done - best >= schedule.patience:
                break
            is_active = flags
            if latest and self._carries:
                self._growers[0].shifted(*latest)
            if schedule.subsample < 1:
                is_active = flags & (
                    shared_draws(is_active, self._groups, random) < schedule.subsample
                )
            rounds.append([])
            for grower, terms, noise in zip(self._growers, self._terms, noises, strict=True):
                tree = grower.grow(terms, is_active, noise, int(random.integers(2**63)))
                steps = _newton_steps(tree.sums[:, 0], tree.sums[:, 1], self._objective)
                rounds[-1].append((tree, schedule.learning_rate * steps))
        return [
            Ensemble.of(
                binner,
                [each[i][0] for each in rounds[:best]],
                [each[i][1] for each in rounds[:best]],
            )
            for i, binner in enumerate(self._binners)
        ]

    def _write_terms(self, latest: list[Array]) -> Array:
        """Add the latest trees' values to the margins, and write the terms; returns their noise."""
        squares, curvature = _advance(
            self._objective, self._margins, self._moves(latest), self._terms, self._unit
        )
        return squares / curvature

    def _moves(self, latest: list[Array]) -> list[tuple[Array, Array]]:
        """For each of the latest trees, the rows' leaves and the leaves' values."""
        return [(grower.node, each) for grower, each in zip(self._growers, latest, strict=False)]

    def _signal(self, which: int) -> tuple[Array, Array, Array]:
        gradient = self._objective.terms(self._margins)[1][which]
        curvature = np.square(self._objective.information_roots(self._margins)[which]) + 1e-300
        return (
            gradient / curvature,
            curvature,
            shared_draws(gradient, self._groups, self._random),
        )


@summed
def _advance(
    objective: Objective, margins: list[Array], moves: list[Any], terms: list[Array], unit: float
) -> tuple[Array, ...]:
    """Move the margins and write their terms; returns the sums of squared slope and curvature."""
    from halfseen._engines.trees.kernels.walks import add_values, pack_gradients, pack_log_loss

    def sums(rows: slice) -> tuple[Array, ...]:
        part, own = objective.take(rows), [margin[rows] for margin in margins]
        for margin, (node, values) in zip(own, moves, strict=False):
            add_values(node[rows], values, margin)
        if type(part) in (Logistic, Shares):  # whose own methods would take three times as long
            given = (
                np.asarray(each, float) for each in (sigmoid(own[0]), part.target, part.weight)
            )
            return tuple(np.array([pack_log_loss(*given, 1 / unit, terms[0][rows])]).T + 1e-300)
        found = np.array(
            [
                pack_gradients(slope, root.astype(float, copy=False), 1 / unit, each[rows])
                for slope, root, each in zip(
                    part.terms(own)[1], part.information_roots(own), terms, strict=True
                )
            ]
        )
        return found[:, 0], found[:, 1] + 1e-300

    return add_up(sums, split_rows(len(margins[0]), 1))


@summed
def _shift(terms: Array, moves: list[Any], held_out: Array | None) -> float:
    """For a quadratic loss, move the gradients; returns the held-out loss."""
    from halfseen._engines.trees.kernels.walks import quadratic_loss, shift_gradients

    for node, values in moves:
        shift_gradients(node, values, terms)
    return 0.0 if held_out is None else quadratic_loss(terms, held_out)


@summed
def _held_out_loss(judge: Objective, margins: list[Array], held_out: Any) -> float:
    return judge.validation_loss([margin[held_out] for margin in margins])


def _newton_steps(gradient: Array, curvature: Array, objective: Objective) -> Array:
    steps = -gradient / (np.maximum(curvature, 0) + _RIDGE)
    return steps.clip(-_LONGEST_STEP, _LONGEST_STEP) if objective.is_likelihood else steps
