"""What the tests of large data share: limits so low that a few thousand rows count as large."""

import numpy as np
import pandas as pd
from conftest import mixed_frame

from halfseen import datasets, pu, uplift

N_ROWS = 4000
LIMITS = {"MOST_WHOLE_ROWS": 1000, "MOST_BLOCK_ROWS": 1200, "MOST_HELD_BYTES": 30_000}
FEATURES = ["a", "b", "region", "d", "shop", "is_new"]

MODELS = {
    "two-model": uplift.TwoModel,
    "class-transform": uplift.ClassTransform,
    "boost": lambda: uplift.UpliftBoost(12, subsample=0.8, min_gain=2),
    "forest": lambda: uplift.UpliftForest(4, max_depth=4),
    "auto": uplift.AutoUplift,
    "linear-sar": lambda: pu.LinearSAR(["a"]),
    "boosted-sar": lambda: pu.BoostedSAR(["a"], n_estimators=8, min_gain=0),
    "auto-pu": lambda: pu.AutoPU(["a"]),
}


def awkward_table():
    """Sorted by arm, with gaps, a level that only the last rows have, and a large category."""
    trial, random = datasets.make_uplift(N_ROWS, 4, variation=1.0), np.random.default_rng(1)
    table = mixed_frame(trial.X).assign(
        shop=[f"s{int(40 * abs(x)) % 90}" for x in trial.X[:, 0]],
        is_new=trial.X[:, 1] > 1,
        y=trial.y,
        t=trial.treatment,
        s=1 * (random.random(N_ROWS) < 0.6 / (1 + np.exp(-2 * trial.X[:, 3]))),
        weight=0.5 + random.random(N_ROWS),
        home=[f"h{home}" for home in random.integers(0, 900, N_ROWS)],
    )
    table = table.sort_values("t", kind="stable", ignore_index=True)
    table.loc[N_ROWS - 8 :, "region"] = "islands"
    table.loc[:500, "d"] = table.loc[N_ROWS - 500 :, "d"] = np.nan
    return table


def fitted(name, table, **per_row):
    """``table`` is a pandas or Dask data frame, or an opened file."""
    model, options = MODELS[name](), {key: table[column] for key, column in per_row.items()}
    labels = ("y", "t") if isinstance(model, uplift.base.UpliftEstimator) else ("s",)
    return model.fit(table[FEATURES], *(table[label] for label in labels), **options)


def scores(model, table):
    X = table[FEATURES]
    return np.asarray(model.predict(X) if hasattr(model, "arms_") else model.predict_proba(X))


def write_parts(table, folder, cuts):
    """A folder of Parquet files; a cut that repeats leaves an empty one."""
    folder.mkdir()
    for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
        pd.DataFrame(table[start:stop]).to_parquet(folder / f"part.{number}.parquet", index=False)
    return folder
