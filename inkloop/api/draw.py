"""`draw`: one picture of a model, as a figure or in a file."""

from dataclasses import dataclass, replace
from pathlib import Path

from matplotlib.figure import Figure

from inkloop.base.errors import InkloopError, unknown
from inkloop.base.files import FilePath
from inkloop.base.replacing import FileKind, check_replaceable, write_output
from inkloop.base.seal import MARKER
from inkloop.codegen.model import Model, ModelSource, read_model
from inkloop.codegen.model_plant import PlantSource, own_plant, plant_if_known
from inkloop.reports.canvas import figure, rendered
from inkloop.reports.film import film
from inkloop.reports.gallery import COMMON, NEEDS, own_painters
from inkloop.reports.subject import Subject

FIGURE_ROOM = 4
ANIMATION = "animation"
STILL = FileKind(
    "a picture", rb"\x89PNG|%PDF|<\?xml[^>]*>\s*<!DOCTYPE svg", (".png", ".svg", ".pdf")
)
FILM = FileKind("an animation", b"GIF", (".gif",))
_CLOSING = {".svg": f"<!-- {MARKER} -->\n", ".pdf": f"% {MARKER}\n"}
"""Where the seal goes. Readers of PNG and GIF stop at the image's own end."""


@dataclass(frozen=True)
class Drawn:
    path: Path
    hash: str


def draw(
    model: ModelSource, picture: str, output: FilePath, *, plant: PlantSource | None = None
) -> Drawn:
    """Write one of the report's pictures as PNG, SVG or PDF, or its animation as a GIF."""
    stored = read_model(model)
    kind, suffix = FILM if picture == ANIMATION else STILL, Path(output).suffix.lower()
    check_replaceable(output, kind)
    if picture == ANIMATION:
        content = film(subject_of(stored, plant)[0])
        if content is None:
            raise InkloopError(f"the animation needs {NEEDS[ANIMATION]}")
    else:
        content = rendered(figure_of(stored, picture, plant), suffix[1:])
    write_output(output, kind, content + _CLOSING.get(suffix, MARKER).encode())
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
    if own_plant(model) is None:
        return Subject(model), [f"Nothing was run, as {model.origin.plant} was not found."]
    advice = f"if you trust it, add --plant {own_plant(model)}"
    return Subject(model), [f"Nothing was run, as the plant holds your own code; {advice}"]
