"""The equations of the rigs in this folder."""

import math

ROOM = 22.0
KELVIN = 273.15
GRAVITY = 9810.0  # mm/s²
CARTRIDGE_CAPACITY = 1.5  # J/K


def hot_end(
    cartridge: float,
    block: float,
    heater: float,
    watts: float,
    contact: float,
    capacity: float,
    convection: float,
    radiation: float,
) -> tuple[float, float]:
    flow = contact * (cartridge - block)
    loss = convection * (block - ROOM) + radiation * ((block + KELVIN) ** 4 - (ROOM + KELVIN) ** 4)
    return (watts * heater / 100 - flow) / CARTRIDGE_CAPACITY, (flow - loss) / capacity


def peltier(
    plate: float, current: float, pumping: float, resistance: float, leak: float, capacity: float
) -> tuple[float]:
    """The other face is on a heat sink at 25 °C."""
    return ((pumping * current + resistance * current**2 - leak * (plate - 25)) / capacity,)


def tank(level: float, pump: float, area: float, outlet: float) -> tuple[float]:
    """Torricelli's law. Nothing can be drawn from an empty tank."""
    flow = 0.5 * pump - outlet * math.sqrt(max(level, 0.0))
    return ((flow if level > 0 else max(flow, 0.0)) / area,)


def fan(speed: float, pwm: float, torque: float, drag: float, bearing: float) -> tuple[float]:
    """No load turns it backwards."""
    change = torque * pwm - drag * speed * abs(speed) - bearing * speed
    return (max(change, -10 * speed),)


def servo(speed: float, volts: float, gain: float, time_constant: float) -> tuple[float, float]:
    return speed, (gain * volts - speed) / time_constant


def maglev(
    gap: float, speed: float, current: float, command: float, pull: float, coil_lag: float
) -> tuple[float, float, float]:
    """One ampere holds the ball at 10 mm."""
    lift = pull * (10 * current / max(gap, 1.0)) ** 2
    return speed, GRAVITY * (1 - lift), (command - current) / coil_lag


def buck(
    current: float,
    voltage: float,
    duty: float,
    supply: float,
    inductance: float,
    capacitance: float,
    resistance: float,
    winding: float,
) -> tuple[float, float]:
    """Averaged over a switching cycle."""
    across = supply * duty - winding * current - voltage
    return across / inductance, (current - voltage / resistance) / capacitance
