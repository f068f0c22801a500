"""Letting a fit or a metric take rows that are in a file, on a cluster, or just very many."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from scipy import sparse

from halfseen._parallel.blocks import Blocked, WholeRows, blockwise, is_dask, is_large, needs_memory
from halfseen._parallel.dispatch.inputs import (
    PER_ROW,
    count_rows,
    first_blocked,
    in_one_form,
    parts_of,
)
from halfseen._parallel.dispatch.lazy import with_scalars_computed
from halfseen.learners.base import is_learner

Function = TypeVar("Function", bound=Callable[..., Any])


def whole_rows_for(
    what: str, is_asked: Callable[[dict[str, Any]], Any]
) -> Callable[[Function], Function]:
    """Below :func:`scalable`: declare that the arguments may ask for what needs all the rows."""

    def declare(function: Function) -> Function:
        function.needing_memory = lambda given: what if is_asked(given) else None  # type: ignore[attr-defined]
        return function

    return declare


def scalable(function: Function) -> Function:
    """For a function of per-row inputs whose work can be done in blocks.

    Many rows in memory are cut into the same blocks, so that the result is the same from
    anywhere. Without features nothing is drawn at random, and they can stay whole.
    """
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def wrapped(*args: Any, **keywords: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | keywords
        given = with_scalars_computed(given)
        inputs = {name: given[name] for name in PER_ROW if given.get(name) is not None}
        if is_learner(inputs.get("propensity")):
            del inputs["propensity"]
        is_remote, blocked = any(map(is_dask, parts_of(inputs))), first_blocked(inputs)
        is_whole = not is_remote and blocked is None
        if is_whole and not is_large(count_rows(inputs.get("X"))):
            return function(*args, **keywords)
        inspect.signature(function).bind(*args, **keywords)  # for Python's own TypeError
        if what := _needing_memory(function, given):
            if is_whole:
                return function(*args, **keywords)
            raise needs_memory(what)
        if is_remote:
            from halfseen._parallel.dispatch.cluster import call_on_cluster

            return call_on_cluster(function.__name__ if "self" in given else wrapped, given, inputs)
        with blockwise():
            result = function(**given | in_one_form(inputs))
        _settle_rows(given.get("self"), is_whole)
        return result

    return wrapped  # type: ignore[return-value]


def scalable_fit(fit: Function) -> Function:
    """The same for an estimator's ``fit``, which on a cluster is made of a copy."""
    anywhere = scalable(fit)

    @wraps(fit)
    def wrapped(self: Any, *args: Any, **keywords: Any) -> Any:
        if (fitted := anywhere(self, *args, **keywords)) is not self:
            self.__dict__ = vars(fitted) | self.get_params(deep=False)
        return self

    return wrapped  # type: ignore[return-value]


def _needing_memory(function: Any, given: dict[str, Any]) -> str | None:
    if "self" in given and (what := given["self"]._needing_memory()):
        return what
    if hasattr(function, "needing_memory") and (what := function.needing_memory(given)):
        return what
    for name, value in given.items():
        if sparse.issparse(value):
            return "A sparse matrix"
        if isinstance(value, WholeRows) or (name != "self" and _is_foreign_learner(value)):
            return type(value).__name__
    return None


def _is_foreign_learner(value: Any) -> bool:
    return hasattr(type(value), "fit")


def _settle_rows(model: Any, fit_in_memory: bool) -> None:
    """A fitted model must not hold on to the blocks."""
    for name, value in list(getattr(model, "__dict__", {}).items()):
        if isinstance(value, Blocked):
            setattr(model, name, value[0:]) if fit_in_memory else delattr(model, name)
