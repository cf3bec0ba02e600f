"""Arithmetic on single numbers that is compiled for both the CPU and the GPU."""

from typing import Any


def implicit_terms(preference: Any, weight: Any, fit: Any) -> Any:
    """What an entry with the confidence 1 + weight adds to an empty cell's residual and loss."""
    miss = preference - fit
    pull = miss + weight * miss
    return pull + fit, pull * miss - fit * fit


def step_length(rz: Any, curvature: Any, stop: float, eps: float) -> Any:
    """The step that minimises the loss along a direction."""
    # Past convergence, or along a direction that the data do not constrain, a step is only noise.
    return rz / curvature if rz > stop and curvature > eps * rz else rz - rz


def gain(step: Any, rz: Any, relaxation: float) -> Any:
    """The fall in the loss from moving `relaxation` times a step."""
    return step * rz * relaxation * (2 - relaxation)
