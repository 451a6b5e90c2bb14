"""`draw`: one picture of a model, as a figure or in a file."""

from dataclasses import dataclass, replace
from pathlib import Path

from matplotlib.figure import Figure

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.files import FilePath, check_destination, write_files
from inkloop.codegen.model import Model, ModelSource, read_model
from inkloop.codegen.model_plant import PlantSource, plant_if_known
from inkloop.reports.canvas import figure, rendered
from inkloop.reports.film import film
from inkloop.reports.gallery import COMMON, NEEDS, own_painters
from inkloop.reports.subject import Subject

FIGURE_ROOM = 4
ANIMATION, STILLS = "animation", (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Drawn:
    path: Path
    hash: str


def draw(
    model: ModelSource, picture: str, output: FilePath, *, plant: PlantSource | None = None
) -> Drawn:
    """Write one of the report's pictures as PNG, SVG or PDF, or its animation as a GIF."""
    stored = read_model(model)
    if picture == ANIMATION:
        check_suffix(output, "an animation", (".gif",))
        content = film(subject_of(stored, plant)[0])
        if content is None:
            raise InkloopError(f"the animation needs {NEEDS[ANIMATION]}")
    else:
        check_suffix(output, "a picture", STILLS)
        content = rendered(figure_of(stored, picture, plant), Path(output).suffix[1:].lower())
    write_files({Path(output): content})
    return Drawn(Path(output), stored.hash)


def figure_of(model: ModelSource, name: str, plant: PlantSource | None = None) -> Figure:
    subject = replace(subject_of(read_model(model), plant)[0], room=FIGURE_ROOM)
    painters = COMMON | own_painters(subject)
    if name not in painters:
        raise unknown(f"{subject.model.structure.family} picture", name, [*painters, ANIMATION])
    picture = painters[name](subject)
    if picture is None:
        raise InkloopError(f"the picture {name!r} needs {NEEDS[name]}")
    return figure(picture)


def check_suffix(output: FilePath, what: str, suffixes: tuple[str, ...]) -> None:
    """This also keeps a slip of the hand from replacing the model."""
    if Path(output).suffix.lower() not in suffixes:
        raise InkloopError(f"{output} cannot hold {what}; end its name in {' or '.join(suffixes)}")
    check_destination(output)


def subject_of(model: Model, plant: PlantSource | None) -> tuple[Subject, list[str]]:
    """Most pictures need no plant, so the model's own may be missing; a named one may not."""
    try:
        found = plant_if_known(model, plant)
    except InkloopError as error:
        if plant is not None:
            raise
        return Subject(model), [f"Nothing was run, as the plant did not open: {error}."]
    if found is not None:
        return Subject(model, found), []
    if model.origin.plant is None:
        return Subject(model), ["This model has no plant; name one with --plant to see it run."]
    advice = f"if you trust it, add --plant {model.origin.plant}"
    return Subject(model), [f"Nothing was run, as the plant holds your own code; {advice}"]
