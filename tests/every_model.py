"""Every model and solver, and a small input for each."""

import numpy as np
import scipy.sparse
from support import power_law, share_of

from gridfactor import NMF, NTF, SVD, ExplicitALS, HierNMF, ImplicitALS, JointNMF, SymNMF

MODELS = [
    ImplicitALS(),
    ImplicitALS(solver="cholesky", confidence="log", reg_exponent=0.5),
    ExplicitALS(),
    ExplicitALS(solver="cholesky"),
    NMF(),
    NMF(start="random", reg=0.1, l1=0.1),
    *(NMF(solver=solver, reg=0.1) for solver in ("bpp", "mu", "admm")),
    NMF(loss="kl", reg=0.1),
    NMF(masked=True, l1=0.1),
    NMF(sketch="compress"),
    SVD(),
    *(SymNMF(solver=solver) for solver in ("hals", "bpp", "gauss-newton")),
    *(SymNMF(sketch=sketch) for sketch in ("compress", "sample")),
    SymNMF(hypergraph=True, restarts=2),
    JointNMF(restarts=2),
    HierNMF(),
    NTF(reg=0.01),
]


def input_for(model, shape=(47, 31), dense=False):
    if isinstance(model, NTF):
        x = np.random.default_rng(0).random((shape[0] // 6, 2, 5, shape[1] // 2))
        return x * x * x  # a power's last bit depends on the processor
    x = power_law(*(shape[1:] * 2 if isinstance(model, SymNMF) else shape))
    x = x + scipy.sparse.eye_array(*x.shape, k=1)
    x = x.sign() if getattr(model, "hypergraph", False) else x
    return x.toarray() if dense else x


def graph_for(model, x):
    """The second argument of `fit`: for JointNMF, a graph that lacks the last row."""
    return (
        power_law(x.shape[0] - 1, x.shape[0] - 1, seed=1) if isinstance(model, JointNMF) else None
    )


def fit(model, x, comm=None):
    """Fit to `x`, of which with `comm` each rank gives an uneven share."""
    inputs = x, graph_for(model, x)
    return model.fit(
        *(part if comm is None or part is None else share_of(part, comm) for part in inputs)
    )
