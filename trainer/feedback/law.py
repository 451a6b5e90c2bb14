"""A linear control law in the user's units, and the controller that computes it."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from inkloop.base.arrays import Matrix, Vector
from inkloop.trainer.controller.chain import Chain, Feature
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.learners.space import linear_span

AUTHORITY = 2.5
"""The action that a feature can give by itself, at least; 2 spans the whole output."""
_span = cache(linear_span)


@dataclass(frozen=True, eq=False)
class Term:
    feature: Feature
    gains: Vector
    """One for each output."""
    steps: Vector
    """For each gain, a change that matters even if the gain is near zero."""
    origin: float = 0.0
    """The feature's value at which the term is zero."""
    reach: tuple[float, float] | None = None
    """The least and the most half-width that it may be given; None keeps its own range."""


@dataclass(frozen=True, eq=False)
class LinearLaw:
    """Each output is its bias, plus each term's gain times its feature."""

    chain: Chain
    """All but the features."""
    terms: tuple[Term, ...]
    bias: Vector

    @property
    def gains(self) -> Matrix:
        return np.array([term.gains for term in self.terms])

    def controller(self, family: type[Structure]) -> FloatController:
        """Ranges are made so wide that only the output saturates: an integral must be able to
        cancel a larger load than training met, and a rate to brake the largest error."""
        halves = np.array([signal.half_width for signal in self.chain.outputs])
        slopes = np.abs(self.gains / halves).max(axis=1) + 1e-300
        features, others = [term.feature for term in self.terms], AUTHORITY
        later = [term.feature.kind in ("rate", "integral") for term in self.terms]
        for f in sorted(range(len(features)), key=later.__getitem__):
            signal, reach = features[f].signal, self.terms[f].reach
            if reach is not None:
                wanted = (others if later[f] else AUTHORITY) / slopes[f]
                half = float(f"{min(max(wanted, reach[0]), reach[1]):.3g}")
                signal = signal.model_copy(update={"low": -half, "high": half})
                features[f] = features[f].model_copy(update={"signal": signal})
            if not later[f]:
                others += slopes[f] * signal.half_width / 2
        centres, widths = np.array([(f.signal.centre, f.signal.half_width) for f in features]).T
        middle = self.bias + (centres - [term.origin for term in self.terms]) @ self.gains
        middle -= [signal.centre for signal in self.chain.outputs]
        structure = family.simplest(len(features))
        values = _span(structure) @ (np.vstack([middle, widths[:, None] * self.gains]) / halves)
        chain = self.chain.model_copy(update={"derived": tuple(features)})
        return FloatController(chain, Policy(structure, values))

    @property
    def text(self) -> tuple[str, ...]:
        """A line for each output."""
        lines = []
        for o, output in enumerate(self.chain.outputs):
            line = f"{output.name} = {self.bias[o] + 0.0:.4g}"
            for term in self.terms:
                name, gain = term.feature.signal.name, term.gains[o]
                if term.origin:
                    name = f"({name} {'-' if term.origin > 0 else '+'} {abs(term.origin):.8g})"
                line += f" {'-' if gain < 0 else '+'} {abs(gain):.4g} × {name}" * bool(gain)
            lines.append(line)
        filtered = [term.feature for term in self.terms if term.feature.filter]
        lines += [
            f"{f.signal.name} is the set point less the first {f.of}"
            for f in (term.feature for term in self.terms)
            if f.kind == "travel"
        ]
        return *lines, *(f"{f.signal.name} is filtered over {f.filter:.3g} s" for f in filtered)
