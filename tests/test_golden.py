"""Each kind of run says and writes what it was pinned to."""

import json

import golden
import pytest


def leaves(value, route=""):
    if not isinstance(value, dict | list):
        return {route: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in leaves(part, f"{route}/{key}").items()}


@pytest.mark.parametrize("name", golden.RUNS)
def test_a_run_gives_its_pinned_results(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pinned = json.loads((golden.FOLDER / f"{name}.json").read_text())
    found = golden.written(golden.RUNS[name])
    assert leaves(found) == pytest.approx(leaves(pinned), rel=1e-4, abs=1e-7)
