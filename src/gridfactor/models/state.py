"""A solver's state as plain data, which does not depend on the grid.

An object has `checkpoint_keys`: a table from keys to the attributes that the next iteration needs.
The keys are part of the checkpoint format, so they stay when an attribute is renamed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from gridfactor.grid.axis import Axis
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor

type State = Mapping[str, Any]
"""What `state_of` gives for an object, as a checkpoint returns it."""


@dataclass(frozen=True)
class Owned:
    """An array with a row for each of `axis.owned`."""

    axis: Axis
    values: Array


def state_of(thing: object) -> object:
    """What JSON can hold, with an `Owned` view for each factor."""
    if isinstance(thing, Factor):
        return Owned(thing.axis, thing.to_host())
    if hasattr(thing, "checkpoint_keys"):
        return {key: state_of(getattr(thing, name)) for key, name in thing.checkpoint_keys.items()}
    if isinstance(thing, list | tuple):
        return [state_of(item) for item in thing]
    return thing.tolist() if isinstance(thing, np.ndarray | np.generic) else thing


def restored[T](thing: T, state: Any) -> T:
    """`thing` with a state from `state_of`, in which each `Owned` is now a function of its axis.

    Objects and factors are overwritten. Collective.
    """
    if isinstance(thing, Factor):
        thing.assign(state(thing.axis))
    elif hasattr(thing, "checkpoint_keys"):
        for key, name in thing.checkpoint_keys.items():
            setattr(thing, name, restored(getattr(thing, name), state[key]))
    elif isinstance(thing, list | tuple) and len(thing) == len(state):
        return cast(T, type(thing)(map(restored, thing, state, strict=True)))
    else:
        return cast(T, np.array(state) if isinstance(thing, np.ndarray) else state)
    return thing
