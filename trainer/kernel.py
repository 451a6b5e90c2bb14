"""One C signature for plants, policies and controllers, compiled or written in Python.

    int32 kernel(double *data, double *state, double *in, double *out)

Compiled loops take kernels by address, so each loop is compiled and cached once and serves them
all.
"""

import ctypes
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import cfunc, njit, types
from numba.extending import intrinsic

from inkloop.base.arrays import Vector
from inkloop.trainer.numba_cache import stamped

Pointer: TypeAlias = Any
"""A `double *`. Index it; it has no length."""
Body: TypeAlias = Callable[[Pointer, Pointer, Pointer, Pointer], int]
F = TypeVar("F", bound=Callable[..., Any])

RUNNING, FAILED, SUCCEEDED, ENDED, TIMED_OUT, DIVERGED, RAISED = range(7)
"""What a plant's step returns. ENDED is an end that the plant calls neither good nor bad."""

RUNAWAY = 1e100
"""A reading or reward this large has diverged: sums of its squares would soon overflow."""

RESERVED = 2
"""Every state begins with the episode's seed and a count of draws; the rest starts at zero."""

_DOUBLES = types.CPointer(types.float64)
_SIGNATURE = types.int32(_DOUBLES, _DOUBLES, _DOUBLES, _DOUBLES)
ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.POINTER(ctypes.c_double)] * 4)


def compiled(function: F) -> F:
    """Compile on first use, cache on disk, and run without the GIL."""
    return cast(F, njit(cache=True, nogil=True, error_model="numpy")(stamped(function)))


class CompiledKernel:
    """Decorates a function of the one signature; it is compiled when its address is needed."""

    def __init__(self, body: Body, cache: bool = True) -> None:
        self._body, self._cache = body, cache

    @cached_property
    def _compiled(self) -> Any:
        return cfunc(_SIGNATURE, cache=self._cache, error_model="numpy")(stamped(self._body))

    @property
    def address(self) -> int:
        return int(self._compiled.address)


class Callback:
    """A Python function of the one signature. What it raises is kept for `reraising`."""

    def __init__(self, body: Body) -> None:
        raised: list[BaseException] = []

        def guarded(data: Pointer, state: Pointer, given: Pointer, out: Pointer) -> int:
            try:
                return RAISED if raised else body(data, state, given, out)
            except BaseException as error:
                raised.append(error)
                return RAISED

        self.raised = raised
        self._function = ENTRY(guarded)
        self.address = cast(int, ctypes.cast(self._function, ctypes.c_void_p).value)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Code, the constants that it reads, and how many doubles of state it needs."""

    code: CompiledKernel | Callback
    data: Vector = field(default_factory=lambda: np.zeros(1))
    memory: int = RESERVED
    inner: "tuple[Kernel, ...]" = ()
    """The kernels whose addresses are in `data`. An address alone does not keep its code alive."""


def python_controller(
    step: Callable[[list[float]], Iterable[float]], inputs: int, reset: Callable[[], object]
) -> Kernel:
    """A controller written in Python: readings to actions, both in the user's units."""

    def body(data: Pointer, state: Pointer, readings: Pointer, actions: Pointer) -> int:
        if not state[RESERVED]:
            state[RESERVED] = 1.0
            reset()
        for index, action in enumerate(step(readings[:inputs])):
            actions[index] = action
        return RUNNING

    return Kernel(Callback(body), memory=RESERVED + 1)


@contextmanager
def reraising(*kernels: Kernel) -> Iterator[None]:
    """Wrap a compiled loop, and raise afterwards whatever a Python kernel raised inside it."""
    with catching(*kernels) as errors:
        yield
    if errors:
        raise errors[0]


@contextmanager
def catching(*kernels: Kernel) -> Iterator[list[BaseException]]:
    """Wrap a compiled loop. Afterwards the list holds whatever a Python kernel raised inside it."""
    errors: list[BaseException] = []
    codes = [each.code for kernel in kernels for each in (kernel, *kernel.inner)]
    kept = [code.raised for code in codes if isinstance(code, Callback)]
    if not kept:
        yield errors
        return
    # Ctrl-C can strike as a callback is entered, before its `try`; ctypes reports that here.
    previous = sys.unraisablehook

    def keep(event: "sys.UnraisableHookArgs") -> None:
        if isinstance(event.exc_value, KeyboardInterrupt):
            kept[0].append(event.exc_value)
        else:
            previous(event)

    sys.unraisablehook = keep
    try:
        yield errors
    finally:
        sys.unraisablehook = previous
        for raised in kept:
            errors += raised
            raised.clear()


def _call(context: Any, address: Any, data: Any, state: Any, given: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [value.type for value in values[1:]])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.int32(types.int64, _DOUBLES, _DOUBLES, _DOUBLES, _DOUBLES), generate


def _at(context: Any, source: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = values[0]
        if isinstance(source, types.Array):
            first = context.make_array(source)(context, builder, first).data
        return builder.gep(first, [values[1]])

    return _DOUBLES(source, types.int64), generate


def _short_loops(context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.void(), generate


short_loops: Callable[[], None] = intrinsic(_short_loops)
"""In compiled code: this function's loops run a few times, so unrolling them only costs."""
call: Callable[[int, Pointer, Pointer, Pointer, Pointer], int] = intrinsic(_call)
"""In compiled code: run the kernel at an address."""
at: Callable[[Pointer, int], Pointer] = intrinsic(_at)
"""In compiled code: a pointer to an element of a contiguous array, or past another pointer."""


@compiled
def uniform(state: Pointer, low: float, high: float) -> float:
    """The episode's next random number: SplitMix64's mixer over the seed and the draw count."""
    state[1] += 1.0
    bits = np.uint64(state[0]) * np.uint64(0xD1342543DE82EF95)
    bits += np.uint64(state[1]) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * float(bits >> np.uint64(11)) * 2.0**-53


@compiled
def normal(state: Pointer) -> float:
    """The episode's next standard normal number."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(state, 0.0, 1.0)))
    return radius * math.cos(uniform(state, 0.0, 2.0 * math.pi))


@compiled
def is_finite(values: Pointer, count: int) -> bool:
    """Whether none of them is NaN or has diverged."""
    for i in range(count):  # noqa: SIM110 (numba has no generator expressions)
        if not abs(values[i]) < RUNAWAY:
            return False
    return True
