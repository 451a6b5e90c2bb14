"""A 36-cell solar panel on a buck converter, which sets the panel's voltage."""

import math


def amps(voltage, sun, heat):
    """The single-diode model. `sun` is a share of full sunlight, and `heat` is in °C."""
    open_circuit = 22 - 0.08 * (heat - 25) + 1.3 * math.log(sun)
    return max(5 * sun * (1 - math.exp((voltage - open_circuit) / 1.3)), 0.0)


def panel(voltage, change):
    blocked = (voltage <= 12 and change < 0) or (voltage >= 24 and change > 0)
    return {"voltage": 0.0 if blocked else change, "sun": 0.0, "heat": 0.0}


def sensors(voltage, sun, heat):
    return {"voltage": voltage, "current": amps(voltage, sun, heat)}


def lost_power(voltage, current, sun):
    """As a share of what the panel would give in this light at 20 V."""
    return 1 - voltage * current / (100 * sun)
