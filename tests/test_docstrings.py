"""Every public name is described in full and says what it accepts, and its example runs."""

import doctest
import importlib
import inspect
import math
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import is_typeddict

import matplotlib
import pytest
from matplotlib import pyplot

import halfseen
from halfseen import typing
from halfseen._base.docstrings import documented, entries_of, names_in, sections_of
from halfseen.analysis.choices import ColumnChoice, run_of

SHARED = Path(__file__).parents[1] / "docs" / "reference" / "api-shared.md"
# Decimals may move by this much, or by this share, when an estimator changes a little.
DRIFT = 0.02
DECIMAL = re.compile(r" *(-?\d+\.\d*) *")


def exported():
    """What the modules export, and the bases and results that the manual describes."""
    for module in [halfseen, *(getattr(halfseen, name) for name in halfseen._MODULES)]:
        if module.__name__ not in ("halfseen.display", "halfseen.typing"):
            yield from (getattr(module, name) for name in module.__all__)
    for module, name in re.findall(r":: ([a-z_.]+)\.([A-Z]\w+)", SHARED.read_text("utf-8")):
        yield getattr(importlib.import_module(module), name)


def methods_of(kind):
    for name, member in vars(kind).items():
        member = getattr(member, "__func__", member)
        if inspect.isfunction(member) and name[0] != "_":
            described = inspect.getdoc(getattr(kind, name)) or ""
            is_override = member.__doc__ is None and described
            if ":meta private:" not in described and not is_override:
                yield member


def name_of(public):
    return f"{public.__module__.split('.')[1:2]}".strip("[']") + f".{public.__qualname__}"


def sections(public):
    return sections_of(public.__doc__ or "")


def described(public, title):
    entries = entries_of(sections(public).get(title, ""))
    assert all(map(str.strip, entries.values())), f"An entry of {title} has no description."
    return [name for heading in entries for name in names_in(heading)]


def is_result(public):
    return is_dataclass(public) and "Parameters" not in sections(public)


def parameters(public):
    """Each parameter's annotation, as it is written."""
    if is_typeddict(public):
        return {name: kind.__forward_arg__ for name, kind in public.__annotations__.items()}
    if is_result(public):
        return {each.name: each.type for each in fields(public) if each.name[0] != "_"}
    found = inspect.signature(public).parameters
    return {name: each.annotation for name, each in found.items() if name not in ("self", "cls")}


def is_described(thing):
    is_trivial = inspect.isclass(thing) and issubclass(thing, Exception)
    is_trivial = is_trivial and "__init__" not in vars(thing)
    return (inspect.isclass(thing) or inspect.isfunction(thing)) and not is_trivial


NAMES = list(dict.fromkeys(filter(is_described, exported())))
METHODS = [each for kind in filter(inspect.isclass, NAMES) for each in methods_of(kind)]
# These are only ever inherited from, or are called by scikit-learn.
BASES = {"Estimator", "PUEstimator", "IntervalEstimator", "Result"}
NOT_SHOWN = {"get_n_splits", "predict_outcome", "to_shap"}
PUBLIC = [each for each in NAMES + METHODS if each.__name__ not in BASES]


@pytest.mark.parametrize("public", PUBLIC, ids=name_of)
def test_the_docstring_matches_the_signature(public):
    assert sections(public)[""].split("\n\n")[0].endswith(".")
    if is_result(public):
        assert set(parameters(public)) <= set(described(public, "Attributes"))
    else:
        assert sorted(described(public, "Parameters")) == sorted(parameters(public))
    if inspect.isfunction(public):
        returns = inspect.signature(public).return_annotation != "None"
        assert returns == bool({"Returns", "Yields"} & set(sections(public)))
    elif hasattr(public, "fit"):
        assert "n_features_in_" in described(public, "Attributes")


@pytest.mark.parametrize("public", PUBLIC, ids=name_of)
def test_the_signature_says_what_it_accepts(public):
    accepted = list(parameters(public).values())
    returned = [inspect.signature(public).return_annotation] if inspect.isfunction(public) else []
    for annotation in accepted + returned:
        assert "Any" not in annotation.split(" | ")
    # Type checkers take these for Any, so they are for results alone.
    unchecked = {name for name in typing.__all__ if getattr(typing, name) is typing.Any}
    assert is_result(public) or not unchecked & set(re.findall(r"\w+", " ".join(accepted)))


class NearlyEqual(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        wanted, found = DECIMAL.split(want), DECIMAL.split(got)
        return wanted[::2] == found[::2] and all(
            math.isclose(float(a), float(b), rel_tol=DRIFT, abs_tol=DRIFT)
            for a, b in zip(wanted[1::2], found[1::2], strict=True)
        )


@pytest.mark.parametrize(
    "public", [each for each in NAMES if each.__name__ != "IntervalEstimator"], ids=name_of
)
def test_the_example_gives_what_it_shows(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    code, report = sections(public)["Examples"] + "\n", []
    example = doctest.DocTestParser().get_doctest(code, {}, name_of(public), None, None)
    assert any(step.want for step in example.examples)
    doctest.DocTestRunner(NearlyEqual(), verbose=False).run(example, out=report.append)
    pyplot.close("all")
    assert not report, "".join(report)


def test_each_method_is_in_an_example():
    examples = " ".join(sections(each).get("Examples", "") for each in NAMES)
    called = set(re.findall(r"\.(\w+)\(", examples))
    assert {method.__name__ for method in METHODS} - called == NOT_SHOWN


def test_examples_tolerate_only_small_changes():
    agrees = NearlyEqual().check_output
    assert agrees("array([ 0.15, -0.  ])", "array([0.16, 0.01])", 0)
    assert not agrees("array([0.15])", "array([0.19])", 0)
    assert not agrees("True 0.1", "False 0.1", 0)


def test_an_own_description_replaces_the_shared_one():
    @documented(entries_of("a\n    Shared.\nb\n    Shared.\nunused\n    Shared."))
    def function(a, b):
        """Summary.

        Parameters
        ----------
        b
            Its own.
        """

    assert sections(function)["Parameters"] == "a\n    Shared.\nb\n    Its own."


def test_the_jobs_keywords_are_those_that_they_take():
    groups = typing.FileOptions, typing.RunOptions, typing.ColumnOptions
    keywords = [name for group in groups for name in described(group, "Attributes")]
    assert sorted(keywords) == sorted(typing.ColumnOptions.__annotations__)
    columns = [each.name for each in fields(ColumnChoice)]
    assert set(columns) <= set(keywords)
    run_of("file.csv", dict.fromkeys(keywords), columns)
