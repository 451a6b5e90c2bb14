"""Why the control loop stopped, and what to do about it."""

import numpy as np

from inkloop.codegen.ir.faults import cause_text
from inkloop.hil.app.client import LoopState, Rows
from inkloop.hil.app.config import Application


def explain(app: Application, state: LoopState) -> str | None:
    inputs, outputs, who = app.wiring.inputs, app.wiring.outputs, state.culprit
    gauges = list(app.stall.gauges if app.stall else app.wiring.rig.inputs)
    match state.fault:
        case "range" if who < len(inputs):
            signal, sensor = inputs[who], app.sensors[who]
            low, high = sorted(signal.to_units(end) for end in (sensor.low, sensor.high))
            span = f"{low:.4g} to {high:.4g} {signal.unit}".strip()
            return f"{signal.name} left its limits of {span}; check the rig and that sensor"
        case "range" if who < len(inputs) + len(app.limits):
            name = list(app.limits)[who - len(inputs)]
            low, high = app.wiring.options.limits[name]
            return f"{name} left its limits of {low:g} to {high:g}; check the rig"
        case "range":
            return "a reading left the valid range that the model was trained with; check the rig"
        case "stall" | "runaway" if state.cause and who < len(gauges):
            monitors = app.program.guard if app.program and app.wiring.options.guard else ()
            moving = next((watch.outputs for watch in monitors if watch.input == who), None)
            names = [outputs[o].name for o in moving or ([0] if len(outputs) == 1 else [])]
            advice = ["raise the output's load, or correct the dynamics, and train again"] * bool(
                moving
            )
            advice += ["raise stall in [firmware]"] * bool(app.stall)
            text = cause_text(state.cause, gauges[who], names)
            return f"{text}. If the rig is sound, {'; or '.join(advice)}"
        case "stall" if app.stall and who < len(outputs):
            watch = app.wiring.wires[outputs[who].name].watch
            still = watch or " and ".join(signal.name for signal in inputs)
            return (
                f"{still} made no progress under {outputs[who].name}: a sensor is frozen or "
                "detached, or the actuator is dead or jammed. If the rig is sound, raise stall in "
                f"[firmware] from {app.stall.seconds:.3g} s"
            )
        case "hung":
            return (
                f"a step took over {app.hang:g} s; check your read and write functions, "
                "or raise hang in [firmware]"
            )
        case "host":
            return (
                "the host fell silent, or too far behind the log; check the cable, "
                "or use a higher --baud"
            )
        case "reset":
            return "the board was reset while armed; unless its port was opened, check its supply"
        case "wiring":
            return "an encoder is on a pin that cannot interrupt; choose another in [pins]"
    return state.fault


def silent_sensors(app: Application, rows: Rows) -> str | None:
    """A gentle test signal may never add up to a stall, but it should change some reading."""
    long = app.stall and not app.program and len(rows.ticks) > 2 * app.stall.steps
    if not long or np.ptp(rows.inputs, axis=0).any() or not np.ptp(rows.applied, axis=0).any():
        return None
    names = " and ".join(signal.name for signal in app.wiring.inputs)
    return f"{names} never changed by one count; check the wiring, or widen --excite"
