"""A solver's state as plain data, which does not depend on the grid.

An object lists in `kept` the attributes that the next iteration needs. Those names are part of the
checkpoint format.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.grid.axis import Axis
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor


@dataclass(frozen=True)
class Owned:
    """An array with a row for each of `axis.owned`."""

    axis: Axis
    values: Array


def state_of(thing: Any) -> Any:
    """What JSON can hold, with an `Owned` view for each factor."""
    if isinstance(thing, Factor):
        return Owned(thing.axis, thing.to_host())
    if hasattr(thing, "kept"):
        return {name: state_of(getattr(thing, name)) for name in thing.kept}
    if isinstance(thing, list | tuple):
        return [state_of(item) for item in thing]
    return thing.tolist() if isinstance(thing, np.ndarray | np.generic) else thing


def restored(thing: Any, state: Any) -> Any:
    """`thing` with a state from `state_of`, in which each `Owned` is now a function of its axis.

    Objects and factors are overwritten. Collective.
    """
    if isinstance(thing, Factor):
        thing.assign(state(thing.axis))
    elif hasattr(thing, "kept"):
        for name in thing.kept:
            setattr(thing, name, restored(getattr(thing, name), state[name]))
    elif isinstance(thing, list | tuple) and len(thing) == len(state):
        return type(thing)(map(restored, thing, state, strict=True))
    else:
        return np.array(state) if isinstance(thing, np.ndarray) else state
    return thing
