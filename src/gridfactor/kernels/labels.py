"""Size-constrained label propagation (Meyerhenke, Sanders and Schulz, 2017)."""

from typing import Any

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import kernel
from gridfactor.kernels.simd import at


@kernel
def propagate(
    block: Any,
    first: int,
    rows: Array,
    vertices: Any,
    loads: Array,
    limit: float,
    contenders: int,
    room: Any,
) -> None:
    """Give each of these rows, in turn, the label that it has most edges to and that has room.

    Row i is vertex first + i, and `vertices` is (labels, weights). `contenders` ranks do this at
    once, so a vertex takes that many times its weight of a label's room. `room` is a zero and a
    place for each label.
    """
    indptr, indices, values = block
    labels, weights = vertices
    scores, met = room
    for i in rows:
        count = 0
        for e in range(at(indptr, i), at(indptr, i + 1)):
            label = at(labels, at(indices, e))
            met[count] = label
            count += at(scores, label) == 0
            scores[label] += at(values, e)
        own = labels[first + i]
        weight = weights[first + i]
        best = own
        most = scores[own]
        for label in met[:count]:
            if scores[label] > most and loads[label] + contenders * weight <= limit:
                best = label
                most = scores[label]
            scores[label] = 0
        if best != own:
            labels[first + i] = best
            loads[best] += contenders * weight
            loads[own] -= weight
