"""The kernel mean estimator of a mixture's proportion (Ramaswamy, Scott and Tewari 2016).

Stepping from the labelled rows' mean past the unlabelled rows' takes positives out of the
mixture. Once none are left, the point is no distribution's mean, and leaves the rows' hull.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from halfseen._base.arrays import Array
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._parallel.partitions import run_all
from halfseen.inference import Estimate, from_std_error

# The projection's time grows steeply with both, so several small draws stand in for one large.
_MOST_ROWS = 600
_LANDMARKS = 150
_N_DRAWS = 8
# The paper's kernel widths, over the typical distance, and its longest step.
_WIDTHS = np.geomspace(0.1, 10, 5)
_LONGEST_STEP = 10.0
# The threshold lies this far from the slope just past the unlabelled rows' mean to the steepest.
_FIRST_STEP, _THRESHOLD = 1.025, 0.2
# The weight of the equation that the rows' weights add up to 1; the halvings that reach 1%.
_CONSTRAINT, _HALVINGS = 10.0, 7


def kernel_frequency(design: Design, rows: Labelled, random: np.random.Generator) -> Estimate:
    """The label frequency, from several draws of the rows, whose spread gives its error."""
    sides = [rows.weight * side for side in (rows.labelled, 1 - rows.labelled)]
    sizes = [min(_MOST_ROWS, int(np.count_nonzero(side))) for side in sides]

    def of_draw(random: np.random.Generator) -> float:
        drawn = [
            random.choice(len(side), size, p=side / side.sum())
            for side, size in zip(sides, sizes, strict=True)
        ]
        table = design.without_frame().take(np.concatenate(drawn)).scaled()
        hidden = _positive_share(*_embed(table, sizes[0], int(random.integers(2**31))))
        return float(sides[0].sum() / (sides[0].sum() + hidden * sides[1].sum()))

    found = np.array(run_all(of_draw, random.spawn(_N_DRAWS)))
    overlap = max(size / np.count_nonzero(side) for side, size in zip(sides, sizes, strict=True))
    error = found.std(ddof=1) * np.sqrt(overlap + 1 / _N_DRAWS)
    return from_std_error(found.mean(), error, 0.95, sizes[0], _N_DRAWS - 1)


def _embed(table: Array, n_labelled: int, seed: int) -> tuple[Array, Array, Array]:
    """The rows' features and each side's mean, under the kernel that parts those means most."""
    # These are slow to import, and few fits need them.
    from sklearn.kernel_approximation import Nystroem
    from sklearn.metrics.pairwise import euclidean_distances

    typical = float(euclidean_distances(table, squared=True).mean()) or 1.0
    found = []
    for width in _WIDTHS:
        kernel = Nystroem(
            gamma=0.5 / (typical * width**2),
            n_components=min(_LANDMARKS, table.shape[0]),
            random_state=seed,
        )
        points = kernel.set_output(transform="default").fit_transform(table)
        found.append((points, points[:n_labelled].mean(axis=0), points[n_labelled:].mean(axis=0)))
    return max(found, key=lambda each: float(np.linalg.norm(each[1] - each[2])))


def _positive_share(points: Array, labelled: Array, unlabelled: Array) -> float:
    """The share of positives among the unlabelled, by the paper's threshold on the slope, KM2."""
    hull = np.vstack([points.T, np.full(len(points), _CONSTRAINT)])

    def slope(step: float) -> float:
        """Of the distance from the hull, which is along the residual."""
        goal = np.append(labelled + step * (unlabelled - labelled), _CONSTRAINT)
        weights, distance = nnls(hull, goal, maxiter=30 * len(points))
        return float((goal - hull @ weights)[:-1] @ (unlabelled - labelled) / max(distance, 1e-9))

    steepest = np.linalg.norm(unlabelled - labelled)
    threshold = (1 - _THRESHOLD) * slope(_FIRST_STEP) + _THRESHOLD * steepest
    low, high = 0.0, 1 - 1 / _LONGEST_STEP
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if slope(1 / (1 - middle)) > threshold else (middle, high)
    return (low + high) / 2
