"""Every model and solver, and a small input for each."""

import scipy.sparse
from support import power_law

from gridfactor import NMF, SVD, ExplicitALS, ImplicitALS, SymNMF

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
]


def input_for(model, shape=(47, 31), dense=False):
    x = power_law(*(shape[1:] * 2 if isinstance(model, SymNMF) else shape))
    x = x + scipy.sparse.eye_array(*x.shape, k=1)
    x = x.sign() if getattr(model, "hypergraph", False) else x
    return x.toarray() if dense else x
