"""A quick run of benchmarks/confounding.py, on seeds of its own."""

import importlib
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:Poor overlap")


def test_intervals_cover_under_every_simulated_kind(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    benchmark, problems = map(importlib.import_module, ("confounding", "confounding_problems"))
    kinds = [kind.__name__ for kind in problems.SIMULATED]
    found = pd.DataFrame(benchmark.results(["halfseen"], kinds, range(5000, 5004)))
    assert found.error.notna().all()  # no refusals
    assert found.covers.mean() >= 0.85
    # Linear nuisances miss by several widths on the curved, stepped and interacting kinds.
    assert (found.error / found.width).groupby(found.kind).mean().abs().max() < 0.6
