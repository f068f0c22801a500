"""How often the drift check stops rows of the training population, and how often a real change.

    python benchmarks/drift.py

Each public table is split in half. A model is fitted on one half, and is shown the other: whole,
and in every segment of 100 rows or more. Findings are counted whether or not their feature
matters to a model, so that the count of false stops holds for any model.
"""

import warnings

import numpy as np
import pandas as pd
from common import DATA

from halfseen._data.drift import FAR_VALUES, findings
from halfseen._data.tables.schema import learn_schema

MOST_ROWS, MOST_COLUMNS = 40_000, 25


def segments(rows, names):
    """The whole, each level and gap of each column, and each number's top and bottom."""
    yield "all", rows
    for name in names:
        column = rows[name]
        yield f"{name} is missing", rows[column.isna()]
        if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= 12:
            for level in column.value_counts().index[:12]:
                yield f"{name} = {level}", rows[column == level]
            continue
        for count in (100, len(rows) // 10):
            yield f"top {count} of {name}", rows.nlargest(count, name)
            yield f"bottom {count} of {name}", rows.nsmallest(count, name)


def changes(rows, schema):
    for name in (schema.names[position] for position in schema.numeric[:MOST_COLUMNS]):
        if pd.api.types.is_numeric_dtype(rows[name]) and rows[name].nunique() > 12:
            yield "times 100", name, rows[name] * 100
            yield "divided by 100", name, rows[name] / 100
            yield "emptied", name, np.nan
    for name in (schema.names[position] for position in list(schema.categories)[:MOST_COLUMNS]):
        yield "renamed levels", name, "new " + rows[name].astype("string")


def found(schema, rows):
    names = [schema.names[position] for position in (*schema.numeric, *schema.categories)]
    listed = findings(schema, schema.read(rows)) or ()
    return {names[each.slot]: each.kind for each in listed if each.kind != FAR_VALUES}


def main():
    warnings.simplefilter("ignore")
    n_files, n_segments, stops, caught = 0, 0, [], {}
    for path in sorted(DATA.glob("*/*.csv.gz")):
        table = pd.read_csv(path, low_memory=False)
        mixed = table.select_dtypes(exclude="number").columns  # some hold 10+ among numbers
        table = table.astype(dict.fromkeys(mixed, "category"))
        table = table.sample(min(len(table), MOST_ROWS), random_state=0)
        training, new = table[: len(table) // 2], table[len(table) // 2 :]
        if len(new) < 100:
            continue
        schema, n_files = learn_schema(training)[0], n_files + 1
        for name, rows in segments(new, table.columns[:MOST_COLUMNS]):
            if len(rows) >= 100:
                n_segments += 1
                stops += [(path.name, name, each)] if (each := found(schema, rows)) else []
        for kind, name, values in changes(new[:1000], schema):
            changed = new[:1000].assign(**{name: values})
            caught.setdefault(kind, []).append(name in found(schema, changed))
    print(f"{len(stops)} of {n_segments:,} halves and segments of {n_files} tables have a finding")
    print(*stops, sep="\n")
    for kind, hits in caught.items():
        print(f"{kind}: found in {sum(hits)} of {len(hits)} columns")


if __name__ == "__main__":
    main()
