"""Each kind of run says and writes what it was pinned to."""

import json

import golden
import pytest


def leaves(value, route=""):
    if not isinstance(value, dict | list):
        return {route: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in leaves(part, f"{route}/{key}").items()}


def assert_alike(found, pinned):
    assert leaves(found) == {
        route: pytest.approx(value, rel=1e-4, abs=1e-7) if isinstance(value, float) else value
        for route, value in leaves(pinned).items()
    }


@pytest.mark.parametrize("name", golden.RUNS)
def test_a_run_gives_its_pinned_results(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pinned = json.loads((golden.FOLDER / f"{name}.json").read_text())
    found = golden.written(golden.RUNS[name])
    assert_alike(found, pinned)
