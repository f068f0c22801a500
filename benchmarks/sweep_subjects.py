"""What the sweep times: every public estimator, function, plot and command."""

import io
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import sweep_peers as peers
from matplotlib.figure import Figure
from sweep_inputs import INPUTS, LARGER, SMALLER, named

from halfseen import effects, explain, metrics, plot, policy, pu, survival, underreported, uplift
from halfseen.cli import main

ROWS = {"300", "30,000", SMALLER, LARGER}
FEATURES, FRAMES, ARMS = {"wide", "levels", "missing"}, {"pandas", "Polars"}, {"arms"}
ONE_ROW = {name for name, form in INPUTS.items() if form.predicts}
_MODEL_ROWS, _JUDGED_ROWS = 10_000, 5000
_MONEY = {"value": 10, "cost": 0.5, "control": 0}


@dataclass(frozen=True)
class Subject:
    """``ours`` and each peer take the data, do what is not timed, and return the call that is."""

    table: str
    name: str
    inputs: set[str]
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    judge: Callable | None = None
    """From the call's result and the data, its root mean squared error."""


def _error_of_model(predict, data, kind):
    """Against the truth on the first rows: the last arm's effect, or the chance of a positive."""
    if not callable(predict):
        return None
    head = data.head(_JUDGED_ROWS)
    found = np.asarray(predict(head.X), float).reshape(len(head.effects), -1)
    if kind == "pu":
        return float(np.mean((found[:, -1] - np.asarray(head.probability)) ** 2) ** 0.5)
    are_outcomes = found.shape[1] == data.form.arms
    return float(
        np.mean((found[:, -1] - are_outcomes * found[:, 0] - head.effects[:, -1]) ** 2) ** 0.5
    )


def _error_of_prior(found, data):
    return abs(float(getattr(found, "pi", found)) - data.positive.mean())


def _timed(function):
    return lambda data: partial(function, data)


def _fit_or_predict(fit):
    return lambda data: partial(fit(data), data.X[:1]) if data.form.predicts else partial(fit, data)


def _estimator(name, fit, inputs):
    rivals = {key: _fit_or_predict(each) for key, each in peers.MODELS.get(name, {}).items()}
    judge = partial(_error_of_model, kind="uplift" if inputs else "pu") if rivals else None
    inputs = ROWS | FEATURES | FRAMES | ONE_ROW | inputs
    return Subject("Estimators", name, inputs, _fit_or_predict(fit), rivals, judge)


def _function(name, call, inputs):
    rivals = {key: _timed(each) for key, each in peers.FUNCTIONS.get(name, {}).items()}
    judge = _error_of_prior if name.startswith("estimate_prior") else None
    return Subject("Functions", name, ROWS | inputs, call, rivals, judge)


def _censored(data):
    return survival.Censored(data.time, data.event, 1.0)


def _stored(name, fit):
    """A model of the first rows, fitted once for all cells of an input."""

    def load(data):
        if not (path := data.folder / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps(fit(data.head(_MODEL_ROWS))))
        return pickle.loads(path.read_bytes())

    return load


uplift_model = _stored("uplift", lambda d: uplift.AutoUplift(control=0).fit(named(d.X), d.y, d.t))
pu_model = _stored("pu", lambda d: pu.LinearSAR([0]).fit(d.X, d.s))


def estimators():
    def of_trial(kind, outcome=lambda d: d.y, **settings):
        return lambda d: kind(control=0, **settings).fit(d.X, outcome(d), d.t).predict

    def of_labels(kind, *settings):
        return lambda d: kind(*settings).fit(d.X, d.s).predict_proba

    yield _estimator("AutoUplift", of_trial(uplift.AutoUplift), ARMS)
    for kind in (uplift.TwoModel, uplift.ClassTransform):
        yield _estimator(kind.__name__, of_trial(kind), ARMS)
        yield _estimator(f"{kind.__name__}(penalty=1)", of_trial(kind, penalty=1), ARMS)
    learners = "CoTraining", "SLearner", "XLearner", "RLearner", "DRLearner"
    for name in (*learners, "UpliftBoost", "UpliftForest", "UpliftTree"):
        yield _estimator(name, of_trial(getattr(uplift, name)), ARMS)
    yield _estimator("TwoModel, censored", of_trial(uplift.TwoModel, _censored), ARMS)
    recording = of_trial(underreported.UnderreportedUplift, lambda d: d.recorded)
    yield _estimator("UnderreportedUplift", recording, ARMS)
    for kind in (pu.AutoPU, pu.LinearSAR, pu.SAREM, pu.BoostedSAR, pu.StratifiedSCAR):
        yield _estimator(kind.__name__, of_labels(kind, [0]), set())
    for kind in (pu.ElkanNoto, pu.BaggingPU):
        yield _estimator(kind.__name__, of_labels(kind), set())
    known = {
        "NonNegativePU(prior)": lambda d: pu.NonNegativePU(prior=d.positive.mean()).fit(d.X, d.s),
        "PropensityWeighted": lambda d: pu.PropensityWeighted().fit(d.X, d.s, d.propensity),
    }
    for name, fit in known.items():
        yield _estimator(name, lambda d, fit=fit: fit(d).predict_proba, set())


def _of_ranking(function):
    return lambda d: partial(function, d.y, d.score, d.t, control=0)


def _of_labels(function):
    return lambda d: partial(function, d.s, d.probability, d.propensity)


def _subgroups(data):
    return named(data.X)[["x0"]] if data.form.library == "numpy" else data.X[["x0", "home"]]


def _some_lost(data):
    return np.where(np.arange(len(data.effects)) % 10, data.y, np.nan)


def _explaining(function):
    return lambda d: partial(function, uplift_model(d), d.X)


def functions():
    ranking = "qini", "autoc", "uplift_at_k", "uplift_curve", "uplift_table", "uplift_calibration"
    for name in (*ranking, "effect_varies"):
        yield _function(name, _of_ranking(getattr(metrics, name)), ARMS | FRAMES)
    labels = "auc", "average_precision", "curve", "precision", "recall", "f1", "risk", "calibration"
    for name in (*(f"pu_{each}" for each in labels), "label_log_likelihood"):
        yield _function(name, _of_labels(getattr(metrics, name)), FRAMES)
    yield _function("hidden_positives", _of_labels(pu.hidden_positives), FRAMES)
    yield _function(
        "pu_risk_bias",
        lambda d: partial(metrics.pu_risk_bias, d.positive, d.probability, d.propensity, 0.5),
        FRAMES,
    )
    of_trial = {
        "compare": lambda d: partial(metrics.compare, d.y, d.score, d.score**2, d.t, control=0),
        "target": lambda d: partial(
            policy.target, d.score, budget=len(d.y) / 10, y=d.y, treatment=d.t, **_MONEY
        ),
        "policy_value": lambda d: partial(
            policy.policy_value, d.y, (d.effects[:, -1] > 0.05) * 1, d.t, **_MONEY
        ),
        "subgroup_effects": lambda d: partial(
            effects.subgroup_effects, d.y, d.t, _subgroups(d), control=0
        ),
        "survival_curves": lambda d: partial(
            survival.survival_curves, _censored(d), d.t, control=0
        ),
        "recording_sensitivity": lambda d: partial(
            underreported.recording_sensitivity, d.recorded, d.t, control=0
        ),
        "arm_means": lambda d: partial(effects.arm_means, d.y, d.t, control=0),
        "arm_contrasts": lambda d: partial(effects.arm_contrasts, d.y, d.t, control=0),
        "lost_outcome_bounds": lambda d: partial(
            effects.lost_outcome_bounds, _some_lost(d), d.t, control=0
        ),
        "rows_to_audit": lambda d: partial(
            underreported.rows_to_audit, d.recorded, d.t, 5 / len(d.t) ** 0.5, control=0
        ),
    }
    for name, call in of_trial.items():
        yield _function(name, call, ARMS | FRAMES)
    of_table = {
        "average_effect": lambda d: partial(effects.average_effect, d.y, d.t, X=d.X, control=0),
        "best_linear_projection": lambda d: partial(
            effects.best_linear_projection, d.y, d.t, [1, 2], X=d.X, control=0, arm=1
        ),
        "risk_strata": lambda d: partial(effects.risk_strata, d.y, d.t, X=d.X, control=0),
        "policy_tree": lambda d: partial(policy.policy_tree, d.y, d.t, X=d.X, **_MONEY),
        "balance": lambda d: partial(effects.balance, d.X, d.t, control=0),
        "cross_fit(TwoModel)": lambda d: partial(
            uplift.cross_fit, uplift.TwoModel(control=0), d.X, d.y, d.t
        ),
        "importance": _explaining(explain.importance),
        "contributions, 300 rows": lambda d: partial(
            explain.contributions, uplift_model(d), d.X[:300], background=d.X
        ),
        "segments": _explaining(explain.segments),
        "effect_by_feature": lambda d: partial(
            explain.effect_by_feature, uplift_model(d), d.X, d.y, d.t, feature=2
        ),
    }
    for name, call in of_table.items():
        yield _function(name, call, ARMS | FRAMES | FEATURES)
    of_labelled_table = {
        f"estimate_prior({way})": lambda d, way=way: partial(pu.estimate_prior, d.X, d.s, way)
        for way in ("likelihood", "best-bin", "tice", "kernel")
    } | {
        "scar_test": lambda d: partial(pu.scar_test, d.X, d.s, [0]),
        "prior_sensitivity": lambda d: partial(pu.prior_sensitivity, pu_model(d)),
    }
    for name, call in of_labelled_table.items():
        yield _function(name, call, FEATURES | FRAMES)


def _draw(function, result):
    figure = Figure(layout="constrained")
    function(result, figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def plots():
    """Each is drawn to a PNG from a result, whose own time is among the functions'."""
    sources = {subject.name: subject for subject in functions()}
    sources["tree"] = _function(
        "tree", lambda d: partial(uplift.UpliftTree(control=0).fit, d.X, d.y, d.t), ARMS | FEATURES
    )
    renamed = {
        "calibration": "uplift_calibration",
        "list_precision": "hidden_positives",
        "overlap": "balance",
        "precision_recall_curve": "pu_curve",
        "roc_curve": "pu_curve",
        "profit_curve": "target",
        "uplift_tree": "tree",
    }
    for name in plot.__all__:
        source = sources[renamed.get(name, name)]

        def prepare(data, name=name, source=source):
            result, function = source.ours(data)(), getattr(plot, name)
            function = partial(function, arm=1) if name == "uplift_tree" else function
            return partial(_draw, function, result.curve if name == "profit_curve" else result)

        inputs = source.inputs - FRAMES - {SMALLER, "missing"}
        yield Subject("Plots", f"plot.{name}", inputs, prepare)
    with_curve = _timed(partial(_draw, lambda d, ax: plot.uplift_curve(_curve(d), ax)))
    rival = {"causalml": _timed(partial(_draw, peers.gain_plot))}
    yield Subject("Plots", "plot.uplift_curve, from scores", ROWS | ARMS, with_curve, rival)


def _curve(data):
    return _of_ranking(metrics.uplift_curve)(data)()


def _run(words):
    try:
        main([*words, "--overwrite"])
    except SystemExit as end:
        if end.code:
            raise


def _command(words, inputs, name=None):
    def prepare(data):
        places = {"FILE": data.file(), "OUT": data.folder / words.split()[0]}
        places |= {f"OUT.{kind}": data.folder / f"out.{kind}" for kind in ("csv", "sql")}
        places["SCORES"] = ",".join(f"{arm}=score" for arm in range(1, data.form.arms))
        if "MODEL" in words:
            uplift_model(data).save(places.setdefault("MODEL", data.folder / "model.halfseen"))
        return partial(_run, [str(places.get(word, word)) for word in words.split()])

    return Subject("Commands", f"halfseen {name or words.split()[0]}", inputs, prepare)


def commands():
    trial = "--treatment t --control 0 --outcome y --good 1"
    fit_uplift = f"uplift FILE {trial} --exclude s,score,propensity --out OUT"
    fit_pu = "pu FILE --label s --exclude t,y,score,propensity --out OUT"
    every = ROWS | FEATURES | ARMS
    yield _command(fit_uplift, every)
    yield _command(f"{fit_pu} --propensity-features x0", every - ARMS)
    yield _command("score MODEL FILE --out OUT.csv", every)
    yield _command("target MODEL FILE --budget 100 --value 1 --out OUT.csv", every)
    yield _command(f"evaluate FILE --score SCORES {trial} --out OUT", every)
    yield _command("export MODEL --to sql --table rows --out OUT.sql", {"30,000", "levels"})
    labels = "evaluate FILE --score score --label s --propensity propensity --out OUT"
    yield _command(labels, ROWS, "evaluate --label")
    uplift_methods = "two-model class-transform co-training tree forest boost"
    for method in (*uplift_methods.split(), *(f"{x}-learner" for x in ("s", "x", "r", "dr"))):
        yield _command(f"{fit_uplift} --method {method}", {"30,000"}, f"uplift --method {method}")
    for option, methods in {
        "--propensity-features x0": "linear-sar sar-em stratified-scar boosted-sar",
        "--scar": "elkan-noto non-negative bagging",
        "--propensity propensity": "propensity-weighted",
    }.items():
        for method in methods.split():
            words = f"{fit_pu} {option} --method {method}"
            yield _command(words, {"30,000"}, f"pu --method {method}")

    def demo(data):
        words = [sys.executable, "-m", "halfseen", "demo", "--out", data.folder / "demo"]
        return partial(subprocess.run, words, check=True)

    yield Subject("Commands", "halfseen demo, in a new process", {"30,000"}, demo)


def warm_up(data):
    """Load the compiled kernels and the late imports once, for every fork to inherit."""
    import halfseen.analysis.evaluation
    import halfseen.analysis.pu
    import halfseen.analysis.uplift  # noqa: F401

    for kind in (uplift.AutoUplift, uplift.UpliftForest, uplift.UpliftBoost, uplift.UpliftTree):
        kind().fit(data.X, data.y, data.t).predict(data.X)
    pu.AutoPU([0]).fit(data.X, data.s).predict_proba(data.X)
    _draw(plot.uplift_curve, _curve(data))


SUBJECTS = [*estimators(), *functions(), *plots(), *commands()]
