"""The learners in the race on Pendulum-v1. Each imports only what it needs, when it starts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

Check = Callable[[int, Callable[[], Any]], None]
"""Called at a checkpoint with the steps so far and a way to get the policy. It raises to stop."""

OFF_POLICY_INTERVAL, OFF_POLICY_STEPS, ON_POLICY_STEPS = 100, 20_000, 300_000
"""Steps between the checkpoints of SAC, and the steps after which a rival has failed."""


@dataclass(frozen=True)
class Entrant:
    learn: Callable[[int, Check], None]
    """Takes the seed."""
    cold: bool = True
    """Whether to time it from empty caches too."""
    slow: bool = False
    """Whether it gets only a few seeds."""


def _inkloop(compiled: bool, seed: int, check: Check) -> None:
    import numpy as np

    from inkloop.trainer.families import FAMILIES
    from inkloop.trainer.learners import LEARNERS
    from inkloop.trainer.learners.budget import default_steps
    from inkloop.trainer.learners.job import Job, Learned

    def integer_program(learned: Learned) -> Any:
        from inkloop.codegen.ir.reference import Reference
        from inkloop.codegen.lower.lowering import lower

        reference = Reference(lower(learned.controller))
        return lambda seen: reference.steps_float(seen)[1]

    class Watched(Job):
        def keep(self, learned: Learned, score: float | None = None) -> None:
            super().keep(learned, score)
            check(self.steps, partial(integer_program, learned))

    if compiled:
        from swing_up import swing_up

        plant = swing_up()
    else:
        from inkloop.trainer.plants import open_plant

        plant = open_plant("gym:Pendulum-v1")
    # The default's steps without its time limit, which the referee's pauses would use up.
    family, rng = next(iter(FAMILIES.values())), np.random.default_rng(seed)
    LEARNERS["auto"].learn(Watched(plant, family, rng, max_steps=default_steps(plant)))


@cache
def _rltools_module(method: str, name: str, **settings: Any) -> Any:
    import rltools

    header = {"path": Path(__file__).resolve().with_name("rltools_pendulum"), "action_dim": 1}
    return getattr(rltools, method)(
        header, interface_name=name, enable_evaluation=False, force_blas=True, **settings
    )


def _rltools(method: str, name: str, seed: int, check: Check, **settings: Any) -> None:
    import numpy as np

    def act(seen: Any) -> Any:
        # RLtools' pendulum takes the torque as a share of its limit.
        return 2.0 * np.array([state.action(row) for row in seen])

    if method == "PPO":
        interval = settings["N_ENVIRONMENTS"] * settings["ON_POLICY_RUNNER_STEPS_PER_ENV"]
        calls, limit, settings["TOTAL_STEP_LIMIT"] = 1, ON_POLICY_STEPS, ON_POLICY_STEPS
    else:
        calls = interval = OFF_POLICY_INTERVAL
        limit = settings["STEP_LIMIT"] = OFF_POLICY_STEPS
    state = _rltools_module(method, name, **settings).State(seed)
    for steps in range(interval, limit + 1, interval):
        for _ in range(calls):
            state.step()
        check(steps, lambda: act)


def _sb3(method: str, envs: int, seed: int, check: Check, **settings: Any) -> None:
    import gymnasium
    import stable_baselines3
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv

    def act(seen: Any) -> Any:
        return model.predict(seen, deterministic=True)[0]

    torch.distributions.Distribution.set_default_validate_args(False)
    make = partial(gymnasium.make, "Pendulum-v1", disable_env_checker=True)
    learner = getattr(stable_baselines3, method)
    settings["policy_kwargs"] = {"activation_fn": torch.nn.ReLU, **settings.pop("network", {})}
    model = learner("MlpPolicy", DummyVecEnv([make] * envs), seed=seed, device="cpu", **settings)
    on_policy = "n_steps" in settings
    interval = envs * settings["n_steps"] if on_policy else OFF_POLICY_INTERVAL
    while model.num_timesteps < (ON_POLICY_STEPS if on_policy else OFF_POLICY_STEPS):
        model.learn(interval, reset_num_timesteps=False)
        check(model.num_timesteps, lambda: act)


RLTOOLS_PPO: dict[str, Any] = {
    "N_ENVIRONMENTS": 4,
    "ON_POLICY_RUNNER_STEPS_PER_ENV": 1024,
    "BATCH_SIZE": 256,
    "N_EPOCHS": 2,
    "GAMMA": 0.9,
    "INITIAL_ACTION_STD": 2.0,
    "ACTION_ENTROPY_COEFFICIENT": 0.0,
}
"""From the PPO example for the pendulum in RLtools' repository."""

# The tuned settings are the fastest of a few tries on this very task, on seeds from 100.
RLTOOLS_PPO_TUNED: dict[str, Any] = {
    "N_ENVIRONMENTS": 16,
    "ON_POLICY_RUNNER_STEPS_PER_ENV": 128,
    "BATCH_SIZE": 128,
    "N_EPOCHS": 4,
    "GAMMA": 0.93,
    "LAMBDA": 0.8,
    "INITIAL_ACTION_STD": 1.5,
    "ACTION_ENTROPY_COEFFICIENT": 0.0,
    "ACTOR_HIDDEN_DIM": 16,
    "CRITIC_HIDDEN_DIM": 32,
    "OPTIMIZER_ALPHA": 1e-2,
}
RLTOOLS_SAC_TUNED: dict[str, Any] = {
    "GAMMA": 0.96,
    "ACTOR_BATCH_SIZE": 64,
    "CRITIC_BATCH_SIZE": 64,
    "ACTOR_TRAINING_INTERVAL": 2,
    "CRITIC_POLYAK": 0.97,
    "ACTOR_HIDDEN_DIM": 32,
    "CRITIC_HIDDEN_DIM": 32,
    "OPTIMIZER_ALPHA": 5e-3,
}
SB3_PPO_TUNED: dict[str, Any] = {
    "n_steps": 64,
    "batch_size": 256,
    "n_epochs": 6,
    "gamma": 0.93,
    "gae_lambda": 0.8,
    "learning_rate": 1.5e-2,
    "network": {"log_std_init": 1.0, "net_arch": {"pi": [16, 16], "vf": [32, 32]}},
}

ENTRANTS = {
    "inkloop-compiled": Entrant(partial(_inkloop, True)),
    "rltools-ppo": Entrant(partial(_rltools, "PPO", "example", **RLTOOLS_PPO)),
    "rltools-sac": Entrant(partial(_rltools, "SAC", "default")),
    "rltools-ppo-tuned": Entrant(
        partial(_rltools, "PPO", "tuned", **RLTOOLS_PPO_TUNED), cold=False
    ),
    "rltools-sac-tuned": Entrant(
        partial(_rltools, "SAC", "tuned", **RLTOOLS_SAC_TUNED), cold=False
    ),
    "inkloop-gym": Entrant(partial(_inkloop, False)),
    "sb3-ppo-tuned": Entrant(partial(_sb3, "PPO", 32, **SB3_PPO_TUNED), cold=False),
    "sb3-sac": Entrant(partial(_sb3, "SAC", 1, learning_rate=1e-3), cold=False, slow=True),
}
