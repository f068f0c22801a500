"""Real covariates, and functions of them that a seed draws, for problems with a known truth."""

from functools import cache

import numpy as np
import pandas as pd
from common import real_table

# Each source's file, and the columns to keep (a range) or to drop (a list).
SOURCES = {
    "acic": ("truth/acic2016_x", []),
    "actg175": (
        "trials/actg175",
        ["pidnum", "treat", "offtrt", "cd420", "cd496", "r", "cd820", "cens", "days", "arms"],
    ),
    "adult": ("classification/adult_train", ["fnlwgt", "income"]),
    "covertype": ("classification/covertype_sample", slice(1, 25)),
    "diabetes": ("classification/diabetes_130", slice(2, 18)),
    "hillstrom": ("campaigns/hillstrom", ["segment", "visit", "conversion", "spend"]),
    "ist": ("trials/ist", slice(1, 21)),
    "mushroom": ("classification/mushroom", ["class"]),
    "nhanes": ("natural/nhanes_hba1c", ["seqn", "tx", "dx", "gh"]),
    "segmentation": ("classification/image_segmentation", ["CLASS"]),
    "starbucks": ("campaigns/starbucks_train", slice(3, 10)),
    "twins": ("truth/twins", slice(0, 30)),
}


@cache
def covariates(source):
    path, columns = SOURCES[source]
    table = real_table(path)
    table = table.iloc[:, columns] if isinstance(columns, slice) else table.drop(columns=columns)
    table = table.drop(columns="medical_specialty", errors="ignore")
    return filled(table.loc[:, table.nunique() > 1])


def filled(table):
    """The table without gaps, which some peers cannot take."""
    numbers = table.select_dtypes("number")
    table = table.fillna(numbers.median()).fillna("missing")
    return table.astype(dict.fromkeys(table.columns.difference(numbers.columns), "category"))


def as_matrix(table):
    """One-hot encoded and standardised, for the peers."""
    matrix = pd.get_dummies(table).to_numpy(float)
    matrix = matrix[:, matrix.std(axis=0) > 0]
    return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)


class Drivers:
    """Rows of a source, and standardised columns of them, drawn at random."""

    def __init__(self, source, n_rows, random):
        whole = covariates(source)
        rows = random.choice(len(whole), n_rows, replace=n_rows > len(whole))
        self.table, self.random = whole.iloc[rows].reset_index(drop=True), random
        commonest = self.table.apply(lambda column: column.value_counts(normalize=True).max())
        self.usable = list(commonest.index[commonest < 0.9])

    def any(self, count, among=None):
        """A category stands for a random number for each of its levels."""
        names = self.random.permutation(self.usable if among is None else among)
        return [self._values(self.table[name]) for name in np.resize(names, count)]

    def numbers(self, count):
        numbers = self.table[self.usable].select_dtypes("number")
        return self.any(count, [name for name in numbers if numbers[name].nunique() > 5] or None)

    def linear(self, count):
        return standardised(self.random.standard_normal(count) @ np.array(self.any(count)))

    def prognosis(self):
        """Mostly linear in six columns, with a bend and an interaction; its variance is 1."""
        (a,), (b, c) = self.numbers(1), self.any(2)
        return standardised(self.linear(6) + 0.6 * np.abs(a) + 0.5 * np.tanh(b) * (c > 0))

    def _values(self, column):
        if column.dtype == "category":
            column = self.random.standard_normal(len(column.cat.categories))[column.cat.codes]
        return standardised(np.asarray(column, float)).clip(-4, 4)


def standardised(values):
    return (values - values.mean()) / (values.std() or 1)
