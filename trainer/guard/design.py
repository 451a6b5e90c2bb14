"""A monitor for each input that some output moves."""

import math

from inkloop.trainer.controller.controller import FloatController
from inkloop.trainer.guard.balance import best_balance
from inkloop.trainer.guard.healthy import Runs, dead_counts, healthy_runs, saturations
from inkloop.trainer.guard.monitor import Monitor
from inkloop.trainer.guard.sensed import Sensed
from inkloop.trainer.guard.stillness import flickers, frozen_cusum
from inkloop.trainer.rigs.problem import ControlProblem

LONGER = 3
"""The margin on the time for which ordinary runs keep a reading at the end of its range."""


def design_guard(
    problem: ControlProblem, controller: FloatController, steps: float = math.inf
) -> tuple[Monitor, ...]:
    """`steps` is the most that should be simulated."""
    chain, ends = controller.chain, tuple(saturations(problem, controller))
    runs = healthy_runs(problem, controller, ends, steps)
    inputs = (Sensed(problem, chain, i, ends) for i in range(len(chain.inputs)))
    return tuple(_monitor(sensed, runs) for sensed in inputs if runs and sensed.outputs)


def _monitor(sensed: Sensed, runs: Runs) -> Monitor:
    balance, chain = best_balance(sensed, runs), sensed.chain
    runs, saturated = runs.sampled(balance.every), sensed.saturations[sensed.input]
    longest = max(LONGER * saturated.longest, 2 * sensed.horizon)
    return Monitor(
        input=sensed.input,
        every=balance.every * chain.every,
        drives=tuple(balance.drives.tolist()),
        dead_bands=tuple(map(dead_counts, chain.outputs, sensed.problem.rig.outputs.values())),
        lag=balance.lag,
        terms=tuple(term for term in balance.fitted if abs(term.gain) * term.reach > 1e-3),
        offset=balance.envelope.offset,
        balance=balance.cusum(runs),
        warm_up=balance.warm_up,
        frozen=frozen_cusum(balance, runs),
        flickers=flickers(balance, runs),
        ends=tuple(saturated.counts(sensed.signal)),
        longest_pinned=math.ceil(longest / balance.every) + 2,
    )
