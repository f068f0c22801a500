"""Each kind of estimator's prediction as steps. A new kind needs a line in ``DESCRIPTIONS``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from halfseen import pu, underreported, uplift
from halfseen._base.arrays import Array
from halfseen._base.loading import fitted_model
from halfseen._data.design import LEVEL
from halfseen._engines.objectives import Link
from halfseen.errors import InputError
from halfseen.export.design import OneNumber, View, largest_within
from halfseen.export.engines import ForeignModelError, linked, margins, mean, tree_total
from halfseen.export.predictor import Predictor
from halfseen.export.steps import Bin, Step, apply, constant, look_up, stack
from halfseen.pu.auto.model import _TINY
from halfseen.pu.bagging import LEAST_VOTE
from halfseen.underreported.joint import loadings
from halfseen.uplift.auto.blend import Blend
from halfseen.uplift.auto.members import Member, Setting
from halfseen.uplift.base import UpliftEstimator

_LINKS = {"identity": Link.IDENTITY, "logit": Link.LOGIT, "log": Link.LOG}


def describe(model: Any) -> Predictor:
    """The steps by which a model scores a row.

    Parameters
    ----------
    model : a fitted halfseen model, or the path of its file

    Returns
    -------
    Predictor
    """
    model = fitted_model(model)
    view = View.of(model._encoder)
    try:
        if type(model) not in DESCRIPTIONS:
            raise ForeignModelError
        result = DESCRIPTIONS[type(model)](model, view)
    except ForeignModelError:
        foreign = type(next(iter(model._foreign_learners()), model)).__name__
        raise InputError(
            f"This model depends on {foreign}, code from outside halfseen, which an export "
            "cannot hold.",
            "Fit it with halfseen's own learner (the default, or learners.Boosting), or score it "
            "in Python, with predict or halfseen.spark.score.",
        ) from None
    finished = _uplift_outputs if isinstance(model, UpliftEstimator) else _pu_outputs
    return Predictor(model._encoder.schema, *finished(model, view, result))


def _uplift_outputs(model: Any, view: View, effects: Step) -> tuple[Step, list[str]]:
    if (most := model._largest_outcome) is not None:
        effects = effects.clip(-most, most)
        if effects.width > 1:
            span = effects.extreme("maximum").clip(0) - effects.extreme("minimum").clip(high=0)
            effects = effects * (most / span.clip(most))
    names = list(model._named(model._shaped(np.empty((0, effects.width)))))
    if model._overlap_model is None:
        return effects, names
    is_inside = apply("greater", margins(model._overlap_model, view), 0)
    return stack([effects, is_inside]), [*names, "in_overlap"]


def _pu_outputs(model: Any, view: View, both: Step) -> tuple[Step, list[str]]:
    if model.case_control:
        positive, chance = both[0], both[1]
        missed = positive * (1 - chance)
        both = stack([missed / (missed + (1 - positive)).clip(np.finfo(float).tiny), chance])
    return both, ["probability", "propensity"]


def _means(model: Any, view: View) -> Step:
    return stack([mean(each, view) for each in model._models])


def _against_control(outcomes: Step) -> Step:
    return outcomes[1:] - outcomes[0]


def _class_transform(model: Any, view: View) -> Step:
    return _means(model, view) if model.pos_label_ is None else 2 * _means(model, view) - 1


def _cotraining(model: Any, view: View) -> Step:
    shift, slope = model._calibration.T
    logits = stack([margins(each, view) for each in model._models]) * slope + shift
    return 2 * apply("sigmoid", logits) - 1


def _tree(model: Any, view: View) -> Step:
    return stack([tree_total(each, view) for each in model._ensembles])


def _forest(model: Any, view: View) -> Step:
    centre, effect, factor = model._stretch.T
    plain = stack([tree_total(each, view) / len(each) for each in model._forests])
    return (plain - centre) * factor + effect


def _single(model: Any, view: View) -> Step:
    arms = np.eye(1 + len(model.arms_))[:, 1:]
    outcomes = stack([mean(model._model, view.with_flags(flags)) for flags in arms])
    return _against_control(outcomes) + model._offsets


def _underreported(model: Any, view: View) -> Step:
    parts = stack([margins(each, view) for each in model._outcome_models])
    return _against_control(apply("sigmoid", parts.dot(loadings(parts.width).T)))


def _auto_uplift(model: Any, view: View) -> Step:
    blends = stack([_blend(each, view) for each in model._blends])
    return blends.dot(model._sharing.weights.T, model._sharing.shifts)


def _blend(blend: Blend, view: View) -> Step:
    effects = [_member(each, blend.setting, view) for each in blend.members]
    if not effects:
        total: Step = constant(blend.constant)
    else:
        total = stack(effects).dot(blend.weights, blend.constant)
    if (curve := blend.calibration) is not None:
        starts, ends = curve.knots[:-1], curve.knots[1:]
        slopes = np.diff(curve.shifts) / (ends - starts)
        total = total + (total.clip(starts, ends) - starts).dot(slopes, curve.shifts[0])
    return total * blend.unit


def _member(member: Member, setting: Setting, view: View) -> Step:
    if not member.links:
        effect, reach = margins(member.models[0], view), setting.highest - setting.lowest
        for later in member.models[1:]:
            effect = margins(later, OneNumber(effect))
        return effect.clip(-reach, reach)
    contrast, outcomes = np.array([-setting.share, 1 - setting.share]), None
    for link, level, change in zip(
        member.links, member.models[::2], member.models[1::2], strict=True
    ):
        both = stack([margins(level, view), margins(change, view)]).dot([[1, 1], contrast])
        factor = linked(_LINKS[link], both)
        outcomes = factor if outcomes is None else outcomes * factor
    assert outcomes is not None
    return _against_control(outcomes.clip(setting.lowest, setting.highest))


def _with_frequency(model: Any, positive: Step) -> Step:
    return stack([positive, constant(model.label_frequency_)])


def _elkan_noto(model: Any, view: View) -> Step:
    return _with_frequency(model, (mean(model._models[0], view) / model._divisor).clip(high=1))


def _bagging(model: Any, view: View) -> Step:
    votes = (_means(model, view).sum() / len(model._models)).clip(LEAST_VOTE, 1 - LEAST_VOTE)
    shift, rise, fall = model._calibration
    logits = apply("log", stack([votes, 1 - votes])).dot([rise, -fall], shift)
    return _with_frequency(model, apply("sigmoid", logits))


def _pair(model: Any, view: View) -> Step:
    drivers = view.of_features(model._propensity_columns)
    return stack([mean(model._class_model, view), mean(model._propensity_model, drivers)])


def _stratified(model: Any, view: View) -> Step:
    stratum, count = _stratum(model, view), len(model._keys)
    chances = model._propensity_model.predict(model._flags(np.arange(-1, count)))
    logits, member = [margins(model._class_model, view)], np.zeros(1 + count)
    for number, (of_class, of_propensity) in model._alone.items():
        chances[1 + number] = of_propensity.link.mean(of_propensity.parameters[:1])[0]
        member[1 + number] = len(logits)
        logits.append(margins(of_class, view))
    found = look_up(stratum, [0, 0], [member, chances])
    own = (apply("equal", found[0], np.arange(len(logits))) * stack(logits)).sum()
    return stack([apply("sigmoid", own), found[1]])


def _stratum(model: Any, view: View) -> Step:
    """1 + each row's stratum, or 0 for a new one. Keys are equal if so in single precision."""
    layout, keys = view.layout, model._keys[:, 1:].astype(np.float32)
    positions = np.intersect1d(layout.source, model._propensity_columns).tolist()
    stratum: Step = constant(1)
    known: Array = np.ones(len(keys))
    for position, column in zip(positions, keys.T, strict=True):
        own, (values, codes) = view.of_features([position]), np.unique(column, return_inverse=True)
        steps = np.append(1, np.pi * np.arange(1, len(own.columns)))
        if own.layout.role[0] == LEVEL:
            table = (steps.astype(np.float32)[:, None] == values) @ np.arange(1, 1 + len(values))
            code = look_up(view.encoded.read, [view.encoded.slots[position]], [table])
        else:
            ends = np.array([np.nextafter(values, np.float32(-np.inf)), values])
            bounds = largest_within(lambda each: each.astype(np.float32), ends)
            code = _place_among(own.stored_margins(0.0, steps), *bounds)
        pairs, places = np.unique(known * (1 + len(values)) + 1 + codes, return_inverse=True)
        stratum = _place_among(stratum * (1 + len(values)) + code, pairs - 0.5, pairs + 0.5)
        known = 1.0 + places
    return look_up(stratum, [0], [np.append(0, 1 + np.argsort(known))])


def _place_among(value: Step, lows: Array, highs: Array) -> Step:
    """1 + the place of the interval (low, high] that holds the value, or 0 where none does."""
    edges = np.union1d(lows, highs)
    table = np.zeros(len(edges) + 2)
    table[1 + np.searchsorted(edges, highs)] = 1 + np.arange(len(highs))
    return look_up(Bin((value,), 1, (edges,), np.zeros(1, int)), [0], [table])


def _auto_pu(model: Any, view: View) -> Step:
    whole, splits = model._model, model._model.splits
    drivers = view.of_features(whole.driver_columns)
    columns: list[Step] = [constant(1)]
    for member in whole.members:
        values = margins(member.model, drivers if member.reads_drivers else view)
        if member.floor is not None:
            values = apply("log", values.clip(0) + member.floor) + values
        columns.append(values.clip(-member.reach, member.reach))
    if shapes := whole.shapes:
        sizes = shapes.binner.n_bins[shapes.feature]
        tables = [table[:size] for table, size in zip(shapes.tables, sizes, strict=True)]
        columns.append(look_up(drivers.bins(shapes.binner), shapes.feature, tables))
    table = stack(columns)
    logits = table.dot(splits.of_class.T)
    positive, chance = apply("sigmoid", logits), apply("sigmoid", table.dot(splits.of_propensity.T))
    if (tilts := splits.tilts).any():
        tilted = apply("sigmoid", logits + tilts.clip(0)) * chance.clip(np.exp(tilts.clip(max=0)))
        positive, chance = tilted, (chance * (positive / tilted.clip(_TINY))).clip(high=1)
    positive = positive.dot(splits.weights).clip(0, 1)
    chance = (1 / (1 / chance.clip(_TINY)).dot(splits.weights)).clip(high=1)
    if whole.correction is not None:
        odds = apply("log", stack([positive * (1 - chance), 1 - positive]).clip(1e-12))
        hidden = apply("sigmoid", odds.dot([1, -1]) + margins(whole.correction, view))
        labelled = positive * chance
        positive = labelled + (1 - labelled) * hidden
        chance = (labelled / positive.clip(_TINY)).clip(high=1)
    return stack([positive, chance])


DESCRIPTIONS: dict[type, Callable[[Any, View], Step]] = {
    uplift.TwoModel: lambda model, view: _against_control(_means(model, view)),
    uplift.ClassTransform: _class_transform,
    uplift.CoTraining: _cotraining,
    uplift.UpliftTree: _tree,
    uplift.UpliftForest: _forest,
    uplift.UpliftBoost: _means,
    uplift.SLearner: _single,
    uplift.XLearner: _means,
    uplift.RLearner: _means,
    uplift.DRLearner: _means,
    uplift.AutoUplift: _auto_uplift,
    underreported.UnderreportedUplift: _underreported,
    pu.AutoPU: _auto_pu,
    pu.ElkanNoto: _elkan_noto,
    pu.NonNegativePU: lambda model, view: _with_frequency(model, mean(model._models[0], view)),
    pu.BaggingPU: _bagging,
    pu.BoostedSAR: _pair,
    pu.PropensityWeighted: _pair,
    pu.SAREM: _pair,
    pu.LinearSAR: _pair,
    pu.StratifiedSCAR: _stratified,
}
"""An uplift estimator's effects, (n, treated arms), or a PU estimator's two chances, (n, 2)."""
