from support import gridfactor


def test_cold_ranks_fill_one_cache_that_the_next_run_uses(tmp_path):
    (tmp_path / "a.csv").write_text(
        "".join(f"{i},{i * j % 7},1\n" for i in range(9) for j in range(4))
    )
    fit = "als", "a.csv", "-k", 2, "-o", "m.h5", "--grid", "3x1"
    how = {"ranks": 3, "cwd": tmp_path, "env": {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    assert "compiling" in gridfactor(*fit, **how).stderr
    assert "compiling" not in gridfactor(*fit, **how).stderr


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "/dev/null/cache",
    }
    gridfactor("generate", "graph", "-o", "g.csv", "--vertices", 20, cwd=tmp_path, env=nowhere)
    assert (tmp_path / "g.csv").read_text().count("\n") == 101


def test_a_damaged_cache_is_a_miss_and_is_mended(tmp_path):
    command = "generate", "graph", "-o", "g.csv", "--vertices", 20
    how = {"cwd": tmp_path, "env": {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    gridfactor(*command, **how)
    expected = (tmp_path / "g.csv").read_text()
    (path,) = (tmp_path / "cache").rglob("*.nbc")
    whole = path.read_bytes()
    for damaged in (b"", whole[:2000] + bytes(2000) + whole[4000:]):
        path.write_bytes(damaged)
        gridfactor(*command, **how)
        assert (tmp_path / "g.csv").read_text() == expected
        assert path.read_bytes() != damaged
