"""The native form of each policy family. A new family's lowering is registered here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from inkloop.base.arrays import Matrix
from inkloop.codegen.ir.builder import Builder
from inkloop.codegen.lower.planes import lower_planes, plane_styles, simpler_planes
from inkloop.codegen.lower.style import Lowered, Style
from inkloop.codegen.lower.tree import lower_tree, simpler_trees, tree_styles
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.structure import Structure
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Politree


@dataclass(frozen=True)
class Form:
    lower: Callable[[Builder, Chain, Any, Matrix, Style], Lowered]
    styles: Callable[[Any], list[Style]]
    """The styles worth trying for a structure."""
    simpler: Callable[[Any], Sequence[Structure]]
    """Ever cheaper structures of the same family, to refit the policy to."""


FORMS: dict[type[Structure], Form] = {
    Planes: Form(lower_planes, plane_styles, simpler_planes),
    Politree: Form(lower_tree, tree_styles, simpler_trees),
}
