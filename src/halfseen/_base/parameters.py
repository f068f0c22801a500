"""The descriptions of parameters that many public names share, by the subject that they are of."""

from halfseen._base.docstrings import entries_of

COMMON = entries_of("""
X
    The features, a row for each person. Text, categories and missing values may stay as they are.
sample_weight
    Sampling weights, whose scale does not matter.
groups
    Each row's cluster, or its person where people have several rows. Folds keep groups whole, and
    intervals are cluster-robust.
baseline
    Columns of ``X`` to vouch for as real features known beforehand, after a check has stopped them.
as_of
    A column of dates in ``X``. The other dates count days before it, so that a model does not go
    stale with the calendar.
level
    The confidence level.
penalty : "auto" or float
    The ridge penalty of the linear models on standardised features; scikit-learn's 1 / C. "auto"
    chooses it from the data.
random_state
    Seeds the folds and any other random choice.
n_jobs
    The number of threads; -1 is all. The result does not depend on it.
ax
    The Matplotlib axes to draw on; those of a new figure by default.
""")

TREES = entries_of("""
n_estimators
    The most trees.
learning_rate
    The shrinkage of each tree's contribution.
max_depth
    The most levels of a tree, up to 15.
min_samples_leaf
    The fewest rows in a leaf.
max_features
    The features tried at each split: a count, a share, or "sqrt".
max_bins
    The most bins of a feature, up to 256. One of them is for missing values.
subsample
    The share of the rows, or groups, that each tree sees.
min_gain
    The least gain of a split, as a squared z-score.
early_stopping
    Whether held-out rows choose the number of trees, zero included.
""")

TRIAL = {**COMMON, **TREES} | entries_of("""
y
    Each row's outcome: binary, continuous, :class:`~halfseen.survival.Censored` or
    :class:`~halfseen.underreported.Underreported`.
treatment
    Each row's arm. There may be several treated arms beside the control.
score
    Each row's priority for treatment, such as its predicted CATE, with a column for each treated
    arm where there are several. It must be made without these rows, or come from
    :func:`~halfseen.uplift.cross_fit`.
control
    The control arm; needed unless the arms are 0/1 or false/true.
pos_label
    The outcome that counts as 1; needed unless that is clear.
arm
    The treated arm to compare with the control. By default each has its own result.
estimand : {"ate", "att", "atc", "overlap"}
    Whom the effect is for: everyone (ATE), the treated (ATT), the controls (ATC), or everyone
    weighted by p(1 - p), which stresses those who could have been in either arm.
scale : {"difference", "ratio", "odds"}
    The two means' difference, their ratio, or their odds ratio. Ratios are marginal, come back
    unlogged, and are tested against 1.
propensity
    The propensity score. None means a randomised design with the observed shares. With two arms, a
    number or one a row is the known chance of treatment; with more, give each arm's. For
    observational data, "estimate" or a classifier cross-fits a model of the arm on ``X``.
strata
    The sites or waves within which the arms were randomised, as one column or a table. Each has
    its own shares of the arms, and its own level of the outcome.
missing_outcome : {"lost", "zero"}
    What a missing outcome means. By default it is refused.
adjust_for
    Columns of ``X`` that only remove confounding or noise. Predictions neither need them nor rank
    by them: the effect is averaged over their values among people with the same other features.
estimator
    The base learner: a scikit-learn classifier or regressor, or
    :class:`~halfseen.learners.Boosting`. By default it is a ridge-penalised linear model.
effect_estimator
    The regressor of the CATE. By default it is ``estimator``, unless that is a classifier or has a
    loss for positive targets only, such as Tweedie's.
n_folds
    The number of folds for cross-fitting.
value
    What one unit of the outcome is worth; negative where the outcome is bad.
cost
    What treating one row costs.
conversion_cost
    What is paid for each unit of a treated row's outcome, as a discount is. It is also paid for
    those who would have converted anyway.
**options
    The study's design, such as ``control``, ``X``, ``propensity``, ``groups`` and
    ``sample_weight``: see :class:`~halfseen.effects.StudyOptions`.
""")

PU = {**COMMON, **TREES} | entries_of("""
s
    Each row's label: 1 for a labelled positive, and 0 for an unlabelled row.
y
    Each row's label, written s in the manual: 1 for a labelled positive, and 0 for an unlabelled
    row.
pos_label
    The value that marks a labelled row; needed unless that is clear.
score
    Each row's score, or the (n, 2) result of ``predict_proba``, made without these rows.
probability
    Each row's chance of being positive, P(y=1 | x), or the (n, 2) result of ``predict_proba``.
propensity
    The labelling propensity: the chance of a label for a positive. One number means SCAR, and one
    a row SAR.
propensity_features
    The columns of ``X`` on which labelling depends (SAR). With none, every positive has the same
    chance of a label (SCAR).
prior
    The class prior, which is the share of positives, or the method of
    :func:`~halfseen.pu.estimate_prior` that should estimate it.
case_control
    Whether the labelled rows are a separate sample of positives. The prior and any probabilities
    then describe the population from which the unlabelled rows come.
threshold
    Rows that score above this count as predicted positives.
loss : {"squared", "absolute", "log"}
    The loss of a probability against the true class. The squared loss gives the Brier score.
**options
    ``pos_label``, ``sample_weight``, ``groups`` and ``level``: see
    :class:`~halfseen.metrics.pu_classification.PUOptions`.
""")

JOB = entries_of("""
table
    A data frame, or the path of a file or of a folder of Parquet files.
model
    A fitted model, or the path of a model file.
treatment
    The column with each row's arm.
outcome
    The column with the outcome.
control
    The control arm; needed unless that is clear.
good
    The good outcome or outcomes, or "high" or "low" for a continuous one. It is never guessed.
propensity
    The known chance of treatment, as a number or a column; a dict of those for several arms.
observational
    Whether the arms were not randomised, so that the propensity score must be estimated.
estimand : {"ate", "att", "atc", "overlap"}
    Whom the average effect is for: see :func:`~halfseen.effects.average_effect`.
adjust_for
    Columns that remove confounding or noise, and are not ranked by.
strata
    The columns of sites or waves that each have their own shares of the arms.
bands
    The values at which to cut a numeric treatment into arms.
afterwards
    Columns measured after treatment, which are left out with no question.
received
    The column with the treatment taken. It adds the effect on compliers (CACE).
missing_outcome : {"lost", "zero"}
    What a blank outcome means.
cap
    Analyse the outcome capped at this, such as 500, "99.9%" or "LOW:HIGH".
subgroups
    Columns chosen beforehand, by which to compare effects.
guardrail
    Outcomes that must not worsen, each with its good direction, "high" or "low".
rename
    Display names for columns, for arms, and for values written as "COL:VALUE".
time
    In place of ``outcome``: the column with the time to the event or to the last contact.
event
    The column that says whether that time ended in the event.
horizon
    The time at which the arms are compared.
measure : {"survival", "risk", "restricted-mean", "time-lost"}
    What is compared; survival by default. The restricted mean is the RMST.
competing
    The competing events: values of ``event``, or "COL[=VALUE][@TIME]".
censored
    The values of ``event`` that merely end follow-up.
underreported
    Whether some outcomes went unrecorded. The next five imply it.
recording_features
    The columns on which recording depends, besides the arm.
audited
    The column with the true outcome, in rows checked at random.
recording_rate
    The known chance of a record, or a dict of them by arm.
recording_ratio
    The treated arm's known recording rate over the control's, or a dict of them by arm.
recorded
    The outcome's value that is sometimes missed.
value
    What one good outcome, or one unit, is worth: a number or a column, or a dict of them by arm.
cost
    The cost of treating one person, in the same forms.
conversion_cost
    What is paid only if a treated person converts, in the same forms.
max_treated
    The most people to treat, such as 500 or "20%", or a dict of those by arm.
label
    The column that marks the known positives.
positive
    Its value for a known positive; needed unless that is clear.
allow_drift
    Whether to go on although the rows are unlike those of training.
**options
    The columns' roles, such as ``features``, and how to read and write files: see
    :class:`~halfseen.typing.ColumnOptions`.
""")
