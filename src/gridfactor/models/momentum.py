"""Extrapolating a factor past its update, with restarts (Ang and Gillis, 2019)."""

from dataclasses import dataclass

from gridfactor.matrix.factor import Factor, Update


@dataclass
class Momentum:
    """`beta` is the share of the last move that is added. It grows until a step overshoots.

    The first iteration, and the one after an overshoot, start `afresh`, with none.
    """

    beta: float
    limit: float = 1.0
    afresh: bool = True
    keep: float = 0.0  # the least share of an entry that is left, for rules that cannot leave zero

    checkpoint_keys = {"beta": "beta", "limit": "limit", "afresh": "afresh"}

    def extrapolate(self, new: Factor, old: Factor, out: Factor) -> Update:
        """The update out = max(new + beta·(new − old), keep·new). `out` may be `old`."""
        beta = 0.0 if self.afresh else self.beta

        def run(lo: int, hi: int) -> None:
            out.device.extrapolate(
                new.owned[lo:hi], old.owned[lo:hi], beta, self.keep, out.owned[lo:hi]
            )

        return run

    def succeeded(self) -> None:
        """Note that the objective fell."""
        self.beta = min(1.05 * self.beta, self.limit)
        self.limit = min(1.01 * self.limit, 1.0)
        self.afresh = False

    def overshot(self) -> None:
        """Note that the objective rose."""
        self.limit = self.beta
        self.beta /= 1.5
        self.afresh = True
