"""A pole that is hinged to a cart. The pole hangs at zero."""

import math


def motion(speed, pole, pole_speed, force, cart_mass, drag, mass, length, pole_drag):
    sin, cos = math.sin(pole), math.cos(pole)
    total, moment, inertia = cart_mass + mass, mass * length / 2, mass * length**2 / 3
    on_cart = force - drag * speed + moment * sin * pole_speed**2
    on_pole = -9.81 * moment * sin - pole_drag * pole_speed

    determinant = total * inertia - (moment * cos) ** 2
    return {
        "cart": speed,
        "pole": pole_speed,
        "speed": (inertia * on_cart - moment * cos * on_pole) / determinant,
        "pole_speed": (total * on_pole - moment * cos * on_cart) / determinant,
    }
