"""The options of RLIDS, and the state that a run starts from."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field

from inkloop.base.arrays import Matrix
from inkloop.base.errors import InkloopError
from inkloop.base.records import parse_options
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import Policy
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.fit.examples import Examples
from inkloop.trainer.ids import trials
from inkloop.trainer.ids.alm import inked
from inkloop.trainer.ids.critic import blank_critic
from inkloop.trainer.ids.ink import LEVELS, paths_and_trust
from inkloop.trainer.ids.options import InkOptions
from inkloop.trainer.ids.packing import unpack
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.ids.trials import Agent, Hyperparameters, World
from inkloop.trainer.learners.job import Job, Learned
from inkloop.trainer.learners.survey import surveyed
from inkloop.trainer.plants.plant import Plant

MAX_INPUTS = 12
NOISE, REWARD_NOISE = 0.2, 0.6
"""With areas, and with a reward alone, where nothing but noise finds the better action."""
UNSCORED = (-math.inf, -math.inf)


class Options(InkOptions):
    critic: Literal["areas", "reward"] | None = None
    """Built-in areas, or the plant's reward alone. Areas if the plant's task is to hold zero."""
    mode: Literal["continuous", "episodic"] = "continuous"
    """Episodic: a trial also ends on reaching the reward area."""
    scaling: bool = False
    """Fuzzy scaling (eq. 17-18) inside the reward area."""
    mirror: bool = True
    """Also ink the mirror image of each step, if the plant is measured to have one."""
    reward_area: float = Field(default=0.05, ge=1 / 64, le=0.5)
    penalty_area: float = Field(default=0.9, gt=0.5, le=1)
    noise: float | None = Field(default=None, gt=0, le=4)
    """The deviation in eq. 16, as a share of half the action's range."""
    hold: int = Field(default=50_000, ge=1, le=10**9)
    """Continuous learning with areas is done when a trial has lasted this many steps."""


@dataclass(eq=False)
class LearnerState:
    """One run of the learner: what the compiled loop works on, and the diary kept around it."""

    job: Job
    options: Options
    chain: Chain
    planes: Planes
    rules: Hyperparameters
    world: World
    agent: Agent
    steps: int = 0
    trials: int = 0
    lasted: int | None = None
    """The first trial that lasted."""
    best: tuple[float, float] = UNSCORED
    """The kept planes' share of starts without a failure, then their return."""
    history: list[tuple[int, int, int]] = field(default_factory=list)
    moments: list[tuple[int, Matrix]] = field(default_factory=list)

    @property
    def endures(self) -> bool:
        """Whether this is the paper's continuous learning, whose goal is a trial that lasts."""
        return self.rules.areas and not self.rules.episodic


def begin(job: Job) -> LearnerState:
    """Check the options, measure the plant, and lay out blank planes or the resumed ones."""
    plant, earlier = job.plant, job.resume
    if len(plant.inputs) > MAX_INPUTS:
        raise InkloopError(
            f"{plant.name} has {len(plant.inputs)} inputs and rlids takes {MAX_INPUTS}; "
            "use the default learner"
        )
    if earlier is not None and earlier.controller.chain.scored:
        raise InkloopError(
            "the resumed model has a score for each action, and rlids learns only ordered levels; "
            "resume with the default learner"
        )
    has_ink = earlier is not None and "critic" in earlier.memory
    stored = earlier.memory.get("options") if earlier and has_ink else None
    given = {key.replace("-", "_"): value for key, value in job.options.items()}
    options = parse_options(Options, (stored if isinstance(stored, dict) else {}) | given, "rlids")
    areas = options.critic == "areas" if options.critic else bool(plant.nominal_start)
    if not areas and (options.scaling or options.mode == "episodic"):
        raise InkloopError(
            "rlids options scaling and mode=episodic need a reward area; add --option critic=areas"
        )
    firing = options.planes(len(plant.inputs), len(plant.outputs), job.allows)
    planes = firing.model_copy(update={"zoom": options.reward_area if options.scaling else None})
    ink, critic = np.zeros((planes.size, len(plant.outputs), LEVELS)), blank_critic(planes.features)
    if earlier is not None and has_ink:
        ink, critic = _stored(earlier, planes, ink.shape, critic.shape)
    elif earlier is not None:
        ink = _traced(job, firing, earlier.controller.policy)
    found = surveyed(job) if options.mirror or plant.unbounded else None
    chain = (
        earlier.controller.chain if earlier else found.zero_policy.chain if found else plant.chain
    )
    mirror = found.mirror if found and options.mirror else None
    images = [np.ones(len(chain.inputs) + len(chain.outputs))]
    images += [np.concatenate([mirror.features, mirror.actions])] if mirror else []

    bisector = options.path == "bisector"
    paths, trust = paths_and_trust(ink, bisector)
    acting = planes.model_copy(update={"trust": tuple(trust)}) if options.trust else planes
    agent = Agent(
        ink,
        critic,
        paths,
        acting.basis().data,
        firing.basis().data,
        rng_state=np.array([job.seeds(1)[0], 0.0]),
        tally=np.zeros(trials.TALLY),
    )
    rules = Hyperparameters(
        plant.reset.code.address,
        plant.step.code.address,
        planes.basis().code.address,
        options.knots,
        options.hold if areas and options.mode == "continuous" else plant.horizon,
        areas,
        options.mode == "episodic",
        bisector,
        options.trust,
        options.reward_area,
        options.penalty_area,
        options.noise or (NOISE if areas else REWARD_NOISE),
        options.drop,
    )
    return LearnerState(
        job, options, chain, planes, rules, _world(plant, chain, np.array(images)), agent
    )


def _world(plant: Plant, chain: Chain, images: Matrix) -> World:
    return World(
        plant.step.data,
        np.zeros(plant.step.memory),
        np.zeros(2 * len(chain.inputs) + len(chain.outputs) + 1),
        np.array([(s.centre, s.half_width) for s in chain.inputs]),
        np.array([(s.centre, s.half_width, s.levels) for s in chain.outputs]),
        images,
    )


def _stored(
    earlier: Learned, planes: Planes, ink: tuple[int, ...], critic: tuple[int, ...]
) -> tuple[Matrix, Matrix]:
    try:
        return unpack(earlier.memory.get("ink", {}), ink), unpack(earlier.memory["critic"], critic)
    except ValueError:
        raise InkloopError(
            f"the resumed model's ink does not fit sets={','.join(map(str, planes.sets))} and "
            f"knots={planes.knots[0]}; resume with the options that it was trained with"
        ) from None


def _traced(job: Job, planes: Planes, policy: Policy) -> Matrix:
    """Ink for a model that another learner made: its actions at random points."""
    points = job.rng.uniform(-1, 1, (4000, planes.features))
    return inked(planes, Examples(points, evaluate(policy, points)), 0.2)
