"""From a floating-point controller to an integer program, in one given style."""

import numpy as np

from inkloop.base.errors import InkloopError
from inkloop.codegen.ir.builder import Builder
from inkloop.codegen.ir.interpreter import interpret
from inkloop.codegen.ir.ops import LARGEST_VALUE
from inkloop.codegen.ir.program import Program
from inkloop.codegen.lower.chain import lower_chain
from inkloop.codegen.lower.forms import FORMS
from inkloop.codegen.lower.style import Style
from inkloop.trainer.controller.controller import FloatController, with_scaled_scores
from inkloop.trainer.controller.regression import unclamped

FAITHFUL = Style()
NEGLIGIBLE = 2.0**-16
"""Half a Q15 count."""


def lower(
    controller: FloatController, style: Style = FAITHFUL, form: str = "native", shape: str = ""
) -> Program:
    """By default, the most faithful native form. There is no search.

    `form` and `shape` only label the program.
    """
    chain, policy = controller.chain, with_scaled_scores(controller).policy
    if not np.all(np.abs(policy.values) < LARGEST_VALUE):
        raise InkloopError("the policy holds values that are not finite; train or fit it again")
    features = policy.structure.features
    b = Builder(features)
    lowered = FORMS[type(policy.structure)].lower(b, chain, policy.structure, policy.values, style)
    at_rest = unclamped(policy, np.zeros((1, features)))[0]
    (errors,) = interpret(b.block(lowered.registers), features, b.tables, [[0] * features])
    actions = []
    for action, bits, wanted, error in zip(
        lowered.registers, lowered.headroom, at_rest, errors, strict=True
    ):
        if error and abs(wanted) < NEGLIGIBLE:
            b.note = "Cancel the rounding at the centre, where the action is zero"
            action = b.shifted("centred", action, -error)
        actions.append(b.op("boost", "action", [action], bits) if bits else action)
    around = lower_chain(chain)
    return Program(
        form=form,
        summary=f"{shape or lowered.shape}, {lowered.manner}",
        inputs=chain.inputs,
        outputs=chain.outputs,
        period=chain.period,
        edges=tuple(tuple(sorted(edges)) for edges in b.edges),
        tables=tuple(b.tables),
        sense=around.sense,
        policy=b.block(actions),
        drive=around.drive,
        set_points=chain.set_points,
        slots=around.slots,
        hold=around.hold,
    )
