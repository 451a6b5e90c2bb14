"""The variants of the IDS method that a user can choose, in RLIDS and in ALM alike."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, field_validator

from inkloop.base.errors import InkloopError
from inkloop.base.records import Many, Record
from inkloop.trainer.controller.structure import MAX_VALUES
from inkloop.trainer.ids.planes import MAX_KNOTS, Planes

PAIRED_INPUTS = 3
"""With more inputs than this, two sets each would mean too many rules, so each has one."""


class InkOptions(Record):
    sets: Many[Annotated[int, Field(ge=1, le=MAX_KNOTS)]] | None = None
    """One number for all the inputs, or one for each."""
    knots: int = Field(default=41, ge=2, le=MAX_KNOTS)
    shape: Literal["triangular", "gaussian"] = "triangular"
    path: Literal["gravity", "bisector"] = "gravity"
    trust: bool = False
    drop: float = Field(default=0.475, gt=0, le=2)
    """The width of an ink drop, as a share of the plane's."""

    @field_validator("sets", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        if isinstance(value, str):
            return value.split(",")
        return (value,) if isinstance(value, int) else value

    def planes(self, inputs: int, outputs: int, allows: Callable[[Planes], bool]) -> Planes:
        """The planes that were asked for; else two sets an input, less as `allows` demands."""
        if self.sets is not None and len(self.sets) not in (1, inputs):
            raise InkloopError(f"sets has {len(self.sets)} numbers; give one, or {inputs}")
        if self.sets is None:
            paired = inputs if 1 < inputs <= PAIRED_INPUTS else 0
            choices = [(2,) * n + (1,) * (inputs - n) for n in range(paired, -1, -1)]
        else:
            choices = [self.sets * (inputs // len(self.sets))]
        for sets in choices:
            knots = (self.knots,) * inputs
            columns = Planes.model_construct(sets=sets, knots=knots).size * outputs
            if columns > MAX_VALUES:
                problem = f"{columns:,} columns of ink and the limit is {MAX_VALUES:,}"
                continue
            planes = Planes(sets=sets, knots=knots, shape=self.shape)
            if allows(planes):
                return planes
            problem = f"{planes.counts['rules']} rules, which is over --max-rules"
        raise InkloopError(f"these planes have {problem}; ask for fewer sets or knots")
