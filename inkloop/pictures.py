"""Pictures of a model, each a matplotlib figure. matplotlib is imported on first use.

`plant` is needed where the model's own would run user code, or where it has none.
"""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from inkloop.codegen.model import ModelSource
    from inkloop.codegen.model_plant import PlantSource


class Drawing(Protocol):
    def __call__(self, model: "ModelSource", plant: "PlantSource | None" = None) -> "Figure": ...


def _drawing(name: str, summary: str) -> Drawing:
    def draw(model: "ModelSource", plant: "PlantSource | None" = None) -> "Figure":
        from inkloop.api.draw import figure_of

        return figure_of(model, name, plant)

    draw.__name__ = draw.__qualname__ = name.replace("-", "_")
    draw.__doc__ = summary
    return draw


response = _drawing("response", "Step responses, or episodes, of the integer program.")
paths = _drawing("paths", "Khepera's paths in its arena.")
surface = _drawing("surface", "The control surface or its slices, with the visited states.")
learning_curve = _drawing("learning-curve", "The best score against the steps of training.")
error = _drawing("error", "The integer program against the float policy.")
planes = _drawing("planes", "Each IDS plane's narrow path, with its ink and trust.")
critic = _drawing("critic", "The reward-penalty plane as it evolved.")
rewards = _drawing("rewards", "Rewards and penalties over the steps of learning.")
partition = _drawing("partition", "How a politree divides its inputs.")
tree = _drawing("tree", "A politree's cells and rules.")
