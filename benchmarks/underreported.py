"""Accuracy, coverage and speed with an under-recorded outcome.

python benchmarks/underreported.py [accuracy] [coverage] [rankings] [audits] [esti] [speed]

Only "speed" is timed. RUNS in the environment sets the runs behind each coverage figure.
"""

import os
import warnings

import numpy as np
from common import best_time, header, real_table, row, run_sections, seconds
from scipy.special import expit, ndtr

from halfseen import datasets, effects, metrics, policy, pu, uplift
from halfseen.learners import Boosting
from halfseen.underreported import (
    Underreported,
    UnderreportedUplift,
    recording_sensitivity,
    rows_to_audit,
)

RUNS = int(os.environ.get("RUNS", 200))
NULL = {"effect": 0, "variation": 0}
WEAK = {"base_rate": 0.05, "separation": 0.5, "variation": 0.3}
PROBIT = {"link": lambda z: ndtr(z / 1.7)}
LOG_LOG = {"link": lambda z: -np.expm1(-np.log(2) * np.exp(z / 1.44))}
CAPPED = {"link": lambda z: 0.7 * expit(z)}
AUDIT = {"audited_share": 0.1}
COMPLETE = {"control_rates": (1, 1), "treated_rates": (1, 1)}
SETTINGS = {
    "strong features": {},
    "wrong link (probit)": PROBIT,
    "wrong link (probit), 10% audited": PROBIT | AUDIT,
    "wrong link (complementary log-log)": LOG_LOG,
    "wrong link (complementary log-log), 10% audited": LOG_LOG | AUDIT,
    "outcome capped at 70%": CAPPED,
    "outcome capped at 70%, 10% audited": CAPPED | AUDIT,
    "rare outcome, weak features": WEAK,
    "equal, complete recording": COMPLETE,
    "equal, complete recording, weak features": COMPLETE | WEAK,
    "strong features, 5,000 rows": {"n_samples": 5000},
    "equal, complete recording, 5,000 rows": COMPLETE | {"n_samples": 5000},
}


def simulate(seed, n_samples=50_000, **settings):
    return datasets.make_underreported(n_samples, random_state=seed, **settings)


def records(data, footing):
    own = data.recording[np.arange(len(data.s)), data.treatment]
    known = {
        "form": {},
        "audit": {"audited": data.audited},
        "rates": {"recording_rate": own},
        "ratio": {"recording_ratio": data.recording[0, 1] / data.recording[0, 0]},
    }
    return Underreported(data.s, data.recording_features, **known[footing])


def accuracy():
    header("RMSE of the uplift, 10 runs", "plain", "linear", "ratio", "boosted", "true outcome")
    for name, settings in SETTINGS.items():
        errors = []
        for seed in range(10):
            data = simulate(seed, **settings)
            y = records(data, "audit" if "audited_share" in settings else "form")
            fits = [
                (uplift.TwoModel(), data.s),
                (UnderreportedUplift(), y),
                (UnderreportedUplift(estimator=Boosting()), y),
                (uplift.TwoModel(), data.y),
            ]
            found = [m.fit(data.X, seen, data.treatment).predict(data.X) for m, seen in fits]
            errors.append(np.square(np.array(found) - data.uplift).mean(axis=1))
        plain, linear, boosted, best = np.sqrt(np.mean(errors, axis=0))
        cells = (f"{error:.4f}" for error in (plain, linear))
        row(name, *cells, f"{linear / plain:.2f}", f"{boosted:.4f}", f"{best:.4f}")


def coverage():
    ratio = {"control_rates": (0.4, 0.6), "treated_rates": (0.6, 0.9)}
    cases = [
        ("no effect, strong features", "form", NULL),
        ("no effect, rare outcome, weak features", "form", WEAK | NULL),
        ("no effect, middling features", "form", NULL | {"separation": 1}),
        ("no effect, wrong link (probit)", "form", NULL | PROBIT),
        ("no effect, strong features", "audit", NULL | AUDIT),
        ("no effect, rare outcome, 1% audited", "audit", WEAK | NULL | {"audited_share": 0.01}),
        ("no effect, rare outcome, weak features", "ratio", WEAK | NULL | ratio),
        ("no effect, strong features", "rates", NULL),
        ("an effect, strong features", "form", {}),
        ("an effect, rare outcome, weak features", "form", WEAK),
        ("an effect, rare outcome, weak features", "ratio", WEAK | ratio),
        ("an effect, complete recording, weak features", "ratio", WEAK | COMPLETE),
        ("an effect, complete recording, weak features", "form", WEAK | COMPLETE),
        ("an effect, wrong link (complementary log-log)", "form", LOG_LOG),
        ("an effect, wrong link (complementary log-log)", "audit", LOG_LOG | AUDIT),
        ("an effect, outcome capped at 70%", "form", CAPPED),
    ]
    header(f"20,000 rows, {RUNS} runs", "footing", "covers", "plain covers", "width", "flagged")
    for name, footing, settings in cases:
        results = []
        for seed in range(RUNS):
            data = simulate(seed, 20_000, n_features=6, **settings)
            model = UnderreportedUplift().fit(data.X, records(data, footing), data.treatment)
            pair = model.effect_, effects.average_effect(data.s, data.treatment)
            covers = [each.low <= data.uplift.mean() <= each.high for each in pair]
            results.append([*covers, pair[0].high - pair[0].low, not model.is_identified_])
        covered, plain, width, flagged = np.mean(results, axis=0)
        row(name, footing, f"{covered:.1%}", f"{plain:.1%}", f"{width:.3f}", f"{flagged:.0%}")


def rankings():
    """Scores that follow the recording and the prognosis, where nothing has any effect."""
    header(
        f"No effect, 10,000 rows, {RUNS} runs",
        "Qini by flag",
        "Qini by prognosis",
        "policy",
        "no false 'varies'",
    )
    for footing in ("uncorrected", "rates", "audit", "form"):
        covers = []
        for seed in range(RUNS):
            data = simulate(seed, 10_000, n_features=2, **NULL, **AUDIT)
            y = data.s if footing == "uncorrected" else records(data, footing)
            X, t = data.X, data.treatment
            found = [metrics.qini(y, X[:, column], t, X=X) for column in (1, 0)]
            found.append(policy.policy_value(y, X[:, 1] == 0, t, value=1, X=X))
            model = uplift.TwoModel() if footing == "uncorrected" else UnderreportedUplift()
            verdict = metrics.effect_varies(
                y, uplift.cross_fit(model, X, y, t, n_repeats=1), t, X=X
            )
            covers.append([*(each.low <= 0 <= each.high for each in found), not verdict.varies])
        row(footing, *(f"{share:.1%}" for share in np.mean(covers, axis=0)))


def audits():
    header("Wanted margin", "guessed rate", "rows audited", "margin reached")
    data, random = simulate(0), np.random.default_rng(0)
    for margin, guess in ((0.05, None), (0.02, None), (0.02, 0.5), (0.012, 0.5)):
        plan, audited = rows_to_audit(data.s, data.treatment, margin, recording_rate=guess), []
        for arm, count in plan.items():
            pool = np.flatnonzero((data.treatment == arm) & (data.s == 0))
            audited.extend(random.choice(pool, count, replace=False))
        truth = np.where(np.isin(np.arange(len(data.s)), audited), data.y, np.nan)
        found = effects.average_effect(Underreported(data.s, audited=truth), data.treatment)
        row(margin, guess or "none", f"{len(audited):,}", f"{(found.high - found.low) / 2:.4f}")


def esti():
    """Confirmed tests as the records, and a test that was confirmed or reported as the truth."""
    table = real_table("natural/esti_trial").dropna(subset=["anytest", "anytest_sr"])
    X = table[["imd_decile", "partners", "gender", "msm", "ethnicgrp", "age"]]
    X, s, arm = X.astype({"partners": "category"}), table.anytest, table.group
    truth = np.maximum(s, table.anytest_sr)
    rates = (s.groupby(arm).sum() / truth.groupby(arm).sum()).to_dict()

    def effect(y):
        return effects.average_effect(y, arm, control="Control", X=X).times(100)

    def audit(seed):
        is_checked = (np.random.default_rng(seed).random(len(s)) < 0.2) & (s == 0)
        return Underreported(s, audited=truth.where(is_checked))

    header(f"ESTI, {len(s):,} rows", "effect in points")
    for name, y in {
        "confirmed or reported (the reference)": truth,
        "confirmed only, uncorrected": s,
        "known rates, 46% and 71%": Underreported(
            s, recording_rate={"Control": 0.46, "SH:24": 0.71}
        ),
        "known ratio, 71/46": Underreported(s, recording_ratio=71 / 46),
        "a fifth of the unconfirmed rows audited": audit(0),
        "the model's form alone": Underreported(s),
    }.items():
        row(name, effect(y))
    audits, wanted = [effect(audit(seed)) for seed in range(100)], effect(truth).estimate
    print(f"\nShares of the reference's tests that are confirmed: {rates}")
    print(f"{sum(e.low <= wanted <= e.high for e in audits)} of 100 audits hold the reference.")
    print(recording_sensitivity(s, arm, control="Control", X=X))


def speed():
    header("1,000,000 x 30", "LinearSAR", "UnderreportedUplift", "ratio")
    cases = [("strong features", "form", {}), ("10% audited", "audit", AUDIT)]
    for name, footing, settings in [*cases, ("rare outcome, weak features", "form", WEAK)]:
        data = simulate(0, 1_000_000, n_features=30, **settings)
        y = records(data, footing)
        single = best_time(lambda: pu.LinearSAR(data.recording_features).fit(data.X, data.s))[0]
        joint = best_time(lambda: UnderreportedUplift().fit(data.X, y, data.treatment))[0]
        row(name, seconds(single), seconds(joint), f"{joint / single:.1f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections({f.__name__: f for f in (accuracy, coverage, rankings, audits, esti, speed)})
