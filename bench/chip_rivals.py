"""What else could run on the chip: a table written by hand, and emlearn's trees and networks."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from chip_measure import HERE
from numpy.typing import NDArray

from inkloop.base.arrays import Matrix, Vector

Surface: TypeAlias = Callable[[Matrix], Vector]

# The 32-bit boards have no C library. emlearn names these, but a ReLU network never calls them.
_NO_LIBC = {
    "stdio.h": "typedef struct file FILE;\nint printf(const char *, ...);\n",
    "stdlib.h": "\n",
    "math.h": '#define NAN __builtin_nanf("")\n#define INFINITY __builtin_inff()\n'
    "#define expf(x) (x)\n#define fabsf __builtin_fabsf\n"
    "#define logf(x) (x)\n#define tanhf(x) (x)\n",
}


@dataclass(frozen=True)
class Rival:
    name: str
    files: dict[str, str]
    function: str
    encode: Callable[[NDArray[np.int16]], NDArray[Any]]
    """From Q15 rows to the function's inputs."""
    outputs: int
    decode: Callable[[NDArray[Any]], NDArray[Any]]
    """From its outputs to values in [-1, 1]."""
    needs_libc: bool = False

    def sources(self, board: str) -> dict[str, str]:
        return {**self.files, **(_NO_LIBC if self.needs_libc and board != "sim-uno" else {})}


def hand_table(surface: Surface) -> Rival:
    """The surface sampled on a 9x9 grid."""
    nodes = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2, indexing="ij"), -1).reshape(-1, 2)
    rows = np.rint(surface(nodes) * 32767).astype(int).reshape(9, 9).tolist()
    table = str(rows).replace("[", "{").replace("]", "}")
    source = (
        f"{(HERE / 'bilinear_9x9.c').read_text()}const int16_t surface[9][9] PROGMEM = {table};"
    )
    return Rival(
        "hand-written 9x9 table",
        {"rival.c": source + "\n"},
        "bilinear_policy",
        lambda rows: rows,
        1,
        lambda out: out[:, 0] / 32768,
    )


def emlearn_tree(points: Matrix, values: Vector, depth: int) -> Rival:
    """Its leaves are floats; their bits are passed out, so that no conversion is charged to it."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_depth=depth, random_state=0).fit(
        np.rint(points * 32767), values
    )
    call = (
        "void subject(const int16_t in[], int16_t out[])\n"
        "{ const float y = rival_predict(in, 2); __builtin_memcpy(out, &y, 4); }\n"
    )
    return Rival(
        f"emlearn tree, depth {depth}",
        _emlearn(tree, call, method="inline", dtype="int16_t"),
        "subject",
        lambda rows: rows,
        2,
        lambda out: out.copy().view(np.float32)[:, 0],
        needs_libc=True,
    )


def emlearn_network(points: Matrix, values: Vector, hidden: tuple[int, ...]) -> Rival:
    from sklearn.neural_network import MLPRegressor

    network = MLPRegressor(
        hidden_layer_sizes=hidden, solver="lbfgs", max_iter=1000, tol=1e-9, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        network.fit(points, values)
    inputs = points.shape[1]
    call = (
        "void subject(const float in[], float out[])\n"
        f"{{ out[0] = eml_net_regress1(&rival, in, {inputs}); }}\n"
    )
    return Rival(
        f"emlearn network {'-'.join(map(str, (inputs, *hidden, 1)))}",
        _emlearn(network, call, method="loadable"),
        "subject",
        lambda rows: (rows / 32768).astype(np.float32),
        1,
        lambda out: out[:, 0],
        needs_libc=True,
    )


def _emlearn(estimator: Any, call: str, **options: str) -> dict[str, str]:
    import emlearn

    code = emlearn.convert(estimator, return_type="regressor", **options).save(name="rival")
    library = {path.name: path.read_text() for path in Path(emlearn.includedir).glob("eml_*.h")}
    return {**library, "rival.c": f"#include <stdint.h>\n{code}\n{call}"}
