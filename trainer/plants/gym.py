"""A Gymnasium environment as a plant."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from inkloop.base.errors import InkloopError
from inkloop.base.extras import install_command
from inkloop.base.modules import fresh_imports, package_sources
from inkloop.base.records import first_problem
from inkloop.base.seal import digest
from inkloop.base.text import one_line
from inkloop.trainer.controller.signals import MAX_INPUTS, MAX_OUTPUTS, Signal
from inkloop.trainer.kernel import ENDED, RUNNING, TIMED_OUT, Callback, Kernel, Pointer
from inkloop.trainer.plants.plant import Plant

HORIZON, MAX_HORIZON = 1000, 100_000
"""For environments that set no time limit of their own, and the longest that one may set."""
HUGE = 1e20
"""Environments write "no bound" as infinity, or as the largest float32."""


def gym_plant(identifier: str) -> Plant:
    """Box observations, with Box or Discrete actions. The episode's seed goes to `reset`."""
    module, colon, _ = identifier.partition(":")
    if not colon:
        return _plant(f"gym:{identifier}", identifier)
    with fresh_imports():
        plant = _plant(f"gym:{identifier}", identifier)
    return replace(plant, fingerprint=digest(identifier, package_sources(module)))


def _plant(name: str, source: Any) -> Plant:
    env, spec = _make(name, source)
    if (spec.max_episode_steps or 0) > MAX_HORIZON:
        raise InkloopError(
            f"{name} has episodes of {spec.max_episode_steps:,} steps and the limit is "
            f"{MAX_HORIZON:,}; register it with a smaller max_episode_steps"
        )
    try:
        inputs, unbounded = _inputs(env.observation_space, name)
        outputs = _outputs(env.action_space, name)
    except ValidationError as error:
        raise InkloopError(f"{name} has a Box whose {first_problem(error)}") from None
    count, drives, discrete = len(inputs), len(outputs), outputs[0].discrete
    shape, dtype = env.action_space.shape, env.action_space.dtype

    def write(observation: Any, out: Pointer) -> None:
        values = np.asarray(observation).ravel().tolist()
        if len(values) != count:
            raise ValueError(f"it returned {len(values)} observations and declares {count}")
        for index, value in enumerate(values):
            out[index] = value

    def reset(data: Pointer, state: Pointer, start: Pointer, out: Pointer) -> int:
        write(env.reset(seed=int(state[0]))[0], out)
        return RUNNING

    def step(data: Pointer, state: Pointer, action: Pointer, out: Pointer) -> int:
        chosen = round(action[0]) if discrete else np.array(action[:drives], dtype).reshape(shape)
        observation, reward, terminated, truncated, _ = env.step(chosen)
        write(observation, out)
        out[count] = reward if isinstance(reward, float) else np.asarray(reward).item()
        return ENDED if terminated else TIMED_OUT if truncated else RUNNING

    period = getattr(env.unwrapped, "dt", None)
    return Plant(
        name=name,
        inputs=inputs,
        outputs=outputs,
        reset=Kernel(Callback(reset)),
        step=Kernel(Callback(step)),
        horizon=spec.max_episode_steps or HORIZON,
        period=period if isinstance(period, float) and period > 0 else None,
        goal_return=None if spec.reward_threshold is None else float(spec.reward_threshold),
        unbounded=unbounded,
        loose=True,
        remake=partial(_plant, name, spec),
    )


def _make(name: str, source: Any) -> tuple[Any, Any]:
    """The environment and its registration. The rollout loop keeps time in place of Gymnasium's
    wrapper, so that a controller can be tried for longer than the limit."""
    try:
        import gymnasium
    except ImportError:
        raise InkloopError(f"{name} needs Gymnasium; run {install_command('gymnasium')}") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            env: Any = gymnasium.make(source, max_episode_steps=-1, disable_env_checker=True)
        return env, gymnasium.spec(env.spec.id) if isinstance(source, str) else source
    except Exception as error:
        raise InkloopError(f"cannot make {name}: {' '.join(str(error).split())}") from error


def _inputs(space: Any, name: str) -> tuple[tuple[Signal, ...], tuple[int, ...]]:
    from gymnasium.spaces import Box

    if not isinstance(space, Box):
        raise InkloopError(
            f"{name} observes a {type(space).__name__} space and inkloop reads only Box; "
            "wrap it in gymnasium.wrappers.FlattenObservation and register that"
        )
    if not 0 < space.low.size <= MAX_INPUTS:
        raise InkloopError(
            f"{name} has {space.low.size} observations and the limit is {MAX_INPUTS}; "
            "wrap it to pass on a few measurements"
        )
    signals, unbounded = [], []
    for index, (low, high) in enumerate(_bounds(space)):
        if not -HUGE < low < high < HUGE:
            unbounded.append(index)
            low, high = -1.0, 1.0
        signals.append(Signal(name=f"observation_{index}", low=low, high=high))
    return tuple(signals), tuple(unbounded)


def _outputs(space: Any, name: str) -> tuple[Signal, ...]:
    from gymnasium.spaces import Box, Discrete

    if isinstance(space, Discrete):
        first, last = int(space.start), int(space.start + space.n - 1)
        if not -32768 <= first < last <= 32767:
            raise InkloopError(f"{name} acts in {space}; give it two or more 16-bit actions")
        return (Signal(name="action", low=first, high=last, discrete=True),)
    if not isinstance(space, Box) or space.dtype is None or space.dtype.kind != "f":
        raise InkloopError(
            f"{name} acts in {one_line(str(space)):.80} and inkloop drives only Discrete or a Box "
            "of floats; convert it with a gymnasium.ActionWrapper and register that"
        )
    if not 0 < space.low.size <= MAX_OUTPUTS:
        raise InkloopError(f"{name} has {space.low.size} actions; the limit is {MAX_OUTPUTS}")
    bounds = _bounds(space)
    if not all(-HUGE < low < high < HUGE for low, high in bounds):
        raise InkloopError(f"{name} has an action with no range; give its Box finite bounds")
    return tuple(
        Signal(name=f"action_{index}", low=low, high=high)
        for index, (low, high) in enumerate(bounds)
    )


def _bounds(space: Any) -> list[tuple[float, float]]:
    """Each element's bounds, in the digits that its own type needs: 0.07, not 0.0700000003."""
    digits = [[float(str(edge)) for edge in side.ravel()] for side in (space.low, space.high)]
    return list(zip(*digits, strict=True))
