"""The structure of an IDS policy (Sagha et al., eq. 3-6 and 11-12)."""

import math
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from inkloop.base.arrays import Matrix
from inkloop.base.records import Many
from inkloop.trainer.controller.signals import MAX_INPUTS
from inkloop.trainer.controller.structure import MAX_VALUES, Structure

if TYPE_CHECKING:
    from inkloop.trainer.controller.chain import Chain
    from inkloop.trainer.controller.rules import RuleBase
    from inkloop.trainer.kernel import Kernel

MAX_KNOTS = 129
RICH = ((17,), (9, 9), (3, 3, 9), (3, 3, 3, 5), (2, 2, 3, 5, 7), (2, 2, 2, 2, 5, 7))
"""For a few inputs: the sets of all but the last, whose paths have that many knots."""


class Planes(Structure):
    """Each input has one plane for every combination of the other inputs' sets.

    A plane is a rule, and its narrow path is stored as evenly spaced knots over [-1, 1]. The
    output is the mean of the paths, each weighted by its rule's firing and its trust. Values are
    ordered by input, then by the other inputs' sets (the last varies fastest), then by knot.
    """

    family: Literal["ids"] = "ids"
    sets: Many[Annotated[int, Field(ge=1, le=MAX_KNOTS)]] = Field(max_length=MAX_INPUTS)
    """For each input, evenly spaced sets with the outer two at ±1. One set means "any"."""
    knots: Many[Annotated[int, Field(ge=0, le=MAX_KNOTS)]]
    """For each input, the knots on its paths; zero if it has no planes of its own."""
    shape: Literal["triangular", "gaussian"] = "triangular"
    """Neighbouring sets cross at one half: a Gaussian is 2^(-4d²), d in set spacings."""
    trust: Many[Annotated[float, Field(ge=0, le=1)]] | None = None
    """One for each value (eq. 10). Where no rule has any, the output is zero."""
    zoom: float | None = Field(default=None, ge=1 / 64, lt=1)
    """Fuzzy scaling (eq. 17-18): where every |x| <= zoom, the output is zoom·F(x / zoom)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.knots) != len(self.sets) or 1 in self.knots or not any(self.knots):
            raise ValueError("give each input no knots or at least two, and some input a path")
        if self.size > MAX_VALUES:
            raise ValueError(f"these planes have {self.size} knots; the limit is {MAX_VALUES}")
        if self.trust is not None and len(self.trust) != self.size:
            raise ValueError(f"there are {len(self.trust)} trusts for {self.size} knots")
        return self

    @classmethod
    def simplest(cls, features: int) -> Self:
        return cls(sets=(1,) * features, knots=(2,) * features)

    @classmethod
    def rich(cls, features: int) -> Self:
        if features > len(RICH):
            return cls(sets=(1,) * features, knots=(5,) * features)
        *sets, knots = RICH[features - 1]
        return cls(sets=(*sets, 1), knots=(*[0] * len(sets), knots))

    @classmethod
    def round(cls, features: int, angle: int, rate: int, sectors: int) -> Self:
        sets, knots = _with((1,) * features, angle, sectors + 1), _with((2,) * features, rate, 5)
        return cls(sets=sets, knots=_with(knots, angle, 0) if features > 1 else (sectors + 1,))

    @property
    def features(self) -> int:
        return len(self.sets)

    @property
    def planes(self) -> tuple[int, ...]:
        """How many planes each input has (eq. 5)."""
        combinations = math.prod(self.sets)
        return tuple(
            combinations // sets if knots else 0
            for sets, knots in zip(self.sets, self.knots, strict=True)
        )

    @property
    def size(self) -> int:
        return sum(p * knots for p, knots in zip(self.planes, self.knots, strict=True))

    @property
    def active(self) -> int:
        firing = [sets if self.shape == "gaussian" else min(sets, 2) for sets in self.sets]
        return sum(2 * math.prod(firing) // f for f, k in zip(firing, self.knots, strict=True) if k)

    @property
    def counts(self) -> dict[str, int]:
        return {"rules": sum(self.planes)}

    def basis(self) -> "Kernel":
        from inkloop.trainer.ids.basis import planes_kernel

        return planes_kernel(self)

    def rules(self, values: Matrix, chain: "Chain") -> "RuleBase":
        from inkloop.trainer.ids.rules import planes_rules

        return planes_rules(self, values, chain)

    def finer(self, points: Matrix, need: Matrix) -> list[Self]:
        from inkloop.trainer.controller.regression import by_promise

        doubled = tuple(2 * knots - 1 if knots else 0 for knots in self.knots)
        options = [(self.sets, doubled)]
        for i, sets in enumerate(self.sets):
            options.append((self.sets, _with(self.knots, i, doubled[i])))
            options.append((_with(self.sets, i, sets + 1), self.knots))
            options.append((_with(self.sets, i, 2 * sets - 1), self.knots))
            # A third knot adds nothing to an odd function, nor a second set to an even one.
            if sets <= 2:
                options.append((_with(self.sets, i, sets + 2), self.knots))
            if self.knots[i] == 2:
                options.append((self.sets, _with(self.knots, i, 5)))
        return by_promise(self, self._valid(options), points, need)

    def coarser(self) -> list[Self]:
        options = []
        for i, (sets, knots) in enumerate(zip(self.sets, self.knots, strict=True)):
            options.append((_with(self.sets, i, sets - 1), self.knots))
            options.append((self.sets, _with(self.knots, i, 0)))
            if knots > 2:
                options.append((self.sets, _with(self.knots, i, knots // 2 + 1)))
        return self._valid(options)

    def _valid(self, options: list[tuple[tuple[int, ...], tuple[int, ...]]]) -> list[Self]:
        found = []
        for sets, knots in dict.fromkeys(options):
            try:
                other = type(self)(sets=sets, knots=knots, shape=self.shape, zoom=self.zoom)
            except ValueError:
                continue
            if other.size != self.size:
                found.append(other)
        return found


def _with(values: tuple[int, ...], index: int, value: int) -> tuple[int, ...]:
    return (*values[:index], value, *values[index + 1 :])
