"""Fitting prototype models to any objective, with a ridge penalty chosen by the evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.design import Design, plain_design
from halfseen._engines.linear.fitting import fit_linear, held_out_margins
from halfseen._engines.linear.problem import Problem
from halfseen._engines.objectives import Objective
from halfseen._engines.prototypes.centres import Centres
from halfseen._engines.prototypes.model import PrototypeModel, nearness
from halfseen._engines.prototypes.space import Space
from halfseen._engines.trees.sample import Binned
from halfseen._parallel.partitions import run_all, split_rows

# Clusters then hold enough people for most of them to be kept.
_ROWS_PER_CENTRE = 8
# Keeps the whitening finite where centres nearly coincide.
_JITTER = 1e-3
# A kernel's whitened columns are nearly orthogonal, and past so many they are small beside the
# penalty. The diagonal of their curvature then guides the solver as well, in half the time.
_LEADING_AXES = 64


@dataclass(frozen=True)
class Prototypes:
    """Centres found without the target, and the rows' ``columns``: nearness times ``mixing``."""

    space: Space
    centres: list[Centres]
    mixing: Array
    columns: Design

    @classmethod
    def of(
        cls,
        space: Space,
        rows: Binned,
        sizes: Sequence[int],
        is_shared: bool,
        random: np.random.Generator,
    ) -> Prototypes:
        """A set of centres for each size, with memberships or else a Gaussian kernel.

        A kernel's columns are whitened (Nystrom's method), so that ridge on them is kernel ridge.
        """
        points, most = space.points(rows.bins.T), max(len(rows.people) // _ROWS_PER_CENTRE, 1)
        centres = [Centres.of(points, rows.people, min(n, most), is_shared, random) for n in sizes]
        mixing = np.eye(sum(map(len, centres)))
        if not is_shared:
            start = 0
            for each in centres:
                values, vectors = np.linalg.eigh(each.nearness(each.places))
                own, start = slice(start, start + len(each)), start + len(each)
                mixing[own, own] = (vectors / np.sqrt(values.clip(0) + _JITTER))[:, ::-1]
        # The curvature is summed in single precision anyway, and reads a column at a time.
        columns = np.empty((len(points), len(mixing)), np.float32, order="F")
        single = mixing.astype(np.float32)

        def write(part: slice) -> None:
            columns[part] = nearness(centres, points[part]).astype(np.float32) @ single

        run_all(write, split_rows(len(points), 4 * len(mixing)))
        design = plain_design(columns)
        if len(centres) == 1 and not is_shared:
            n_exact = min(design.width, _LEADING_AXES)
            design = replace(design, layout=replace(design.layout, n_exact=n_exact))
        return cls(space, centres, mixing, design)

    def fit(
        self, objective: Objective, folds: Array, groups: Array | None
    ) -> tuple[list[PrototypeModel], Array]:
        """A model of each margin, and their (margins, n) values out of fold."""
        problem = Problem([self.columns] * len(objective.intercepts()), objective)
        solution = fit_linear(problem, "auto", groups)
        models = [
            PrototypeModel(
                self.space, self.centres, np.append(own[0], self.mixing @ own[1:]), objective.link
            )
            for own in (solution.parameters[span] for span in problem.spans)
        ]
        return models, held_out_margins(problem, solution, folds)
