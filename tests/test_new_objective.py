"""Losses that the library does not know work in every engine, with nothing but their class."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from halfseen._data.encoder import learn_encoder
from halfseen._engines.objectives import Link, Objective, Squared
from halfseen.learners import Boosting, LinearLearner, make_learner, models_from_state
from halfseen.learners.terms import TermsLearner

LEARNERS = {
    "linear": LinearLearner(),
    "boosted": make_learner(Boosting(max_depth=2), None, 0),
    "boosted from linear": make_learner(Boosting(linear_start=True), None, 0),
    "terms": TermsLearner(0),
}


class Gamma(Objective):
    link = Link.LOG
    is_likelihood = False

    def terms(self, margins):
        ratio = self.target / self.link.mean(margins[0])
        return float(self.weight @ (ratio + margins[0])), [self.weight * (1 - ratio)]

    def information_roots(self, margins):
        return [np.sqrt(np.abs(self.weight))]

    def intercepts(self):
        return [float(np.log(self.mean_target()))]


@dataclass(frozen=True)
class Huber(Objective):
    bend: float

    link = Link.IDENTITY
    is_likelihood = False

    def terms(self, margins):
        residual = margins[0] - self.target
        slope = residual.clip(-self.bend, self.bend)
        return float(self.weight @ (slope * (residual - slope / 2))), [self.weight * slope]

    def information_roots(self, margins):
        return [np.sqrt(np.abs(self.weight))]

    def intercepts(self):
        return [float(np.median(self.target))]

    def in_units(self, origin, unit):
        return replace(super().in_units(origin, unit), bend=self.bend / unit)


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    X = random.standard_normal((3000, 4))
    return learn_encoder(X, np.ones(3000))[1], X[:, 0] - 0.5 * X[:, 1], random


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_gamma_loss_finds_the_mean(name, unit, rows):
    design, margin, random = rows
    mean = unit * np.exp(margin)
    model = LEARNERS[name].fit(design, Gamma(mean * random.gamma(2, 0.5, 3000), np.ones(3000)))
    assert np.log(model.predict(design) / mean).std() < (0.2 if name == "boosted" else 0.08)
    assert np.median(model.predict(design) / mean) == pytest.approx(1, abs=0.05)
    (restored,) = models_from_state([model.state()], design.layout, 1)
    assert np.array_equal(restored.predict(design), model.predict(design))


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_huber_loss_withstands_outliers(name, unit, rows):
    design, truth, random = rows
    y = unit * (truth + random.standard_normal(3000) + 50 * (random.random(3000) < 0.03))
    robust, plain = (
        np.abs(LEARNERS[name].fit(design, loss).predict(design) / unit - truth).mean()
        for loss in (Huber(y, np.ones(3000), 1.5 * unit), Squared(y, np.ones(3000)))
    )
    assert robust < 0.2 and plain > 1
