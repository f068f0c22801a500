"""An objective on linear margins: its loss, gradient and curvature as sums over partitions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import lapack

from halfseen._base.arrays import Array, Rows
from halfseen._base.folds import spread_rows
from halfseen._data.design import Design
from halfseen._engines.objectives import Objective
from halfseen._parallel.blocks import summed
from halfseen._parallel.partitions import Totals, add_up

# With this many rows a parameter, curvature from a sample is within a few percent.
_SAMPLE_ROWS_PER_PARAMETER = 600
_FEWEST_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Curvature:
    """Fisher information: a full block for some parameters, the diagonal for the others."""

    block: Array
    diagonal: Array
    exact: Array
    """Positions of the block's parameters."""
    rest: Array
    total: float
    """The information about the first intercept, which sets the scale."""
    noise: float
    """The gradient's variance relative to the information; 1 for a true likelihood."""
    is_sampled: bool

    def times(self, vector: Array) -> Array:
        result = np.empty(len(vector))
        result[self.exact] = self.block @ vector[self.exact]
        result[self.rest] = self.diagonal * vector[self.rest]
        return result

    def inverse(self, penalty: Array) -> Inverse:
        """The inverse of the information plus a diagonal penalty."""
        matrix = self.block.copy()
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        # The block is summed in single precision; this outweighs its rounding.
        slack = 1e-6 * diagonal
        diagonal += penalty[self.exact] + slack
        for _ in range(40):
            root, failed = lapack.dpotrf(matrix, lower=True)
            if not failed:
                break
            slack = 10 * slack + 1e-12
            diagonal += slack
        return Inverse(self, root, 1 / (self.diagonal + penalty[self.rest]))


@dataclass(frozen=True)
class Inverse:
    """A factorised, penalised curvature."""

    curvature: Curvature
    root: Array
    reciprocal: Array

    def times(self, vector: Array) -> Array:
        exact, rest = self.curvature.exact, self.curvature.rest
        if len(rest) == 0:
            return lapack.dpotrs(self.root, vector, lower=True)[0]
        result = np.empty(len(vector))
        result[exact] = lapack.dpotrs(self.root, vector[exact], lower=True)[0]
        result[rest] = self.reciprocal * vector[rest]
        return result

    def diagonal(self) -> Array:
        result = np.empty(len(self.root) + len(self.reciprocal))
        result[self.curvature.exact] = np.square(lapack.dtrtri(self.root, lower=True)[0]).sum(0)
        result[self.curvature.rest] = self.reciprocal
        return result


@dataclass(frozen=True)
class Problem:
    """One design for each margin of an objective. Their parameters are laid end to end."""

    designs: Sequence[Design]
    objective: Objective
    pinned: int | None = None
    """A parameter that fits leave where it starts."""

    def __len__(self) -> int:
        return len(self.designs[0])

    @cached_property
    def spans(self) -> list[slice]:
        """Where each margin's intercept and coefficients lie."""
        ends = accumulate((1 + design.width for design in self.designs), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def n_parameters(self) -> int:
        return self.spans[-1].stop

    def start(self) -> Array:
        """The parameters of constant margins."""
        parameters = np.zeros(self.n_parameters)
        parameters[[span.start for span in self.spans]] = self.objective.intercepts()
        return parameters

    def take(self, rows: Rows) -> Problem:
        designs = [design.without_frame() for design in self.designs]
        return Problem([d.take(rows) for d in designs], self.objective.take(rows), self.pinned)

    def margins(self, parameters: Array) -> list[Array]:
        return [d.margins(parameters[s]) for d, s in zip(self.designs, self.spans, strict=True)]

    @summed
    def evaluate(self, parameters: Array) -> tuple[float, Array]:
        """The loss and its gradient."""
        stored = self._unstandardise(parameters)

        def sums(part: Problem) -> tuple[float, Array]:
            loss, slopes = part.objective.terms(part._products(stored))
            return loss, np.concatenate([*map(Design.sums, part.designs, slopes)])

        loss, gradient = add_up(sums, self._parts or [self])
        for design, span in zip(self.designs, self.spans, strict=True):
            design.layout.standardise_sums(gradient[span])
        return loss, gradient

    def curvature(self, parameters: Array, may_sample: bool = False) -> Curvature:
        """The Fisher information, from :attr:`sample` where that is allowed and there is one."""
        source = self.sample if may_sample and self.sample is not None else self
        return self._curvature(*source._information(parameters), len(self) / len(source))

    def without_folds(self, parameters: Array, folds: Array) -> list[tuple[Array, Curvature]]:
        """The gradient and the curvature without each fold, and then with all, from one pass."""
        sums = self._sums_by_fold(parameters, folds, np.unique(folds).tolist())
        found = []
        for fold in range(len(sums) + 1):
            kept = zip(*sums[:fold], *sums[fold + 1 :], strict=True)
            gradient, block, diagonal, squares = (np.sum(each, axis=0) for each in kept)
            found.append((gradient, self._curvature(block, diagonal, squares, 1.0)))
        return found

    @summed
    def _sums_by_fold(self, parameters: Array, folds: Array, names: list[int]) -> list[Totals]:
        parts = (self.take(np.flatnonzero(folds == fold)) for fold in names)
        return [(part.evaluate(parameters)[1], *part._information(parameters)) for part in parts]

    def _curvature(self, block: Array, diagonal: Array, squares: float, factor: float) -> Curvature:
        """From the sums of :meth:`_information` over one row in ``factor``."""
        exact, rest, scale = self._exact_columns
        noise, block = squares / max(block[0, 0], 1e-300), block * (factor * np.outer(scale, scale))
        total = max(block[0, 0], 1e-3)
        return Curvature(block, factor * diagonal, exact, rest, total, noise, factor != 1)

    @summed
    def _information(self, parameters: Array) -> tuple[Array, Array, float]:
        stored = self._unstandardise(parameters)
        ends = list(accumulate((1 + design.layout.n_exact for design in self.designs), initial=0))

        def sums(part: Problem) -> tuple[Array, Array, float]:
            margins = part._products(stored)
            roots = part.objective.information_roots(margins)
            slope = part.objective.terms(margins)[1][0]
            order = "F" if part.designs[0].dense.strides[0] <= 8 else "C"
            scaled = np.empty((len(part), ends[-1]), np.float32, order=order)  # type: ignore[call-overload]
            diagonals = []
            for design, root, (start, stop) in zip(
                part.designs, roots, pairwise(ends), strict=True
            ):
                design.write_exact(root, scaled[:, start:stop])
                diagonals.append(design.squares(root * root, design.layout.n_exact))
            return (
                (scaled.T @ scaled).astype(float),
                np.concatenate(diagonals),
                float(slope @ slope),
            )

        return add_up(sums, self._parts or [self])

    @cached_property
    def sample(self) -> Problem | None:
        """Evenly spread rows, where a small share of them shows the curvature well."""
        if any(d.layout.n_exact < d.width for d in self.designs):
            return None
        wanted = max(_FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER * self.n_parameters)
        if len(self) < 2.5 * wanted:
            return None
        sample = self.take(spread_rows(len(self), wanted))
        target, weight = sample.objective.target, sample.objective.weight
        usual = np.median(target[:1001])
        has_events = np.count_nonzero((target != usual) & (weight != 0)) >= 10 * self.n_parameters
        return sample if has_events else None

    @cached_property
    def _parts(self) -> list[Problem]:
        """The partitions; none where the problem is small enough to be its own."""
        partitions = self.designs[0].partitions()
        return [self.take(rows) for rows in partitions] if len(partitions) > 1 else []

    @cached_property
    def _exact_columns(self) -> tuple[Array, Array, Array]:
        """Positions of the exact parameters and of the rest, and the exact columns' scales."""
        is_exact = np.concatenate(
            [np.arange(1 + d.width) <= d.layout.n_exact for d in self.designs]
        )
        scale = np.concatenate([np.append(1, design.layout.scale) for design in self.designs])
        return np.flatnonzero(is_exact), np.flatnonzero(~is_exact), scale[is_exact]

    def _unstandardise(self, parameters: Array) -> list[tuple[float, Array]]:
        pairs = zip(self.designs, self.spans, strict=True)
        return [design.layout.unstandardise(parameters[span]) for design, span in pairs]

    def _products(self, stored: list[tuple[float, Array]]) -> list[Array]:
        return [d.stored_margins(*pair) for d, pair in zip(self.designs, stored, strict=True)]
