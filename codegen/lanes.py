"""A program that keeps no state, on many rows at once: each operation runs across them all.

The operations are the machine's own. Only their order differs, so the compiler can use vectors.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from inkloop.codegen.machine import WIDTH, operands, operate, pack
from inkloop.codegen.ops import Code
from inkloop.codegen.program import Program
from inkloop.codegen.reference import as_words
from inkloop.trainer.arrays import Integers, Matrix, Vector
from inkloop.trainer.kernel import Pointer, at, compiled

LANES = 64
FEWEST_OPS = 20
"""With fewer, the extra passes over the rows cost more than the vectors save."""
_INLINE = {"_nrt": False, "forceinline": True}


def suits_lanes(program: Program) -> bool:
    codes = [op.code for _, block, _ in program.blocks for op in block.ops]
    checked = "check" in codes or any(signal.valid for signal in program.inputs)
    return len(codes) >= FEWEST_OPS and not (program.slots or checked)


def across(program: Program) -> Callable[[Matrix], Matrix]:
    """`step`, from rows of input counts to rows of output counts, for a program that suits."""
    words: list[int] = []
    bounds = [pack(block, count, program.tables, words) for _, block, count in program.blocks]
    widths = [len(block.results) for _, block, _ in program.blocks]
    data = np.array(words, np.int64).view(np.float64)
    return partial(_steps, data, np.column_stack([bounds, widths]))


def _steps(data: Vector, blocks: Integers, counts: Matrix) -> Matrix:
    """Each row of `blocks` is a block's bounds, its number of registers and that of its results."""
    out, spare = np.empty((len(counts), blocks[-1, 3])), LANES * blocks[:, 2].max()
    _run(data, blocks, np.zeros(spare + LANES * blocks[:, 3].max()), spare, counts, out)
    return out


class _Lane(types.Type):  # type: ignore[misc]
    """One row's registers, which lie LANES apart. It is indexed as the machine expects."""


_LANE = _Lane("lane")


@register_model(_Lane)
class _Address(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lane) -> None:
        super().__init__(manager, kind, manager.lookup(types.CPointer(types.int64)).be_type)


def _cast(to: Any) -> Callable[[Pointer], Pointer]:
    def typed(context: Any, given: Any) -> Any:
        return to(given), lambda context, builder, signature, values: values[0]

    return intrinsic(typed)  # type: ignore[no-any-return]


_lane, _first = _cast(_LANE), _cast(types.CPointer(types.int64))


def _read(r: Any, index: Any) -> Any:
    def read(r: Any, index: Any) -> Any:
        return _first(r)[index * LANES]

    return read if r == _LANE else None


def _write(r: Any, index: Any, value: Any) -> Any:
    def write(r: Any, index: Any, value: Any) -> Any:
        _first(r)[index * LANES] = value

    return write if r == _LANE else None


def _each(code: int, words: Pointer, place: int, registers: Vector) -> None:
    op = operands(words, place)
    for lane in range(LANES):
        operate(code, op, words, _lane(as_words(at(registers, lane))))


overload(operator.getitem, jit_options=_INLINE)(_read)
overload(operator.setitem, jit_options=_INLINE)(_write)
register_jitable(**_INLINE)(_each)


@compiled
def _run(
    data: Vector, blocks: Integers, registers: Vector, spare: int, counts: Matrix, out: Matrix
) -> None:
    words, r = as_words(at(data, 0)), as_words(at(registers, 0))
    for first in range(0, len(counts), LANES):
        rows = min(LANES, len(counts) - first)
        for i in range(counts.shape[1]):
            for lane in range(rows):
                r[i * LANES + lane] = int(counts[first + lane, i])
        for block in range(len(blocks)):
            end, results = blocks[block, 1], blocks[block, 3]
            for place in range(blocks[block, 0], end, WIDTH):
                # Each named code gets a loop of its own, with the other operations compiled out.
                code = words[place]
                if code == Code.LERP:
                    _each(Code.LERP.value, words, place, registers)
                elif code == Code.CONST:
                    _each(Code.CONST.value, words, place, registers)
                elif code == Code.SCALE or code == Code.RAMP:
                    _each(Code.SCALE.value, words, place, registers)
                elif code == Code.LOCATE:
                    _each(Code.LOCATE.value, words, place, registers)
                elif code == Code.READ:
                    _each(Code.READ.value, words, place, registers)
                elif code == Code.SPLIT:
                    _each(Code.SPLIT.value, words, place, registers)
                elif code == Code.GATHER:
                    _each(Code.GATHER.value, words, place, registers)
                else:
                    _each(code, words, place, registers)
            # Results go by way of spare registers, as one may be another's argument.
            for i in range(results):
                source = words[end + i] * LANES
                for lane in range(LANES):
                    r[spare + i * LANES + lane] = r[source + lane]
            for i in range(results * LANES):
                r[i] = r[spare + i]
        for i in range(out.shape[1]):
            for lane in range(rows):
                out[first + lane, i] = r[i * LANES + lane]
