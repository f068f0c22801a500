"""Scoring a Spark DataFrame, one Arrow batch at a time. It needs the extra ``halfseen[spark]``."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow

from halfseen.errors import InputError, listed
from halfseen.estimator import Estimator
from halfseen.loading import load_model
from halfseen.scale.scoring import blank_row, on_one_thread

__all__ = ["score"]


def score(model: Any, frame: Any, keep: Iterable[str] | None = None) -> Any:
    """The Spark DataFrame with the model's predictions added. Nothing runs until Spark needs it.

    Parameters
    ----------
    model : a fitted model, or the path of a model file
        It is sent to the executors, which need halfseen installed but not the file.
    frame : pyspark.sql.DataFrame
    keep : the columns to carry over, such as an id; all by default

    Returns
    -------
    pyspark.sql.DataFrame
        With ``uplift``, or ``uplift_ARM`` for each of several arms; for a PU model,
        ``probability`` and ``propensity``.
    """
    from pyspark.sql import types

    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not hasattr(frame, "mapInArrow"):
        raise InputError("The frame is not a Spark DataFrame.", "Give one, or use model.predict.")
    if not isinstance(model, Estimator):
        raise InputError(
            f"{type(model).__name__} is not a halfseen model.", "Give one, or its file."
        )
    added = list(model._score_columns(blank_row(model, frame.columns)))
    kept = frame.columns if keep is None else [keep] if isinstance(keep, str) else list(keep)
    if absent := [name for name in kept if name not in frame.columns]:
        raise InputError(f"The DataFrame has no column {listed(absent)}.", "Correct keep=.")
    if taken := [name for name in kept if name.lower() in map(str.lower, added)]:
        raise InputError(f"The DataFrame already has {listed(taken)}.", "Rename or drop it.")
    fields = [frame.schema[name] for name in kept]
    fields += [types.StructField(name, types.DoubleType()) for name in added]
    # mapInArrow would take a point in a name for a field of a struct.
    plain = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
    scored = partial(_scored, on_one_thread(model), frame.columns, kept)
    return plain.mapInArrow(scored, types.StructType(fields))


def _scored(
    model: Estimator, names: list[str], kept: list[str], batches: Iterator[Any]
) -> Iterator[Any]:
    for batch in filter(len, batches):
        batch = batch.rename_columns(names)
        scores = model._score_columns(pyarrow.Table.from_batches([batch]))
        yield pyarrow.record_batch({name: batch[name] for name in kept} | scores)
