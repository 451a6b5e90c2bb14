"""Reading what `explain` prints as a person would, with none of the code that wrote it."""

import math
import re

import numpy as np
from scipy.special import expit

NUMBER = r"-?[\d.]+(?:e[+-]\d+)?"
BEYOND = 1e9
"""How many spans past its limit "full" may be."""
SIDES = {
    "ramp": lambda x, a, b: np.clip((x - a) / (b - a), 0, 1),
    "sigmoid": lambda x, a, b: expit(math.log(9) * (2 * x - a - b) / (b - a)),
}
PEAKS = {"triangles": lambda d: np.maximum(1 - d, 0), "gaussians": lambda d: 0.5 ** (4 * d * d)}


def _span(text):
    if text.startswith("±"):
        return -float(text[1:]), float(text[1:])
    return tuple(map(float, text.split(" to ")))


def _line(text, x):
    """A constant and some gains, such as "3 V - 2 V per rad × (angle - 1)"."""
    total = np.zeros(len(next(iter(x.values()))))
    for term in re.split(r" (?=[+-] )(?![^(]*\))", text):
        value = float(re.match(rf"\+?{NUMBER}", re.sub(r"^([+-]) ", r"\1", term))[0])
        if found := re.search(rf"× \(?(\w+)(?: ([+-]) ({NUMBER})\))?", term):
            value = value * (x[found[1]] + (float(found[2] + found[3]) if found[2] else 0))
        total += value
    return total


def law_by_hand(text, inputs, points):
    x, span = {}, rf"±{NUMBER}|{NUMBER} to {NUMBER}"
    for signal, column in zip(inputs, points.T, strict=True):
        clamp = re.search(rf"× \(?{signal.name}\b.*  in ({span})", text)
        x[signal.name] = column.clip(*_span(clamp[1])) if clamp else column
    laws = re.findall(rf"^\w+ \(({span}).*?\) = (.*(?:\n +[+-] .*)*)", text, re.MULTILINE)
    sums = [_line(" ".join(re.sub("  in .*", "", law).split()), x) for _, law in laws]
    return np.transpose([y.clip(*_span(limits)) for y, (limits, _) in zip(sums, laws, strict=True)])


def _bounds(text, x, ranges, limits):
    """The least and the most that a value, a line of gains or a path can be, as two rows."""
    low, high = limits
    ends = {"full low": low, "full high": high}
    if path := re.search(r"over (\w+): (.*)", text):
        corners, (first, last) = [], ranges[path[1]]
        for phrase in path[2].split(", "):
            value, where = re.match(r"(.*?) ((?:at|until|from|throughout).*)", phrase).groups()
            places = [float(n) for n in re.findall(NUMBER, where)]
            places = [first] * where.startswith(("until", "throughout")) + places
            places += [last] * (not where.startswith("at") and len(places) < 2)
            y = ends[value] if value in ends else float(value.split()[0])
            corners += [(place, y) for place in places]
        y = np.interp(x[path[1]], *zip(*corners, strict=True))
    elif text in ends:
        y = ends[text] + _line("0", x)
    else:
        return np.array([_line(text, x)] * 2)
    near, far = 1e-9 * (high - low), BEYOND * (high - low)
    return np.array([y - far * (y <= low + near), y + far * (y >= high - near)])


def _rules(text):
    """Each rule as all of its conditions, and the parts of what follows them."""
    block, above = text.split("\nRules\n")[1].split("\n\n")[0], {}
    for entry in re.split(r"\n(?= *(?:\d+  +)?(?:if|always) )", block):
        depth, entry = re.search("if |always", entry).start(), " ".join(entry.split())
        opening, *rest = re.split(r"(?:,| then|(?<=always))(?: add)? ", entry, maxsplit=1)
        above = {d: outer for d, outer in above.items() if d < depth} | {depth: opening}
        if rest:
            yield " ".join(above.values()), re.split(r";? and |;? with |, (?=\w+ =)", rest[0])


def _strength(text, conditions, x, ranges):
    weight = re.search(r"\(weight (\S+)\)", conditions)
    strength = _line(weight[1] if weight else "1", x)
    for name, word, at in re.findall(r"(\w+) is (below|above|about) ([^\s,:]+)", conditions):
        if word == "about":
            shape, apart = re.search(rf"{name}: (\w+) (\S+) .*apart", text).groups()
            low, apart = ranges[name][0], float(apart)
            centres = _span(at) if "±" in at else [float(at)]
            steps = (x[name] - low) / apart
            strength *= sum(PEAKS[shape](np.abs(steps - round((c - low) / apart))) for c in centres)
        else:
            defined = rf"{name} is above {re.escape(at)}: (\w+), \S+ at (\S+) and \S+ at (\S+)"
            shape, a, b = re.search(defined, text).groups()
            strength *= abs((word == "below") - SIDES[shape](x[name], float(a), float(b)))
    return strength


def rules_by_hand(text, points):
    """The least and the most that the outputs can be, which differ only where something is "full",
    and whether each point is clear of the cut's jump."""

    def ranges(verb):
        found = re.findall(
            rf"(\w+), from (\S+) to ({NUMBER})", re.search(rf"\n{verb} .*(\n .*)*", text)[0]
        )
        return {name: (float(low), float(high)) for name, low, high in found}

    def figure(pattern, default):
        return float(found[1]) if (found := re.search(pattern, " ".join(text.split()))) else default

    inputs, outputs, adds = ranges("reads"), ranges("drives"), "the sum of what" in text
    cut, zoom = figure(r"weaker than (\S+)", 0), figure(r"Zoom (\S+):", 1)
    lows, highs = np.array(list(inputs.values())).T
    offsets = points - (lows + highs) / 2
    scale = np.where((np.abs(offsets) <= zoom * (highs - lows) / 2).all(axis=1), zoom, 1)
    x = dict(zip(inputs, ((lows + highs) / 2 + offsets / scale[:, None]).T, strict=True))
    starts = {name: figure(rf"{name} is (\S+) plus", 0) for name in outputs}
    reach = {n: max(high - starts[n], starts[n] - low) for n, (low, high) in outputs.items()}
    sums = {name: np.zeros((2, len(points))) for name in outputs}
    total, clear = np.zeros(len(points)), np.ones(len(points), bool)
    for conditions, parts in _rules(text):
        strength = _strength(text, conditions, x, inputs)
        if parts[-1].startswith("trust"):
            strength *= _bounds(parts.pop(), x, inputs, (-1, 2))[0]
        clear &= np.abs(strength - cut) >= cut / 200
        strength[strength < cut] = 0
        total += strength
        for part in (part for part in parts if part != "nothing"):
            to, assigned, value = re.match(r"(?:to (\w+) |(\w+) = )?(.*)", part).groups()
            name = to or assigned or next(iter(outputs))
            limits = (-reach[name], reach[name]) if adds else outputs[name]
            sums[name] += strength * _bounds(value, x, inputs, limits)
    wanted = figure(r"they sum to (\d+)", total if adds else 1)
    found = []
    for name, (low, high) in outputs.items():
        middle = (low + high) / 2
        y = np.where(total > 0, starts[name] + sums[name] * wanted / (total + 1e-300), middle)
        found.append((middle + scale * (y - middle)).clip(low, high))
    least, most = np.transpose(found, (1, 2, 0))
    return least, most, clear
