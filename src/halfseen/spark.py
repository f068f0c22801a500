"""Scoring a Spark DataFrame, one Arrow batch at a time. It needs the extra ``halfseen[spark]``."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow

from halfseen._base.estimator import Estimator
from halfseen._base.loading import fitted_model
from halfseen._parallel.dispatch.scoring import blank_row, on_one_thread
from halfseen.errors import InputError, listed
from halfseen.typing import FilePath

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = ["score"]


def score(
    model: Estimator | FilePath, frame: DataFrame, keep: Iterable[str] | None = None
) -> DataFrame:
    """The Spark DataFrame with the model's predictions added. Nothing runs until Spark needs it.

    Parameters
    ----------
    model
        A fitted model, or the path of a model file. It is sent to the executors, which need
        halfseen installed but not the file.
    frame
        The rows to score.
    keep
        The columns to carry over, such as an id; all by default. Where a name repeats, as after a
        join, each column of that name is carried over.

    Returns
    -------
    pyspark.sql.DataFrame
        With ``uplift``, or ``uplift_ARM`` for each of several arms; for a PU model,
        ``probability`` and ``propensity``.

    Examples
    --------
    >>> from pyspark.sql import SparkSession  # doctest: +SKIP
    >>> from halfseen import spark
    >>> people = SparkSession.builder.getOrCreate().read.parquet("people")  # doctest: +SKIP
    >>> spark.score("model.halfseen", people, keep=["id"]).columns  # doctest: +SKIP
    ['id', 'uplift']
    """
    from pyspark.sql import types

    model = fitted_model(model)
    if not hasattr(frame, "mapInArrow"):
        raise InputError("The frame is not a Spark DataFrame.", "Give one, or use model.predict.")
    names = frame.columns
    needed = _needed(model, names)
    added = list(model._score_columns(blank_row(model, needed)))
    wanted = names if keep is None else [keep] if isinstance(keep, str) else list(keep)
    if absent := [name for name in wanted if name not in names]:
        raise InputError(f"The DataFrame has no column {listed(absent)}.", "Correct keep=.")
    if taken := [name for name in wanted if name.lower() in map(str.lower, added)]:
        raise InputError(f"The DataFrame already has {listed(taken)}.", "Rename or drop it.")
    # Columns go by their places: a name may repeat, or hold a point as a struct's field does.
    plain = frame.toDF(*map(_alias, range(len(names))))
    kept = list(range(len(names)))
    if keep is not None:
        kept = [place for name in dict.fromkeys(wanted) for place in kept if names[place] == name]
    fields = [plain.schema[place] for place in kept]
    fields += [types.StructField(_alias(name), types.DoubleType()) for name in added]
    sent = plain.select(*map(_alias, sorted({*kept, *needed.values()})))
    scored = partial(_scored, on_one_thread(model), needed, kept)
    found = sent.mapInArrow(scored, types.StructType(fields))
    return found.toDF(*(names[place] for place in kept), *added)


def _needed(model: Estimator, names: list[str]) -> dict[str, int]:
    """The columns to hand to the model, and the place of each."""
    schema = model._encoder.schema
    if not schema.has_names:
        return {_alias(place): place for place in range(len(names))}
    counts, places = Counter(names), {name: place for place, name in enumerate(names)}
    unused = set(schema.names) - {schema.names[position] for position in schema.needed}
    if repeated := [name for name in schema.names if counts[name] > 1 and name not in unused]:
        raise InputError(
            f"The DataFrame has several columns called {listed(repeated)}, which the model needs.",
            "Drop or rename all but one, before the join if they come from one.",
        )
    # Given any column at all, the model names those that it lacks.
    return {name: places[name] for name in schema.names if counts[name] == 1} or {_alias(0): 0}


def _alias(column: int | str) -> str:
    return f"c{column}"


def _scored(
    model: Estimator, needed: dict[str, int], kept: list[int], batches: Iterator[Any]
) -> Iterator[Any]:
    for batch in filter(len, batches):
        X = pyarrow.table({name: batch[_alias(place)] for name, place in needed.items()})
        scores = {_alias(name): values for name, values in model._score_columns(X).items()}
        yield pyarrow.record_batch({name: batch[name] for name in map(_alias, kept)} | scores)
