"""How well the components of several fits agree, and which k that suggests."""

from typing import NotRequired, TypedDict

import numpy as np
from scipy.optimize import linear_sum_assignment

from gridfactor.kernels.arrays import Array

STABLE = 0.7  # the silhouette from which a component counts as found again
_WORTHWHILE = 2  # times what further components typically gain
_EXACT = 3e-3  # the relative error under which differences are rounding and unfinished fits
_CLIFF = 10  # times the most that they gain, which settles k even if its components are not unique


class Trial(TypedDict):
    """What the fits with one k came to."""

    k: int
    stability: float  # the least silhouette of a component
    mean_stability: float
    objective: float
    relative_error: NotRequired[float]


class Choice(TypedDict):
    """The suggested k, any doubt about it, and how it was found."""

    k: int
    doubt: str
    fits: int
    ranks_in_a_fit: int
    trials: list[Trial]


def silhouettes(gram: Array, k: int, best: int) -> Array:
    """The silhouette of each component by cosine distance (Rousseeuw, 1987).

    It is the median over the fits, since one can get stuck.
    `gram` has the inner products of all the fits' components, k after k. They are matched one to
    one: first with those of fit `best`, then with the means of the matches.
    """
    fits = len(gram) // k
    lengths = np.sqrt(gram.diagonal()).clip(1e-150)
    cosines = (gram / lengths / lengths[:, None]).reshape(fits, k, fits, k)
    likeness = cosines[:, :, best]
    for _ in range(3):
        order = np.array([linear_sum_assignment(one.T, maximize=True)[1] for one in likeness])
        likeness = np.mean([cosines[:, :, fit, order[fit]] for fit in range(fits)], axis=0)
    apart = 1 - np.take_along_axis(likeness, order[:, :, None], axis=1)  # fit, component, group
    own = apart.diagonal(axis1=1, axis2=2) * fits / (fits - 1)
    other = (apart + np.diag([np.inf] * k)).min(axis=2)
    return np.median((other - own) / np.maximum(np.maximum(own, other), 1e-6), axis=0).clip(-1, 1)


def suggested(trials: list[Trial]) -> tuple[int, str]:
    """The largest stable k whose last components were worth having, and any doubt about it.

    The trials are in order of k. Past the true k, each component gains only what noise gives.
    """
    ks = [trial["k"] for trial in trials]
    gains = -np.diff([trial["objective"] for trial in trials]) / np.diff(ks)
    for place in reversed(range(len(trials))):
        k = int(ks[place])
        later = gains[place:]
        gain = gains[place - 1] if place and len(later) else np.nan  # unknown at either end
        idle = len(later) > 0 and gain < _WORTHWHILE * np.median(later)
        if trials[place]["stability"] >= STABLE and not idle:
            return k, "" if len(later) else "larger ones were not tried"
        steep = gain > max(_CLIFF * np.abs(later).max(initial=0), gains.max() / _CLIFF**2)
        if steep and trials[place - 1].get("relative_error", 1) > _EXACT:
            return k, "only the error says so: its components differ from fit to fit"
    steadiest = max(trials, key=lambda trial: trial["stability"])
    return steadiest["k"], "no k gave stable components"
