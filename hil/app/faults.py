"""Why the control loop stopped, and what to do about it."""

from inkloop.hil.app.client import LoopState
from inkloop.hil.app.config import Application


def explain(app: Application, state: LoopState) -> str | None:
    inputs, outputs, who = app.wiring.inputs, app.wiring.outputs, state.culprit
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
        case "stall" if who < len(outputs):
            watched = inputs[app.actuators[who].watched].name
            return (
                f"{outputs[who].name} was saturated for {app.stall:.3g} s and {watched} made no "
                "progress; check the rig, or raise stall in [firmware]"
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
