"""A rotary inverted pendulum with the dimensions of a Qube-Servo 2. The pole hangs at zero."""

import math


def motion(arm_speed, pole, pole_speed, motor, ohms, torque_constant, arm_inertia, arm_drag,
           mass, length, radius, pole_drag):  # fmt: skip
    sin, cos = math.sin(pole), math.cos(pole)
    pole_inertia, moment = mass * length**2 / 3, mass * length / 2
    torque = torque_constant * (motor - torque_constant * arm_speed) / ohms

    inertia = arm_inertia + mass * radius**2 + pole_inertia * sin**2
    coupling = moment * radius * cos
    on_arm = torque - arm_drag * arm_speed + moment * radius * sin * pole_speed**2
    on_arm -= 2 * pole_inertia * sin * cos * arm_speed * pole_speed
    on_pole = pole_inertia * sin * cos * arm_speed**2 - 9.81 * moment * sin - pole_drag * pole_speed

    determinant = inertia * pole_inertia - coupling**2
    return {
        "arm": arm_speed,
        "pole": pole_speed,
        "arm_speed": (pole_inertia * on_arm - coupling * on_pole) / determinant,
        "pole_speed": (inertia * on_pole - coupling * on_arm) / determinant,
    }
