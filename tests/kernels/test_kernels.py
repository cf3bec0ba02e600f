import platform
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import launch

from gridfactor.devices.threads import ThreadPool
from gridfactor.kernels import arrays, dense, random, sparse
from gridfactor.kernels.simd import lanes
from gridfactor.kernels.text import whole_records
from gridfactor.matrix.block import Block
from gridfactor.matrix.source import Batch


def padded(values, dtype):
    out = arrays.zeros(*values.shape, dtype)
    out[:, : values.shape[1]] = values
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_start_on_cache_lines(dtype):
    for k in (1, 16, 17):
        a = arrays.zeros(3, k, dtype)
        assert a.ctypes.data % 64 == a.strides[0] % 64 == 0
        assert k <= a.shape[1] < k + 16


@pytest.mark.parametrize(
    ("dtype", "k"), [(np.float32, 5), (np.float32, 20), (np.float32, 64), (np.float64, 20)]
)
@pytest.mark.usefixtures("any_tiles")
def test_dense_products_equal_numpys(dtype, k):
    rng = np.random.default_rng(0)
    for m, n in [(1, 1), (7, 9), (70, 33), (3, 9000)]:
        a = rng.normal(size=(m, n)).astype(dtype)
        h, w = padded(rng.normal(size=(n, k)), dtype), padded(rng.normal(size=(m, k)), dtype)
        ah, atw = np.ones_like(w), np.zeros_like(h)
        dense.multiply(a, h, ah, k)
        for first, last in [(0, min(n, dense.HEIGHTS)), (dense.HEIGHTS, n)]:
            dense.add_transposed_product(a, w, atw, first, last, k, *dense.tile_shape(k, dtype))
        assert_allclose(ah, a @ h, atol=3000 * np.finfo(dtype).eps)
        assert_allclose(atw, a.T @ w, atol=3000 * np.finfo(dtype).eps)
        exact = h[:, :k].T.astype(float) @ h[:, :k]
        for twin in (h, h.copy()):
            assert_allclose(dense.cross(h, twin, k, k), exact, atol=20 * n * np.finfo(dtype).eps)


@pytest.mark.parametrize("k", [3, 40, 300])
def test_sparse_product_equals_scipys(k):
    a = scipy.sparse.random_array((50, 70), density=0.1, format="csr", dtype=np.float32, rng=0)
    panel = padded(np.random.default_rng(0).normal(size=(70, k)), np.float32)
    out = arrays.zeros(50, k, np.float32)
    block = a.indptr.astype(np.int64), a.indices, a.data
    sparse.product(
        (block[0][:-1], block[0][1:], *block[1:]), panel, out, False, 0, 50, lanes(out.shape[1])
    )
    assert_allclose(out, a @ panel, atol=1e-5)


@pytest.mark.parametrize(
    ("rule", "combine"),
    [(sparse.SUM, sum), (sparse.LAST, lambda values: values[-1]), (sparse.LARGEST, max)],
)
def test_sorting_on_threads_keeps_repeats_in_order(rule, combine):
    rng, count = np.random.default_rng(1), 400_000
    rows, columns, values = (
        rng.integers(0, 300, count),
        rng.integers(0, 200, count),
        rng.integers(-2, 5, count),
    )
    batches = [
        Batch.of(*part, np.dtype(float))
        for part in zip(*(np.array_split(a, 5) for a in (rows, columns, values)), strict=True)
    ]
    with ThreadPool.open(3) as pool:
        block = Block.from_batches(pool, batches, 301).transposed(pool, 202)
    merged, low, zero = sparse.compact(tuple(block), rule, -1.0, False)

    repeats = {}
    for i, j, value in zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True):
        repeats.setdefault((j, i), []).append(value)
    totals = {pair: combine(given) for pair, given in sorted(repeats.items())}
    kept = [(*pair, value) for pair, value in totals.items() if value >= -1 and value != 0]
    assert list(zip(*block.batch(np.arange(202)), strict=False)) == kept
    assert merged == count - len(totals)
    assert (low, zero) == (sum(v < -1 for v in totals.values()), list(totals.values()).count(0))


def test_random_numbers_follow_the_row_and_look_uniform():
    rows, out, some = np.arange(4000, dtype=np.int32), np.empty((4000, 8)), np.empty((2, 8))
    random.fill_uniform(random.key(1), rows, 8, 0.0, 1.0, out)
    random.fill_uniform(random.key(1), rows[[77, 3]], 8, 0.0, 1.0, some)
    assert_array_equal(some, out[[77, 3]])
    assert_allclose(np.histogram(out, 10, (0, 1))[0], 3200, rtol=0.07)
    assert_allclose(np.corrcoef(out.T), np.eye(8), atol=0.06)


@pytest.mark.parametrize(
    ("text", "end"),
    [
        (b'a,"b\nc"\nd', 8), (b'a\n"b""\n', 2), (b'5" disk,a\nb\n', 12), (b'"a"b,c\n', 7),
        (b'a, "b\nc"\n', 9), (b'"a","b"\r\n', 9),
    ],
)  # fmt: skip
def test_records_end_outside_quotes(text, end):
    assert whole_records(np.frombuffer(text, np.uint8), ord(","), False) == end


@pytest.mark.slow
def test_kernels_name_no_processor_and_stay_vectorised_on_others(tmp_path):
    """Fits agree when compiled for AVX2, and the same code is vectors on Arm too."""
    script = """
import re, sys, llvmlite.binding as llvm, numpy as np
from gridfactor import ImplicitALS
from gridfactor.kernels import cg, dense
x = np.random.default_rng(0).poisson(0.3, (90, 64)).astype(np.float32)
print(*ImplicitALS(40, max_iter=2).fit(x).history_["objective"])
print(dense.cross(x, x.copy(), 64, 64).sum())
if sys.argv[1:]:
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    for kernel in (cg.solve, dense._product, dense.add_transposed_product, dense._gram):
        (single,) = (types for types in kernel.signatures if "float32" in str(types))
        code, assembly = kernel.inspect_llvm(single), kernel.inspect_asm(single)
        assert "llvm.x86" not in code and "<16 x float>" in code
        assert re.search("vfn?madd...ps.*ymm", assembly) and "vinsertps" not in assembly, kernel
        arm, module = llvm.Target.from_triple("aarch64-linux-gnu"), llvm.parse_assembly(code)
        module.triple, machine = arm.triple, arm.create_target_machine()
        module.data_layout = str(machine.target_data)
        assert re.search(r"fml[as]\\s+v\\d+\\.4s", machine.emit_assembly(module)), kernel
"""
    avx2 = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    if platform.machine() != "x86_64":
        pytest.skip("it runs code for AVX2")
    here, there = (
        launch(sys.executable, "-c", script, *check, env=env).stdout.split()
        for check, env in (((), None), (["check"], avx2))
    )
    assert np.array(there, float) == pytest.approx(np.array(here, float), rel=1e-3)
