"""The one interface to whatever is being controlled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from inkloop.base.arrays import Vector
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.kernel import CompiledKernel, Kernel

if TYPE_CHECKING:
    from inkloop.trainer.rigs.problem import ControlProblem


@dataclass(frozen=True, eq=False)
class Plant:
    """Two kernels that share one state, and the signals that they exchange.

    `reset` is given a start and writes the readings. If the start's first value is NaN it draws
    one from the episode's seed. `step` is given the actions, writes the readings and then the
    reward, and returns a status. The readings are the inputs, and then any set points.
    """

    name: str
    """What `open_plant` takes to make this plant again."""
    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    reset: Kernel
    step: Kernel
    horizon: int
    """Steps in an episode that does not end sooner."""
    period: float | None = None
    task: Literal["hold", "reach"] | None = None
    """What success is: lasting to the horizon, or a step that returns SUCCEEDED."""
    goal_return: float | None = None
    """The mean return that the plant itself calls solved."""
    start_size: int = 0
    """How many values a chosen start has; zero if the plant only draws its own."""
    unbounded: tuple[int, ...] = ()
    """Inputs that declare no range; theirs are placeholders until a learner measures them."""
    loose: bool = False
    """Whether the inputs' ranges are only outer limits, which a learner may narrow."""
    remake: "Callable[[], Plant] | None" = None
    """For a plant written in Python: makes a copy, and can be sent to another process."""
    nominal_start: tuple[float, ...] = ()
    """Where a step response starts, if the plant's task is to bring its first input to zero."""
    signal_chain: Chain | None = None
    """The whole chain, for a plant that asks for more than its inputs scaled."""
    problem: "ControlProblem | None" = None
    """For a described plant: its goal, its linear model, and its other kinds of episode."""
    truths: int = 0
    """How many more values a step writes after its reward, for the verdict."""
    slow: str | None = None
    """Why the plant runs in the interpreter, if its author may not expect that."""
    post_mortem: Callable[[Vector, bool], str] | None = None
    """Says what went wrong inside, given the state left by a step (true) or reset that diverged."""
    fingerprint: str | None = None
    """For a plant that its user wrote: a digest of its description and its code."""

    @property
    def set_points(self) -> tuple[Signal, ...]:
        return self.signal_chain.set_points if self.signal_chain else ()

    @property
    def readings(self) -> int:
        return len(self.inputs) + len(self.set_points)

    @property
    def compiled(self) -> bool:
        return isinstance(self.step.code, CompiledKernel)

    @property
    def chain(self) -> Chain:
        """The chain over the declared ranges."""
        return self.signal_chain or Chain(
            inputs=self.inputs, outputs=self.outputs, period=self.period
        )
