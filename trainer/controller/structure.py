"""What a policy family must provide.

Before its final clamp, every policy is a weighted sum of stored values: the knots of IDS paths,
or the singletons of a tree. A structure says which values a point uses and how strongly. That one
function serves rollouts, least squares, the learners and the explanations.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from inkloop.base.arrays import Matrix, Vector
from inkloop.base.records import Record

if TYPE_CHECKING:
    from inkloop.trainer.controller.chain import Chain
    from inkloop.trainer.controller.rules import RuleBase
    from inkloop.trainer.kernel import Kernel

MAX_VALUES = 16384
"""Knots or singletons for each output."""


class Structure(Record):
    """The shape of a policy, without its values."""

    @classmethod
    @abstractmethod
    def simplest(cls, features: int) -> Self:
        """The smallest structure that can hold any linear controller."""

    @classmethod
    @abstractmethod
    def rich(cls, features: int) -> Self:
        """A structure that suits most tasks, with some hundreds of values at most."""

    @classmethod
    @abstractmethod
    def round(cls, features: int, angle: int, rate: int, sectors: int) -> Self:
        """About that many sectors of an angle. In each, it is bent over the angle's rate, and
        straight over the other features."""

    @property
    @abstractmethod
    def features(self) -> int:
        """How many inputs the policy has."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many values it stores for each output."""

    @property
    @abstractmethod
    def active(self) -> int:
        """The most values that one point can use."""

    @property
    @abstractmethod
    def counts(self) -> dict[str, int]:
        """Its size in the family's own terms: always `rules`, and for trees `cells`."""

    @abstractmethod
    def basis(self) -> "Kernel":
        """Given features, writes pairs of (value's index, weight) and returns how many."""

    @abstractmethod
    def rules(self, values: Matrix, chain: "Chain") -> "RuleBase":
        """The policy with these values as rules, in the chain's names and units."""

    @abstractmethod
    def finer(self, points: Matrix, need: Matrix) -> list[Self]:
        """Structures one step larger, the most promising first.

        `need` has a row for each of `points`: the change of output that is wanted there.
        """

    @abstractmethod
    def coarser(self) -> list[Self]:
        """Structures one step smaller."""

    def within(self, limits: Mapping[str, int]) -> bool:
        """Whether no count is over its limit."""
        return all(n <= limits.get(kind, n) for kind, n in self.counts.items())

    def symmetric(self, signs: Vector) -> Self:
        """The smallest structure that holds this one and its image with features times `signs`."""
        return self
