"""Every device's kernels, against NumPy and SciPy."""

import numpy as np
import pytest
import reference
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gridfactor.devices.sparse import Part, Systems
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.group import Group
from gridfactor.grid.placement import open_device

SIZES = pytest.mark.parametrize(("dtype", "k"), [("float32", 5), ("float32", 64), ("float64", 20)])
WIDE = pytest.mark.parametrize(
    ("dtype", "k"),
    [
        ("float32", 5),
        ("float32", 64),
        ("float64", 20),
        *(pytest.param("float32", k, marks=pytest.mark.gpu) for k in (34, 128, 300, 1000)),
    ],
)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    with ThreadPool.open(2) as pool, open_device(Group(), pool, request.param) as opened:
        yield opened


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def padded(device, values, dtype):
    out = device.zeros(*values.shape, dtype)
    out[:, : values.shape[1]] = device.put(values)
    return out


def assert_near(device, found, truth, dtype):
    """To rounding, with any padding still zeros."""
    found = device.get(found)
    if truth.ndim == 2:
        truth = np.pad(truth, [(0, 0), (0, found.shape[1] - truth.shape[1])])
    assert_allclose(found, truth, rtol=0, atol=200 * np.finfo(dtype).eps * np.abs(truth).max())


def uneven(rng, dtype):
    """Rows from empty to far longer than a GPU's segment, with values of both signs."""
    lengths = [0, 1, 2, 7, 8, 9, 31, 32, 33, 0, 511, 512, 513, 1024, 1025, 1700, 5]
    dense = np.zeros((len(lengths), 1800))
    for row, length in zip(dense, lengths, strict=True):
        row[rng.choice(len(row), length, replace=False)] = rng.choice([-2, 1, 3], length)
    a = scipy.sparse.csr_array(dense.astype(dtype))
    return dense, (a.indptr.astype(np.int64), a.indices.astype(np.int32), a.data)


@SIZES
@pytest.mark.parametrize("count", [1, 5000])
def test_passes_over_rows(device, rng, dtype, k, count):
    a, b = rng.normal(size=(2, count, k))
    x, y = padded(device, a, dtype), padded(device, b, dtype)
    weights, near = rng.random(count), {"rel": 100 * float(np.finfo(dtype).eps)}
    assert device.inner(x, x) == pytest.approx(np.vdot(a, a), **near)
    squares = device.weighted_squares(x, y[:1], device.put(weights.astype(dtype)))
    assert squares == pytest.approx(weights @ ((a - b[0]) ** 2).sum(axis=1), **near)
    assert_near(device, device.cross(x, y, k, k), a.T @ b, dtype)
    out = device.zeros(count, k, dtype)
    device.extrapolate(x, y, 0.7, 0.3, out)
    assert_near(device, out, np.maximum(a + 0.7 * (a - b), 0.3 * a), dtype)
    device.add_multiple(0.1, x, 2, y)
    assert_near(device, y, 2 * b + 0.1 * a, dtype)


@SIZES
def test_dense_products(device, rng, dtype, k):
    a, h, w = rng.normal(size=(70, 33)), rng.normal(size=(33, k)), rng.normal(size=(70, k))
    held = device.put(a.astype(dtype))
    for is_flipped, panel, truth in [(False, h, a @ h), (True, w, a.T @ w)]:
        out = padded(device, np.ones_like(truth), dtype)
        device.dense_product(held, is_flipped, padded(device, panel, dtype), out, k)
        assert_near(device, out, truth, dtype)
    rows, narrow, small = padded(device, w, dtype), device.zeros(70, 3, dtype), rng.random((k, k))
    device.multiplier(small[:, :3], np.dtype(dtype))(rows, narrow)
    assert_near(device, narrow, w @ small[:, :3], dtype)
    device.multiplier(small, np.dtype(dtype))(rows, rows)
    assert_near(device, rows, w @ small, dtype)


@WIDE
def test_hals_sweeps(device, rng, dtype, k):
    h = rng.normal(size=(3 * k, k))
    gram, (rhs, start) = h.T @ h, rng.normal(size=(2, 71, k))
    inverse, start = 1 / gram.diagonal(), np.abs(start)
    coupling = gram * inverse[:, None] * (1 - np.eye(k))
    x = padded(device, start, dtype)
    sweep = device.sweeper(coupling.astype(dtype), inverse.astype(dtype), 3)
    sweep(padded(device, k * rhs, dtype), x, x)
    assert_near(device, x, reference.hals(gram, k * rhs, start, 3), dtype)


@WIDE
def test_sparse_products_by_parts(device, rng, dtype, k):
    (dense, block), h = uneven(rng, dtype), rng.normal(size=(1800, k))
    held, panel = device.hold(block, (12, 700), 1800), padded(device, h, dtype)
    out = padded(device, np.ones((len(dense), k)), dtype)
    held.multiply(Part.ALL, Part.ALL, panel, out, False, None)
    assert_near(device, out, dense @ h, dtype)
    block[2][:] *= 2
    held.values_changed()
    for rows in (Part.OWNED, Part.GHOSTS):
        held.multiply(rows, Part.OWNED, panel[:700], out, False, None)
        held.multiply(rows, Part.GHOSTS, panel, out, True, None)
    assert_near(device, out, 2 * dense @ h, dtype)


@WIDE
@pytest.mark.parametrize("is_implicit", [True, False], ids=["implicit", "explicit"])
def test_conjugate_gradients_step_by_step(device, rng, dtype, k, is_implicit):
    (dense, block), level = uneven(rng, dtype), 0.5
    y, start = rng.normal(size=(1800, k)) / 10, rng.normal(size=(len(dense), k))
    spectrum = np.array([is_implicit * (1 + rng.random(k)), 1 + rng.random(k), np.ones(k)])
    ridge, weight = 1 + rng.random((2, len(dense)))
    diagonal = (
        padded(device, spectrum, dtype),
        *(device.put(v.astype(dtype)) for v in (ridge, weight)),
    )
    systems = Systems(is_implicit, level, padded(device, y, dtype), diagonal)
    kernels = device.hold(block, dense.shape, 1800).row_kernels(systems)
    x, r, p, q = (padded(device, start, dtype) for _ in range(4))
    stops, moves, curvatures = (device.put(np.ones(len(dense), t)) for t in (float, dtype, dtype))
    state = x, r, p, stops
    first = kernels.residuals(x, r, Part.ALL) + kernels.begin(state)
    kernels.products(p, q, Part.ALL)
    gain = kernels.advance(state, q, moves, 1.3)
    kernels.curvatures(p, curvatures, Part.ALL)
    copies = x.copy()
    gain += kernels.conclude(state, curvatures, moves, 1.3)
    kernels.follow(copies, p, moves)

    truth, losses = np.empty_like(start), np.zeros(2)
    for i, row in enumerate(dense):
        values, ys, d = row[row != 0], y[row != 0], spectrum[0] + ridge[i]
        c = 1 + is_implicit * level * abs(values)
        target = values > 0 if is_implicit else values - level
        a, b = np.diag(d) + ys.T * (c - is_implicit) @ ys, ys.T @ (c * target)
        solved = reference.conjugate_gradients(
            a, b, start[i], np.diag(d + weight[i] * spectrum[1]), 2
        )
        truth[i] = start[i] + 1.3 * (solved - start[i])
        losses += [v @ a @ v - 2 * b @ v + c @ (target * target) for v in (start[i], truth[i])]
    assert_near(device, x, truth, dtype)
    assert_near(device, copies, truth, dtype)
    assert [first, first - gain] == pytest.approx(losses, rel=200 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("allowed", "n"), [(0, 3), (1, 3), (256, 10), (700, 10), (700, 1000)])
def test_top_n_with_ties_and_bars(device, rng, dtype, allowed, n):
    vectors, queries = (rng.integers(-3, 4, (count, 6)).astype(dtype) for count in (900, 41))
    allowed, is_barred = (
        np.sort(rng.choice(900, allowed, replace=False)),
        rng.random((41, 900)) < 0.3,
    )
    is_barred[0], is_barred[1] = True, False
    bars = scipy.sparse.csr_array(is_barred)
    barred = bars.indptr.astype(np.int64), bars.indices, bars.data
    items, scores = device.candidates(vectors, allowed).best(queries, barred, n)
    for t, exact in enumerate(queries @ vectors.T):
        left = allowed[~is_barred[t, allowed]]
        best = left[np.argsort(-exact[left], kind="stable")][:n]
        assert_array_equal(items[t], [*best, *[-1] * (items.shape[1] - len(best))])
        assert_array_equal(scores[t, : len(best)], exact[best])
