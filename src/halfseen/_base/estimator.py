"""What every estimator shares: the input schema, threads, and the model file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from halfseen._base.archive import write_archive
from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.outputs import atomic_path
from halfseen._base.parameters import COMMON
from halfseen._base.version import VERSION
from halfseen._data.design import Design
from halfseen._data.drift import FAR_VALUES, Drift, Finding, drift_table, findings
from halfseen._data.encoder import Encoder
from halfseen._data.tables.records import records_of
from halfseen._data.tables.schema import Features
from halfseen._parallel.blocks import blockwise
from halfseen._parallel.dispatch.lazy import collected_sample
from halfseen._parallel.partitions import use_threads
from halfseen.display import figures_html, rows_html
from halfseen.errors import ModelFileError, listed, warn
from halfseen.learners import Boosting
from halfseen.learners.foreign_input import picks_columns
from halfseen.typing import Columns, FilePath, TableLike

_SHOWN_ATTRIBUTES = ("control_", "pos_label_", "prior_estimate_", "label_rate_")


class Estimator(BaseEstimator):
    """What all halfseen estimators share: saving, exporting and checking for drift.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : array of str
        Their names, where they had some.
    identifiers_ : list of str
        Columns that were left out because they number or name the rows.
    notes_ : dict
        Plain values that travel with the model in its file. The command keeps there what the
        outcome was and how well the model held up.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit({"age": trial.X[:, 0]}, trial.y, trial.treatment)
    >>> model.check_drift({"age": 1000 * trial.X[:, 0]})["has_drifted"]
    [True]
    >>> "FROM customers" in model.to_sql("customers")
    True
    >>> b"age" in model.to_onnx()
    True
    >>> model.save("model.halfseen")
    """

    n_jobs: int | None
    baseline: Columns
    as_of: str | int
    _warns_of_drift = True
    _runs_in_blocks = False
    """Whether ``_fit`` takes blocked arrays, and so files and clusters."""

    def save(self, path: FilePath) -> None:
        """Write the fitted model to a file that :func:`halfseen.load` opens.

        The file holds the column schema and no training rows. A model that wraps a learner from
        another library cannot be saved this way: use ``pickle``.

        Parameters
        ----------
        path
            The file to write.
        """
        check_is_fitted(self)
        settings, foreign = self.get_params(deep=False), self._foreign_learners()
        if foreign or not type(self).__module__.startswith("halfseen."):
            raise ModelFileError(
                f"This model depends on {type(foreign[0] if foreign else self).__name__}, "
                "code from outside halfseen, which a model file cannot hold.",
                "Save it with pickle instead, or use halfseen's own learner.",
            )
        state = {
            "kind": type(self).__name__,
            "written_by": VERSION,
            "settings": {name: _plain(value) for name, value in settings.items()},
            "encoder": self._encoder.state(),
            "fitted": self._state(),
            "notes": self.notes_,
        }
        write_archive(path, state)

    def to_sql(
        self, table: str, dialect: str = "duckdb", *, keep: Iterable[str] | None = None
    ) -> str:
        """One SELECT that scores a table's rows. It needs the extra ``halfseen[sql]``.

        Parameters
        ----------
        table
            The table's name as a query would write it, such as ``shop.customers``.
        dialect : {"duckdb", "postgres", "sqlite", "spark", "bigquery", "snowflake"}
            The database that will run it.
        keep
            The columns to carry over. By default, those that identified the rows in training, or
            else the features.

        Returns
        -------
        str
            The query gives those columns, and then the scores as ``halfseen score`` names them.
        """
        from halfseen.export.sql import to_sql

        return to_sql(self, table, dialect, keep)

    def to_onnx(self, path: FilePath | None = None) -> bytes:
        """The model as an ONNX graph of standard operators. It needs the extra ``halfseen[onnx]``.

        Each feature is an (n, 1) input under its own name. A category is text, empty for a gap. The
        others are doubles, NaN for a gap; dates are days since 1970, and durations are days. The
        outputs are (n, 1) doubles, named as ``halfseen score`` names its columns.

        Parameters
        ----------
        path
            A file to write it to as well.

        Returns
        -------
        bytes
            The file's content.
        """
        from halfseen.export.onnx import to_onnx

        content = to_onnx(self)
        if path is not None:
            with atomic_path(path) as temporary:
                temporary.write_bytes(content)
        return content

    @documented(COMMON)
    def check_drift(self, X: TableLike) -> Drift:
        """Check for covariate shift: compare new rows with the training rows, feature by feature.

        It takes 100 rows or more, and a model that was saved with summaries of its features.

        Returns
        -------
        Drift
            A table with a row for each feature. ``has_drifted`` marks those that have plainly
            left what the model knows, and that matter to its scores.
        """
        check_is_fitted(self)
        schema = self._encoder.schema
        with use_threads(self.n_jobs), blockwise():
            features = schema.read(collected_sample(X))
            return self._drift(features, findings(schema, features))

    @property
    def _repr_html_(self) -> Callable[[], str]:
        # A property as in scikit-learn, where it is absent under set_config(display="text").
        diagram = super()._repr_html_
        return lambda: diagram() + self._learned_html()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._learned_html()
        return bundle

    def _learned_html(self) -> str:
        """What the fit found, below scikit-learn's diagram of the settings."""
        if not hasattr(self, "_encoder"):
            return ""
        schema = self._encoder.schema
        kinds = {
            "numeric features": [schema.names[position] for position in schema.numeric],
            "categorical features": [schema.names[position] for position in schema.categories],
            "left out as identifiers": schema.identifiers,
        }
        learned = {name: getattr(self, name, None) for name in _SHOWN_ATTRIBUTES}
        figures = {name: value for name, value in learned.items() if value is not None}
        figures |= {kind: listed(names) for kind, names in kinds.items() if names}
        arms = [vars(entry) for entry in getattr(self, "overlap_", ())]
        sizes = {name: [arm[name] for arm in arms] for name in ("arm", "rows", "n_effective")}
        return figures_html("Fitted", figures) + (rows_html("Arms", sizes) if arms else "")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        return tags

    def _needing_memory(self) -> str | None:
        """What it is, if anything, that keeps this model from being fitted in blocks."""
        if not self._runs_in_blocks:
            return type(self).__name__
        return next((type(each).__name__ for each in self._foreign_learners()), None)

    def _foreign_learners(self) -> list[Any]:
        return [value for value in self.get_params(deep=False).values() if hasattr(value, "fit")]

    def _score_columns(self, X: Any) -> dict[str, Array]:
        """The predictions by name, as they go into a table."""
        raise NotImplementedError

    def _record_scores(self, X: Any) -> Array | None:
        """The columns of ``halfseen score`` by a quicker way, if ``X`` is one usual record."""
        if (records := records_of(X)) is None or len(records) > 1:
            return None
        from halfseen.export.records import record_scores

        return record_scores(self, records[0])

    def _outputs(self, design: Design) -> Array:
        """The same predictions side by side, (n, outputs)."""
        raise NotImplementedError

    def _drift(self, features: Features, found: list[Finding] | None) -> Drift:
        def predict(rows: Features) -> Array:
            return self._outputs(self._encoder.design_of(rows))

        # A learner that picks its own columns cannot be given made-up rows.
        can_probe = not any(map(picks_columns, self._foreign_learners()))
        return drift_table(self._encoder.schema, features, found, predict if can_probe else None)

    def _state(self) -> State:
        """Everything learned, apart from the encoder."""
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        """Undo :meth:`_state`, raising ValueError or the like where the state does not fit."""
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = cls(**{name: _setting(value) for name, value in state["settings"].items()})
        model._set_encoder(Encoder.from_state(state["encoder"]))
        model._restore(state["fitted"])
        model.notes_ = dict(state["notes"])
        return model

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Fit on this estimator's threads; a fit that fails leaves the earlier one whole."""
        before = dict(self.__dict__)
        try:
            with use_threads(self.n_jobs):
                yield
        except BaseException:
            self.__dict__ = before
            raise

    @contextmanager
    def _reading(self, X: Any) -> Iterator[Design]:
        """The design of new rows, with this estimator's threads in force."""
        check_is_fitted(self)
        with use_threads(self.n_jobs):
            schema = self._encoder.schema
            features = schema.read(X)
            found = findings(schema, features) if self._warns_of_drift else None
            is_grave = any(each.kind != FAR_VALUES for each in found or ())
            if is_grave and (message := self._drift(features, found).message):
                warn(f"{message} Their scores may be wrong; see check_drift.")
            yield self._encoder.design_of(features)

    def _set_encoder(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.notes_: State = {}
        self.n_features_in_ = len(encoder.schema.names)
        self.identifiers_ = encoder.schema.identifiers
        self.__dict__.pop("feature_names_in_", None)
        if encoder.schema.has_names:
            self.feature_names_in_ = np.array(encoder.schema.names, dtype=object)


def _plain(value: Any) -> Any:
    if isinstance(value, Boosting):
        return {"Boosting": value.get_params()}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value


def _setting(plain: Any) -> Any:
    return Boosting(**plain["Boosting"]) if isinstance(plain, dict) else plain
