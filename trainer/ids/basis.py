"""IDS inference: which knots a point uses, and how strongly."""

import numpy as np

from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import CompiledKernel, Kernel, Pointer, at, compiled, short_loops

FEATURES, GAUSSIAN, TRUSTED, ZOOM, SHARE, HEADER = range(6)


def planes_kernel(planes: Planes) -> Kernel:
    share = 1 / np.count_nonzero(planes.knots)
    header = [planes.features, planes.shape == "gaussian", bool(planes.trust), planes.zoom or 0]
    data = [*header, share, *planes.sets, *planes.knots, *(planes.trust or ())]
    return Kernel(_basis, np.array(data, dtype=np.float64))


@compiled
def locate(x: float, points: int) -> tuple[int, float]:
    """The span that holds x among evenly spaced points over [-1, 1], and how far along it is."""
    position = (x + 1.0) * (0.5 * (points - 1))
    span = max(0, min(int(position), points - 2))
    return span, position - span


@CompiledKernel
def _basis(data: Pointer, scratch: Pointer, x: Pointer, pairs: Pointer) -> int:
    """Eq. 11-12, with "and" as a product. The weights sum to one."""
    short_loops()
    features = int(data[FEATURES])
    sets, knots = at(data, HEADER), at(data, HEADER + features)
    trust = at(data, HEADER + 2 * features)
    zoom, magnify = data[ZOOM], 1.0
    if zoom:
        magnify = 1.0 / zoom
        for i in range(features):
            if abs(x[i]) > zoom:
                zoom = magnify = 1.0
    end = first_knot = 0
    for i in range(features):
        stride = int(knots[i])
        if not stride:
            continue
        knot, along = locate(x[i] * magnify, stride)
        begin = end
        pairs[end], pairs[end + 1] = first_knot + knot, data[SHARE] * (1.0 - along)
        pairs[end + 2], pairs[end + 3] = first_knot + knot + 1, data[SHARE] * along
        end += 4
        for j in range(features - 1, -1, -1):
            count = int(sets[j])
            if j == i or count == 1:
                continue
            length = end - begin
            lower, upper = locate(x[j] * magnify, count)
            if data[GAUSSIAN]:
                for k in range(count - 1, -1, -1):
                    membership = 2.0 ** (-4.0 * (lower + upper - k) ** 2)
                    for p in range(begin, end, 2):
                        pairs[p + k * length] = pairs[p] + k * stride
                        pairs[p + k * length + 1] = pairs[p + 1] * membership
                end = begin + count * length
            else:
                for p in range(begin, end, 2):
                    index, weight = pairs[p] + lower * stride, pairs[p + 1]
                    pairs[p], pairs[p + 1] = index, weight * (1.0 - upper)
                    pairs[p + length], pairs[p + length + 1] = index + stride, weight * upper
                end += length
            stride *= count
        if data[TRUSTED]:
            for p in range(begin, end, 4):
                index = int(pairs[p])
                here = trust[index] + along * (trust[index + 1] - trust[index])
                pairs[p + 1] *= here
                pairs[p + 3] *= here
        first_knot += stride
    if data[GAUSSIAN] or data[TRUSTED] or zoom:
        total = 0.0
        for p in range(1, end, 2):
            total += pairs[p]
        scale = (zoom or 1.0) / total if total > 0.0 else 0.0
        for p in range(1, end, 2):
            pairs[p] *= scale
    return end // 2
