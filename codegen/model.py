"""The model file: a learned controller, the integer program lowered from it, and its origin."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import Field, ValidationError, model_validator

from inkloop.base.errors import InkloopError
from inkloop.base.files import FilePath, check_destination, read_file, same_file, write_files
from inkloop.base.records import Many, Record, first_problem
from inkloop.base.replacing import FileKind, beside, check_replaceable, objection, write_output
from inkloop.base.seal import MARKER, digest, sealed
from inkloop.base.shell import command_line
from inkloop.base.text import one_line
from inkloop.codegen.gap import FEWEST_POINTS, gap_between
from inkloop.codegen.ir.ops import LARGEST_VALUE
from inkloop.codegen.ir.program import Program
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.controller import FloatController, Policy, with_scaled_scores
from inkloop.trainer.evaluation.record import Verdict
from inkloop.trainer.families import StoredStructure
from inkloop.trainer.plants import is_description

FORMAT = 2
MAX_BYTES, MAX_ITEMS, MAX_KEYS = 16 * 2**20, 1_500_000, 100_000
SOURCE_SUFFIXES = (".toml", ".csv", ".tsv", ".py", ".h", ".c", ".cpp", ".ino", ".ini")
"""Of files that users write. A model is never written under such a name."""
TRAINED_GAP, ANY_GAP = 2.0, 50.0
"""Format 1 does not say what its program was compiled from. These are RMS gaps between program
and rules, in percent, that `train` never leaves, and that no `--max-error` does."""


@dataclass(frozen=True, kw_only=True)
class Scores(Verdict):
    hash: str
    """The program that was scored; `compile` may since have replaced it."""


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
    """The plant's description as it was, so that its pins travel and a change to it shows."""
    path: str | None = None
    """Where the description lies: from the model's folder in a file, and absolute once read."""
    fingerprint: str | None = None
    """That of the plant, if the user wrote it."""
    code: dict[str, str] = Field(default_factory=dict)
    """A digest of each Python file that the description ran, by its path from the description."""
    miss: str | None = None
    """Why the model may not drive its described plant unless it is forced to."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.model_dump(mode="json")  # What is nested too deeply to be saved again is refused.
        return self


class Model(Record):
    format: int = FORMAT
    hash: str
    compiled_from: str
    """A digest of the chain, structure and values that the program was compiled from."""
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
        if (self.program.hold.every if self.program.hold else 1) != chain.every:
            raise ValueError("its program and its chain decide at different steps")
        size, actions = self.structure.size, len(chain.actions)
        if len(self.values) != size or any(len(row) != actions for row in self.values):
            raise ValueError(f"values must be {size} rows of {actions}")
        if not self.structure.features == self.program.features == len(chain.features):
            raise ValueError("its structure, program and chain differ in their number of features")
        if self.program.actions != actions:
            raise ValueError("its program needs one action for each output or score")
        return self

    @property
    def learned_digest(self) -> str:
        parts = {"chain", "structure", "values"}
        content = self.model_dump(mode="json", include=parts, exclude_defaults=True)
        return digest(json.dumps(content, sort_keys=True))

    @property
    def controller(self) -> FloatController:
        """What was learned, in floating point."""
        return FloatController(self.chain, Policy(self.structure, np.array(self.values)))


ModelSource: TypeAlias = Model | FilePath


def make_model(controller: FloatController, program: Program, origin: Origin) -> Model:
    made = Model.model_validate(
        {
            "hash": program.hash,
            "compiled_from": "",
            "chain": controller.chain,
            "structure": controller.policy.structure,
            "values": with_scaled_scores(controller).policy.values.tolist(),
            "program": program,
            "origin": origin,
        }
    )
    return made.model_copy(update={"compiled_from": made.learned_digest})


def read_model(source: ModelSource, *, to_compile: bool = False) -> Model:
    """Open and check a model file. Nothing in it is ever run as code.

    One whose values were edited opens only `to_compile` a program from them.
    """
    if isinstance(source, Model):
        return source
    path = Path(source)
    raw = read_file(path, MAX_BYTES, "a model file", "give a model from inkloop train")
    model = _parsed(raw, path)
    if model.compiled_from != model.learned_digest and not to_compile:
        raise InkloopError(
            f"{path} was edited, so its program no longer computes its values; run compile: "
            + command_line("compile", path, ["-o", path])
        )
    return with_origin(model, path=_description_path(model.origin, path.resolve().parent))


def _parsed(raw: bytes, path: Path) -> Model:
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
    content.pop("generator", None)
    try:
        return _from_format_1(content) if version == 1 else Model.model_validate(content)
    except ValidationError as error:
        raise InkloopError(f"{path} is damaged ({first_problem(error)}); {advice}") from None


def _from_format_1(content: dict[str, Any]) -> Model:
    model = Model.model_validate(content | {"format": FORMAT, "compiled_from": ""})
    scores, rules = model.origin.scores, model.structure.rules(np.array(model.values), model.chain)
    if scores and scores.goal_met is False and is_description(model.origin.plant or ""):
        model = with_origin(model, miss="it passed a limit in over a tenth of its episodes")
    allowed = TRAINED_GAP if scores and scores.hash == model.hash else ANY_GAP
    if gap_between(rules, model.program, FEWEST_POINTS).rms_pct > allowed:
        return model
    return model.model_copy(update={"compiled_from": model.learned_digest})


def _description_path(origin: Origin, folder: Path) -> str | None:
    """Where it was, seen from the model's folder or one above it, or else beside the model.

    Format 1 has only the path as it was typed, usually in one of those folders.
    """
    if origin.path is None and not is_description(origin.plant or ""):
        return None
    name = Path(origin.path or origin.plant or "")
    # A path that climbs out of the model's folder would find a stranger's file from further up.
    starts = (folder,) if os.pardir in name.parts else (folder, *folder.parents)
    places = [os.path.normpath(start / name) for start in starts]
    return next(filter(os.path.isfile, [*places, str(folder / name.name)]), places[0])


def with_origin(model: Model, **changes: object) -> Model:
    return model.model_copy(update={"origin": model.origin.model_copy(update=changes)})


def refuse_miss(model: Model, force: bool) -> None:
    if model.origin.miss is not None and not force:
        raise InkloopError(
            f"this model missed its goal: {one_line(model.origin.miss)}. "
            "Train one that passes, or add --force to use it anyway"
        )


def _is_released_model(content: bytes) -> bool:
    with suppress(InkloopError):
        model = _parsed(content, Path())
        return json.loads(content)["format"] == 1 and model.compiled_from == model.learned_digest
    return False


MODEL = FileKind("a model", rb'\s*{\s*"format":', released=_is_released_model)


def check_model_destination(path: FilePath | None, *sources: object, base: object = None) -> None:
    """`base` is the model that the new one is made from, which it may replace even if edited."""
    if path is not None and Path(path).suffix.lower() in SOURCE_SUFFIXES:
        check_destination(path, *sources)
        raise InkloopError(f"{path} cannot hold a model; end its name in .json")
    if path is not None and same_file(path, base):
        check_destination(path, *sources)
    else:
        check_replaceable(path, MODEL, *sources)


def save_model(model: Model, path: FilePath | None, *, base: object = None) -> Path | None:
    """Returns where it went. A miss never takes the place of another model."""
    if path is None:
        return None
    path = Path(path)
    if model.origin.miss is not None and path.is_file() and path.stat().st_size:
        usual = path.with_name(f"{path.stem}.missed{path.suffix}")
        taken = objection(usual, MODEL) or usual.is_dir() or same_file(usual, base)
        path = beside(path, "missed") if taken else usual
    write_model(model, path, base=base)
    return path


def write_model(model: Model, path: FilePath, *, base: object = None) -> None:
    """Write the file whole or not at all, one top-level key to a line. `base` is as above."""
    if model.origin.path is not None:
        with suppress(ValueError):  # Windows has no path from one drive to another.
            relative = os.path.relpath(model.origin.path, Path(path).resolve().parent)
            model = with_origin(model, path=Path(relative).as_posix())
    content = {"format": FORMAT, "generator": MARKER}
    content |= model.model_dump(mode="json", exclude_none=True)
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
    raw = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if excess := _excess(raw):
        raise InkloopError(f"{path} would be over {excess}, and never open; use fewer rules")
    if same_file(path, base):
        write_files({Path(path): sealed(raw)})
    else:
        write_output(path, MODEL, raw)


def _excess(raw: bytes) -> str | None:
    """The limit that a file is past. Once parsed, a short item takes fifty times its length."""
    if len(raw) > MAX_BYTES:
        return f"{MAX_BYTES >> 20} MB"
    if raw.count(b",") + raw.count(b"[") > MAX_ITEMS:
        return f"{MAX_ITEMS:,} items"
    return f"{MAX_KEYS:,} keys" if raw.count(b":") > MAX_KEYS else None
