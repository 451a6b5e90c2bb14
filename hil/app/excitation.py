"""What a recording orders the board to do, from the user's seconds and limits."""

import math
from collections.abc import Mapping

import numpy as np

from inkloop.base.errors import InkloopError, check_range, unknown
from inkloop.codegen.ir.units import conversion
from inkloop.hil.app.client import LOSSLESS, TETHERED, ArmRequest
from inkloop.hil.app.config import Application
from inkloop.trainer.controller.signals import Signal

MOST_STEPS = 2_000_000
HOLDS, NUDGE_STEPS = 12, 20
"""By default the longest level is a twelfth of the run, or on top of a controller, 20 steps."""


def recording_request(
    app: Application,
    seconds: float,
    excite: Mapping[str, tuple[float, float]],
    hold: float | None,
    seed: int,
) -> ArmRequest:
    outputs, steps = app.wiring.outputs, app.steps_in(seconds, MOST_STEPS)
    check_range("seconds", seconds, 2 * app.period)
    check_range("seed", seed, 0, 2**32 - 1)
    check_range("hold", hold, app.period, math.floor(65_535 * app.period))
    for name in excite:
        if name not in app.wiring.rig.outputs:
            raise unknown("output", name, app.wiring.rig.outputs)
    if not excite and app.program is None:
        first = outputs[0]
        half = ":".join(f"{(end + first.safe) / 2:g}" for end in (first.low, first.high))
        raise InkloopError(
            f"say how far the outputs may be driven, as in --excite {first.name}={half}"
        )
    if not excite:
        if hold is not None:
            raise InkloopError("--hold is for an excitation; add --excite or leave it out")
        return ArmRequest(TETHERED | LOSSLESS, steps)
    usual = NUDGE_STEPS if app.program else min(max(steps // HOLDS, 1), 65_535)
    spans = [_span(signal, excite.get(signal.name), bool(app.program)) for signal in outputs]
    # The generator's first draws barely differ between small seeds.
    spread = int(np.random.SeedSequence(seed).generate_state(1)[0])
    held = round(hold / app.period) if hold else usual
    return ArmRequest(TETHERED | LOSSLESS, steps, spread, held, spans)


def _span(signal: Signal, limits: tuple[float, float] | None, added: bool) -> tuple[int, int]:
    """The counts within the limits: levels, or what is `added` to the controller's."""
    if limits is None:
        return (0, 0) if added else (conversion(signal).rest,) * 2
    reach = min(2 * signal.half_width, 32_767 * abs(signal.resolution))
    least, most = (-reach, reach) if added else (signal.low, signal.high)
    if not least <= limits[0] <= limits[1] <= most:
        raise InkloopError(
            f"--excite {signal.name} is {limits[0]:g}:{limits[1]:g}; "
            f"give limits from {least:g} to {most:g}, the lower first"
        )
    ends = sorted(end / signal.resolution if added else signal.to_counts(end) for end in limits)
    low, high = math.ceil(ends[0] - 1e-6), min(math.floor(ends[1] + 1e-6), 32_767)
    if low <= high:
        return low, high
    # No count lies between them, so take the neighbour that drives less.
    rest = 0 if added else conversion(signal).rest
    return (min(low, high, key=lambda counts: abs(counts - rest)),) * 2
