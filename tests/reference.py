"""The mathematics in plain dense NumPy, sharing no code with the package."""

import numpy as np
import scipy.linalg


def confidence(r, alpha, epsilon=None, count_exponent=0):
    alpha = (
        alpha / np.outer((r != 0).sum(-1), (r != 0).sum(0)).clip(1) ** count_exponent
        if count_exponent
        else alpha
    )
    return 1 + alpha * (abs(r) if epsilon is None else np.log1p(abs(r) / epsilon))


def balanced(x, y):
    """X·S and Y·S⁻¹ with equal Gram matrices, for the symmetric positive S that does so."""
    root = scipy.linalg.sqrtm(x.T @ x)
    s = scipy.linalg.sqrtm(
        np.linalg.solve(root, scipy.linalg.sqrtm(root @ y.T @ y @ root)) @ np.linalg.inv(root)
    )
    return x @ s, y @ np.linalg.inv(s)


def ridge(known, reg, exponent):
    """The penalty's weight for each row."""
    return reg * known.sum(axis=1).astype(float) ** exponent


def weighted_least_squares(weights, targets, y, ridges):
    """Each row's minimiser of Σ weight·(target − xᵀy)² + ridge·‖x‖²."""
    return np.array([
        np.linalg.lstsq(y.T @ (w[:, None] * y) + lam * np.eye(y.shape[1]), y.T @ (w * t))[0]
        for w, t, lam in zip(weights, targets, ridges, strict=True)
    ])  # fmt: skip


def conjugate_gradients(a, b, x, preconditioner, steps):
    r = b - a @ x
    p = z = np.linalg.solve(preconditioner, r)
    for _ in range(steps):
        if r @ z < 1e-28:
            break
        step, before = r @ z / (p @ a @ p), r @ z
        x, r = x + step * p, r - step * a @ p
        z = np.linalg.solve(preconditioner, r)
        p = z + r @ z / before * p
    return x


def als_penalty(known, x, y, reg, exponent):
    return ridge(known, reg, exponent) @ (x**2).sum(1) + ridge(known.T, reg, exponent) @ (y**2).sum(
        1
    )


def implicit_objective(r, x, y, alpha, reg, exponent=0, epsilon=None):
    loss = (confidence(r, alpha, epsilon) * ((r > 0) - x @ y.T) ** 2).sum()
    return loss + als_penalty(r != 0, x, y, reg, exponent)


def explicit_objective(r, known, model, reg, exponent, unit=1):
    x, y = model.row_factors_.astype(float), model.col_factors_.astype(float)
    fit = model.mean_ + x @ y.T
    x, y = x * unit**0.5, y * unit**0.5
    if model.biases:
        fit += model.row_biases_[:, None] + model.col_biases_
        x, y = np.c_[x, model.row_biases_], np.c_[y, model.col_biases_]
    return (known * (r - fit) ** 2).sum() + als_penalty(known, x, y, reg, exponent)


def hals(gram, rhs, x, sweeps):
    x = x.copy()
    for _ in range(sweeps):
        for c in range(len(gram)):
            x[:, c] = np.maximum(0, x[:, c] + (rhs[:, c] - x @ gram[c]) / gram[c, c])
    return x


def nmf_objective(a, w, h, reg=0, l1=0):
    w, h = w.astype(float), h.astype(float)
    return ((a - w @ h.T) ** 2).sum() + sum(reg * (f**2).sum() + l1 * f.sum() for f in (w, h))


def normalised(a):
    scale = (a.sum(1) + a.sum(1).mean()) ** -0.5
    return scale[:, None] * a * scale
