"""Whatever a reader is given, it returns a result or raises InkloopError, briefly and silently."""

import copy
import random
import tomllib
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tomli_w

from inkloop import InkloopError
from inkloop.base.options import split_pairs
from inkloop.base.records import parse_options
from inkloop.codegen.model_plant import as_plant
from inkloop.trainer.ids.alm import Options as AlmOptions
from inkloop.trainer.ids.run import Options as RlidsOptions
from inkloop.trainer.logs import reader as logs
from inkloop.trainer.logs.reader import read_log
from inkloop.trainer.plants import open_plant
from inkloop.trainer.politree.hnfp_options import Options as HnfpOptions
from inkloop.trainer.rigs import schema
from inkloop.trainer.rigs.pins import wiring
from inkloop.trainer.rigs.toml import read_rig
from inkloop.trainer.rigs.writing import rig_text

EXAMPLES = Path(__file__).parents[2] / "examples"
LOGS = [
    "t,a (m),b\n0,0.5,-1.25\n1,-2,1e-3\n2,12.75,4\n",
    'Run 3\n\nt;"a\n(m)";b\n[s];[m];[N]\n0;0,5;1\n# note\n1;-2;3,5\n',
    "# t a b\n2024-01-01T00:00:00 1 2\n2024-01-01T00:00:01 3 4\n",
]
PIECES = [*',;|\t \n\r"#()[]=:/.-+e019ab\0²−٣\ufeff\x85', "nan", "inf", "1e999", "9" * 5000, "T00:"]
NUMBERS = [
    0,
    1,
    -1,
    2,
    0.5,
    1e-320,
    2e-100,
    1e-30,
    1e-9,
    1e9,
    -1e9,
    9e29,
    1e308,
    2**62,
    np.inf,
    np.nan,
]
WORDS = ["", "y", "u", "a\nb", "rate", "error", "integral", "previous", "set_point", "f.py:f", "A0"]
KEYS = sorted(
    {
        key
        for table in schema.Section.__subclasses__()
        for key in table.model_fields
        if key not in ("function", "measure")
    }
)
MATRICES = """
period = 0.05
inputs = { y = { range = [-3, 3], wraps = true }, v = { range = [-9, 9], per_count = 0.01 } }
outputs.u = { range = [-5, 5], friction = 0.1, against = "v", slew = 9, dead_band = 0.2 }
set_points.y.range = [-1, 1]
features.lean = { kind = "complementary", of = "v", gyro = "v", scale = 2 }
features.off = { kind = "error", of = "y" }
features.sum = { kind = "integral", of = "off", band = 0.1 }
goal = { settle = 2, limits = { v = [-8, 8] }, track = { y = 2 } }
dynamics = { a = [[0, 1], [-1, -1]], b = [[0], [1]], c = [[1, 0], [0, 1]], states = ["p", "q"] }
"""
RIGS = [MATRICES, *((EXAMPLES / f"{name}.toml").read_text() for name in ("heater", "motor"))]


def attempt(read, *arguments):
    with warnings.catch_warnings(action="error"):
        try:
            return read(*arguments)
        except InkloopError as error:
            assert len(str(error).splitlines()) == 1
            return None


def garbled(rng, text):
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(PIECES), text[other : other + rng.randrange(12)], ""])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 3]) :]
    return text


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def altered(rng, text):
    """Valid TOML, with a few values changed, moved, added or removed."""
    content = tomllib.loads(text)
    for _ in range(rng.randint(1, 3)):
        (holder, key), (other, its) = rng.choices(list(places(content)), k=2)
        pair = sorted(rng.choices(NUMBERS, k=2))
        values = [rng.choice(NUMBERS)] * 4 + [pair, rng.choice(WORDS), True, [], {}, other[its]]
        action = rng.random()
        if action < 0.1:
            del holder[key]
        elif action < 0.15 and isinstance(holder, dict):
            holder[rng.choice(WORDS)] = holder.pop(key)
        else:
            key = rng.choice(KEYS) if action < 0.5 and isinstance(holder, dict) else key
            holder[key] = copy.deepcopy(rng.choice(values))
    return tomli_w.dumps(content)


def try_log(rng, folder):
    (folder / "log.csv").write_text(garbled(rng, rng.choice(LOGS)), "utf-8", newline="")
    columns = rng.choice([["a", "b"], [1, 3], [2], [garbled(rng, "a")]])
    log = attempt(read_log, folder / "log.csv", columns)
    with mock.patch.object(logs, "CHUNK", 1):
        by_line = attempt(read_log, folder / "log.csv", columns)
    if log:
        assert np.array_equal(by_line.values, log.values) and np.array_equal(by_line.rows, log.rows)
        assert log.values.shape == (len(log.rows), len(columns)) and np.isfinite(log.values).all()
    return log


def try_description(rng, folder):
    path = folder / "rig.toml"
    path.write_text(rng.choice([garbled, altered, altered])(rng, rng.choice(RIGS)), "utf-8")
    if rig := attempt(read_rig, path):
        attempt(wiring, rig, str(path))
        assert rig_text(schema.Rig.model_validate(tomllib.loads(rig_text(rig)))) == rig_text(rig)
        attempt(as_plant, path)
    return rig


def try_khepera(rng, folder):
    options = ["arena=9", "goal=6:-6", "obstacles=-1:-1/1:-1/0:2;3:3/4:3/4:4", "view=40"]
    options += ["readings=bearing/front", "starts=-5:5:90/2:-5:0"]
    plant = attempt(open_plant, "khepera:" + garbled(rng, ",".join(rng.sample(options, 2))))
    if plant:
        assert np.array_equal(open_plant(plant.name).step.data, plant.step.data)
    return plant


def try_options(rng, folder):
    kind = rng.choice([AlmOptions, RlidsOptions, HnfpOptions])
    pair = f"{rng.choice(list(kind.model_fields))}={rng.choice(['3', '0.1', 'true', '2,3'])}"
    pair = rng.choice([pair, garbled(rng, pair)])
    options = attempt(lambda: parse_options(kind, split_pairs([pair]), "learner"))
    if options and kind is not HnfpOptions:
        attempt(options.planes, 2, 1, lambda planes: True)
    return options


@pytest.mark.parametrize("case", [try_log, try_description, try_khepera, try_options])
def test_damaged_input_is_read_or_refused(case, tmp_path):
    read = [case(random.Random(seed), tmp_path) is not None for seed in range(200)]
    assert 0.03 < np.mean(read) < 0.97
