"""Speed and memory against peers, as ratios in one run.

python benchmarks/speed.py [sar] [uplift] [cotraining] [qini] [memory] [conventions]
    [auto] [auto-real]
"""

import logging
import warnings

import numpy as np
import pandas as pd
from common import best_time, header, peak_bytes, real_table, row, run_sections, seconds
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import plain  # isort: skip  (common puts it on the path)
from halfseen import datasets, metrics, policy, pu, uplift

SOLVERS = ("lbfgs", "newton-cholesky", "newton-cg")


def ratio(peer, ours):
    return f"{peer / ours:.1f}x" if peer < 20 * ours else f"{peer / ours:,.0f}x"


def sar():
    header("SAR, 100,000 x 50", "time", "ratio", "squared error of f")
    gaussian = datasets.make_pu(100_000, 50, n_propensity_features=4)
    base = datasets.make_pu(100_000, 46, n_propensity_features=0)
    protocol = datasets.simulate_labelling(base.X, base.y)
    for name, data, truth in (
        ("Gaussian", gaussian, gaussian),
        ("authors' labelling", protocol, base),
    ):
        X, s, columns = data.X, data.s, data.propensity_features

        def error(model, X=X, truth=truth):
            return f"{np.mean((model.predict_proba(X)[:, 1] - truth.probability) ** 2):.5f}"

        baseline = LogisticRegression(solver="liblinear")
        peer, (model, _, rounds) = best_time(lambda: plain.sar_em(X, s, columns, baseline), 1)
        row(
            f"{name}: published EM over liblinear, {rounds} rounds", seconds(peer), "", error(model)
        )
        for label, model in {
            "LinearSAR, default": pu.LinearSAR(columns),
            "LinearSAR, fixed penalty": pu.LinearSAR(columns, penalty=1),
            "SAREM, default": pu.SAREM(columns),
            "SAREM, fixed penalty": pu.SAREM(columns, penalty=1),
        }.items():
            ours, _ = best_time(lambda: model.fit(X, s))
            row(f"{name}: {label}", seconds(ours), ratio(peer, ours), error(model))


def linear_uplift():
    from sklift.models import ClassTransformation, TwoModels

    header(
        "Fixed penalty",
        "scikit-uplift, fastest solver",
        "halfseen",
        "ratio",
        "its log loss minus ours",
    )
    for n, form in (
        (1_000_000, "independent"),
        (1_000_000, "correlated"),
        (1_000_000, "float32"),
        (1_000_000, "pandas"),
        (30_000, "independent"),
        (300, "independent"),
    ):
        data = datasets.make_uplift(n, 50)
        X = plain.standardised(data.X + (form == "correlated") * data.X[:, :1])
        X = {"float32": X.astype("float32"), "pandas": pd.DataFrame(X)}.get(form, X)
        y, t = data.y, data.treatment
        peers = {
            uplift.ClassTransform: lambda make: ClassTransformation(make()),
            uplift.TwoModel: lambda make: TwoModels(make(), make()),
        }
        for method, wrap in peers.items():
            ours, model = best_time(lambda: method(penalty=1).fit(X, y, t), 5)
            runs = {
                s: best_time(lambda: wrap(lambda: LogisticRegression(solver=s)).fit(X, y, t))
                for s in SOLVERS
            }
            solver = min(runs, key=lambda s: runs[s][0])
            peer, fitted = runs[solver]
            excess = excess_loss(model, fitted, X, y, t)
            name = f"{method.__name__}, {n:,} x 50, {form}"
            row(
                name,
                f"{seconds(peer)} ({solver})",
                seconds(ours),
                ratio(peer, ours),
                f"{excess:+.1e}",
            )


def beside_lightgbm(name, X, y, treatment):
    """Both have their defaults, and so all cores. Returns AutoUplift's time."""
    from lightgbm import LGBMClassifier

    repeats, some = (1 if len(y) > 1_000_000 else 2), slice(None, None, len(y) // 3000)
    uplift.AutoUplift().fit(X[some], y[some], treatment[some])  # compiles, or loads the kernels
    peer, _ = best_time(lambda: LGBMClassifier(verbose=-1).fit(X, y), repeats)
    ours, _ = best_time(lambda: uplift.AutoUplift().fit(X, y, treatment), repeats)
    row(name, seconds(peer), seconds(ours), f"{ours / peer:.2f}")
    return ours


def auto_uplift():
    header("Table", "LGBMClassifier", "AutoUplift", "ratio")
    times = []
    for n_rows in (300_000, 3_000_000):
        trial = datasets.make_uplift(n_rows, 20, random_state=7)
        times.append(beside_lightgbm(f"{n_rows:,} x 20", trial.X, trial.y, trial.treatment))
    row("ten times the rows", "", f"{times[1] / times[0]:.1f} times the time", "")


def auto_uplift_on_real_tables():
    header("Table, with one treated arm", "LGBMClassifier", "AutoUplift", "ratio")
    for name, outcome, arm, control, unused in (
        ("campaigns/hillstrom", "visit", "segment", "No E-Mail", ["conversion", "spend"]),
        ("campaigns/voter_turnout", "primary2006", "messages", "Control", []),
    ):
        table = real_table(name)
        X = table.drop(columns=[outcome, arm, *unused])
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        beside_lightgbm(
            f"{name}, {len(X):,} x {X.shape[1]}", X, table[outcome], table[arm] != control
        )


def excess_loss(ours, peer, X, y, t):
    """The peer's mean log loss minus ours, on the training rows with the arms weighted equally."""
    X = X.astype(float)
    if isinstance(ours, uplift.ClassTransform):
        weight = 1 / np.where(t, t.mean(), 1 - t.mean())
        losses = [
            log_loss(y == t, (m.predict(X) + 1) / 2, sample_weight=weight) for m in (peer, ours)
        ]
        return losses[0] - losses[1]
    design = ours._encoder.design(X)
    theirs = [model.predict_proba(X)[:, 1] for model in (peer.estimator_ctrl, peer.estimator_trmnt)]
    own = [model.predict(design) for model in ours._models]
    return log_loss(y, np.choose(t, theirs)) - log_loss(y, np.choose(t, own))


def cotraining():
    header("CoTraining's plain loop, to the end", "literal loop", "halfseen", "ratio", "same picks")
    for width in (10, 20, 50):
        data = datasets.make_uplift(2000, width)
        X, y, t = plain.standardised(data.X), data.y, data.treatment
        learners = [LogisticRegression(solver=solver, tol=1e-9) for solver in SOLVERS[:2]]
        runs = [best_time(lambda: plain.cotraining(X, y, t, each, 2000), 1) for each in learners]
        model = uplift.CoTraining(n_rounds=None, batch_size=1, recalibrate=False, penalty=1)
        ours, _ = best_time(lambda: model.fit(X, y, t))
        peer, picks = min(run[0] for run in runs), runs[1][1][0]
        same = np.mean(model.history_["row"] == [row for each in picks for row, _ in each])
        row(f"2,000 x {width}", seconds(peer), seconds(ours), ratio(peer, ours), f"{same:.2%}")
    header("CoTraining's default", "ClassTransform", "CoTraining", "fits", "rounds")
    for width, seed in ((20, 0), (20, 1), (50, 0), (50, 1)):
        data = datasets.make_uplift(200_000, width, random_state=seed)
        one, _ = best_time(lambda: uplift.ClassTransform().fit(data.X, data.y, data.treatment))
        ours, model = best_time(lambda: uplift.CoTraining().fit(data.X, data.y, data.treatment))
        row(
            f"200,000 x {width}, seed {seed}",
            seconds(one),
            seconds(ours),
            f"{ours / one:.0f}",
            model.n_rounds_,
        )


def qini():
    from causalml.metrics import rate_score
    from sklift.metrics import qini_auc_score

    def causalml(y, score, t):
        return rate_score(
            pd.DataFrame({"y": y, "w": t, "m": score}), weighting="qini", return_ci=True
        )

    header("Qini with its interval", "peer", "halfseen", "ratio")
    cases = [("scikit-uplift, no interval", qini_auc_score, n) for n in (1_000_000, 1000)]
    for name, peer_qini, n in (*cases, ("causalml, with interval", causalml, 200_000)):
        data = datasets.make_uplift(n, 2)
        arguments = data.y, data.uplift, data.treatment
        peer, ours = (best_time(lambda: f(*arguments))[0] for f in (peer_qini, metrics.qini))
        row(f"{n:,} rows, {name}", seconds(peer), seconds(ours), ratio(peer, ours))


def memory():
    header(
        "Peak allocation of a default fit, 1,000,000 x 50",
        "float64",
        "float32",
        "Polars",
        "with gaps",
    )
    import polars

    trial, labels = datasets.make_uplift(1_000_000, 50), datasets.make_pu(1_000_000, 50)
    fits = {
        "TwoModel": lambda X: uplift.TwoModel().fit(X, trial.y, trial.treatment),
        "ClassTransform": lambda X: uplift.ClassTransform().fit(X, trial.y, trial.treatment),
        "CoTraining": lambda X: uplift.CoTraining().fit(X, trial.y, trial.treatment),
        "LinearSAR": lambda X: pu.LinearSAR([48, 49]).fit(X, labels.s),
        "SAREM": lambda X: pu.SAREM([48, 49]).fit(X, labels.s),
        "PropensityWeighted": lambda X: pu.PropensityWeighted().fit(X, labels.s, labels.propensity),
        "StratifiedSCAR": lambda X: pu.StratifiedSCAR().fit(X, labels.s),
    }
    for name, fit in fits.items():
        X = trial.X if hasattr(uplift, name) else labels.X
        gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.02, np.nan, X)
        forms = (X, 1), (X.astype("float32"), 0.5), (polars.DataFrame(X), 1), (gaps, 1)
        row(
            name,
            *(
                f"{peak_bytes(lambda: fit(table)) / (size * X.nbytes):.2f}x"
                for table, size in forms
            ),
        )
    header("10,000,000 rows", "time", "peak allocation and inputs")
    data = datasets.make_uplift(10_000_000, 1)
    y, score, t = data.y, data.uplift, data.treatment
    for name, call in {
        "uplift_curve with bands": lambda: metrics.uplift_curve(y, score, t),
        "target, with the measured gain": lambda: policy.target(
            score, value=10, cost=0.5, budget=1e6, y=y, treatment=t
        ),
    }.items():
        row(
            name,
            seconds(best_time(call, 1)[0]),
            f"{(peak_bytes(call) + 3 * y.nbytes) / 1e9:.2f} GB",
        )


def conventions():
    from causalml.metrics import qini_score
    from sklift.metrics import qini_auc_score

    worst = {"scikit-uplift": 0.0, "causalml": 0.0}
    for seed in range(200):
        data = datasets.make_uplift(
            300 + 20 * seed,
            3,
            treated_share=0.15 + 0.0035 * seed,
            effect=np.sin(seed),
            random_state=seed,
        )
        y, t, score = data.y, data.treatment, data.X[:, 0]
        tied = score.round(seed % 3)
        frame = pd.DataFrame({"y": y, "w": t, "m": score})
        pairs = (
            ("scikit-uplift", tied, qini_auc_score(y, tied, t)),
            ("causalml", score, qini_score(frame)["m"]),
        )
        for name, values, theirs in pairs:
            worst[name] = max(
                worst[name], abs(metrics.qini(y, values, t, convention=name).estimate - theirs)
            )
    header("Convention", "largest difference in 200 trials")
    for name, difference in worst.items():
        row(name, f"{difference:.0e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    run_sections(
        {
            "sar": sar,
            "uplift": linear_uplift,
            "cotraining": cotraining,
            "qini": qini,
            "memory": memory,
            "conventions": conventions,
            "auto": auto_uplift,
            "auto-real": auto_uplift_on_real_tables,
        }
    )
