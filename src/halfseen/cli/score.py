"""``halfseen score``: a saved model's predictions for new rows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import halfseen
from halfseen.arrays import Array
from halfseen.cli import results
from halfseen.cli.datafile import DataFile
from halfseen.cli.options import ColumnChoice, Run
from halfseen.cli.selection import Selection
from halfseen.errors import InputError
from halfseen.tables.columns import Column
from halfseen.tables.text import level_text


def run_score(run: Run, model_path: Path, id_column: str | None) -> None:
    assert run.out is not None
    results.check_outputs(run, other_inputs=[model_path])
    with results.collected_notes():
        model = halfseen.load(model_path)
        data = file_for(model, run)
        selection = Selection(data, ColumnChoice(id=id_for(model, data, id_column)))
        X = features_for(model, data)
        if hasattr(model, "arms_"):
            scores = uplift_columns(model, model.predict(X))
        else:
            scores = {
                "probability": model.predict_proba(X)[:, 1],
                "propensity": model.predict_propensity(X),
            }
        results.publish_table(run.out, selection.identity() | scores)
    results.say(f"Scored {data.n_rows:,} rows into {run.out}")


def file_for(model: Any, run: Run) -> DataFile:
    """The run's file. A code that meant no value in training must not be a number now."""
    data = DataFile(run.file, run.form)
    data.adopt(*(str(model.notes_.get(option) or "") for option in ("missing", "codes")))
    return data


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
    return {name: data.as_trained(name, used.get(name, [])) for name in present}


def uplift_columns(model: Any, effects: Array) -> dict[str, Array]:
    if effects.ndim == 1:
        return {"uplift": effects}
    return {f"uplift_{level_text(arm)}": effects[:, i] for i, arm in enumerate(model.arms_)}
