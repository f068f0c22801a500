"""What every fit on the same rows shares: their bins, their folds, and the features' shapes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import shared_draws
from halfseen._data.design import Design
from halfseen._engines.objectives import Objective
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.shapes import Shapes, learn_shapes
from halfseen._engines.trees.binning import Binner, bin_contents, learn_bins
from halfseen._parallel.blocks import Blocked, rowwise
from halfseen._parallel.partitions import run_all, split_rows
from halfseen.errors import InputError

_ROWS_FOR_FINE_BINS = 3000
# Rows times this many terms stay in cache.
_TERMS_PER_ROW = 250
# Rows that repeat this often on average are added up first, which halves a pass or better.
_REPEATS = 4
# The shapes of a feature take about 170 kB, however few the rows.
MOST_FEATURES = 50_000


@dataclass(frozen=True)
class Basis:
    """The rows in ``order``, which puts each block ``fold`` by fold; ``bins`` is (features, n)."""

    binner: Binner
    shapes: Shapes
    order: Array
    bins: Array
    groups: Array | None
    fold: Array
    n_folds: int
    distinct: Distinct | None = None

    @classmethod
    def of(
        cls,
        design: Design,
        objective: Objective,
        folds: Array,
        groups: Array | None,
        random: np.random.Generator,
        max_bins: int | None = None,
        with_steep: bool = False,
    ) -> Basis:
        """The objective's target orders the levels of categories too large for a bin each."""
        if (count := len(np.unique(design.layout.source))) > MOST_FEATURES:
            raise InputError(
                f"There are {count:,} features; this model's limit is {MOST_FEATURES:,}.",
                "Choose fewer, or use a linear model such as TwoModel or LinearSAR.",
            )

        def signal() -> tuple[Array, Array, Array]:
            return objective.target, objective.weight, shared_draws(folds, groups, random)

        max_bins = max_bins or (64 if len(design) < _ROWS_FOR_FINE_BINS else 128)
        binner, bins = learn_bins(design, max_bins, signal)
        shapes = learn_shapes(*bin_contents(design, binner, bins), binner.is_category, with_steep)
        order, by_feature = _fold_by_fold(folds, bins)
        groups = None if groups is None else groups[order]
        basis = cls(binner, shapes, order, by_feature, groups, folds[order], int(folds.max()) + 1)
        return replace(basis, distinct=Distinct.of(basis))

    @cached_property
    def folds(self) -> list[slice]:
        return [
            slice(*ends) for ends in pairwise(np.searchsorted(self.fold, range(self.n_folds + 1)))
        ]

    @cached_property
    def fold_parts(self) -> list[list[slice]]:
        """Each fold's partitions."""
        return [
            [
                slice(fold.start + part.start, fold.start + part.stop)
                for part in split_rows(fold.stop - fold.start, _TERMS_PER_ROW)
            ]
            for fold in self.folds
        ]

    @cached_property
    def parts(self) -> list[slice]:
        return split_rows(len(self.order), 60)

    def values(self, factors: Array, rows: slice) -> Array:
        """The products of these (terms, 2) shapes, (terms, rows)."""
        from halfseen._engines.terms.kernels import write_terms

        out = np.empty((len(factors), rows.stop - rows.start), np.float32)
        write_terms(self.bins, rows.start, self.shapes.table, self.shapes.feature, factors, out)
        return out

    @rowwise
    def margins(self, model: TermSum) -> Array:
        if self.distinct is not None:
            return self.distinct.basis.margins(model).take(self.distinct.place)
        return np.concatenate(
            run_all(
                lambda rows: model.of_bins(np.ascontiguousarray(self.bins[:, rows])), self.parts
            )
        )


@dataclass(frozen=True)
class Distinct:
    """One row for each fold and set of bins that occur, and each row's ``place`` among those."""

    basis: Basis
    place: Array

    @classmethod
    def of(cls, whole: Basis) -> Distinct | None:
        """None where too few rows repeat, or they lie in blocks."""
        sizes = [whole.n_folds, *whole.binner.n_bins.tolist()]
        if isinstance(whole.order, Blocked) or np.log2(sizes).sum() > 62:
            return None
        key = whole.fold.astype(np.int64)
        for size, bins in zip(sizes[1:], whole.bins, strict=True):
            key = key * size + bins
        keys, place = np.unique_inverse(key)
        if len(key) < _REPEATS * len(keys):
            return None
        rows = np.empty(len(keys), int)
        rows[place] = np.arange(len(key))
        bins, fold = np.ascontiguousarray(whole.bins[:, rows]), whole.fold[rows]
        return cls(
            replace(whole, order=whole.order[rows], bins=bins, groups=None, fold=fold), place
        )

    def sums(self, per_row: Array) -> Array:
        return np.bincount(self.place, per_row).astype(np.float32)


@rowwise
def _fold_by_fold(folds: Array, bins: Array) -> tuple[Array, Array]:
    order = np.argsort(folds, kind="stable")
    return order, np.ascontiguousarray(bins[order].T)
