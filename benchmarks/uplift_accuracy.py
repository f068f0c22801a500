"""AutoUplift against its peers: on known effects, on real campaigns, and in time.

python benchmarks/uplift_accuracy.py [known] [aside] [real] [designs] [published] [arms]
    [campaigns] [paper] [verdict] [speed]

It needs the data folder (see docs/architecture.md), and Rscript with grf, dbarts and MASS. The
peers take about an hour; set HALFSEEN_CACHE to a folder to keep their predictions between runs.
"""

import logging
import warnings

import numpy as np
import pandas as pd
from common import (
    ROOT,
    best_time,
    header,
    real_table,
    row,
    run_sections,
    seconds,
)
from covariates import as_matrix, filled
from uplift_peers import causal_forest
from uplift_problems import (
    GRF_DESIGNS,
    HELD_ASIDE,
    KINDS,
    PUBLIC,
    REAL_SIGNALS,
    REAL_SIGNALS_ASIDE,
    Kind,
    acic,
    ihdp,
)
from uplift_runs import (
    ON_CAMPAIGNS,
    ON_DESIGNS,
    ON_KINDS,
    ON_REAL_SIGNALS,
    draws,
    estimates,
    fitted,
    peer_predictions,
)

from halfseen import metrics, policy, uplift


def errors(name, kind, peers):
    """Over the draws, our mean squared error, and each peer's with its best settings."""
    ours, theirs = [], {}
    for problem, model, found in draws(name, kind, peers):
        ours.append(np.mean((model.predict(problem.new) - problem.truth) ** 2))
        for peer, lines in found.items():
            squares = (estimates(peer, lines) - problem.truth) ** 2
            theirs.setdefault(peer, []).append(squares.mean(axis=1))
    best = {peer: np.mean(each, axis=0).min() for peer, each in theirs.items()}
    return np.mean(ours), best, f"{len(problem.y):,}", len(ours)


def compared(kinds, peers):
    """Each cell is AutoUplift's error over the peer's."""
    header("Problem", "Rows", "Draws", "AutoUplift's error", *peers, "Best peer")
    ratios = []
    for name, kind in kinds.items():
        ours, theirs, *sizes = errors(name, kind, peers)
        ratios.append([ours / theirs.get(peer, np.nan) for peer in peers])
        ratios[-1].append(np.nanmax(ratios[-1]))
        row(name, *sizes, f"{ours:.2g}", *(f"{r:.2f}".replace("nan", "") for r in ratios[-1]))
    row("Geometric mean", "", "", "", *(f"{r:.2f}" for r in np.exp(np.nanmean(np.log(ratios), 0))))


def published():
    """Root mean squared error on the held-out tenth, as a mean over the five published draws."""
    header("Benchmark", "Splits", "Root mean squared error", "Standard error over the draws")
    for name, kind, n_splits in (("IHDP", ihdp, 50), ("ACIC 2016", acic, 10)):
        problems = map(kind, range(n_splits))
        roots = [np.mean((fitted(p).predict(p.new) - p.truth) ** 2) ** 0.5 for p in problems]
        by_draw = np.reshape(roots, (-1, 5)).mean(axis=0)
        row(name, n_splits, f"{by_draw.mean():.2f}", f"{by_draw.std(ddof=1) / 5**0.5:.2f}")


def arms(n_runs=20):
    """The squared error of the first of three arms, over that of its fit with the control alone."""
    header("The other arms' effects", "2,000 rows an arm", "100 rows in this one", "15 rows")
    for name, factor, shift in (("the same", 1, 0), ("unrelated", 1, 2), ("opposite", -1, 0)):
        cells = []
        for size in (2000, 100, 15):
            found, t = [], np.repeat([0, 1, 2, 3], [2000, size, 2000, 2000])
            for random in map(np.random.default_rng, range(n_runs)):
                X, pair = random.standard_normal((len(t), 6)), t < 2
                own, other = (0.3 + 0.2 * (X[:, j] + (X[:, j + 1] > 0)) for j in (0, shift))
                y = X[:, 5] + np.where(t == 1, own, factor * other * (t > 1))
                y += random.standard_normal(len(t))
                shared = uplift.AutoUplift(control=0).fit(X, y, t).predict(X)[:, 0]
                alone = uplift.AutoUplift().fit(X[pair], y[pair], t[pair]).predict(X)
                found.append([np.mean((each - own) ** 2) for each in (shared, alone)])
            cells.append(f"{np.divide(*np.mean(found, axis=0)):.2f}")
        row(name, *cells)


def campaign_files():
    """Each campaign's name, features, outcome and treatment, and the number of training rows."""
    hillstrom, voters = real_table("campaigns/hillstrom"), real_table("campaigns/voter_turnout")
    starbucks = [real_table(f"campaigns/starbucks_{part}") for part in ("train", "test")]
    both = pd.concat(starbucks, ignore_index=True)
    yield (
        "Starbucks",
        both.filter(like="V"),
        both.purchase,
        both.Promotion == "Yes",
        len(starbucks[0]),
    )
    for arm in ("Womens E-Mail", "Mens E-Mail"):
        part = hillstrom[hillstrom.segment.isin([arm, "No E-Mail"])].sample(frac=1, random_state=0)
        yield f"Hillstrom, {arm}", part.iloc[:, :8], part.visit, part.segment == arm, len(part) // 2
    part = voters[voters.messages.isin(["Neighbors", "Control"])].sample(frac=1, random_state=0)
    features = part.drop(columns=["messages", "primary2006"])
    yield (
        "Voters, Neighbors",
        features,
        part.primary2006,
        part.messages == "Neighbors",
        len(part) // 2,
    )


def campaigns():
    """Policies treat the best-ranked 30%. Figures are per 1,000 people."""

    def shown(found):
        return f"{1e3 * found.estimate:+.2f} ({1e3 * found.low:+.2f} to {1e3 * found.high:+.2f})"

    header("Campaign", "Against", "Qini, ours minus theirs", "Policy value, ours minus theirs")
    for name, table, y, t, n in campaign_files():
        table, y, t = filled(table), y.to_numpy(), t.to_numpy(int)
        ours = uplift.AutoUplift().fit(table[:n], y[:n], t[:n]).predict(table[n:])
        trial, chosen = {"y": y[n:], "treatment": t[n:]}, top_share(ours)
        own = (
            metrics.qini(score=ours, **trial),
            policy.policy_value(policy=chosen, value=1, **trial),
        )
        row(name, "nothing", *map(shown, own))
        found = peer_predictions(name, ON_CAMPAIGNS, table, y[:n], t[:n], len(y) - n, True)
        for peer, lines in found.items():
            scores = estimates(peer, lines)
            theirs = scores[len(scores) // 2]
            # Treating everyone at a worth of +1, 0 or -1 is the difference of the two policies.
            value = 1.0 * chosen - top_share(theirs)
            lead = policy.policy_value(policy=np.ones(len(value), bool), value=value, **trial)
            row("", peer, shown(metrics.compare(y[n:], ours, theirs, t[n:])), shown(lead))


def top_share(scores, share=0.3):
    order = np.lexsort([np.random.default_rng(0).random(len(scores)), -scores])
    return np.argsort(order) < share * len(scores)


def paper_trials():
    bmt, tamoxifen = real_table("trials/bmt"), real_table("trials/tamoxifen")
    yield "bmt, no acute GVHD", bmt[["dx", "extent", "age"]], bmt.agvh == 0, bmt.tx == "PB"
    features = tamoxifen[["pathsize", "hist", "hgb", "nodediss", "age", "hrlevel"]]
    yield "tamoxifen, alive", features, tamoxifen.stat == 0, tamoxifen.tx == "B"
    hepatitis = real_table("trials/hepatitis", na_values="?").dropna(subset="STEROID")
    features = hepatitis.drop(columns=["Class", "STEROID"])
    yield "hepatitis, alive", features, hepatitis.Class == 2, hepatitis.STEROID == 2


def paper(n_splits=128):
    """The paper's three methods over repeated splits, with a third of each arm held out."""
    from matplotlib import rcdefaults
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter
    from sklearn.model_selection import StratifiedShuffleSplit

    from halfseen.plot import COLOURS

    rcdefaults()  # importing causalml changes the style
    methods = uplift.TwoModel, uplift.ClassTransform, uplift.CoTraining
    figure, shares = Figure(figsize=(11, 3.6), layout="constrained"), np.linspace(0, 1, 21)
    header("Qini: mean and SD over splits", *(method.__name__ for method in methods))
    for ax, (name, X, y, t) in zip(figure.subplots(1, 3), paper_trials(), strict=True):
        y, t, cells = y.to_numpy(), t.to_numpy(), []
        splits = list(StratifiedShuffleSplit(n_splits, test_size=1 / 3, random_state=0).split(X, t))
        for method, colour, line in zip(methods, COLOURS, ("-", "-", ":"), strict=False):
            gains, areas = [], []
            for seen, new in splits:
                model = method(baseline=list(X)).fit(X.iloc[seen], y[seen], t[seen])
                held_out = y[new], model.predict(X.iloc[new]), t[new]
                curve = metrics.uplift_curve(*held_out)
                gains.append(np.interp(shares, curve.fraction, curve.gain))
                areas.append(metrics.qini(*held_out).estimate)
            ax.plot(shares, np.mean(gains, axis=0), line, color=colour, label=method.__name__)
            ax.fill_between(
                shares,
                *np.quantile(gains, [0.1, 0.9], axis=0),
                color=colour,
                alpha=0.12,
                linewidth=0,
            )
            cells.append(f"{np.mean(areas):+.3f} ({np.std(areas):.3f})")
        ax.plot(
            [0, 1],
            [0, np.mean(gains, axis=0)[-1]],
            "--",
            color="#666666",
            linewidth=1,
            label="At random",
        )
        ax.set(title=name, xlabel="Share treated, best-ranked first", ylabel="Gain per person")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        row(name, *cells)
    figure.axes[0].legend(frameon=False)
    figure.savefig(ROOT / "docs" / "benchmarks" / "paper-methods.png", dpi=90)


def verdict(n_runs=100):
    """How often cross-fitted AutoUplift is said to find variation, where there is none."""
    header(f"Constant effect, {n_runs} runs", "said to vary")
    for name, kind in (
        ("an amount, 600 rows", Kind("actg175", 600, "constant", "normal", 0.5, 0)),
        (
            "a risk difference, 3,000 rows",
            Kind("ist", 3000, "constant", "risk difference", 0.05, 0),
        ),
    ):
        fired = []
        for p in map(kind, range(n_runs)):
            X = p.table[: len(p.y)]
            model = uplift.AutoUplift(baseline=list(X))
            scores = uplift.cross_fit(model, X, p.y, p.treatment, n_repeats=1)
            fired.append(
                metrics.effect_varies(p.y, scores, p.treatment, X=X, baseline=list(X)).varies
            )
        row(name, f"{np.mean(fired):.1%}")


def speed():
    header("Fitting", "CausalForestDML", "AutoUplift", "ratio")
    for source in ("hillstrom", "covertype", "adult"):
        for n in (20_000, 200_000):
            p = Kind(source, n, "mixed", "odds", 0.2, 0.3)(0)
            table, matrix, repeats = p.table[:n], as_matrix(p.table)[:n], 1 + (n < 1e5)
            theirs, _ = best_time(
                lambda: causal_forest(p.treatment, True).fit(p.y, p.treatment, X=matrix), repeats
            )
            ours, _ = best_time(lambda: uplift.AutoUplift().fit(table, p.y, p.treatment), 2)
            row(
                f"{source}, {n:,} x {table.shape[1]}",
                seconds(theirs),
                seconds(ours),
                f"{theirs / ours:.1f}x",
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    run_sections(
        {
            "known": lambda: compared(KINDS | PUBLIC, ON_KINDS),
            "aside": lambda: compared(HELD_ASIDE, ON_KINDS),
            "real": lambda: compared(REAL_SIGNALS | REAL_SIGNALS_ASIDE, ON_REAL_SIGNALS),
            "designs": lambda: compared(GRF_DESIGNS, ON_DESIGNS),
            "published": published,
            "arms": arms,
            "campaigns": campaigns,
            "paper": paper,
            "verdict": verdict,
            "speed": speed,
        }
    )
