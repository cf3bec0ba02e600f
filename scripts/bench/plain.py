"""The same algorithms in plain PyTorch, on cuSPARSE and cuBLAS."""

from typing import Any

import numpy as np
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tensor(array: Any) -> Any:
    return torch.as_tensor(np.ascontiguousarray(array), device=DEVICE)


def copy_rate(size: int) -> Any:
    """A call that reads and writes `size` bytes in all."""
    source = torch.rand(size // 8, device=DEVICE)
    target = torch.empty_like(source)
    return lambda: float(target.copy_(source)[0])


class Rows:
    """A sparse matrix of implicit feedback, by its rows."""

    def __init__(self, x: Any, alpha: float) -> None:
        self.indptr, self.indices, self.shape = tensor(x.indptr), tensor(x.indices), x.shape
        self.weights = alpha * tensor(x.data)
        self.pattern = self.with_values(self.weights)
        self.mean_weight = tensor(alpha * np.asarray(x.sum(axis=1)) / x.shape[1]).float()

    def with_values(self, values: Any) -> Any:
        return torch.sparse_csr_tensor(self.indptr, self.indices, values, self.shape)

    def fits(self, x: Any, y: Any) -> Any:
        """xᵀy for each entry."""
        return torch.sparse.sampled_addmm(self.pattern, x, y.T, beta=0).values()

    def objective(self, x: Any, y: Any, reg: float) -> float:
        fits, x, y = self.fits(x, y).double(), x.double(), y.double()
        entries = ((1 + self.weights) * (1 - fits) ** 2 - fits**2).sum()
        return float(entries + (x.T @ x * (y.T @ y)).sum() + reg * ((x * x).sum() + (y * y).sum()))


def _half_step(
    a: Rows, x: Any, y: Any, reg: float, steps: int, relaxation: float
) -> tuple[Any, Any]:
    """Preconditioned conjugate gradients on every row at once, in the eigenbasis of YᵀY."""
    spectrum, turn = map(tensor, np.linalg.eigh((y.T @ y).cpu().numpy()))
    x, y, diagonal = x @ turn, y @ turn, spectrum + reg
    inverse = 1 / (diagonal + a.mean_weight * spectrum)
    r = a.with_values(1 + a.weights * (1 - a.fits(x, y))) @ y - diagonal * x
    p = inverse * r
    rz = (r * p).sum(1, keepdim=True)
    for step in range(steps):
        q = a.with_values(a.weights * a.fits(p, y)) @ y + diagonal * p
        length = torch.nan_to_num(rz / (p * q).sum(1, keepdim=True), posinf=0)
        x.addcmul_(length, p, value=relaxation)
        if step + 1 < steps:
            r.addcmul_(length, q, value=-1)
            z = inverse * r
            before, rz = rz, (r * z).sum(1, keepdim=True)
            p = z.addcmul_(torch.nan_to_num(rz / before, posinf=0), p)
    return x, y


class Als:
    """Three steps on the rows and, after two iterations, one on the columns."""

    def __init__(self, matrix: Any, k: int, alpha: float, reg: float) -> None:
        self.rows, self.columns = Rows(matrix, alpha), Rows(matrix.T.tocsr(), alpha)
        self.x = torch.zeros(matrix.shape[0], k, device=DEVICE)
        self.y = (torch.rand(matrix.shape[1], k, device=DEVICE) - 0.5) / k**0.5
        self.reg, self.iteration = reg, 0

    def step(self) -> float:
        self.iteration += 1
        relaxation = np.clip(1 + 0.2 * (self.iteration - 2), 1, 1.6)
        x, y = _half_step(self.rows, self.x, self.y, self.reg, 3, relaxation)
        how = (3, 1) if self.iteration <= 2 else (1, 1.2)
        self.y, self.x = _half_step(self.columns, y, x, self.reg, *how)
        return float(self.x[0, 0])  # which waits for the GPU


class Hals:
    """The sweeps that gridfactor takes, without its extrapolation. Factors are held transposed."""

    def __init__(self, matrix: Any, k: int) -> None:
        self.a = tensor(matrix)
        size = 2 * (float(self.a.mean()) / k) ** 0.5
        self.w, self.h = (size * torch.rand(k, n, device=DEVICE) for n in matrix.shape)

    def step(self) -> float:
        for x, y, a in ((self.w, self.h, self.a.T), (self.h, self.w, self.a)):
            gram, rhs = y @ y.T, y @ a
            inverse = 1 / gram.diagonal().clamp(min=1e-30)[:, None]
            coupling, rhs = (gram * inverse).fill_diagonal_(0), rhs * inverse
            for _ in range(int(np.clip(1 + 0.15 * len(a) / len(x), 2, 10))):
                for c in range(len(x)):
                    torch.clamp(torch.addmv(rhs[c], x.T, coupling[c], alpha=-1), min=0, out=x[c])
        return float(self.h[0, 0])

    def error(self) -> float:
        return float((self.a - self.w.T @ self.h).norm() / self.a.norm())


def top_n(matrix: Any, x: Any, y: Any, n: int) -> Any:
    """Each user's n best unseen items."""
    x, y, seen, lists = tensor(x), tensor(y), tensor(matrix.indices).long(), []
    users = torch.repeat_interleave(tensor(np.diff(matrix.indptr)).long())
    for lo in range(0, len(x), step := (1 << 28) // len(y)):
        scores = x[lo : lo + step] @ y.T
        entries = slice(*matrix.indptr[[lo, lo + len(scores)]])
        scores[users[entries] - lo, seen[entries]] = -torch.inf
        lists.append(scores.topk(n).indices)
    return torch.cat(lists).cpu().numpy()
