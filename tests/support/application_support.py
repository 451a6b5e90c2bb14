"""Small rigs with hand-tuned controllers, for the tests of the app and record firmwares."""

import csv
from collections import deque
from contextlib import contextmanager

import numpy as np

import inkloop
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, write_model
from inkloop.hil.boards import find_board
from inkloop.hil.boards.simulated_rig import wired_uno
from inkloop.hil.build import project
from inkloop.hil.target import open_target
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.rigs.features import signal_chain
from inkloop.trainer.rigs.pins import wiring
from inkloop.trainer.rigs.toml import read_rig

FAN = """
period = 0.02

[inputs.speed]
unit = "rpm"
range = [-300, 300]
counts = [0, 1023]
valid = [-280, 280]

[outputs.drive]
range = [-255, 255]
counts = [-255, 255]

[set_points.speed]
range = [-100, 100]

[pins]
speed = "A0"
drive = { pwm = 9, direction = 8 }
"""
DYNAMICS = "[dynamics.transfer]\nnumerator = [1.1]\ndenominator = [0.3, 1]\n"


class Fan:
    """What FAN really is, worked out apart from inkloop's own simulation."""

    period, delay, dead_band, gain, lag = 0.005, 0.08, 40, 1.1, 0.3

    def reset(self):
        self.speed, self.rng = 0.0, np.random.default_rng(0)
        self.queue = deque([0.0] * round(self.delay / self.period))
        return np.zeros(1)

    def step(self, drives, loads):
        self.queue.append(np.sign(drives[0]) * max(abs(drives[0]) - self.dead_band, 0))
        aim = self.gain * (self.queue.popleft() + loads[0])
        self.speed = aim + (self.speed - aim) * np.exp(-self.period / self.lag)
        return np.array([self.speed + 0.2 * self.rng.normal()])


def described(folder, text, name="rig.toml"):
    path = folder / name
    path.write_text(text, encoding="utf-8")
    return path


def linear_model(path, gains, chain=None):
    """A model, beside its description, whose action is the gains times the first features."""
    chain = chain or signal_chain(read_rig(path))
    gains = np.pad(gains, (0, len(chain.features) - len(gains)))
    # The planes' paths are averaged, so each is that many times steeper.
    values = len(gains) * np.outer(gains, [-1, 1]).reshape(-1, 1).repeat(len(chain.outputs), 1)
    controller = FloatController(chain, Policy(Planes.simplest(len(gains)), values))
    origin = Origin(learner="test", plant=str(path), path=str(path), rig=read_rig(path).content)
    output = path.with_suffix(".json")
    write_model(make_model(controller, lower(controller), origin), output)
    return output


@contextmanager
def running(source, firmware, bench, physics=None, plant=None):
    """The firmware, already on an Uno that is wired as the description `bench` says."""
    from inkloop.trainer.rigs.stepper import Stepper

    board, rig = find_board("sim-uno"), read_rig(bench)
    build = project.build(board, open_target(source, plant).project(firmware, board))
    physics = physics or Stepper(rig, str(bench))
    with wired_uno(wiring(rig, str(bench)), physics, build.image) as simulation:
        yield simulation


@contextmanager
def connected(model, firmware, bench, plant=None):
    with (
        running(model, firmware, bench, plant=plant) as rig,
        inkloop.connect(model, port=rig.port, plant=plant) as board,
    ):
        yield rig, board


def read_log(path):
    with path.open(encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, dtype=float).T, strict=True))


def went_safe_at(rig, safe):
    """When the last of the pins took its level in `safe`, which all must still hold."""
    rig.wait(0.001)  # a reply can reach the host before its step's pins have been noted
    assert {pin: rig.levels[pin] for pin in safe} == safe
    return max(when for when, pin, _ in list(rig.changes) if pin in safe)


def stays_safe(rig, safe, seconds=0.5):
    since = went_safe_at(rig, safe)
    rig.wait(seconds)
    return went_safe_at(rig, safe) == since
