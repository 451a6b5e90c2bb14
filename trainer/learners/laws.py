"""The linear laws that are tried on a described plant: a PID, and what a PID lacks."""

from dataclasses import replace

import numpy as np

from inkloop.trainer.controller.chain import Feature, FeatureKind, ReferenceModel, names
from inkloop.trainer.controller.signals import MAX_INPUTS, Signal
from inkloop.trainer.feedback.law import LinearLaw, Term
from inkloop.trainer.feedback.reference_model import fit_model
from inkloop.trainer.rigs.goal import Watched
from inkloop.trainer.rigs.problem import ControlProblem

SLEWING = 1.0
"""The longest that an output may take to cross its range, times the loop's bandwidth."""
OVERDRIVE = 0.08
"""Of the output's range, at first."""


def weighted_pid(problem: ControlProblem) -> LinearLaw:
    """The first design, with a term that weights each set point.

    The weight acts on the set point's distance from the first reading. From a fixed origin, it
    would push a rig that is restarted at its set point away from it.
    """
    law = problem.first_law
    if problem.rig.features:
        return law
    for signal in problem.simulator.tracked:
        if signal.set_point is not None and not signal.turn and len(law.terms) < MAX_INPUTS:
            (error,) = (term for term in law.terms if _is(term, "error", signal.name))
            name, reach = _unused(law, f"{signal.name}_travel"), float(f"{1.1 * signal.scale:.3g}")
            shown = Signal(name=name, unit=signal.unit, low=-reach, high=reach)
            feature = Feature(kind="travel", of=signal.name, signal=shown)
            term = Term(feature, 0 * error.gains, np.abs(error.gains))
            law = replace(law, terms=(*law.terms, term))
    return law


def with_every_feature(problem: ControlProblem, pid: LinearLaw) -> LinearLaw | None:
    """The PID with the rest of the chain's features, such as past outputs, and with its bands."""
    present = {term.feature.signal.name: term for term in pid.terms}
    halves, terms = np.array([signal.half_width for signal in pid.chain.outputs]), []
    for feature in pid.chain.derived:
        if term := present.pop(feature.signal.name, None):
            terms.append(
                replace(term, feature=term.feature.model_copy(update={"band": feature.band}))
            )
            continue
        if feature.kind == "set_point" and not problem.rig.features:
            continue
        driven = feature.kind == "previous"
        origin = (
            pid.bias[names(pid.chain.outputs).index(feature.of)]
            if driven
            else feature.signal.centre
        )
        terms.append(Term(feature, 0 * halves, halves / feature.signal.half_width, float(origin)))
    terms += present.values()
    added = len(terms) > len(pid.terms) or any(term.feature.band for term in terms)
    return replace(pid, terms=tuple(terms)) if added and len(terms) <= MAX_INPUTS else None


def following_models(problem: ControlProblem, order: int) -> LinearLaw | None:
    """The first design, acting on the distance from a reference model, plus that model's drive."""
    law = problem.first_law
    for signal in problem.simulator.tracked:
        model = _reference_model(problem, law, signal, order)
        if model is None or len(law.terms) == MAX_INPUTS:
            continue
        o = names(law.chain.outputs).index(model.output)
        output, terms = law.chain.outputs[o], []
        (error,) = (term for term in law.terms if _is(term, "error", signal.name))
        for term in law.terms:
            if _is(term, "rate", signal.name):
                source = error.feature.signal.name
                shown = term.feature.signal.model_copy(
                    update={"name": _unused(law, f"{source}_rate")}
                )
                feature = term.feature.model_copy(update={"of": source, "signal": shown})
                term = replace(term, feature=feature, gains=-term.gains)
            terms.append(term)
        low, high = (output.centre + side * 3 * output.half_width for side in (-1, 1))
        name = _unused(law, f"{output.name}_feedforward")
        shown = Signal(name=name, unit=output.unit, low=low, high=high)
        feature, unit = (
            Feature(kind="feedforward", of=signal.name, signal=shown),
            np.eye(len(law.bias))[o],
        )
        terms.append(Term(feature, unit, 0 * unit, float(law.bias[o])))
        chain = law.chain.model_copy(update={"models": (*law.chain.models, model)})
        law = LinearLaw(chain, tuple(terms), law.bias)
    return law if law.chain.models else None


def without(law: LinearLaw, kind: FeatureKind) -> LinearLaw | None:
    """Less its terms of one kind, but for those that another reads. None if there are none."""
    features = [term.feature for term in law.terms]
    read = {feature.of for feature in features if feature.of != feature.signal.name}
    kept = [t for t in law.terms if t.feature.kind != kind or t.feature.signal.name in read]
    return replace(law, terms=tuple(kept)) if 0 < len(kept) < len(features) else None


def _reference_model(
    problem: ControlProblem, law: LinearLaw, signal: Watched, order: int
) -> ReferenceModel | None:
    """Through the output that the signal's integral drives."""
    rig, design = problem.rig, problem.design
    if signal.set_point is None or signal.turn or signal.name not in rig.inputs:
        return None
    (error,) = (term for term in law.terms if _is(term, "error", signal.name))
    (output,) = (
        t.feature.output for t in law.terms if _is(t, "integral", error.feature.signal.name)
    )
    if (
        output is None
        or rig.outputs[output].discrete
        or output in [m.output for m in law.chain.models]
    ):
        return None
    # A model that is steered faster than the output can slew makes the real plant swing widely.
    actuator = rig.outputs[output]
    if actuator.slew and np.ptp(actuator.range) / actuator.slew * design.bandwidth > SLEWING:
        return None
    model = fit_model(problem.loop, design.bandwidth, signal.name, output, order)
    if model is None:
        return None
    bias = problem.demand(problem.point)[list(rig.outputs).index(output)]
    return model.model_copy(
        update={
            "bias": float(bias),
            "overdrive": OVERDRIVE * float(np.ptp(actuator.range)),
        }
    )


def _is(term: Term, kind: str, of: str) -> bool:
    return (term.feature.kind, term.feature.of) == (kind, of)


def _unused(law: LinearLaw, name: str) -> str:
    signals = *law.chain.inputs, *law.chain.outputs, *(term.feature.signal for term in law.terms)
    while name in names(signals):
        name += "_"
    return name
