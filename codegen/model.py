"""The model file: a learned controller, the integer program lowered from it, and its origin."""

import json
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import Field, ValidationError, model_validator

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath, check_destination, read_file, write_files
from inkloop.base.records import Many, Record, first_problem
from inkloop.codegen.ir.ops import LARGEST_VALUE
from inkloop.codegen.ir.program import Program
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy
from inkloop.trainer.families import StoredStructure

FORMAT = 1
MAX_BYTES, MAX_ITEMS, MAX_KEYS = 16 * 2**20, 1_500_000, 100_000
SOURCE_SUFFIXES = (".toml", ".csv", ".tsv", ".py", ".h", ".c", ".cpp", ".ino", ".ini")
"""Of files that users write. A model is never written under such a name."""


class Scores(Record):
    """One program's results on fresh starts, and the baselines' on the same ones."""

    hash: str
    """The program that was scored; `compile` may since have replaced it."""
    scored_episodes: int = Field(ge=1)
    return_mean: float
    return_interval: tuple[float, float] | None = None
    success_rate: float | None = None
    goal_met: bool | None = None
    linear_return_mean: float | None = None
    linear_success_rate: float | None = None
    idle_return_mean: float | None = None
    learned: bool | None = None


class Origin(Record):
    """How a model was made. It holds no times, so the same run gives the same file."""

    learner: str
    plant: str | None = None
    seed: int = 0
    steps: int = 0
    episodes: int = 0
    facts: dict[str, Any] = Field(default_factory=dict)
    scores: Scores | None = None
    curve: Many[tuple[int, float]] = ()
    memory: dict[str, Any] = Field(default_factory=dict)
    rig: dict[str, Any] | None = None
    """The plant's description, if it has pins, so that they travel with the model."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.model_dump(mode="json")  # What is nested too deeply to be saved again is refused.
        return self


class Model(Record):
    format: int = FORMAT
    hash: str
    chain: Chain
    structure: StoredStructure
    values: Many[Many[Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]]]
    program: Program
    origin: Origin

    @model_validator(mode="after")
    def _check(self) -> Self:
        chain, found = self.chain, self.program.hash
        if self.hash != found:
            raise ValueError(f"its program hashes to {found}, not to {self.hash[:16]!r}")
        if (self.program.inputs, self.program.outputs) != (chain.inputs, chain.outputs):
            raise ValueError("its program and its chain have different signals")
        if (self.program.set_points, self.program.period) != (chain.set_points, chain.period):
            raise ValueError("its program and its chain have different set points or periods")
        size, outputs = self.structure.size, len(chain.outputs)
        if len(self.values) != size or any(len(row) != outputs for row in self.values):
            raise ValueError(f"values must be {size} rows of {outputs}")
        if not self.structure.features == self.program.features == len(chain.features):
            raise ValueError("its structure, program and chain differ in their number of features")
        if self.program.actions != outputs:
            raise ValueError("its program needs one action for each output")
        return self

    @property
    def controller(self) -> FloatController:
        """What was learned, in floating point."""
        return FloatController(self.chain, Policy(self.structure, np.array(self.values)))


ModelSource: TypeAlias = Model | FilePath


def make_model(controller: FloatController, program: Program, origin: Origin) -> Model:
    return Model.model_validate(
        {
            "hash": program.hash,
            "chain": controller.chain,
            "structure": controller.policy.structure,
            "values": controller.policy.values.tolist(),
            "program": program,
            "origin": origin,
        }
    )


def read_model(source: ModelSource) -> Model:
    """Open and check a model file. Nothing in it is ever run as code."""
    if isinstance(source, Model):
        return source
    path = Path(source)
    raw = read_file(path, MAX_BYTES, "a model file", "give a model from inkloop train")
    if excess := _excess(raw):
        raise InkloopError(f"{path} is over {excess}, the limit for a model file")
    advice = "restore it from a copy or train again"
    try:
        content = json.loads(raw)
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() in SOURCE_SUFFIXES:
            advice = "give a .json file from inkloop train or fit"
        raise InkloopError(f"{path} is not a model, or is damaged ({error}); {advice}") from None
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise InkloopError(f"{path} is JSON but not a model; give a file from inkloop train")
    if version > FORMAT:
        raise InkloopError(
            f"{path} has model format {version} and this inkloop reads {FORMAT}; upgrade inkloop"
        )
    try:
        return Model.model_validate(content)
    except ValidationError as error:
        raise InkloopError(f"{path} is damaged ({first_problem(error)}); {advice}") from None


def write_model(model: Model, path: FilePath) -> None:
    """Write the file whole or not at all, one top-level key to a line."""
    content = model.model_dump(mode="json", exclude_none=True)
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    raw = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if excess := _excess(raw):
        raise InkloopError(f"{path} would be over {excess}, and never open; use fewer rules")
    write_files({Path(path): raw})


def _excess(raw: bytes) -> str | None:
    """The limit that a file is past. Once parsed, a short item takes fifty times its length."""
    if len(raw) > MAX_BYTES:
        return f"{MAX_BYTES >> 20} MB"
    if raw.count(b",") + raw.count(b"[") > MAX_ITEMS:
        return f"{MAX_ITEMS:,} items"
    return f"{MAX_KEYS:,} keys" if raw.count(b":") > MAX_KEYS else None


def check_model_destination(path: FilePath | None, *sources: object) -> None:
    """As `check_destination`; a slip of the hand must not put a model in a description's place."""
    check_destination(path, *sources)
    if path is not None and Path(path).suffix.lower() in SOURCE_SUFFIXES:
        raise InkloopError(f"{path} cannot hold a model; end its name in .json")
