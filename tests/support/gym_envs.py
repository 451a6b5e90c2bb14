"""Small Gymnasium environments, each odd in one way. Name them as `gym:gym_envs:ID`."""

import time

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete


class Drift(gymnasium.Env):
    """Bring a drifting point to `centre`. Its reading is unbounded, in units of `scale`."""

    steps = 0

    def __init__(self, scale=1.0, centre=0.0, sees=None, acts=None, fault=None, pause=0.0):
        self.observation_space = sees or Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = acts or Box(-1, 1, (1,), np.float32)
        self.scale, self.centre, self.fault, self.pause = scale, centre, fault, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1)
        return self._reading(), {}

    def step(self, action):
        Drift.steps += 1
        assert self.action_space.contains(action), action
        push = action - 6 if isinstance(self.action_space, Discrete) else float(np.mean(action))
        self.place += 0.1 * push + 0.01 * self.place
        if self.pause:
            time.sleep(self.pause)
        if self.fault == "raise" and self.place > 0.5:
            raise ZeroDivisionError("the solver gave up")
        if self.fault == "nan" and self.place > 0.5:
            self.place = np.nan
        if self.fault == "chatty":
            print("step")
        return self._reading(), 0 if self.fault == "unpaid" else -abs(self.place), False, False, {}

    def _reading(self):
        return np.array([self.centre + self.scale * self.place])


for name, options in {
    "Drift": {},
    "Tiny": {"scale": 1e-7},
    "Kelvin": {"scale": 5.0, "centre": 300.0},
    "Levels": {"acts": Discrete(3, start=5)},
    "Grid": {"acts": Box(-1, 1, (2, 1), np.float32)},
    "Raises": {"fault": "raise"},
    "Nan": {"fault": "nan"},
    "Chatty": {"fault": "chatty"},
    "Unpaid": {"fault": "unpaid"},
    "Slow": {"pause": 0.002},
    "SeesDict": {"sees": Dict({"x": Box(0, 1)})},
    "SeesImage": {"sees": Box(0, 255, (8, 8, 3), np.uint8)},
    "ActsMulti": {"acts": MultiDiscrete([2, 2])},
    "ActsFreely": {"acts": Box(-np.inf, np.inf, (1,))},
}.items():
    gymnasium.register(f"{name}-v0", Drift, max_episode_steps=30, kwargs=options)
gymnasium.register("Hopeless-v0", Drift, max_episode_steps=30, reward_threshold=1.0)
