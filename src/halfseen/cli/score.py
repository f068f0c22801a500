"""``halfseen score``: a saved model's predictions for new rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import halfseen
from halfseen.cli import results
from halfseen.cli.options import ColumnChoice, Run
from halfseen.cli.places import may_use_cluster, opened, worked_out
from halfseen.cli.selection import Selection
from halfseen.errors import InputError
from halfseen.files.datafile import DataFile
from halfseen.files.writing import write_table
from halfseen.partitions import use_threads
from halfseen.tables.columns import Column


@may_use_cluster
@use_threads(-1)
def run_score(run: Run, model_path: Path, id_column: str | None) -> None:
    assert run.out is not None
    results.check_outputs(run, other_inputs=[model_path])
    model = halfseen.load(model_path)
    with results.collected_notes(), file_for(model, run) as data:
        selection = Selection(data, ColumnChoice(id=id_for(model, data, id_column)))
        scores = worked_out(run, data, partial(model._score_columns, features_for(model, data)))
        write_table(run.out, selection.identity() | scores)
    results.say(f"Scored {data.n_rows:,} rows into {run.out}")


@contextmanager
def file_for(model: Any, run: Run, needing_memory: str | None = None) -> Iterator[DataFile]:
    """The run's file. A code that meant no value in training must not be a number now."""
    with opened(run, needing_memory) as data:
        data.adopt(*(str(model.notes_.get(option) or "") for option in ("missing", "codes")))
        yield data


def id_for(model: Any, data: DataFile, given: str | None) -> str | None:
    """The identifier column: the one given, or else the one used in training."""
    trained = model.notes_.get("id")
    return given or (trained if trained in data.names else None)


def features_for(model: Any, data: DataFile) -> dict[str, Column]:
    """The file's columns that the model uses, each read as the kind it was in training."""
    schema = model._encoder.schema
    if not schema.has_names:
        if len(data.names) != len(schema.names):
            raise InputError(
                f"The model was fitted on {len(schema.names)} unnamed columns, and the file has "
                f"{len(data.names)}.",
                "Give a file with just those columns in the same order, or fit on a data frame.",
            )
        return {n: data.as_trained(n, schema.categories.get(p)) for p, n in enumerate(data.names)}
    used = {
        schema.names[p]: schema.categories.get(p) for p in (*schema.numeric, *schema.categories)
    }
    present = [name for name in used if name in data.names] or data.names[:1]
    data.read_ahead([name for name in present if used.get(name, []) is None])
    return {name: data.as_trained(name, used.get(name, [])) for name in present}
