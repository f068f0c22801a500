"""The terms under consideration, their prior, and what the sampler has made of them so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.screening import N_PARENTS, histograms, promising_terms

# The prior chance that a term has two factors.
_PAIR_SHARE = 0.25
# How many uses of features, and of sizes, their priors are worth.
_FEATURE_URN = 4.0
_SIZE_URN = np.array([0.8, 0.8, 0.4])
# The smallest size of coefficient has about this z-score.
_FAINT = 2.0
# A term that is in the model less often gives up its place in the pool.
_KEPT_CHANCE = 0.03
# The other parents are new features, through which pure interactions are found.
_KNOWN_PARENTS = 5


@dataclass(frozen=True)
class TermPrior:
    """What is expected of one margin.

    Attributes
    ----------
    persistence : float
        The chance of one more term, given the number so far.
    largest : float
        The standard deviation of the largest size of coefficient, in the objective's unit.
    room : int
        Its places in the pool.
    features : (features,) array, optional
        How likely each feature is to matter; zero rules it out.
    """

    persistence: float
    largest: float
    room: int
    features: Array | None = None


@dataclass(frozen=True)
class Pool:
    """Terms margin by margin, each margin starting with its constant.

    Attributes
    ----------
    feature_prior : (margins, features) array, the counts with which the sampler's urns start
    starts : (margins + 1,) array, where each margin's terms begin
    factors : (terms, 2) array of shapes; the second is 0 where there is just one
    coefficients, chances, sizes : (terms,) arrays
        The posterior mean in the objective's ``unit``, the chance of being in the model, and
        the sampler's state. A constant's coefficient adds to the margin's intercept.
    """

    basis: Basis
    priors: Sequence[TermPrior]
    feature_prior: Array
    intercepts: Array
    unit: float
    starts: Array
    factors: Array
    coefficients: Array
    chances: Array
    sizes: Array

    @classmethod
    def empty(cls, basis: Basis, priors: Sequence[TermPrior], intercepts: Array) -> Pool:
        count = len(priors)
        states = np.zeros(count), np.zeros(count), np.full(count, -1)
        starts, factors = np.arange(count + 1), np.zeros((count, 2), int)
        return cls(basis, priors, np.empty(0), intercepts, 1.0, starts, factors, *states)

    @property
    def freedom(self) -> float:
        return float(self.chances.sum()) + len(self.priors)

    def models(self) -> list[TermSum]:
        values = self.unit * self.coefficients
        return [
            TermSum.of(
                self.basis.binner,
                self.basis.shapes,
                intercept + values[first],
                self.factors[first + 1 : stop],
                values[first + 1 : stop],
            )
            for intercept, (first, stop) in zip(self.intercepts, pairwise(self.starts), strict=True)
        ]

    def values(self, rows: slice) -> Array:
        """The terms in these rows, (terms, rows)."""
        return self.basis.values(self.factors, rows)

    def products(self, values: Array, per_row: Array) -> Array:
        """Each term's values times its margin's line of ``per_row``, summed."""
        spans = zip(pairwise(self.starts), per_row, strict=True)
        return np.concatenate([values[a:b] @ line for (a, b), line in spans], dtype=float)

    def renewed(
        self, scores: Array, information: Array, unit: float, random: np.random.Generator
    ) -> Pool:
        """The pool with its useless terms replaced, given each row's (margins, n) score."""
        pool, factors, sizes = replace(self, feature_prior=self._feature_priors()), [], []
        for margin, model in enumerate(self.models()):
            kept = self._kept(margin)
            by_row = unit * scores[margin], unit**2 * information[margin]
            rows = [each.astype(np.float32) for each in by_row]
            fresh = pool._fresh(margin, rows, replace(model, tables=model.tables / unit), random)
            found = np.vstack([self.factors[kept], fresh])
            first_seen = np.unique(found @ [len(self.basis.shapes.table), 1], return_index=True)[1]
            factors.append(found[np.sort(first_seen)[: 1 + self.priors[margin].room]])
            sizes.append(np.append(self.sizes[kept], np.full(len(factors[-1]) - len(kept), -1)))
        starts = np.cumsum([0, *map(len, sizes)])
        return replace(
            pool,
            intercepts=self.intercepts + self.unit * self.coefficients[self.starts[:-1]],
            unit=unit,
            starts=starts,
            factors=np.vstack(factors),
            coefficients=np.zeros(starts[-1]),
            chances=np.zeros(starts[-1]),
            sizes=np.concatenate(sizes),
        )

    def sampled(
        self, information: Array, score: Array, moves_per_term: int, random: np.random.Generator
    ) -> Pool:
        """The posterior, given the terms' information and scores. Constants are always in."""
        from halfseen._engines.terms.sampler import sample

        constants, n_margins = self.starts[:-1], len(self.priors)
        shapes, others = self.basis.shapes, np.flatnonzero(self.factors[:, 0])
        totals = information.diagonal()[constants]
        inverse = np.linalg.inv(
            information[np.ix_(constants, constants)] + np.diag(0.02 + 1e-6 * totals)
        )
        cross = information[np.ix_(constants, others)]
        rest = information[np.ix_(others, others)] - cross.T @ inverse @ cross
        # The information is summed in single precision; this outweighs its rounding.
        rest[np.diag_indices_from(rest)] += 3e-6 * information.diagonal()[others]
        starts, factors = self.starts - np.arange(n_margins + 1), self.factors[others]
        largest = np.array([prior.largest for prior in self.priors])
        least = np.minimum(2 * _FAINT / np.sqrt(totals + 1e-300), largest / 4)
        persistence = np.repeat([prior.persistence for prior in self.priors], np.diff(starts))
        in_use = np.array([(self.sizes[a:b] >= 0).sum() for a, b in pairwise(self.starts)])
        margins = random.permutation(np.repeat(np.arange(n_margins), moves_per_term * (in_use + 5)))
        feature_prior, sizes = self.feature_prior, self.sizes.copy()
        state = sizes[others]
        found = sample(
            rest,
            score[others] - cross.T @ inverse @ score[constants],
            starts,
            np.where(factors > 0, shapes.feature[factors], feature_prior.shape[1]),
            persistence * self._canonical(factors)[1],
            np.column_stack([feature_prior, np.zeros(n_margins)]),
            np.tile(_SIZE_URN, (n_margins, 1)),
            np.ascontiguousarray(np.geomspace(least, largest, len(_SIZE_URN), axis=1) ** -2),
            state,
            margins,
            random.random((len(margins), 2)),
        )
        coefficients, chances = np.zeros((2, len(sizes)))
        (coefficients[others], chances[others]), sizes[others] = found, state
        coefficients[constants] = inverse @ (score[constants] - cross @ found[0])
        return replace(self, coefficients=coefficients, chances=chances, sizes=sizes)

    def _kept(self, margin: int) -> Array:
        """The places of the margin's constant, and of the terms that have earned theirs."""
        first, stop = self.starts[margin : margin + 2]
        worth = (self.chances + (self.sizes >= 0))[first + 1 : stop]
        count = min(3 * self.priors[margin].room // 4, int((worth > _KEPT_CHANCE).sum()))
        return first + np.append(0, 1 + np.argsort(-worth, kind="stable")[:count])

    def _fresh(
        self, margin: int, rows: list[Array], fitted: TermSum, random: np.random.Generator
    ) -> Array:
        """Screened terms, most promising first. ``rows`` holds each row's score and information."""
        shapes, features = self.basis.shapes, np.flatnonzero(self.feature_prior[margin])
        if len(features) == 0:
            return np.empty((0, 2), int)
        weight = self.feature_prior[margin] + self._uses(margin)
        weight /= weight.sum()
        parents = self._parents(margin, weight, random)
        sums = histograms(self.basis, features, parents, *rows)
        found, gain = promising_terms(shapes, features, parents, sums, fitted)
        found, odds = self._canonical(found)
        odds *= np.where(found > 0, weight[shapes.feature[found]], 1).prod(axis=1)
        return found[np.argsort(-gain - np.log(odds), kind="stable")]

    def _canonical(self, factors: Array) -> tuple[Array, Array]:
        """One spelling of each term, and the prior of its shapes."""
        shapes, is_pair = self.basis.shapes, factors[:, 1] > 0
        first, alone = shapes.alone(factors[:, 0])
        spelled = np.where(
            is_pair[:, None], -np.sort(-factors), np.column_stack([first, 0 * first])
        )
        paired = 2 * _PAIR_SHARE * shapes.prior[factors].prod(axis=1)
        return spelled, np.where(is_pair, paired, (1 - _PAIR_SHARE) * alone)

    def _uses(self, margin: int) -> Array:
        """The expected number of this margin's terms that use each feature."""
        own, shapes = slice(*self.starts[margin : margin + 2]), self.basis.shapes
        weight = (self.factors[own] > 0) * self.chances[own, None]
        return np.bincount(
            shapes.feature[self.factors[own]].ravel(), weight.ravel(), len(self.basis.bins)
        )

    def _feature_priors(self) -> Array:
        """(margins, features). What matters to the first margin is likelier to matter to others."""
        varies, found = np.diff(self.basis.shapes.starts) > 0, []
        for margin, prior in enumerate(self.priors):
            weight = varies * (1.0 if prior.features is None else prior.features)
            if margin and weight.any():
                weight = weight * (1 + self._uses(0).clip(max=1))
            found.append(_FEATURE_URN * weight / (weight.sum() or 1))
        return np.array(found)

    def _parents(self, margin: int, weight: Array, random: np.random.Generator) -> Array:
        """The constant, shapes that the margin uses, and the plainest shapes of other features."""
        own, shapes = slice(*self.starts[margin : margin + 2]), self.basis.shapes
        size = np.abs(self.coefficients[own]).repeat(2)
        size = np.bincount(self.factors[own].ravel(), size, 1)
        known = np.flatnonzero(size[1:]) + 1
        known = known[np.argsort(random.exponential(size=len(known)) / size[known])]
        one_a_feature = np.sort(np.unique(shapes.feature[known], return_index=True)[1])
        known = known[one_a_feature[:_KNOWN_PARENTS]]
        features = np.flatnonzero(weight)
        plain = shapes.starts[features[random.permutation(len(features))]]
        return np.concatenate([[0], known, plain[~np.isin(plain, known)]])[:N_PARENTS]
